//! Works out the manifests of a new snapshot from its parent's.

use iceberg::spec::{DataFile, FormatVersion, ManifestContentType, ManifestEntry, ManifestFile, ManifestMetadata, ManifestStatus};

use super::Removal;
use super::avro::SnapshotFiles;
use crate::{Result, Table};

impl Table {
    /// Also returns the files that were removed, or `None` for all that there were.
    pub(super) async fn next_manifests(
        &self,
        files: &mut SnapshotFiles<'_>,
        added: &[DataFile],
        removal: &Removal,
    ) -> Result<(Vec<ManifestFile>, Option<Vec<DataFile>>)> {
        let mut manifests = match (&self.snapshot, removal) {
            (Some(parent), Removal::Files(_)) => self.manifest_list(parent).await?,
            _ => Vec::new(),
        };
        if !added.is_empty() {
            let schema = self.metadata.current_schema().clone();
            let kind = ManifestMetadata::builder()
                .schema_id(schema.schema_id())
                .schema(schema)
                .partition_spec(self.metadata.default_partition_spec().as_ref().clone())
                .format_version(FormatVersion::V2)
                .content(ManifestContentType::Data)
                .build();
            let entry = |file: &DataFile| ManifestEntry::builder().status(ManifestStatus::Added).data_file(file.clone()).build();
            manifests.push(files.manifest(&kind, added.iter().map(entry).collect()).await?);
        }
        Ok((manifests, matches!(removal, Removal::Files(_)).then(Vec::new)))
    }
}
