//! The CSV and JSON tokenizers. They know nothing of Arrow, so the fuzzer builds them alone.

pub mod csv;
pub mod json;
mod search;
