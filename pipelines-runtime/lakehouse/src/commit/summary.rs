//! The counts in a snapshot's summary, which other engines plan with.

use std::collections::HashMap;

use iceberg::spec::{DataContentType, DataFile, Operation, Summary};

use crate::Table;

type Measure = fn(&DataFile) -> u64;

fn is_data(file: &DataFile) -> u64 {
    u64::from(file.content_type() == DataContentType::Data)
}

/// What is counted, as the keys for added, removed and total, and one file's share of it.
const COUNTS: [([&str; 3], Measure); 6] = [
    (
        ["added-data-files", "deleted-data-files", "total-data-files"],
        is_data,
    ),
    (
        ["added-records", "deleted-records", "total-records"],
        |file| is_data(file) * file.record_count(),
    ),
    (
        ["added-files-size", "removed-files-size", "total-files-size"],
        DataFile::file_size_in_bytes,
    ),
    (
        [
            "added-delete-files",
            "removed-delete-files",
            "total-delete-files",
        ],
        |file| 1 - is_data(file),
    ),
    (
        [
            "added-position-deletes",
            "removed-position-deletes",
            "total-position-deletes",
        ],
        |file| (1 - is_data(file)) * file.record_count(),
    ),
    (
        [
            "added-equality-deletes",
            "removed-equality-deletes",
            "total-equality-deletes",
        ],
        |_| 0,
    ),
];

impl Table {
    pub(crate) fn total(&self, key: &str) -> u64 {
        self.summary(key)
            .and_then(|count| count.parse().ok())
            .unwrap_or(0)
    }

    /// `removed` is `None` when every file goes.
    pub(super) fn summarize(&self, added: &[&DataFile], removed: Option<&[DataFile]>) -> Summary {
        let mut counts = HashMap::new();
        for ([added_key, removed_key, total_key], measure) in COUNTS {
            let before = self.total(total_key);
            let gained: u64 = added.iter().copied().map(measure).sum();
            let lost = removed.map_or(before, |files| files.iter().map(measure).sum());
            let changes = [(added_key, gained), (removed_key, lost)]
                .into_iter()
                .filter(|(_, count)| *count > 0);
            counts.extend(changes.chain([(total_key, (before + gained).saturating_sub(lost))]));
        }
        let takes_rows =
            counts.contains_key("deleted-data-files") || counts.contains_key("added-delete-files");
        let operation = match (takes_rows, counts.contains_key("added-data-files")) {
            (false, _) => Operation::Append,
            (true, true) => Operation::Overwrite,
            (true, false) => Operation::Delete,
        };
        let entries = counts
            .into_iter()
            .map(|(key, count)| (key.to_owned(), count.to_string()));
        Summary {
            operation,
            additional_properties: entries.collect(),
        }
    }
}
