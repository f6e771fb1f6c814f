//! Iceberg v2 tables in a warehouse folder: scans, writers and commits. It knows nothing of
//! pipelines, and the store, the clock and the ids are passed in.

mod change;
mod chore;
mod commit;
mod definition;
mod distinct;
mod encode;
mod error;
mod file_name;
mod folder;
mod history;
mod local_store;
mod manifest;
mod position_deletes;
mod rename;
mod rest;
mod scan;
pub mod schema;
mod table;
mod upkeep;
mod warehouse;
mod write;

pub use change::{DeletedRows, TableChange};
pub use chore::{Chore, Crew, Done};
pub use commit::{Commit, StagedVersion};
pub use definition::{TableDefinition, Transform};
pub use error::{LakehouseError, Result};
pub use history::{Appended, RowChanges, SnapshotInfo};
pub use local_store::DurableLocalStore;
pub use manifest::LiveFile;
pub use rest::{Authentication, RestCatalog};
pub use scan::{Keys, ROW_ADDRESS, Reading, ScanOptions, ScanParts, TableScanExec};
pub use table::Table;
pub use upkeep::{Compaction, Retention, Swept};
pub use warehouse::{Services, Warehouse};
pub use write::{Partitioner, TableWriter, WriteTarget, WrittenFile};
