//! Keeps a table tidy: joins small files, lets old snapshots go, and removes what nothing names.

mod compact;
mod expire;
mod sweep;

pub use compact::Compaction;
pub use expire::Retention;
pub use sweep::Swept;
