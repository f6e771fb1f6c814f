//! One data file while it is being written.

use arrow::array::{ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use object_store::buffered::BufWriter;
use parquet::arrow::async_writer::{AsyncFileWriter, ParquetObjectWriter};

use super::{PartitionValues, WriteTarget, WrittenFile};
use crate::Result;
use crate::encode::Encoder;

/// The smallest part of an upload that S3 takes.
const PART_BYTES: usize = 5 << 20;

pub(super) struct OpenFile {
    name: String,
    target: WriteTarget,
    encoder: Encoder,
    sink: ParquetObjectWriter,
    /// For each column. Parquet leaves NaN out of its bounds and does not count it.
    nans: Vec<u64>,
}

fn count_nans(column: &ArrayRef) -> usize {
    match column.data_type() {
        DataType::Float32 => {
            let values = column.as_primitive::<Float32Type>().iter().flatten();
            values.filter(|value| value.is_nan()).count()
        }
        DataType::Float64 => {
            let values = column.as_primitive::<Float64Type>().iter().flatten();
            values.filter(|value| value.is_nan()).count()
        }
        _ => 0,
    }
}

impl OpenFile {
    /// `first` is the first of the rows to come.
    pub fn create(target: &WriteTarget, first: &RecordBatch) -> Result<Self> {
        let (name, folder) = (target.new_file_name("parquet"), &target.folder);
        let (store, path) = (folder.services.store.clone(), folder.path_of(&name));
        let parts = BufWriter::with_capacity(store, path, PART_BYTES).with_max_concurrency(4);
        Ok(Self {
            sink: ParquetObjectWriter::from_buf_writer(parts),
            name,
            target: target.clone(),
            encoder: Encoder::new(&target.layout.settings, first)?,
            nans: vec![0; first.num_columns()],
        })
    }

    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        for (index, column) in batch.columns().iter().enumerate() {
            self.nans[index] += count_nans(column) as u64;
        }
        self.encoder.write(batch)?;
        self.send().await
    }

    async fn send(&mut self) -> Result<()> {
        let bytes = self.encoder.take_bytes();
        if !bytes.is_empty() {
            self.sink.write(bytes).await?;
        }
        Ok(())
    }

    /// Ends the row group early if it takes more than `bytes` of memory.
    pub async fn shrink_to(&mut self, bytes: usize) -> Result<()> {
        if self.encoder.memory() > bytes {
            self.encoder.close_row_group()?;
        }
        self.send().await
    }

    pub fn size(&self) -> u64 {
        self.encoder.size() as u64
    }

    pub async fn close(mut self, partition: &PartitionValues) -> Result<WrittenFile> {
        let footer = self.encoder.finish()?;
        self.send().await?;
        self.sink.complete().await?;
        let (size, layout) = (self.size(), &self.target.layout);
        let spec_id = layout.spec.spec_id();
        let mut file = WrittenFile::new(self.name, size, &footer, spec_id, partition.clone());
        file.measure_columns(&footer, &layout.schema, &self.nans, &self.encoder.distinct);
        Ok(file)
    }
}
