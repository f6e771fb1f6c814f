//! Works out the manifests of a new snapshot from its parent's.

use std::collections::BTreeMap;

use iceberg::spec::{
    DataContentType, DataFile, FormatVersion, ManifestContentType, ManifestEntry, ManifestFile,
    ManifestMetadata, ManifestStatus, PartitionSpec,
};

use super::avro::SnapshotFiles;
use crate::manifest::Manifest;
use crate::{LakehouseError, Result, TableChange};

/// Small manifests are merged once there are this many, since every scan reads them all.
const MERGED_AT: usize = 12;
/// One with this many files is not worth writing again for that.
const LARGE_MANIFEST_FILES: u32 = 1000;

fn is_small(manifest: &ManifestFile) -> bool {
    manifest.added_files_count.unwrap_or(0) + manifest.existing_files_count.unwrap_or(0)
        < LARGE_MANIFEST_FILES
}

impl TableChange {
    /// Also returns the files that were removed one by one.
    pub(super) async fn next_manifests(
        &self,
        files: &mut SnapshotFiles<'_>,
    ) -> Result<(Vec<ManifestFile>, Vec<DataFile>)> {
        let (mut manifests, rewritten) = self.kept_and_rewritten().await?;
        // By partition spec, and by whether they are delete files.
        let mut groups: BTreeMap<(i32, bool), Vec<ManifestEntry>> = BTreeMap::new();
        let mut put = |spec_id, entry: ManifestEntry| {
            groups
                .entry((spec_id, entry.content_type() != DataContentType::Data))
                .or_default()
                .push(entry);
        };
        let mut removed = Vec::new();
        for manifest in rewritten {
            for entry in manifest.live_entries() {
                let goes = self.removed.contains(entry.file_path());
                removed.extend(goes.then(|| entry.data_file().clone()));
                if goes && self.is_purge {
                    continue;
                }
                let status = if goes {
                    ManifestStatus::Deleted
                } else {
                    ManifestStatus::Existing
                };
                put(
                    manifest.listed.partition_spec_id,
                    ManifestEntry {
                        status,
                        ..ManifestEntry::clone(entry)
                    },
                );
            }
        }
        for (spec_id, entry) in &self.added {
            put(*spec_id, ManifestEntry::clone(entry));
        }
        for ((spec_id, are_deletes), entries) in groups {
            let kind = self.manifest_kind(spec_id, are_deletes)?;
            for entries in entries.chunks(8 * LARGE_MANIFEST_FILES as usize) {
                manifests.push(files.manifest(&kind, entries.to_vec()).await?);
            }
        }
        Ok((manifests, removed))
    }

    async fn kept_and_rewritten(&self) -> Result<(Vec<ManifestFile>, Vec<&Manifest>)> {
        let Some(parent) = self.table.snapshot.as_ref().filter(|_| !self.replaces_all) else {
            return Ok(Default::default());
        };
        let mut listed = self.table.manifest_list(parent).await?;
        listed.retain(|manifest| manifest.has_added_files() || manifest.has_existing_files());
        let merges = self.is_compaction
            || listed.iter().filter(|manifest| is_small(manifest)).count() >= MERGED_AT;
        if !merges && self.removed.is_empty() {
            return Ok((listed, Vec::new()));
        }
        let loses_files = |manifest: &Manifest| {
            manifest
                .live_entries()
                .any(|entry| self.removed.contains(entry.file_path()))
        };
        let all = self.table.manifests().await?.iter();
        let rewritten: Vec<_> = all
            .filter(|manifest| {
                self.is_purge || merges && is_small(&manifest.listed) || loses_files(manifest)
            })
            .collect();
        listed.retain(|kept| {
            !rewritten
                .iter()
                .any(|manifest| manifest.listed.manifest_path == kept.manifest_path)
        });
        Ok((listed, rewritten))
    }

    fn manifest_kind(&self, spec_id: i32, are_deletes: bool) -> Result<ManifestMetadata> {
        let table = &self.table;
        let spec = table.metadata.partition_spec_by_id(spec_id);
        let spec = spec.ok_or_else(|| {
            LakehouseError::damaged(
                table.folder.location(),
                format!("it has no partition spec {spec_id}"),
            )
        })?;
        Ok(ManifestMetadata::builder()
            .schema_id(table.schema.schema_id())
            .schema(table.schema.clone())
            .partition_spec(PartitionSpec::clone(spec))
            .format_version(FormatVersion::V2)
            .content(if are_deletes {
                ManifestContentType::Deletes
            } else {
                ManifestContentType::Data
            })
            .build())
    }
}
