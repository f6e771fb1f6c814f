//! Reads one split of a data file into the table's present columns.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::physical_optimizer::pruning::PruningPredicate;
use futures::stream::{self, BoxStream, StreamExt};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ArrowReaderOptions};
use parquet::arrow::async_reader::ParquetObjectReader;
use parquet::arrow::{ParquetRecordBatchStreamBuilder, ProjectionMask};
use parquet::errors::ParquetError;

use super::bounds::RowGroupBounds;
use super::split::Split;
use crate::folder::Folder;
use crate::schema::{Matching, conform_batch, field_id, file_schema, with_string_views};
use crate::{LakehouseError, Result, Table};

/// Most footers come with the first read of this size.
const FOOTER_BYTES: usize = 64 << 10;

#[derive(Debug)]
pub(super) struct FileReader {
    pub folder: Folder,
    /// Every column of the table, with its id.
    columns: SchemaRef,
    /// Those of `columns` that are read.
    wanted: SchemaRef,
    pub output: SchemaRef,
    pruning: Option<PruningPredicate>,
}

impl FileReader {
    pub fn new(table: &Table, projection: &[usize], output: SchemaRef, pruning: Option<PruningPredicate>) -> Result<Self> {
        let columns = file_schema(table.metadata.current_schema())?;
        let wanted = Arc::new(columns.project(projection)?);
        Ok(Self { folder: table.folder.clone(), columns, wanted, output, pruning })
    }

    pub async fn open(self: Arc<Self>, split: Split, batch_rows: usize) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let (store, path) = (self.folder.services.store.clone(), self.folder.path_of(&split.file));
        let mut source = ParquetObjectReader::new(store, path).with_file_size(split.size).with_footer_size_hint(FOOTER_BYTES);
        let location = self.folder.location_of(&split.file);
        let unreadable = move |error: ParquetError| match LakehouseError::from(error) {
            LakehouseError::Parquet(cause) => LakehouseError::damaged(&location, cause),
            other => other,
        };
        let footer = read_footer(&mut source).await.map_err(&unreadable)?;
        if footer.schema().fields().iter().any(|field| field_id(field).is_none()) {
            return Err(LakehouseError::Unsupported("data files without field ids".to_owned()));
        }
        let groups = self.row_groups(&footer, &split);
        if groups.is_empty() {
            return Ok(stream::empty().boxed());
        }
        let stored = self.wanted.fields().iter().filter_map(|field| Matching::ById.position(footer.schema().fields(), field));
        let mask = ProjectionMask::roots(footer.parquet_schema(), stored);
        let batches = ParquetRecordBatchStreamBuilder::new_with_metadata(source, footer)
            .with_projection(mask)
            .with_row_groups(groups)
            .with_batch_size(batch_rows)
            .build()?;
        let conform = move |batch: Result<RecordBatch, ParquetError>| {
            let by_id = conform_batch(&batch.map_err(&unreadable)?, &self.wanted, Matching::ById)?;
            conform_batch(&by_id, &self.output, Matching::ByName)
        };
        Ok(batches.map(conform).boxed())
    }

    fn row_groups(&self, footer: &ArrowReaderMetadata, split: &Split) -> Vec<usize> {
        let bounds = RowGroupBounds { footer, columns: &self.columns };
        let may_match = self.pruning.as_ref().and_then(|pruning| pruning.prune(&bounds).ok());
        let is_read = |index: &usize| {
            let start = footer.metadata().row_group(*index).column(0).byte_range().0;
            split.bytes.contains(&start) && may_match.as_ref().is_none_or(|may_match| may_match[*index])
        };
        (0..footer.metadata().num_row_groups()).filter(is_read).collect()
    }
}

async fn read_footer(source: &mut ParquetObjectReader) -> Result<ArrowReaderMetadata, ParquetError> {
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    let plain = ArrowReaderMetadata::load_async(source, options.clone()).await?;
    let views = Arc::new(with_string_views(plain.schema()));
    ArrowReaderMetadata::try_new(plain.metadata().clone(), options.with_schema(views))
}
