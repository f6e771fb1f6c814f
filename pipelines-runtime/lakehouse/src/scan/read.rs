//! Reads splits of data files into the table's present columns, without their deleted rows.

use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::buffer::BooleanBuffer;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use arrow::error::ArrowError;
use futures::{StreamExt, TryStreamExt, stream};
use parquet::arrow::arrow_reader::{
    ArrowPredicateFn, ArrowReaderMetadata, ArrowReaderOptions, RowFilter, RowSelection,
};
use parquet::arrow::async_reader::ParquetObjectReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask, RowNumber};
use parquet::errors::ParquetError;

use super::bounds::RowGroupBounds;
use super::split::Split;
use super::{POSITION_BITS, Pruning, ROW_ADDRESS};
use crate::folder::Folder;
use crate::schema::{Matching, conform_batch, field_id, file_schema, with_string_views};
use crate::write::Rows;
use crate::{LakehouseError, Result, Table, position_deletes};

/// Most footers come with the first read of this size.
const FOOTER_BYTES: usize = 64 << 10;
/// Footers of the next files are fetched while one is being read.
const FILES_OPENED_AHEAD: usize = 4;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(super) struct FileReader {
    pub folder: Folder,
    /// Every column of the table, with its id.
    columns: SchemaRef,
    pub output: SchemaRef,
    #[serde(skip)]
    pub pruning: Pruning,
}

/// Some of the table's columns, on their way out of a file.
struct Projection {
    /// As files name them. The row's address has no id, and neither has the column it comes from.
    by_id: SchemaRef,
    output: SchemaRef,
}

impl Projection {
    fn new(columns: &Schema, output: &SchemaRef) -> Self {
        let with_id = |field: &Arc<Field>| {
            columns
                .field_with_name(field.name())
                .unwrap_or(field)
                .clone()
                .with_nullable(true)
        };
        Self {
            by_id: Arc::new(Schema::new(Vec::from_iter(
                output.fields().iter().map(with_id),
            ))),
            output: output.clone(),
        }
    }

    fn mask(&self, footer: &ArrowReaderMetadata) -> ProjectionMask {
        let stored = self
            .by_id
            .fields()
            .iter()
            .filter(|field| field_id(field).is_some());
        ProjectionMask::roots(
            footer.parquet_schema(),
            stored.filter_map(|field| Matching::ById.position(footer.schema().fields(), field)),
        )
    }

    fn apply(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        conform_batch(
            &conform_batch(batch, &self.by_id, Matching::ById)?,
            &self.output,
            Matching::ByName,
        )
    }
}

impl FileReader {
    pub fn new(table: &Table, output: SchemaRef, pruning: Pruning) -> Result<Self> {
        Ok(Self {
            folder: table.folder.clone(),
            columns: file_schema(&table.schema)?,
            output,
            pruning,
        })
    }

    pub fn read(self: Arc<Self>, splits: Vec<Split>, batch_rows: usize) -> Rows {
        stream::iter(splits)
            .map(move |split| self.clone().open(split, batch_rows))
            .buffered(FILES_OPENED_AHEAD)
            .try_flatten()
            .boxed()
    }

    async fn open(self: Arc<Self>, split: Split, batch_rows: usize) -> Result<Rows> {
        let (store, path) = (
            self.folder.services.store.clone(),
            self.folder.path_of(&split.file),
        );
        let mut source = ParquetObjectReader::new(store, path)
            .with_file_size(split.size)
            .with_footer_size_hint(FOOTER_BYTES);
        let location = self.folder.location_of(&split.file);
        let unreadable = move |error: ParquetError| match LakehouseError::from(error) {
            LakehouseError::Parquet(cause) => LakehouseError::damaged(&location, cause),
            other => other,
        };
        let address = self.output.index_of(ROW_ADDRESS).ok();
        let footer = read_footer(&mut source, address.is_some())
            .await
            .map_err(&unreadable)?;
        if footer
            .parquet_schema()
            .root_schema()
            .get_fields()
            .iter()
            .any(|field| !field.get_basic_info().has_id())
        {
            return Err(LakehouseError::Unsupported(
                "data files without field ids".to_owned(),
            ));
        }
        let (groups, selection) = self.select(&footer, &split).await?;
        if groups.is_empty() {
            return Ok(stream::empty().boxed());
        }

        let projection = Projection::new(&self.columns, &self.output);
        let (mask, key_filter) = (projection.mask(&footer), self.key_filter(&footer));
        let mut builder = ParquetRecordBatchStreamBuilder::new_with_metadata(source, footer)
            .with_projection(mask)
            .with_row_groups(groups)
            .with_batch_size(batch_rows);
        if let Some(selection) = selection {
            builder = builder.with_row_selection(selection);
        }
        if let Some(filter) = key_filter {
            builder = builder.with_row_filter(filter);
        }
        let first_address = (split.index as i64) << POSITION_BITS;
        let finish = move |batch: Result<RecordBatch, ParquetError>| {
            let batch = projection.apply(&batch.map_err(&unreadable)?)?;
            let Some(address) = address else {
                return Ok(batch);
            };
            let (schema, mut columns, _) = batch.into_parts();
            columns[address] = Arc::new(
                columns[address]
                    .as_primitive::<Int64Type>()
                    .unary::<_, Int64Type>(|position| first_address + position),
            );
            Ok(RecordBatch::try_new(schema, columns)?)
        };
        Ok(builder.build()?.map(finish).boxed())
    }

    fn key_filter(&self, footer: &ArrowReaderMetadata) -> Option<RowFilter> {
        let keys = self.pruning.keys.clone()?;
        let projection = Projection::new(&self.columns, &keys.schema);
        let mask = projection.mask(footer);
        let matches = move |batch: RecordBatch| {
            projection
                .apply(&batch)
                .and_then(|batch| keys.matches(&batch))
                .map_err(|error| ArrowError::ExternalError(error.into()))
        };
        Some(RowFilter::new(vec![Box::new(ArrowPredicateFn::new(
            mask, matches,
        ))]))
    }

    /// The row groups to read, and if not all their rows count, those that do.
    async fn select(
        &self,
        footer: &ArrowReaderMetadata,
        split: &Split,
    ) -> Result<(Vec<usize>, Option<RowSelection>)> {
        let may_match = self.pruning.may_match(&RowGroupBounds {
            footer,
            columns: &self.columns,
        });
        let live = self.live_rows(split).await?;
        let (mut groups, mut masks, mut first_row) = (Vec::new(), Vec::new(), 0);
        for (index, group) in footer.metadata().row_groups().iter().enumerate() {
            let rows = group.num_rows() as usize;
            let mask = live.as_ref().map(|live| live.slice(first_row, rows));
            first_row += rows;
            let is_ours = split.bytes.contains(&group.column(0).byte_range().0);
            if is_ours
                && may_match[index]
                && mask.as_ref().is_none_or(|mask| mask.count_set_bits() > 0)
            {
                groups.push(index);
                masks.extend(mask.map(BooleanArray::from));
            }
        }
        Ok((groups, live.map(|_| RowSelection::from_filters(&masks))))
    }

    async fn live_rows(&self, split: &Split) -> Result<Option<BooleanBuffer>> {
        if split.deletes.is_empty() && split.only.is_none() && split.also_deleted.is_empty() {
            return Ok(None);
        }
        let rows = split.rows as usize;
        let mut live = BooleanBufferBuilder::new(rows);
        live.append_n(rows, split.only.is_none());
        for (files, counts) in [
            (split.only.as_deref().unwrap_or_default(), true),
            (&split.deletes, false),
        ] {
            let positions = position_deletes::read(&self.folder, files, split.named_as.as_deref())
                .await?
                .into_iter()
                .map(|position| position as usize);
            positions
                .filter(|position| *position < rows)
                .for_each(|position| live.set_bit(position, counts));
        }
        split
            .also_deleted
            .iter()
            .cloned()
            .flatten()
            .for_each(|position| live.set_bit(position as usize, false));
        Ok(Some(live.finish()))
    }
}

async fn read_footer(
    source: &mut ParquetObjectReader,
    with_positions: bool,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::load_async(source, options.clone()).await?;
    let positions = with_positions.then(|| {
        Arc::new(Field::new(ROW_ADDRESS, DataType::Int64, false).with_extension_type(RowNumber))
    });
    let options = options
        .with_schema(Arc::new(with_string_views(plain.schema())))
        .with_virtual_columns(Vec::from_iter(positions))?;
    ArrowReaderMetadata::try_new(plain.metadata().clone(), options)
}
