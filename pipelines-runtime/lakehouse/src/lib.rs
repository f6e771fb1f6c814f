//! Iceberg v2 tables in a warehouse folder: scans, writers and commits. It knows nothing of
//! pipelines, and the store, the clock and the ids are passed in.

mod commit;
mod definition;
mod error;
mod file_name;
mod folder;
mod history;
mod local_store;
mod manifest;
mod scan;
pub mod schema;
mod table;
mod warehouse;
mod write;

pub use commit::{Commit, Removal, TableChange};
pub use definition::{TableDefinition, Transform};
pub use error::{LakehouseError, Result};
pub use history::Appended;
pub use local_store::DurableLocalStore;
pub use manifest::LiveFile;
pub use table::Table;
pub use warehouse::{Services, Warehouse};
pub use write::{TableWriter, WriteTarget, WrittenFile};
