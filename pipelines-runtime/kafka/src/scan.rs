//! A batch of offsets as a DataFusion table, whose partitions are read side by side.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, project_schema};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use itertools::Itertools;
use rdkafka::message::BorrowedMessage;
use tokio::sync::mpsc::Sender;

use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::fetch::Receiver;
use crate::offsets::Batch;
use crate::records::{Records, columns};

/// Each reader has its own connections and threads.
const MOST_READERS: usize = 16;
/// Fewer offsets than this are not worth another reader.
const LEAST_SHARE: u64 = 10_000;
const BATCH_BYTES: usize = 8 << 20;

/// By topic and partition.
type Ranges = BTreeMap<String, Vec<(i32, Range<i64>)>>;

#[derive(Debug)]
struct BatchTable {
    cluster: Arc<Cluster>,
    batch: Batch,
}

impl Batch {
    pub fn into_table(self, cluster: Arc<Cluster>) -> Arc<dyn TableProvider> {
        Arc::new(BatchTable {
            cluster,
            batch: self,
        })
    }

    /// The largest partition goes to the reader that has least.
    fn shares(&self, most: usize) -> Vec<Ranges> {
        let ranges = self.unread.iter().flat_map(|(name, topic)| {
            let filled = topic
                .partitions
                .iter()
                .filter(|(_, range)| !range.is_empty());
            filled.map(move |(partition, range)| (range.end - range.start, name, *partition, range))
        });
        let ranges = ranges.sorted_by_key(|(size, ..)| Reverse(*size));
        let count = most
            .min(ranges.len())
            .min((self.offsets() / LEAST_SHARE) as usize);
        let mut shares = vec![(0, Ranges::new()); count.max(1)];
        for (size, name, partition, range) in ranges {
            if let Some((load, share)) = shares.iter_mut().min_by_key(|(load, _)| *load) {
                *load += size;
                share
                    .entry(name.clone())
                    .or_default()
                    .push((partition, range.clone()));
            }
        }
        shares.into_iter().map(|(_, share)| share).collect()
    }
}

#[async_trait]
impl TableProvider for BatchTable {
    fn schema(&self) -> SchemaRef {
        columns()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let rows = Precision::Inexact(self.batch.offsets() as usize);
        Some(Statistics::new_unknown(&columns()).with_num_rows(rows))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let schema = project_schema(&columns(), projection)?;
        let reader = |ranges| -> Arc<dyn PartitionStream> {
            Arc::new(Reader {
                cluster: self.cluster.clone(),
                schema: schema.clone(),
                ranges,
            })
        };
        let most = state.config().target_partitions().min(MOST_READERS);
        let readers = self.batch.shares(most).into_iter().map(reader).collect();
        Ok(Arc::new(StreamingTableExec::try_new(
            schema,
            readers,
            None,
            [],
            false,
            None,
        )?))
    }
}

#[derive(Clone, Debug)]
struct Reader {
    cluster: Arc<Cluster>,
    schema: SchemaRef,
    ranges: Ranges,
}

impl PartitionStream for Reader {
    fn schema(&self) -> &SchemaRef {
        &self.schema
    }

    fn execute(&self, context: Arc<TaskContext>) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(self.schema.clone(), 2);
        let mut batches = Batches {
            records: Records::new(&self.schema),
            most_rows: context.session_config().batch_size(),
            sender: stream.tx(),
        };
        let reader = self.clone();
        stream.spawn_blocking(move || {
            for (topic, ranges) in &reader.ranges {
                reader.cluster.fetch(topic, ranges, &mut batches)?;
            }
            Ok(batches.send()?)
        });
        stream.build()
    }
}

struct Batches {
    records: Records,
    most_rows: usize,
    sender: Sender<Result<RecordBatch>>,
}

impl Batches {
    fn send(&mut self) -> Result<(), KafkaError> {
        if self.records.rows > 0 {
            // If this fails, the fetch sees that nobody is listening.
            self.sender.blocking_send(Ok(self.records.finish()?)).ok();
        }
        Ok(())
    }
}

impl Receiver for Batches {
    fn take(&mut self, record: &BorrowedMessage) -> Result<(), KafkaError> {
        self.records.push(record);
        match self.records.rows >= self.most_rows || self.records.bytes >= BATCH_BYTES {
            true => self.send(),
            false => Ok(()),
        }
    }

    fn is_closed(&self) -> bool {
        self.sender.is_closed()
    }
}
