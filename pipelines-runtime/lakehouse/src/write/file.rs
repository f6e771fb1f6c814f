//! One Parquet file while it is being written.

use std::collections::HashSet;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, SortField};
use parquet::arrow::AsyncArrowWriter;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::async_writer::ParquetObjectWriter;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::schema::types::ColumnPath;

use super::{PartitionValues, WriteTarget, WrittenFile};
use crate::Result;
use crate::distinct::Sketch;

/// The unit of pruning and of parallel reading.
const ROW_GROUP_ROWS: usize = 128 << 10;
/// Keeps the memory for a row group of wide rows in bounds.
const ROW_GROUP_BYTES: usize = 64 << 20;
/// The least that has to be unpacked to look one row up.
const PAGE_ROWS: usize = 4096;
const SAMPLE_ROWS: usize = 4096;

pub(super) struct OpenFile {
    name: String,
    target: WriteTarget,
    writer: AsyncArrowWriter<ParquetObjectWriter>,
    /// For each column. Parquet leaves NaN out of its bounds and does not count it.
    nans: Vec<u64>,
    distinct: Vec<Sketch>,
}

impl OpenFile {
    /// `sample` is the first of the rows to come.
    pub fn create(target: &WriteTarget, sample: &RecordBatch) -> Result<Self> {
        let mut properties = WriterProperties::builder()
            .set_compression(target.layout.settings.compression())
            .set_max_row_group_row_count(Some(ROW_GROUP_ROWS))
            .set_max_row_group_bytes(Some(ROW_GROUP_BYTES))
            .set_data_page_row_count_limit(PAGE_ROWS)
            .set_statistics_enabled(EnabledStatistics::Chunk);
        for (field, column) in sample.schema_ref().fields().iter().zip(sample.columns()) {
            if !field.data_type().is_nested() && rarely_repeats(column)? {
                properties = properties
                    .set_column_dictionary_enabled(ColumnPath::from(field.name().as_str()), false);
            }
        }
        let name = target.new_file_name();
        let sink = ParquetObjectWriter::new(
            target.folder.services.store.clone(),
            target.folder.path_of(&name),
        );
        let options = ArrowWriterOptions::new()
            .with_properties(properties.build())
            .with_skip_arrow_metadata(true);
        let writer = AsyncArrowWriter::try_new_with_options(sink, sample.schema(), options)?;
        Ok(Self {
            name,
            target: target.clone(),
            writer,
            nans: vec![0; sample.num_columns()],
            distinct: vec![Sketch::default(); sample.num_columns()],
        })
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (nans, column) in self.nans.iter_mut().zip(batch.columns()) {
            *nans += match column.data_type() {
                DataType::Float32 => column
                    .as_primitive::<Float32Type>()
                    .iter()
                    .flatten()
                    .filter(|v| v.is_nan())
                    .count(),
                DataType::Float64 => column
                    .as_primitive::<Float64Type>()
                    .iter()
                    .flatten()
                    .filter(|v| v.is_nan())
                    .count(),
                _ => 0,
            } as u64;
        }
        for (sketch, column) in self.distinct.iter_mut().zip(batch.columns()) {
            sketch.add(column)?;
        }
        Ok(self.writer.write(batch).await?)
    }

    pub fn size(&self) -> u64 {
        (self.writer.bytes_written() + self.writer.in_progress_size()) as u64
    }

    pub async fn close(mut self, partition: &PartitionValues) -> Result<WrittenFile> {
        let footer = self.writer.finish().await?;
        let (layout, size) = (&self.target.layout, self.writer.bytes_written() as u64);
        let mut file = WrittenFile::new(
            self.name,
            size,
            &footer,
            layout.spec.spec_id(),
            partition.clone(),
        );
        file.measure_columns(&footer, &layout.schema, &self.nans, &self.distinct);
        Ok(file)
    }
}

/// A dictionary for such a column costs time and saves no space. Short runs of one value, as times
/// in order have, do not count as repeats.
fn rarely_repeats(column: &ArrayRef) -> Result<bool> {
    let sample = column.slice(0, column.len().min(SAMPLE_ROWS));
    let (values, converter) = (
        sample.len() - sample.null_count(),
        RowConverter::new(vec![SortField::new(sample.data_type().clone())])?,
    );
    let rows = converter.convert_columns(std::slice::from_ref(&sample))?;
    let mut runs: Vec<_> = (0..sample.len())
        .filter(|row| sample.is_valid(*row))
        .map(|row| rows.row(row))
        .collect();
    runs.dedup();
    Ok(values >= 256
        && runs.len() * 2 > values
        && HashSet::<_>::from_iter(&runs).len() * 100 > runs.len() * 90)
}
