//! The files that a flow has read from one source, in segments that never change.
//!
//! A commit writes one segment, and takes in earlier ones that are not much larger. So there are
//! few of them, and a record is rewritten only a few times, however many files come.

use std::collections::BTreeMap;

use futures::future::try_join_all;
use pipelines_lakehouse::{Table, TableChange};
use serde::{Deserialize, Serialize};

use super::to_json;
use crate::error::Result;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Ledger {
    /// The oldest first. A later record of a path replaces an earlier one.
    segments: Vec<Segment>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Segment {
    file: String,
    records: usize,
}

/// By the path from the source's root.
pub(crate) type Records = BTreeMap<String, FileRecord>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct FileRecord {
    pub size: u64,
    /// XXH3-128 of the content, in hexadecimal.
    pub hash: String,
    /// While a file has this stamp, it need not be hashed again.
    pub stamp: u64,
    /// What the table's origins know its rows by, if they were noted.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub origin: Option<String>,
}

async fn read(segments: &[Segment], table: &Table) -> Result<Records> {
    let parts = try_join_all(
        segments
            .iter()
            .map(|segment| table.read_attachment::<Records>(&segment.file)),
    )
    .await?;
    Ok(parts
        .into_iter()
        .fold(Records::new(), |mut all, mut later| {
            if all.is_empty() {
                all.append(&mut later)
            } else {
                all.extend(later)
            }
            all
        }))
}

impl Ledger {
    pub async fn records(&self, table: &Table) -> Result<Records> {
        read(&self.segments, table).await
    }

    pub fn files(&self) -> impl Iterator<Item = &str> {
        self.segments.iter().map(|segment| segment.file.as_str())
    }

    /// Adds `records`, in a segment that becomes part of `change`.
    pub async fn extend(&mut self, records: Records, change: &mut TableChange) -> Result<()> {
        if records.is_empty() {
            return Ok(());
        }
        let table = &change.table().clone();
        let (mut kept, mut size) = (self.segments.len(), records.len());
        while kept > 0 && self.segments[kept - 1].records <= 2 * size {
            kept -= 1;
            size += self.segments[kept].records;
        }
        let mut merged = read(&self.segments.split_off(kept), table).await?;
        merged.extend(records);
        let file = table.new_attachment_name("ledger");
        self.segments.push(Segment {
            file: file.clone(),
            records: merged.len(),
        });
        change.attachments.push((file, to_json(&merged)));
        Ok(())
    }
}
