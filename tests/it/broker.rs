//! librdkafka's mock cluster on a loopback port, with a producer. The events example's test uses this too.
#![allow(dead_code)]

use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord, DefaultProducerContext, Producer};

pub struct Broker {
    pub producer: BaseProducer,
    pub cluster: MockCluster<'static, DefaultProducerContext>,
}

pub fn producer(servers: &str, settings: &[(&str, &str)]) -> BaseProducer {
    let mut config = ClientConfig::new();
    config
        .set("bootstrap.servers", servers)
        .set("enable.idempotence", "true");
    for (key, value) in settings {
        config.set(*key, *value);
    }
    config.create().unwrap()
}

pub fn flush(producer: &BaseProducer) {
    producer.flush(Duration::from_secs(60)).unwrap();
}

/// Each value is its own key.
pub fn send(producer: &BaseProducer, topic: &str, values: impl IntoIterator<Item = impl ToString>) {
    for value in values.into_iter().map(|value| value.to_string()) {
        producer
            .send(BaseRecord::to(topic).key(&value).payload(&value))
            .unwrap();
    }
    flush(producer);
}

impl Broker {
    /// Each topic with its number of partitions.
    pub fn with(topics: &[(&str, i32)]) -> Self {
        let cluster = MockCluster::new(1).unwrap();
        for (topic, partitions) in topics {
            cluster.create_topic(topic, *partitions, 1).unwrap();
        }
        Self {
            producer: producer(&cluster.bootstrap_servers(), &[]),
            cluster,
        }
    }

    pub fn servers(&self) -> String {
        self.cluster.bootstrap_servers()
    }

    pub fn send(&self, topic: &str, values: impl IntoIterator<Item = impl ToString>) {
        send(&self.producer, topic, values);
    }

    /// A query for the numbers in a stream, as the column `n`.
    pub fn numbers(&self, options: &str) -> String {
        let read = format!(
            "read_kafka(bootstrapServers => '{}', {options})",
            self.servers()
        );
        format!("SELECT CAST(CAST(value AS STRING) AS BIGINT) AS n FROM STREAM {read}")
    }

    /// The mock keeps 5 MiB of a partition, so this pushes out all that was there.
    pub fn expire(&self, topic: &str) {
        for _ in 0..7 {
            let padded = format!("{}-1", " ".repeat(900_000));
            self.producer
                .send(BaseRecord::<str, _>::to(topic).payload(&padded))
                .unwrap();
            flush(&self.producer);
        }
    }
}
