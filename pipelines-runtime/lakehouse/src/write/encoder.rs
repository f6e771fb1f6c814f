//! Encodes rows as Parquet, and hands out the bytes of each row group as it is finished.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::{DataType, SchemaRef};
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use super::text_bounds::TextBounds;
use super::{FileSettings, encoding};
use crate::Result;

/// The unit of pruning and of parallel reading.
const ROW_GROUP_ROWS: usize = 128 << 10;
/// Keeps the memory for a row group of wide rows in bounds.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The least that has to be unpacked to look one row up.
const PAGE_ROWS: usize = 4096;

pub(super) struct Encoder {
    schema: SchemaRef,
    file: SerializedFileWriter<Vec<u8>>,
    row_groups: ArrowRowGroupWriterFactory,
    /// Of the row group that is open, if one is.
    leaves: Vec<(ArrowColumnWriter, Option<TextBounds>)>,
    rows: usize,
}

fn properties(settings: &FileSettings, sample: &RecordBatch) -> Result<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_compression(settings.compression())
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_write_batch_size(PAGE_ROWS)
        .set_statistics_enabled(EnabledStatistics::Chunk);
    let columns = sample.schema_ref().fields().iter().zip(sample.columns());
    for (field, column) in columns.filter(|(field, _)| !field.data_type().is_nested()) {
        let path = ColumnPath::from(field.name().as_str());
        let chosen = encoding::choose(column, settings.uses_deltas)?;
        properties = properties
            .set_column_dictionary_enabled(path.clone(), chosen.has_dictionary)
            .set_column_encoding(path.clone(), chosen.values);
        if *field.data_type() == DataType::Utf8View {
            properties = properties.set_column_statistics_enabled(path, EnabledStatistics::None);
        }
    }
    Ok(properties.build())
}

impl Encoder {
    /// `first` is the first of the rows to come.
    pub fn new(settings: &FileSettings, first: &RecordBatch) -> Result<Self> {
        let sample = first.slice(0, first.num_rows().min(encoding::SAMPLE_ROWS));
        let schema = sample.schema();
        let file = SerializedFileWriter::new(
            Vec::new(),
            ArrowSchemaConverter::new()
                .convert(&schema)?
                .root_schema_ptr(),
            Arc::new(properties(settings, &sample)?),
        )?;
        Ok(Self {
            row_groups: ArrowRowGroupWriterFactory::new(&file, schema.clone()),
            schema,
            file,
            leaves: Vec::new(),
            rows: 0,
        })
    }

    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.leaves.is_empty() {
            let index = self.file.flushed_row_groups().len();
            let writers = self.row_groups.create_column_writers(index)?;
            self.leaves = writers.into_iter().map(|leaf| (leaf, None)).collect();
        }
        let mut leaves = self.leaves.iter_mut();
        for (field, column) in self.schema.fields().iter().zip(batch.columns()) {
            for (values, (leaf, bounds)) in compute_leaves(field, column)?.iter().zip(&mut leaves) {
                leaf.write(values)?;
                if let Some(texts) = column.as_string_view_opt() {
                    bounds.get_or_insert_default().add(texts);
                }
            }
        }
        self.rows += batch.num_rows();
        if self.rows >= ROW_GROUP_ROWS || self.open_bytes() >= ROW_GROUP_BYTES {
            self.close_row_group()?;
        }
        Ok(())
    }

    fn open_bytes(&self) -> usize {
        let leaves = self.leaves.iter();
        leaves.map(|(leaf, _)| leaf.get_estimated_total_bytes()).sum()
    }

    /// Of the file, if it ended here.
    pub fn size(&self) -> usize {
        self.file.bytes_written() + self.open_bytes()
    }

    pub fn memory(&self) -> usize {
        self.leaves.iter().map(|(leaf, _)| leaf.memory_size()).sum()
    }

    pub fn close_row_group(&mut self) -> Result<()> {
        if self.leaves.is_empty() {
            return Ok(());
        }
        let size = self.open_bytes();
        self.file.inner_mut().reserve(size);
        let mut group = self.file.next_row_group()?;
        for (leaf, bounds) in self.leaves.drain(..) {
            let mut chunk = leaf.close()?;
            if let Some(bounds) = bounds {
                let metadata = &mut chunk.close_mut().metadata;
                let described = metadata.clone().into_builder();
                *metadata = described.set_statistics(bounds.into_statistics()).build()?;
            }
            chunk.append_to_row_group(&mut group)?;
        }
        group.close()?;
        self.rows = 0;
        Ok(())
    }

    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.close_row_group()?;
        Ok(self.file.finish()?)
    }

    /// The next bytes of the file.
    pub fn take_bytes(&mut self) -> Bytes {
        std::mem::take(self.file.inner_mut()).into()
    }
}
