//! The table properties that shape data files.

use std::collections::HashMap;

use parquet::basic::Compression;
use serde::{Deserialize, Serialize};

use crate::{LakehouseError, Result};

const TARGET_SIZE: &str = "write.target-file-size-bytes";
/// Older releases of Spark's vectorized reader refuse some delta encodings. So they are used only
/// where this turns that reader off, as it does unless the user says otherwise.
pub(crate) const VECTORIZED_READS: &str = "read.parquet.vectorization.enabled";
const CODEC: &str = "write.parquet.compression-codec";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct FileSettings {
    pub target_bytes: u64,
    pub uses_deltas: bool,
    codec: Codec,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Codec {
    Snappy,
    Zstd,
    Gzip,
    Uncompressed,
}

impl FileSettings {
    pub fn of(properties: &HashMap<String, String>) -> Result<Self> {
        let codec = match properties
            .get(CODEC)
            .map(|name| name.to_lowercase())
            .as_deref()
        {
            None | Some("snappy") => Codec::Snappy,
            Some("zstd") => Codec::Zstd,
            Some("gzip") => Codec::Gzip,
            Some("uncompressed") => Codec::Uncompressed,
            Some(other) => {
                let expected = "snappy, zstd, gzip or uncompressed";
                return Err(LakehouseError::InvalidProperty {
                    key: CODEC,
                    value: other.to_owned(),
                    expected,
                });
            }
        };
        Ok(Self {
            target_bytes: number_property(properties, TARGET_SIZE)?.unwrap_or(128 << 20),
            uses_deltas: properties
                .get(VECTORIZED_READS)
                .is_some_and(|enabled| enabled.eq_ignore_ascii_case("false")),
            codec,
        })
    }

    pub fn compression(&self) -> Compression {
        match self.codec {
            Codec::Snappy => Compression::SNAPPY,
            Codec::Zstd => Compression::ZSTD(Default::default()),
            Codec::Gzip => Compression::GZIP(Default::default()),
            Codec::Uncompressed => Compression::UNCOMPRESSED,
        }
    }
}

pub(crate) fn number_property(
    properties: &HashMap<String, String>,
    key: &'static str,
) -> Result<Option<u64>> {
    let parse = |value: &String| {
        let invalid = || LakehouseError::InvalidProperty {
            key,
            value: value.clone(),
            expected: "a whole number above 0",
        };
        value
            .parse()
            .ok()
            .filter(|number| *number > 0)
            .ok_or_else(invalid)
    };
    properties.get(key).map(parse).transpose()
}
