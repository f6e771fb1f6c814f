//! Fetches exactly the records in some ranges of offsets.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use rdkafka::consumer::Consumer as _;
use rdkafka::error::{KafkaError as ClientError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{BorrowedMessage, Message};
use rdkafka::{Offset, TopicPartitionList};

use crate::client::{Consumer, Trouble, is_refusal, lock};
use crate::cluster::Cluster;
use crate::connection::{FOR_READERS, cause_of};
use crate::error::{KafkaError, Result};

/// How long brokers may send nothing, which is time enough to elect a leader.
const PATIENCE: Duration = Duration::from_secs(20);
const POLL: Duration = Duration::from_millis(100);

const DEFAULTS: [(&str, &str); 5] = [
    // librdkafka assigns partitions only to a consumer that has one. It is never joined.
    ("group.id", "pipelines"),
    ("check.crcs", "true"),
    // Only records that are known to be there are asked for, so waiting gains nothing.
    ("fetch.wait.max.ms", "2"),
    ("fetch.queue.backoff.ms", "5"),
    ("queued.max.messages.kbytes", "32768"),
];

/// Is given the records, in the order of each partition.
pub(crate) trait Receiver {
    fn take(&mut self, record: &BorrowedMessage) -> Result<()>;
    fn is_closed(&self) -> bool;
}

struct Pending {
    unread: Range<i64>,
    /// Whether the partition's leader was seen to have all of `unread`, and was then asked again.
    is_confirmed: bool,
}

struct Fetch<'a> {
    cluster: &'a Cluster,
    consumer: &'a Consumer,
    topic: &'a str,
    pending: BTreeMap<i32, Pending>,
}

impl Cluster {
    /// One topic at a time, since the end of a partition is reported without its topic.
    pub(crate) fn fetch(
        &self,
        topic: &str,
        ranges: &[(i32, Range<i64>)],
        receiver: &mut impl Receiver,
    ) -> Result<()> {
        let idle = lock(&self.idle_readers).pop();
        let consumer = match idle {
            Some(consumer) => consumer,
            None => Consumer(self.client(&[&FOR_READERS[..], &DEFAULTS].concat())?),
        };
        *consumer.context().trouble() = Trouble::default();
        let mut fetch = Fetch {
            cluster: self,
            consumer: &consumer,
            topic,
            pending: BTreeMap::new(),
        };
        fetch.assign(ranges).map_err(|error| fetch.failed(&error))?;
        fetch.run(receiver)?;
        if fetch.pending.is_empty() {
            lock(&self.idle_readers).push(consumer);
        }
        Ok(())
    }
}

/// librdkafka gets over these by itself. After any other error it may have skipped records.
fn is_harmless(error: &ClientError) -> bool {
    matches!(
        error.rdkafka_error_code(),
        Some(
            Code::BrokerTransportFailure
                | Code::AllBrokersDown
                | Code::Resolve
                | Code::OperationTimedOut
                | Code::GroupAuthorizationFailed
        )
    )
}

impl Fetch<'_> {
    fn assign(&mut self, ranges: &[(i32, Range<i64>)]) -> KafkaResult<()> {
        let mut starts = TopicPartitionList::new();
        for (partition, range) in ranges {
            starts.add_partition_offset(self.topic, *partition, Offset::Offset(range.start))?;
            let pending = Pending {
                unread: range.clone(),
                is_confirmed: false,
            };
            self.pending.insert(*partition, pending);
        }
        // By itself, a consumer looks for a new topic's leaders only once a second. If this fails,
        // it still does that.
        self.consumer
            .fetch_metadata(Some(self.topic), Duration::from_secs(1))
            .ok();
        self.consumer.incremental_assign(&starts)
    }

    fn run(&mut self, receiver: &mut impl Receiver) -> Result<()> {
        let (consumer, mut silent_since) = (self.consumer, None);
        while !self.pending.is_empty() && !receiver.is_closed() {
            match consumer.poll(POLL) {
                Some(Ok(record)) => {
                    silent_since = None;
                    self.take(&record, receiver)?;
                }
                Some(Err(ClientError::PartitionEOF(partition))) => self.reach_end(partition)?,
                Some(Err(error)) if !is_harmless(&error) => return Err(self.failed(&error)),
                _ if silent_since.get_or_insert_with(Instant::now).elapsed() > PATIENCE => {
                    let silence = ClientError::MessageConsumption(Code::OperationTimedOut);
                    return Err(self
                        .cluster
                        .explain(&silence, &consumer.context().trouble()));
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn take(&mut self, record: &BorrowedMessage, receiver: &mut impl Receiver) -> Result<()> {
        let (partition, offset) = (record.partition(), record.offset());
        let Some(Pending { unread, .. }) = self.pending.get_mut(&partition) else {
            return Ok(());
        };
        if unread.contains(&offset) {
            receiver.take(record)?;
        }
        unread.start = unread.start.max(offset + 1);
        match unread.is_empty() {
            true => self.finish(partition),
            false => Ok(()),
        }
    }

    /// The last offsets may hold no record, as when a transaction ends there. But a new leader that
    /// is behind reports an end too, so it counts only once the leader is known to have them all.
    fn reach_end(&mut self, partition: i32) -> Result<()> {
        let Some(pending) = self.pending.get_mut(&partition) else {
            return Ok(());
        };
        if pending.is_confirmed {
            return self.finish(partition);
        }
        if self
            .cluster
            .offsets(&[(self.topic, partition)], Offset::End)?[0]
            < pending.unread.end
        {
            return Err(KafkaError::Interrupted {
                topic: self.topic.to_owned(),
                cause: format!("partition {partition} ends sooner than it did"),
            });
        }
        pending.is_confirmed = true;
        let next = Offset::Offset(pending.unread.start);
        let sought = self.consumer.seek(self.topic, partition, next, PATIENCE);
        sought.map_err(|error| self.failed(&error))
    }

    fn finish(&mut self, partition: i32) -> Result<()> {
        self.pending.remove(&partition);
        let mut done = TopicPartitionList::new();
        done.add_partition(self.topic, partition);
        let unassigned = self.consumer.incremental_unassign(&done);
        unassigned.map_err(|error| self.failed(&error))
    }

    fn failed(&self, error: &ClientError) -> KafkaError {
        match is_refusal(error) {
            true => self.cluster.explain(error, &Trouble::default()),
            false => KafkaError::Interrupted {
                topic: self.topic.to_owned(),
                cause: cause_of(error),
            },
        }
    }
}
