//! What running a pipeline does.
//!
//! A [`Project`] is a pipeline as it was declared. Validating it gives a [`Validated`], which is all
//! of a dry run, and running that gives a [`RunReport`].

// Much can be described as plain data that only a cluster asks for.
#![cfg_attr(not(feature = "cluster"), allow(dead_code, unused_imports))]

mod admin;
mod catalog;
mod changes;
#[cfg(feature = "cluster")]
pub mod cluster;
mod context;
mod describe;
mod error;
mod events;
mod execute;
mod incremental;
mod memory;
pub mod panic;
mod plans;
mod progress;
mod project;
mod quality;
mod refresh;
pub mod registry;
mod repair;
mod resolve;
mod retry;
mod run;
mod session;
mod sources;
mod tables;
mod testing;
mod transaction;

pub use admin::{Deleted, Deletion, Downstream, HistoryEntry, Restored, Verdict, Verified};
pub use context::{Context, FileReader, Format, KafkaReader};
pub use describe::{ColumnDescription, Description, Origin, RuleDescription};
pub use error::Error;
pub use events::Event;
pub use pipelines_kafka::Gap;
pub use pipelines_lakehouse::{DurableLocalStore, Services};
pub use pipelines_spark_sql as spark_sql;
pub use project::Project;
pub use refresh::{ExpectationCount, Forecast, Tally, Unmatched};
pub use repair::{Repair, RepairKind, Repairs};
pub use resolve::{DatasetOutline, Validated};
pub use run::{DatasetReport, Observer, RefreshKind, RunEvent, RunOptions, RunReport, Status};
pub use testing::Sandbox;
pub use tokio_util::sync::CancellationToken;
pub use transaction::Maintained;
