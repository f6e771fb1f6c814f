//! Rewrites the recorded paths of a table whose folder was moved or copied.

use std::collections::HashMap;

use iceberg::spec::{
    DataFile, ManifestEntry, ManifestFile, ManifestStatus, Snapshot, TableMetadata,
};
use serde_json::Value;

use super::avro::SnapshotFiles;
use super::{Commit, StagedVersion};
use crate::manifest::Manifest;
use crate::position_deletes::Marking;
use crate::write::copy_of;
use crate::{LakehouseError, Result, Table};

/// What snapshots share is moved once. By the old location.
#[derive(Default)]
struct Moved {
    manifests: HashMap<String, ManifestFile>,
    delete_files: HashMap<String, DataFile>,
}

impl Table {
    /// Whether the metadata names another folder than the one it is in. Such a table can be read
    /// here, but must be relocated before it is written or other engines read it.
    pub fn is_displaced(&self) -> bool {
        self.folder.entry.is_none() && self.committed.location() != self.folder.location()
    }

    /// Every snapshot keeps its id and its rows.
    pub async fn relocate(&self) -> Result<Commit> {
        self.publish(self.relocated().await?).await
    }

    /// As [`Self::relocate`], for a table whose commits another table's decide.
    pub async fn stage_relocation(&self) -> Result<StagedVersion> {
        self.stage(self.relocated().await?).await
    }

    async fn relocated(&self) -> Result<TableMetadata> {
        let invalid = |error| LakehouseError::damaged(self.folder.location(), error);
        let (mut moved, mut lists) = (Moved::default(), HashMap::new());
        for snapshot in self.committed.snapshots() {
            lists.insert(
                snapshot.snapshot_id(),
                self.relocate_snapshot(snapshot, &mut moved).await?,
            );
        }
        // The builder has no way to change a snapshot, so this edits the document itself.
        let mut document = serde_json::to_value(&*self.committed).map_err(invalid)?;
        document["location"] = self.folder.location().into();
        for key in ["metadata-log", "statistics", "partition-statistics"] {
            document[key] = Value::Array(Vec::new());
        }
        for snapshot in document["snapshots"].as_array_mut().into_iter().flatten() {
            snapshot["manifest-list"] = snapshot["snapshot-id"]
                .as_i64()
                .and_then(|id| lists.remove(&id))
                .into();
        }
        serde_json::from_value(document).map_err(invalid)
    }

    async fn relocate_snapshot(&self, snapshot: &Snapshot, moved: &mut Moved) -> Result<String> {
        let listed = self.manifest_list(snapshot).await?;
        let unseen = listed
            .iter()
            .filter(|manifest| !moved.manifests.contains_key(&manifest.manifest_path));
        for manifest in self.read_manifests(unseen.cloned().collect()).await? {
            let relocated = self
                .relocate_manifest(&manifest, &mut moved.delete_files)
                .await?;
            moved
                .manifests
                .insert(manifest.listed.manifest_path, relocated);
        }
        let mut files = SnapshotFiles::new(self, snapshot.snapshot_id());
        let manifests = listed
            .iter()
            .map(|manifest| moved.manifests[&manifest.manifest_path].clone())
            .collect();
        let list = files
            .manifest_list(
                manifests,
                snapshot.parent_snapshot_id(),
                snapshot.sequence_number(),
            )
            .await?;
        self.write_all(files.finish()).await?;
        Ok(list)
    }

    async fn relocate_manifest(
        &self,
        manifest: &Manifest,
        delete_files: &mut HashMap<String, DataFile>,
    ) -> Result<ManifestFile> {
        let mut entries = Vec::new();
        for entry in &manifest.entries {
            let (old, spec_id) = (entry.data_file(), manifest.listed.partition_spec_id);
            let here =
                |location: &str| Result::<_>::Ok(self.folder.location_of(self.relative(location)?));
            let data_file = match (
                old.referenced_data_file(),
                delete_files.get(old.file_path()),
            ) {
                (_, Some(moved)) => moved.clone(),
                // A delete file names its data file in every row, so it is written again.
                (Some(target), None) if entry.status() != ManifestStatus::Deleted => {
                    let marking = Marking::new(
                        self,
                        here(&target)?,
                        std::slice::from_ref(entry),
                        Vec::new(),
                    )?;
                    let moved =
                        marking
                            .write()
                            .await?
                            .to_data_file(self, old.partition(), spec_id)?;
                    delete_files
                        .entry(old.file_path().to_owned())
                        .or_insert(moved)
                        .clone()
                }
                _ => {
                    let copy = copy_of(old, spec_id)
                        .file_path(here(old.file_path())?)
                        .build();
                    copy.map_err(|error| LakehouseError::damaged(old.file_path(), error))?
                }
            };
            entries.push(ManifestEntry {
                data_file,
                ..ManifestEntry::clone(entry)
            });
        }
        let mut files = SnapshotFiles::new(self, manifest.listed.added_snapshot_id);
        let ManifestFile {
            manifest_path,
            manifest_length,
            ..
        } = files.manifest(&manifest.metadata, entries).await?;
        self.write_all(files.finish()).await?;
        Ok(ManifestFile {
            manifest_path,
            manifest_length,
            ..manifest.listed.clone()
        })
    }
}
