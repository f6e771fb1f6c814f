//! Turns rows into data files. The files are part of no table until a commit names them.

mod file;
mod partition;
mod settings;
mod written;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, interleave_record_batch};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{PartitionSpec, Schema};
use serde::{Deserialize, Serialize};
pub(crate) use settings::{FileSettings, VECTORIZED_READS, number_property};
use uuid::Uuid;
pub use written::WrittenFile;
pub(crate) use written::{PartitionValues, copy_of};

use self::file::OpenFile;
pub use self::partition::Partitioner;
use crate::folder::{DATA, Folder};
use crate::schema::{Matching, conform_batch, file_schema};
use crate::{Result, Table};

/// Rows of a partitioned table are gathered up to this size before they are dealt out to files.
const GATHERED_BYTES: usize = 96 << 20;
/// Each open file holds buffers. Past this many, those whose rows came longest ago are closed.
const MAX_OPEN_FILES: usize = 32;
const BATCH_ROWS: usize = 8192;

/// One write to one table, shared by all the tasks that take part in it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WriteTarget {
    folder: Folder,
    layout: Arc<Layout>,
}

#[derive(Debug, Serialize, Deserialize)]
struct Layout {
    /// Starts the name of every file of this write.
    id: Uuid,
    schema: Schema,
    spec: PartitionSpec,
    settings: FileSettings,
}

impl Table {
    pub fn write_target(&self) -> Result<WriteTarget> {
        let layout = Layout {
            id: self.new_file_id(),
            schema: Schema::clone(self.metadata.current_schema()),
            spec: PartitionSpec::clone(self.metadata.default_partition_spec()),
            settings: FileSettings::of(self.metadata.properties())?,
        };
        Ok(WriteTarget {
            folder: self.folder.clone(),
            layout: Arc::new(layout),
        })
    }
}

impl WriteTarget {
    pub fn partitioner(&self) -> Result<Partitioner> {
        Partitioner::new(&self.layout.spec, &self.layout.schema)
    }

    /// A writer for one task, whose buffers take about `memory` bytes at most. Its files have names
    /// of their own, so a task can be tried again.
    pub fn writer(&self, memory: usize) -> Result<TableWriter> {
        Ok(TableWriter {
            schema: file_schema(&self.layout.schema)?,
            partitioner: self.partitioner()?,
            memory,
            target: self.clone(),
            gathered: Vec::new(),
            gathered_bytes: 0,
            partitions: HashMap::new(),
            written: Vec::new(),
        })
    }

    /// Removes the files of a write that was never offered for commit.
    pub async fn discard(&self) -> Result<()> {
        let prefix = format!("data/{}", self.layout.id);
        let files = self
            .folder
            .list(DATA)
            .await?
            .into_iter()
            .map(|(file, _)| file);
        self.folder
            .delete_all(files.filter(|file| file.starts_with(&prefix)).collect())
            .await
    }

    /// Fails unless `file`, which another process wrote, can be seen from here.
    pub async fn confirm(&self, file: &WrittenFile) -> Result<()> {
        self.folder.confirm(&file.name).await
    }

    /// Keeps `content` for other processes, in a file that no commit will name. Returns its name.
    pub async fn put_scratch(&self, content: Bytes) -> Result<String> {
        let name = self.new_file_name("scratch");
        self.folder.write(&name, content).await?;
        Ok(name)
    }

    pub async fn read_scratch(&self, name: &str) -> Result<Bytes> {
        self.folder.read(name).await
    }

    pub async fn remove_scratch(&self, names: Vec<String>) -> Result<()> {
        self.folder.delete_all(names).await
    }

    /// Partition values stay out of paths: any text can be one.
    fn new_file_name(&self, extension: &str) -> String {
        format!(
            "data/{}-{:016x}.{extension}",
            self.layout.id,
            (self.folder.services.ids)().as_u64_pair().1
        )
    }
}

pub type Rows = BoxStream<'static, Result<RecordBatch>>;

pub struct TableWriter {
    target: WriteTarget,
    schema: SchemaRef,
    partitioner: Partitioner,
    memory: usize,
    gathered: Vec<RecordBatch>,
    gathered_bytes: usize,
    partitions: HashMap<PartitionValues, Partition>,
    written: Vec<WrittenFile>,
}

#[derive(Default)]
struct Partition {
    /// The batch and row of each gathered row that belongs here.
    rows: Vec<(usize, usize)>,
    file: Option<OpenFile>,
}

impl TableWriter {
    /// Columns are matched by name. Those that the table lacks are left out.
    pub async fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 {
            return Ok(());
        }
        let batch = conform_batch(batch, &self.schema, Matching::ByName)?;
        let is_enough = if self.partitioner.is_unpartitioned() {
            let rows: usize = self.gathered.iter().map(RecordBatch::num_rows).sum();
            rows + batch.num_rows() >= BATCH_ROWS / 4
        } else {
            for (values, rows) in self.partitioner.split(&batch)? {
                let places = rows.into_iter().map(|row| (self.gathered.len(), row));
                self.partitions
                    .entry(values)
                    .or_default()
                    .rows
                    .extend(places);
            }
            false
        };
        self.gathered_bytes += batch.get_array_memory_size();
        self.gathered.push(batch);
        if is_enough || self.gathered_bytes > GATHERED_BYTES.min(self.memory / 2) {
            self.deal_out(MAX_OPEN_FILES).await?;
        }
        Ok(())
    }

    pub async fn finish(mut self) -> Result<Vec<WrittenFile>> {
        self.deal_out(0).await?;
        Ok(self.written)
    }

    async fn deal_out(&mut self, keep_open: usize) -> Result<()> {
        let gathered = std::mem::take(&mut self.gathered);
        self.gathered_bytes = 0;
        if self.partitioner.is_unpartitioned() {
            let rows = concat_batches(&self.schema, &gathered)?;
            let (values, all) = (Vec::new(), self.partitions.entry(Vec::new()).or_default());
            for start in (0..rows.num_rows()).step_by(BATCH_ROWS) {
                let rows = rows.slice(start, BATCH_ROWS.min(rows.num_rows() - start));
                self.written
                    .extend(all.write(&rows, &values, &self.target).await?);
            }
        }
        let mut partitions: Vec<_> = self.partitions.drain().collect();
        partitions.sort_by_key(|(_, partition)| std::cmp::Reverse(partition.rows.last().copied()));
        let file_memory = self.memory / 2 / partitions.len().clamp(1, MAX_OPEN_FILES);
        let (gathered, target) = (&gathered, &self.target);
        let work =
            partitions
                .into_iter()
                .enumerate()
                .map(|(rank, (values, mut partition))| async move {
                    let mut closed = partition.write_gathered(gathered, &values, target).await?;
                    if let Some(file) = partition.file.take_if(|_| rank >= keep_open) {
                        closed.push(file.close(&values).await?);
                    } else if let Some(file) = &mut partition.file {
                        file.shrink_to(file_memory).await?;
                    }
                    Result::<_>::Ok((values, partition, closed))
                });
        // Several at once, since closing a small file is mostly waiting for the disk.
        let mut done = stream::iter(work.collect::<Vec<_>>()).buffer_unordered(8);
        while let Some((values, partition, closed)) = done.try_next().await? {
            self.written.extend(closed);
            if partition.file.is_some() {
                self.partitions.insert(values, partition);
            }
        }
        Ok(())
    }
}

impl Partition {
    /// Returns the file that this filled, if it filled one.
    async fn write(
        &mut self,
        batch: &RecordBatch,
        values: &PartitionValues,
        target: &WriteTarget,
    ) -> Result<Option<WrittenFile>> {
        let mut file = match self.file.take() {
            Some(file) => file,
            None => OpenFile::create(target, batch)?,
        };
        file.write(batch).await?;
        if file.size() >= target.layout.settings.target_bytes {
            return Ok(Some(file.close(values).await?));
        }
        self.file = Some(file);
        Ok(None)
    }

    async fn write_gathered(
        &mut self,
        gathered: &[RecordBatch],
        values: &PartitionValues,
        target: &WriteTarget,
    ) -> Result<Vec<WrittenFile>> {
        let (places, mut closed) = (std::mem::take(&mut self.rows), Vec::new());
        for places in places.chunks(BATCH_ROWS) {
            let (first, last) = (places[0].0, places[places.len() - 1].0);
            let batches: Vec<_> = gathered[first..=last].iter().collect();
            let places: Vec<_> = places
                .iter()
                .map(|(batch, row)| (batch - first, *row))
                .collect();
            closed.extend(
                self.write(&interleave_record_batch(&batches, &places)?, values, target)
                    .await?,
            );
        }
        Ok(closed)
    }
}
