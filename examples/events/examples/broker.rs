//! Starts a mock Kafka broker on a loopback port, prints its address, and feeds it made-up events.

use std::error::Error;
use std::time::Duration;

use rdkafka::ClientConfig;
use rdkafka::mocking::MockCluster;
use rdkafka::producer::{BaseProducer, BaseRecord};
use serde_json::json;

fn main() -> Result<(), Box<dyn Error>> {
    let cluster = MockCluster::new(1)?;
    cluster.create_topic("events", 4, 1)?;
    let servers = cluster.bootstrap_servers();
    let producer: BaseProducer = ClientConfig::new()
        .set("bootstrap.servers", &servers)
        .create()?;
    println!("{servers}");
    for number in 0_u64.. {
        let user = format!("u{}", number % 3 + 1);
        let event = json!({
            "event_id": format!("e{number}"),
            "user_id": user,
            "kind": "purchase",
            "amount": number % 20 + 1,
            "occurred_at": chrono::Utc::now(),
        });
        let event = event.to_string();
        let record = BaseRecord::to("events").key(&user).payload(&event);
        producer.send(record).map_err(|(error, _)| error)?;
        producer.poll(Duration::from_millis(100));
    }
    Ok(())
}
