//! Encodes a snapshot's manifests and manifest list in memory, so that they are written together.

use bytes::Bytes;
use iceberg::io::FileIO;
use iceberg::spec::{
    ManifestContentType, ManifestEntry, ManifestFile, ManifestListWriter, ManifestMetadata,
    ManifestStatus, ManifestWriterBuilder,
};
use uuid::Uuid;

use crate::schema::retyped;
use crate::write::copy_of;
use crate::{LakehouseError, Result, Table};

/// The in-memory file that the Avro writers fill.
const SCRATCH: &str = "memory:/scratch";

pub(super) struct SnapshotFiles<'a> {
    table: &'a Table,
    pub snapshot_id: i64,
    id: Uuid,
    memory: FileIO,
    encoded: Vec<(String, Bytes)>,
}

impl<'a> SnapshotFiles<'a> {
    pub fn new(table: &'a Table, snapshot_id: i64) -> Self {
        Self {
            table,
            snapshot_id,
            id: table.new_file_id(),
            memory: FileIO::new_with_memory(),
            encoded: Vec::new(),
        }
    }

    pub async fn manifest(
        &mut self,
        kind: &ManifestMetadata,
        entries: Vec<ManifestEntry>,
    ) -> Result<ManifestFile> {
        let (output, spec) = (
            self.memory.new_output(SCRATCH)?,
            kind.partition_spec.clone(),
        );
        let builder =
            ManifestWriterBuilder::new(output, Some(self.snapshot_id), kind.schema.clone(), spec);
        let mut writer = match kind.content {
            ManifestContentType::Data => builder.build_v2_data(),
            ManifestContentType::Deletes => builder.build_v2_deletes(),
        };
        let spec_id = kind.partition_spec.spec_id();
        let partition_type = kind.partition_spec.partition_type(&kind.schema)?;
        for mut entry in entries {
            let partition = retyped(entry.data_file.partition(), &partition_type);
            if partition != *entry.data_file.partition() {
                entry.data_file = copy_of(&entry.data_file, spec_id)
                    .partition(partition)
                    .build()
                    .map_err(|error| LakehouseError::damaged(entry.file_path(), error))?;
            }
            // A negative number is left out, and then inherited from the manifest list.
            let (file, sequence, file_sequence) = (
                entry.data_file,
                entry.sequence_number.unwrap_or(-1),
                entry.file_sequence_number,
            );
            match entry.status {
                ManifestStatus::Added => writer.add_file(file, sequence),
                ManifestStatus::Deleted => writer.add_delete_file(file, sequence, file_sequence),
                ManifestStatus::Existing => writer.add_existing_file(
                    file,
                    entry.snapshot_id.unwrap_or(self.snapshot_id),
                    sequence,
                    file_sequence,
                ),
            }?;
        }
        let listed = writer.write_manifest_file().await?;
        let manifest_path = self
            .keep(format!("metadata/{}-m{}.avro", self.id, self.encoded.len()))
            .await?;
        Ok(ManifestFile {
            manifest_path,
            ..listed
        })
    }

    /// Returns the list's location.
    pub async fn manifest_list(
        &mut self,
        manifests: Vec<ManifestFile>,
        parent: Option<i64>,
        sequence_number: i64,
    ) -> Result<String> {
        let output = self.memory.new_output(SCRATCH)?.writer().await?;
        let mut writer = ManifestListWriter::v2(output, self.snapshot_id, parent, sequence_number);
        writer.add_manifests(manifests.into_iter())?;
        writer.close().await?;
        self.keep(format!(
            "metadata/snap-{}-1-{}.avro",
            self.snapshot_id, self.id
        ))
        .await
    }

    async fn keep(&mut self, name: String) -> Result<String> {
        let location = self.table.folder.location_of(&name);
        self.encoded
            .push((name, self.memory.new_input(SCRATCH)?.read().await?));
        Ok(location)
    }

    pub fn finish(self) -> Vec<(String, Bytes)> {
        self.encoded
    }
}
