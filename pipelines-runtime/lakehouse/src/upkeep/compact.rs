//! Joins small files, and folds deleted rows away. The table's rows stay the same.

use std::collections::HashMap;

use datafusion::execution::SessionState;

use crate::write::FileSettings;
use crate::{LiveFile, Result, Table, TableChange};

/// A run joins a partition's small files once it has this many of a like size.
const MIN_FILES: usize = 16;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Compaction {
    /// Only what clearly pays. No row is written more than a few times as a table grows.
    Routine,
    /// Every small file, every deleted row, and every file of an earlier partitioning.
    Thorough,
    /// As `Thorough`, and its snapshot keeps no trace of the files that are gone.
    Purge,
}

impl Table {
    /// A change that changes no files if there is nothing to do.
    pub async fn compacting(&self, how: Compaction, session: &SessionState) -> Result<TableChange> {
        let (files, target_bytes) = (
            self.files().await?,
            FileSettings::of(self.metadata.properties())?.target_bytes,
        );
        let file_count = files.len();
        let mut partitions: HashMap<_, Vec<LiveFile>> = HashMap::new();
        for file in files {
            let is_current = file.spec_id == self.metadata.default_partition_spec_id();
            partitions
                .entry(is_current.then(|| file.partition()))
                .or_default()
                .push(file);
        }
        let mut groups = Vec::new();
        for (partition, files) in partitions {
            match (partition, how) {
                (None, Compaction::Routine) => {}
                (None, _) => groups.push(files),
                (Some(_), _) if self.sort_columns().is_empty() => groups.extend(into_bins(
                    worth_joining(files, how, target_bytes),
                    target_bytes,
                )),
                // Sorted as one, the new files do not overlap.
                (Some(_), _) => groups.push(worth_joining(files, how, target_bytes)),
            }
        }
        groups.retain(|group| group.len() > 1 || group.iter().any(|file| self.is_untidy(file)));

        let mut change = self.change();
        if groups.iter().map(Vec::len).sum::<usize>() == file_count {
            change.distinct = Default::default();
        }
        change.is_purge = how == Compaction::Purge && self.exists();
        change.is_compaction = change.is_purge || !groups.is_empty();
        change.remove(groups.iter().flatten());
        let order = self.sort_columns();
        let chores = groups.iter().map(|group| self.rewriting(group, &order));
        let chores = chores.collect::<Result<_>>()?;
        for done in self.folder.have_done(chores, Some(session)).await? {
            change.add(&done.data)?;
        }
        Ok(change)
    }

    fn is_untidy(&self, file: &LiveFile) -> bool {
        !file.deletes.is_empty() || file.spec_id != self.metadata.default_partition_spec_id()
    }
}

/// The files of one partition that are to be written again, the oldest first.
fn worth_joining(mut files: Vec<LiveFile>, how: Compaction, target_bytes: u64) -> Vec<LiveFile> {
    let is_small = |file: &LiveFile| file.size() < target_bytes / 4 * 3;
    if how != Compaction::Routine {
        files.retain(|file| is_small(file) || !file.deletes.is_empty());
        return files;
    }
    let mut sizes: Vec<_> = files
        .iter()
        .filter(|file| is_small(file))
        .map(LiveFile::size)
        .collect();
    sizes.sort_unstable();
    // A file joins only others that are together several times its size.
    let mut total: u64 = sizes.iter().sum();
    while let Some(largest) = sizes.pop_if(|largest| *largest * 4 > total) {
        total -= largest;
    }
    let largest = sizes
        .last()
        .filter(|_| sizes.len() >= MIN_FILES)
        .copied()
        .unwrap_or(0);
    files.retain(|file| file.size() <= largest || file.rows() * 10 < file.entry.record_count() * 7);
    files
}

fn into_bins(files: Vec<LiveFile>, target_bytes: u64) -> Vec<Vec<LiveFile>> {
    let (mut bins, mut filled) = (Vec::<Vec<LiveFile>>::new(), 0);
    for file in files {
        filled += file.size();
        match bins.last_mut() {
            Some(bin) if filled <= target_bytes => bin.push(file),
            _ => {
                filled = file.size();
                bins.push(vec![file]);
            }
        }
    }
    bins
}
