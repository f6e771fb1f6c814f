//! Shares a scan's files out among partitions, cutting large ones between row groups.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{LiveFile, Result, Table};

/// A partition with less to read than this is not worth its task.
const MIN_PARTITION_BYTES: u64 = 256 << 10;

/// A part of one file, as plain data.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Split {
    /// From the table's folder.
    pub file: String,
    pub size: u64,
    /// The row groups that start in this range are read.
    pub bytes: Range<u64>,
}

pub(super) fn into_partitions(table: &Table, files: &[&LiveFile], most: usize) -> Result<Vec<Vec<Split>>> {
    let total: u64 = files.iter().map(|file| file.size()).sum();
    let count = (total / MIN_PARTITION_BYTES).clamp(1, most as u64);
    let share = total.div_ceil(count).max(1);
    let mut partitions = vec![Vec::new(); count as usize];
    let mut before = 0;
    for file in files {
        let (name, size) = (table.relative(file.entry.file_path())?, file.size());
        let mut start = 0;
        while start < size {
            let partition = (before + start) / share;
            let end = size.min((partition + 1) * share - before);
            partitions[partition as usize].push(Split { file: name.to_owned(), size, bytes: start..end });
            start = end;
        }
        before += size;
    }
    Ok(partitions)
}
