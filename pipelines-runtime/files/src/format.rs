//! The file formats, and the extensions that tell them.

use std::str::FromStr;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Csv,
    Json,
    Parquet,
    Text,
}

impl Format {
    pub fn of_path(path: &str) -> Option<Self> {
        let path = path.to_ascii_lowercase();
        match path
            .rsplit('.')
            .find(|extension| !is_compression(extension))?
        {
            "csv" | "tsv" => Some(Self::Csv),
            "json" | "jsonl" | "ndjson" => Some(Self::Json),
            "parquet" | "parq" | "pq" => Some(Self::Parquet),
            "txt" | "text" | "log" => Some(Self::Text),
            _ => None,
        }
    }
}

impl FromStr for Format {
    type Err = String;

    fn from_str(name: &str) -> Result<Self, String> {
        match name.to_ascii_lowercase().as_str() {
            "csv" => Ok(Self::Csv),
            "json" => Ok(Self::Json),
            "parquet" => Ok(Self::Parquet),
            "text" => Ok(Self::Text),
            _ => Err("it takes 'csv', 'json', 'parquet' or 'text'".to_owned()),
        }
    }
}

pub fn is_compression(extension: &str) -> bool {
    matches!(extension, "gz" | "gzip" | "zst" | "zstd")
}
