//! What happened to a table between two of its snapshots.

use iceberg::spec::{ManifestContentType, ManifestStatus, Operation, Snapshot, SnapshotRef};

use crate::{LiveFile, Result, Table};

/// The rows that a table gained since an earlier snapshot.
#[derive(Debug)]
pub enum Appended {
    Files(Vec<LiveFile>),
    /// Rows were also updated or deleted.
    Changed,
    /// The snapshots in between are gone.
    Expired,
}

/// A compaction keeps the rows as they were, and so does an append of no files.
pub(crate) fn changes_rows(snapshot: &Snapshot) -> bool {
    let summary = snapshot.summary();
    match summary.operation {
        Operation::Replace => false,
        Operation::Append => summary.additional_properties.get("added-data-files").is_some_and(|count| count != "0"),
        Operation::Overwrite | Operation::Delete => true,
    }
}

impl Table {
    /// The table's snapshot and those that led to it, the newest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &SnapshotRef> {
        let parent = |snapshot: &&SnapshotRef| self.metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(self.snapshot.as_ref(), parent)
    }

    /// The snapshots whose summary has `key`, the newest first, each with its id and that entry.
    pub fn summary_history(&self, key: &str) -> impl Iterator<Item = (i64, &str)> {
        self.ancestors().filter_map(move |snapshot| {
            Some((snapshot.snapshot_id(), snapshot.summary().additional_properties.get(key)?.as_str()))
        })
    }

    /// The snapshots after `earlier`, the oldest first. `None` if some have expired.
    pub(crate) fn snapshots_after(&self, earlier: i64) -> Option<Vec<&SnapshotRef>> {
        let mut after: Vec<_> = self.ancestors().take_while(|snapshot| snapshot.snapshot_id() != earlier).collect();
        after.reverse();
        let joins = after.first().map_or(self.snapshot_id(), |oldest| oldest.parent_snapshot_id());
        (joins == Some(earlier)).then_some(after)
    }

    /// Whether the table is known to have the rows that it had at `earlier`.
    pub fn is_unchanged_since(&self, earlier: i64) -> bool {
        self.snapshots_after(earlier).is_some_and(|after| !after.iter().any(|snapshot| changes_rows(snapshot)))
    }

    /// With `skip_changes`, commits that updated or deleted rows are passed over whole.
    pub async fn appended_since(&self, earlier: i64, skip_changes: bool) -> Result<Appended> {
        let Some(snapshots) = self.snapshots_after(earlier) else { return Ok(Appended::Expired) };
        let mut files = Vec::new();
        for snapshot in snapshots.into_iter().filter(|snapshot| changes_rows(snapshot)) {
            match snapshot.summary().operation {
                Operation::Append => files.extend(self.files_added_by(snapshot).await?),
                _ if skip_changes => {}
                _ => return Ok(Appended::Changed),
            }
        }
        Ok(Appended::Files(files))
    }

    async fn files_added_by(&self, snapshot: &Snapshot) -> Result<Vec<LiveFile>> {
        let mut listed = self.manifest_list(snapshot).await?;
        listed.retain(|manifest| {
            manifest.added_snapshot_id == snapshot.snapshot_id()
                && manifest.content == ManifestContentType::Data
                && manifest.has_added_files()
        });
        let mut files = Vec::new();
        for manifest in self.read_manifests(listed).await? {
            let spec_id = manifest.listed.partition_spec_id;
            let added = manifest.entries.into_iter().filter(|entry| entry.status() == ManifestStatus::Added);
            files.extend(added.map(|entry| LiveFile { entry, spec_id, deletes: Vec::new() }));
        }
        Ok(files)
    }
}
