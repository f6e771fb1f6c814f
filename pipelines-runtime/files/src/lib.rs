//! Reads CSV, JSON, Parquet and text files as people and programs really write them.
//!
//! A [`FileSource`] lists files, infers their schema and gives a DataFusion table of them. It
//! knows nothing of pipelines, nor of which files a stream has already read.
//!
//! Bytes come from `store`, become text in a `window`, are split by the tokenizers in `syntax`,
//! and go through `values` into `columns`. What does not fit is an `issue`, which `scan::rows`
//! refuses, rescues or counts.

mod bucket;
mod columns;
mod csv;
mod error;
mod format;
mod infer;
mod input;
mod issue;
mod json;
mod lines;
mod listing;
mod options;
mod parallel;
mod parquet;
mod scan;
mod settled;
mod source;
mod split;
mod store;
mod syntax;
mod values;
mod window;

pub use error::FileError;
pub use json::from_json::from_json_udf;
pub use listing::{Listing, resolve as resolve_path};
pub use options::OnChange;
pub use scan::{FileScanExec, FileTable, MISFITS_METRIC, ScanPlan, file_url, metadata_field};
pub use source::{FileSource, content_hash};
pub use store::SourceFile;
