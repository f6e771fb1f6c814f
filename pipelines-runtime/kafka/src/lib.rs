//! Kafka topics as streams of rows, and as a place to send rows. It keeps no offsets: the caller
//! stores what a [`Batch`] says was read, and hands that back for the next one.
//!
//! Calls that reach a broker block, so async callers put them on a blocking thread.

mod client;
mod cluster;
mod connection;
mod error;
mod fetch;
mod gap;
mod offsets;
mod records;
mod scan;
mod sink;
mod source;
mod topic_id;

pub use cluster::Cluster;
pub use connection::Connection;
pub use error::KafkaError;
pub use gap::Gap;
pub use offsets::{Batch, Topic, Topics};
pub use records::columns;
pub use scan::Share;
pub use sink::{Sender, Sink};
pub use source::{KafkaSource, Subscription};
