//! A change to a table while it is being put together. Each step sees those before it.

mod delete_rows;
mod restore;

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;

use bytes::Bytes;
pub use delete_rows::DeletedRows;
use iceberg::spec::{DataFile, ManifestEntry, ManifestEntryRef, ManifestStatus};

use crate::distinct::DistinctCounts;
use crate::file_name::base_version;
use crate::{LiveFile, Result, Table, TableDefinition, WrittenFile};

/// All that one commit does to a table.
#[derive(Clone, Debug)]
pub struct TableChange {
    pub(crate) table: Table,
    /// Data and delete files, each with the id of its partition spec.
    pub(crate) added: Vec<(i32, ManifestEntryRef)>,
    /// By their recorded locations.
    pub(crate) removed: HashSet<String>,
    pub(crate) replaces_all: bool,
    pub(crate) is_compaction: bool,
    /// Its snapshot names no file that is gone, whose bounds would tell of its rows.
    pub(crate) is_purge: bool,
    pub(crate) distinct: DistinctCounts,
    /// Entries for the snapshot's summary.
    pub summary: BTreeMap<String, String>,
    /// Files of the caller's own, which are durable before the commit is.
    pub attachments: Vec<(String, Bytes)>,
    /// The snapshots to take out of the table's history.
    pub expired: Vec<i64>,
    /// Commits even if nothing changes, so that any writer that is under way has to start over.
    pub is_forced: bool,
}

impl Table {
    pub fn change(&self) -> TableChange {
        TableChange {
            table: self.clone(),
            added: Vec::new(),
            removed: HashSet::new(),
            replaces_all: false,
            is_compaction: false,
            is_purge: false,
            distinct: DistinctCounts::of(self),
            summary: BTreeMap::new(),
            attachments: Vec::new(),
            expired: Vec::new(),
            is_forced: false,
        }
    }
}

impl TableChange {
    /// The version that this changes.
    pub fn table(&self) -> &Table {
        &self.table
    }

    /// As [`Table::redefined`]. A new table keeps its id.
    pub fn redefine(&mut self, definition: &TableDefinition) -> Result<()> {
        self.table = self.table.redefined(definition)?;
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        self.makes_snapshot()
            || self.table.has_pending_changes()
            || !self.expired.is_empty()
            || self.is_forced
    }

    /// Removes the data files that were written for this change, which is given up.
    pub async fn discard(self) {
        let own = self.added.iter().filter(|(_, entry)| {
            base_version(entry.file_path().rsplit('/').next().unwrap_or_default())
                == Some(self.table.version_number())
        });
        let names = own
            .filter_map(|(_, entry)| Some(self.table.relative(entry.file_path()).ok()?.to_owned()));
        // Upkeep removes whatever stays.
        self.table.folder.delete_all(names.collect()).await.ok();
    }

    pub fn changes_files(&self) -> bool {
        !self.added.is_empty()
            || !self.removed.is_empty()
            || self.replaces_all && self.table.stored_rows() > 0
    }

    /// False for a change of the table's definition or history alone.
    pub fn makes_snapshot(&self) -> bool {
        self.changes_files()
            || self.is_purge
            || !self.summary.is_empty()
            || self.table.snapshot.is_none()
    }

    /// The table's files as they will be.
    pub async fn files(&self) -> Result<Vec<LiveFile>> {
        let kept = match self.replaces_all {
            true => None,
            false => Some(
                self.table
                    .live_entries()
                    .await?
                    .filter(|(_, entry)| !self.removed.contains(entry.file_path())),
            ),
        };
        LiveFile::all_of(kept.into_iter().flatten().chain(self.added.iter().cloned()))
    }

    /// Those of [`Self::files`] that this adds.
    pub async fn added_files(&self) -> Result<Vec<LiveFile>> {
        let added: HashSet<_> = self
            .added
            .iter()
            .map(|(_, entry)| entry.file_path())
            .collect();
        let mut files = self.files().await?;
        files.retain(|file| added.contains(file.entry.file_path()));
        Ok(files)
    }

    /// Returns the files as they can be scanned.
    pub fn add(&mut self, files: &[WrittenFile]) -> Result<Vec<LiveFile>> {
        let add = |file: &WrittenFile| {
            self.distinct.merge(file.sketches());
            let data_file = file.to_data_file(&self.table)?;
            Ok(LiveFile::new(
                self.add_file(file.spec_id, data_file),
                file.spec_id,
            ))
        };
        files.iter().map(add).collect()
    }

    pub(crate) fn add_file(&mut self, spec_id: i32, file: DataFile) -> ManifestEntryRef {
        let entry = Arc::new(
            ManifestEntry::builder()
                .status(ManifestStatus::Added)
                .data_file(file)
                .build(),
        );
        self.added.push((spec_id, entry.clone()));
        entry
    }

    pub fn remove_all(&mut self) {
        (self.added, self.removed, self.distinct) = Default::default();
        self.replaces_all = true;
    }

    /// Removes data files, and their delete files with them.
    pub(crate) fn remove<'a>(&mut self, files: impl IntoIterator<Item = &'a LiveFile>) {
        self.remove_entries(
            files
                .into_iter()
                .flat_map(|file| file.deletes.iter().chain([&file.entry])),
        );
    }

    fn remove_entries<'a>(&mut self, entries: impl Iterator<Item = &'a ManifestEntryRef>) {
        let mut paths: HashSet<_> = entries.map(|entry| entry.file_path().to_owned()).collect();
        self.added
            .retain(|(_, entry)| !paths.remove(entry.file_path()));
        self.removed.extend(paths);
    }

    /// Adds `files` in place of all that their partitions hold, and returns how many rows that was.
    pub async fn overwrite_partitions(&mut self, files: &[WrittenFile]) -> Result<u64> {
        let mut before = self.files().await?;
        let added = self.add(files)?;
        let partition = |file: &LiveFile| (file.spec_id, file.partition());
        let partitions: HashSet<_> = added.iter().map(partition).collect();
        before.retain(|file| partitions.contains(&partition(file)));
        self.remove(&before);
        Ok(before.iter().map(LiveFile::rows).sum())
    }

    /// Whether some files were written under an earlier partitioning.
    pub async fn has_other_partitioning(&self) -> Result<bool> {
        Ok(self
            .files()
            .await?
            .iter()
            .any(|file| file.spec_id != self.table.metadata.default_partition_spec_id()))
    }
}
