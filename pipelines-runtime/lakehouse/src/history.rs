//! What happened to a table between two of its snapshots.

use std::collections::HashMap;
use std::sync::Arc;

use chrono::{DateTime, Utc};
use iceberg::spec::{ManifestContentType, ManifestStatus, Operation, Snapshot, SnapshotRef};

use crate::{LiveFile, Result, Table, schema};

/// The rows that a table gained since an earlier snapshot.
#[derive(Debug)]
pub enum Appended {
    Files(Vec<LiveFile>),
    /// Rows were also updated or deleted.
    Changed,
    /// The snapshots in between are gone.
    Expired,
}

/// The rows that a table gained and lost. A row may be in both, so the two are to be netted.
#[derive(Debug, Default)]
pub struct RowChanges {
    pub added: Vec<LiveFile>,
    pub removed: Vec<LiveFile>,
}

/// One entry of a table's history.
#[derive(Debug)]
pub struct SnapshotInfo<'a> {
    pub id: i64,
    pub committed_at: DateTime<Utc>,
    pub operation: &'a str,
    pub changes_rows: bool,
    pub rows: u64,
    pub summary: &'a HashMap<String, String>,
}

/// A compaction keeps the rows as they were, and so does an append of no files.
pub(crate) fn changes_rows(snapshot: &Snapshot) -> bool {
    let summary = snapshot.summary();
    match summary.operation {
        Operation::Replace => false,
        // Counts of nothing are left out, but another engine may leave them all out.
        Operation::Append => match summary.additional_properties.get("added-data-files") {
            Some(count) => count != "0",
            None => !summary
                .additional_properties
                .contains_key("total-data-files"),
        },
        Operation::Overwrite | Operation::Delete => true,
    }
}

fn is_compaction(snapshot: &Snapshot) -> bool {
    snapshot.summary().operation == Operation::Replace
}

impl RowChanges {
    fn add_difference(&mut self, before: Vec<LiveFile>, after: Vec<LiveFile>) {
        let name = |file: &LiveFile| file.entry.file_path().to_owned();
        let mut gone: HashMap<_, _> = before.into_iter().map(|file| (name(&file), file)).collect();
        for now in after {
            let Some(then) = gone.remove(&name(&now)) else {
                self.added.push(now);
                continue;
            };
            let paths = |file: &LiveFile| {
                file.deletes
                    .iter()
                    .map(|entry| entry.file_path().to_owned())
                    .collect::<Vec<_>>()
            };
            if paths(&then) != paths(&now) {
                let (deleted_then, deleted_now) = (then.deletes.clone(), now.deletes.clone());
                self.removed
                    .extend((!deleted_now.is_empty()).then_some(LiveFile {
                        only: Some(deleted_now),
                        ..then
                    }));
                // Only a restore brings deleted rows back.
                self.added
                    .extend((!deleted_then.is_empty()).then_some(LiveFile {
                        only: Some(deleted_then),
                        ..now
                    }));
            }
        }
        self.removed.extend(gone.into_values());
    }
}

impl Table {
    /// The table's snapshot and those that led to it, the newest first.
    pub(crate) fn ancestors(&self) -> impl Iterator<Item = &SnapshotRef> {
        let parent =
            |snapshot: &&SnapshotRef| self.metadata.snapshot_by_id(snapshot.parent_snapshot_id()?);
        std::iter::successors(self.snapshot.as_ref(), parent)
    }

    /// The snapshots whose summary has `key`, the newest first, each with its id and that entry.
    pub fn summary_history(&self, key: &str) -> impl Iterator<Item = (i64, &str)> {
        self.ancestors().filter_map(move |snapshot| {
            Some((
                snapshot.snapshot_id(),
                snapshot.summary().additional_properties.get(key)?.as_str(),
            ))
        })
    }

    /// The snapshots after `earlier`, the oldest first. `None` if some have expired.
    pub(crate) fn snapshots_after(&self, earlier: i64) -> Option<Vec<&SnapshotRef>> {
        let mut after: Vec<_> = self
            .ancestors()
            .take_while(|snapshot| snapshot.snapshot_id() != earlier)
            .collect();
        after.reverse();
        let joins = after
            .first()
            .map_or(self.snapshot_id(), |oldest| oldest.parent_snapshot_id());
        (joins == Some(earlier)).then_some(after)
    }

    /// Whether the table is known to have the rows that it had at `earlier`.
    pub fn is_unchanged_since(&self, earlier: i64) -> bool {
        self.snapshots_after(earlier)
            .is_some_and(|after| !after.iter().any(|snapshot| changes_rows(snapshot)))
    }

    /// A commit that updated or deleted rows is passed over whole if its summary `may_be_skipped`.
    pub async fn appended_since(
        &self,
        earlier: i64,
        may_be_skipped: impl Fn(&HashMap<String, String>) -> bool,
    ) -> Result<Appended> {
        let Some(snapshots) = self.snapshots_after(earlier) else {
            return Ok(Appended::Expired);
        };
        let mut files = Vec::new();
        for snapshot in snapshots
            .into_iter()
            .filter(|snapshot| changes_rows(snapshot))
        {
            match snapshot.summary().operation {
                Operation::Append => files.extend(self.files_added_by(snapshot).await?),
                _ if may_be_skipped(&snapshot.summary().additional_properties) => {}
                _ => return Ok(Appended::Changed),
            }
        }
        Ok(Appended::Files(files))
    }

    /// `None` if the way from `earlier` cannot be followed, or its columns have since been replaced.
    pub async fn changes_since(&self, earlier: i64) -> Result<Option<RowChanges>> {
        if let Appended::Files(added) = self.appended_since(earlier, |_| false).await? {
            return Ok(Some(RowChanges {
                added,
                removed: Vec::new(),
            }));
        }
        let (Some(snapshots), Some(mut before)) =
            (self.snapshots_after(earlier), self.with_rows_of(earlier))
        else {
            return Ok(None);
        };
        let mut changes = RowChanges::default();
        // Between compactions, the files at both ends tell all. What a compaction moves is no change.
        for stretch in snapshots.chunk_by(|a, b| is_compaction(a) == is_compaction(b)) {
            let after = self.at(stretch[stretch.len() - 1]);
            if !is_compaction(stretch[0]) {
                changes.add_difference(before.files().await?, after.files().await?);
            }
            before = after;
        }
        Ok(Some(changes))
    }

    /// The rows of an earlier snapshot under today's columns, if those still mean the same.
    pub fn with_rows_of(&self, snapshot: i64) -> Option<Self> {
        let snapshot = self.metadata.snapshot_by_id(snapshot)?;
        let then = snapshot.schema(&self.metadata).ok()?;
        let mut names = self.metadata.current_schema().field_id_to_name_map().iter();
        names
            .all(|(id, name)| {
                then.field_by_name_case_insensitive(name)
                    .is_none_or(|field| field.id == *id)
            })
            .then(|| self.at(snapshot))
    }

    fn at(&self, snapshot: &SnapshotRef) -> Self {
        let is_same = self.snapshot_id() == Some(snapshot.snapshot_id());
        let manifests = if is_same {
            self.manifests.clone()
        } else {
            Arc::default()
        };
        Self {
            snapshot: Some(snapshot.clone()),
            manifests,
            ..self.clone()
        }
    }

    /// The table as it was, with the columns that it had then. `None` if that snapshot is gone.
    pub fn as_of(&self, snapshot: i64) -> Result<Option<Self>> {
        let Some(snapshot) = self.metadata.snapshot_by_id(snapshot) else {
            return Ok(None);
        };
        let schema = snapshot.schema(&self.metadata)?;
        Ok(Some(Self {
            columns: schema::to_arrow(&schema)?,
            schema,
            ..self.at(snapshot)
        }))
    }

    /// The newest first.
    pub fn history(&self) -> impl Iterator<Item = SnapshotInfo<'_>> {
        self.ancestors().map(|snapshot| {
            let summary = &snapshot.summary().additional_properties;
            let total = |key| {
                summary
                    .get(key)
                    .and_then(|count| count.parse::<u64>().ok())
                    .unwrap_or(0)
            };
            SnapshotInfo {
                id: snapshot.snapshot_id(),
                committed_at: DateTime::from_timestamp_millis(snapshot.timestamp_ms())
                    .unwrap_or_default(),
                operation: snapshot.summary().operation.as_str(),
                changes_rows: changes_rows(snapshot),
                rows: total("total-records").saturating_sub(total("total-position-deletes")),
                summary,
            }
        })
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
            let added = manifest
                .entries
                .into_iter()
                .filter(|entry| entry.status() == ManifestStatus::Added);
            files.extend(added.map(|entry| LiveFile::new(entry, spec_id)));
        }
        Ok(files)
    }
}
