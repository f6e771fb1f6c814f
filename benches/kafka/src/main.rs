//! `bare-consumer SERVERS COUNT` takes that many records from all topics, and prints their size.

use std::error::Error;
use std::time::Duration;

use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::{ClientConfig, Offset, TopicPartitionList};

fn main() -> Result<(), Box<dyn Error>> {
    let [_, servers, count] = &std::env::args().collect::<Vec<_>>()[..] else {
        return Err("usage: bare-consumer SERVERS COUNT".into());
    };
    let consumer: BaseConsumer = ClientConfig::new()
        .set("bootstrap.servers", servers)
        .set("group.id", "bare")
        .set("enable.auto.commit", "false")
        // At their defaults, it would spend most of its time waiting.
        .set("fetch.wait.max.ms", "2")
        .set("fetch.queue.backoff.ms", "5")
        .create()?;
    let mut partitions = TopicPartitionList::new();
    for topic in consumer
        .fetch_metadata(None, Duration::from_secs(10))?
        .topics()
    {
        for partition in topic.partitions() {
            partitions.add_partition_offset(topic.name(), partition.id(), Offset::Offset(0))?;
        }
    }
    consumer.assign(&partitions)?;
    let mut bytes = 0;
    for record in consumer.iter().take(count.parse()?) {
        bytes += record?.payload_len();
    }
    println!("{bytes}");
    // Closing takes a tenth of a second, which is not reading.
    std::mem::forget(consumer);
    Ok(())
}
