//! Sends rows to a topic.

use std::sync::Arc;
use std::time::Duration;

use arrow::array::{Array, AsArray, RecordBatch, StructArray};
use arrow::datatypes::Int32Type;
use rdkafka::error::{KafkaError as ClientError, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use crate::client::{Listener, Trouble, lock};
use crate::cluster::Cluster;
use crate::connection::Connection;
use crate::error::{KafkaError, Result};
use crate::source::is_topic_name;

const POLL: Duration = Duration::from_millis(1);
const DEFAULTS: [(&str, &str); 4] = [
    ("enable.idempotence", "true"),
    // The Java client's, so that a key goes to the same partition whoever sends it.
    ("partitioner", "murmur2_random"),
    ("message.timeout.ms", "30000"),
    ("queue.buffering.max.kbytes", "65536"),
];

/// The options of a sink.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct Sink {
    pub connection: Connection,
    /// In place of the one that each row names.
    pub topic: Option<String>,
}

impl Sink {
    /// Checks the options, and reaches no broker.
    pub fn new(options: &[(String, String)]) -> Result<Self> {
        let (connection, options) = Connection::split(options)?;
        let mut topic = None;
        for (name, value) in options {
            if !name.eq_ignore_ascii_case("topic") {
                return Err(KafkaError::unknown_option(
                    &name,
                    &["bootstrapServers", "topic"],
                ));
            }
            check_topic(&value)?;
            topic = Some(value);
        }
        Ok(Self { connection, topic })
    }
}

fn check_topic(name: &str) -> Result<()> {
    match is_topic_name(name) {
        true => Ok(()),
        false => Err(KafkaError::option(
            format!("{name:?} cannot be a topic's name"),
            "use letters, digits, `.`, `_` and `-`",
        )),
    }
}

/// Rows on their way. They are only sure to have arrived once [`Self::finish`] succeeds.
pub struct Sender {
    cluster: Arc<Cluster>,
    producer: BaseProducer<Listener>,
    topic: Option<String>,
}

impl Sender {
    pub fn new(cluster: Arc<Cluster>, sink: &Sink) -> Result<Self> {
        // A record to a broker that is down only fails after a long wait.
        cluster.metadata(sink.topic.as_deref())?;
        let idle = lock(&cluster.idle_senders).pop();
        let producer = idle.map_or_else(|| cluster.client(&DEFAULTS), Ok)?;
        *producer.context().trouble() = Trouble::default();
        Ok(Self {
            cluster,
            producer,
            topic: sink.topic.clone(),
        })
    }

    /// `rows` has `key`, `value`, `topic`, `partition` and `headers`, with the types of a source's.
    pub fn send(&self, rows: &RecordBatch) -> Result<()> {
        let (keys, values) = (
            rows["key"].as_binary::<i32>(),
            rows["value"].as_binary::<i32>(),
        );
        let places = (rows["topic"].as_string_view().iter())
            .zip(rows["partition"].as_primitive::<Int32Type>());
        let records = keys
            .iter()
            .zip(values)
            .zip(places)
            .zip(rows["headers"].as_list::<i32>().iter());
        for (((key, payload), (topic, partition)), headers) in records {
            let topic = self
                .topic
                .as_deref()
                .or(topic)
                .ok_or(KafkaError::RowWithoutTopic)?;
            check_topic(topic)?;
            let mut record = BaseRecord {
                key,
                payload,
                partition,
                headers: headers.map(|pairs| to_headers(pairs.as_struct())),
                ..BaseRecord::to(topic)
            };
            while let Err((error, refused)) = self.producer.send(record) {
                if error.rdkafka_error_code() != Some(Code::QueueFull) {
                    return Err(self.failed(&error));
                }
                self.wait()?;
                record = refused;
            }
        }
        self.wait()
    }

    /// Waits until the brokers have acknowledged every record.
    pub fn finish(self) -> Result<()> {
        while self.producer.in_flight_count() > 0 {
            self.wait()?;
        }
        lock(&self.cluster.idle_senders).push(self.producer);
        Ok(())
    }

    fn wait(&self) -> Result<()> {
        self.producer.poll(POLL);
        let undelivered = self.producer.context().trouble().undelivered.clone();
        undelivered.map_or(Ok(()), |error| Err(self.failed(&error)))
    }

    fn failed(&self, error: &ClientError) -> KafkaError {
        self.cluster
            .explain(error, &self.producer.context().trouble())
    }
}

fn to_headers(pairs: &StructArray) -> OwnedHeaders {
    let (keys, values) = (
        pairs["key"].as_string_view(),
        pairs["value"].as_binary::<i32>(),
    );
    let present = keys
        .iter()
        .zip(values)
        .enumerate()
        .filter(|(index, _)| pairs.is_valid(*index));
    present.fold(OwnedHeaders::new(), |headers, (_, (key, value))| {
        headers.insert(Header {
            key: key.unwrap_or_default(),
            value,
        })
    })
}
