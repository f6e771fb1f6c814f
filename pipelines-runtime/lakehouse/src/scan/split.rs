//! Shares a scan's files out among partitions, cutting large ones between row groups.

use std::ops::Range;

use iceberg::spec::ManifestEntryRef;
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
    /// The file's place among those of the scan.
    pub index: usize,
    pub rows: u64,
    pub deletes: Vec<String>,
    pub only: Option<Vec<String>>,
    pub also_deleted: Vec<Range<u64>>,
    /// The file as delete files name it, if they list rows of other files too.
    pub named_as: Option<String>,
}

impl Split {
    pub fn whole(table: &Table, index: usize, file: &LiveFile) -> Result<Self> {
        let name = |entry: &ManifestEntryRef| Ok(table.relative(entry.file_path())?.to_owned());
        let names =
            |entries: &Vec<ManifestEntryRef>| entries.iter().map(name).collect::<Result<Vec<_>>>();
        Ok(Self {
            file: name(&file.entry)?,
            size: file.size(),
            bytes: 0..file.size(),
            index,
            rows: file.entry.record_count(),
            deletes: names(&file.deletes)?,
            only: file.only.as_ref().map(names).transpose()?,
            also_deleted: file.also_deleted.clone(),
            named_as: file
                .has_shared_deletes()
                .then(|| file.entry.file_path().to_owned()),
        })
    }
}

pub(super) fn into_partitions(files: Vec<Split>, most: usize) -> Vec<Vec<Split>> {
    let total: u64 = files.iter().map(|file| file.size).sum();
    let count = (total / MIN_PARTITION_BYTES).clamp(1, most as u64);
    let share = total.div_ceil(count).max(1);
    let mut partitions = vec![Vec::new(); count as usize];
    let mut before = 0;
    for file in files {
        let mut start = 0;
        while start < file.size {
            let partition = (before + start) / share;
            let end = file.size.min((partition + 1) * share - before);
            partitions[partition as usize].push(Split {
                bytes: start..end,
                ..file.clone()
            });
            start = end;
        }
        before += file.size;
    }
    partitions
}
