//! Rewrites the recorded paths of a table whose folder was moved or copied.

use std::collections::HashMap;

use iceberg::spec::{ManifestEntry, ManifestFile, Snapshot};
use serde_json::Value;

use super::Commit;
use super::avro::SnapshotFiles;
use crate::manifest::Manifest;
use crate::write::copy_of;
use crate::{LakehouseError, Result, Table};

impl Table {
    /// Whether the metadata names another folder than the one it is in. Such a table can be read
    /// here, but must be relocated before it is written or other engines read it.
    pub fn is_displaced(&self) -> bool {
        self.committed.location() != self.folder.location()
    }

    /// Every snapshot keeps its id and its rows.
    pub async fn relocate(&self) -> Result<Commit> {
        let invalid = |error| LakehouseError::damaged(self.folder.location(), error);
        let (mut moved, mut lists) = (HashMap::new(), HashMap::new());
        for snapshot in self.committed.snapshots() {
            lists.insert(snapshot.snapshot_id(), self.relocate_snapshot(snapshot, &mut moved).await?);
        }
        // The builder has no way to change a snapshot, so this edits the document itself.
        let mut document = serde_json::to_value(&*self.committed).map_err(invalid)?;
        document["location"] = self.folder.location().into();
        for key in ["metadata-log", "statistics", "partition-statistics"] {
            document[key] = Value::Array(Vec::new());
        }
        for snapshot in document["snapshots"].as_array_mut().into_iter().flatten() {
            snapshot["manifest-list"] = snapshot["snapshot-id"].as_i64().and_then(|id| lists.remove(&id)).into();
        }
        self.publish(serde_json::from_value(document).map_err(invalid)?).await
    }

    /// `moved` holds the manifests that earlier snapshots shared with this one.
    async fn relocate_snapshot(&self, snapshot: &Snapshot, moved: &mut HashMap<String, ManifestFile>) -> Result<String> {
        let listed = self.manifest_list(snapshot).await?;
        let unseen = listed.iter().filter(|manifest| !moved.contains_key(&manifest.manifest_path));
        for manifest in self.read_manifests(unseen.cloned().collect()).await? {
            moved.insert(manifest.listed.manifest_path.clone(), self.relocate_manifest(&manifest).await?);
        }
        let mut files = SnapshotFiles::new(self, snapshot.snapshot_id());
        let manifests = listed.iter().map(|manifest| moved[&manifest.manifest_path].clone()).collect();
        let list = files.manifest_list(manifests, snapshot.parent_snapshot_id(), snapshot.sequence_number()).await?;
        self.write_all(files.finish()).await?;
        Ok(list)
    }

    async fn relocate_manifest(&self, manifest: &Manifest) -> Result<ManifestFile> {
        let mut entries = Vec::new();
        for entry in &manifest.entries {
            let mut copy = copy_of(entry.data_file(), manifest.listed.partition_spec_id);
            copy.file_path(self.folder.location_of(self.relative(entry.file_path())?));
            let data_file = copy.build().map_err(|error| LakehouseError::damaged(entry.file_path(), error))?;
            entries.push(ManifestEntry { data_file, ..ManifestEntry::clone(entry) });
        }
        let mut files = SnapshotFiles::new(self, manifest.listed.added_snapshot_id);
        let ManifestFile { manifest_path, manifest_length, .. } = files.manifest(&manifest.metadata, entries).await?;
        self.write_all(files.finish()).await?;
        Ok(ManifestFile { manifest_path, manifest_length, ..manifest.listed.clone() })
    }
}
