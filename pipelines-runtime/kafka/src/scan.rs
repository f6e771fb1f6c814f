//! Shares a batch of offsets out among readers, and reads a share as rows.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::physical_plan::stream::RecordBatchReceiverStream;
use itertools::Itertools;
use rdkafka::message::BorrowedMessage;
use tokio::sync::mpsc::Sender;

use crate::cluster::Cluster;
use crate::error::KafkaError;
use crate::fetch::Receiver;
use crate::offsets::Batch;
use crate::records::Records;

/// Fewer offsets than this are not worth another reader.
const LEAST_SHARE: u64 = 10_000;
const BATCH_BYTES: usize = 8 << 20;

/// What one reader fetches, by topic and partition.
#[derive(Clone, Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Share(BTreeMap<String, Vec<(i32, Range<i64>)>>);

impl Batch {
    /// The largest partition goes to the reader that has least.
    pub fn shares(&self, most: usize) -> Vec<Share> {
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
        let mut shares = vec![(0, Share::default()); count.max(1)];
        for (size, name, partition, range) in ranges {
            if let Some((load, share)) = shares.iter_mut().min_by_key(|(load, _)| *load) {
                *load += size;
                share
                    .0
                    .entry(name.clone())
                    .or_default()
                    .push((partition, range.clone()));
            }
        }
        shares.into_iter().map(|(_, share)| share).collect()
    }
}

impl Cluster {
    /// `schema` has some of [`crate::columns`].
    pub fn read(
        self: Arc<Self>,
        share: Share,
        schema: SchemaRef,
        batch_rows: usize,
    ) -> SendableRecordBatchStream {
        let mut stream = RecordBatchReceiverStream::builder(schema.clone(), 2);
        let mut batches = Batches {
            records: Records::new(&schema),
            most_rows: batch_rows,
            sender: stream.tx(),
        };
        stream.spawn_blocking(move || {
            for (topic, ranges) in &share.0 {
                self.fetch(topic, ranges, &mut batches)?;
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
