//! The readers, through the crate's public API.

mod csv_files;
mod from_json;
mod inference;
mod json_files;
mod listing;
mod manual;
mod parquet_files;
mod properties;
mod scanning;
mod spellings;
mod support;
