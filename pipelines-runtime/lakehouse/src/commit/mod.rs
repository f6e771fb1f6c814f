//! The one way that a table changes: new manifests, a new snapshot, and then the exclusive creation
//! of the next version file, or the word of a catalog.

mod avro;
mod manifests;
mod relocate;
mod staged;
mod summary;

use bytes::Bytes;
use futures::future::try_join_all;
use iceberg::spec::{MAIN_BRANCH, Operation, Snapshot, TableMetadata, TableMetadataBuildResult};
pub use staged::StagedVersion;

use self::avro::SnapshotFiles;
use crate::folder::{Version, version_file};
use crate::{LakehouseError, Result, Table, TableChange};

/// How a commit ended. An error instead of this means that nothing was committed.
#[must_use]
#[derive(Debug)]
pub enum Commit {
    Done(Box<Table>),
    /// Another writer changed the table first.
    Conflict,
    /// The commit may have taken effect. Only reading the table again can tell.
    Unknown(LakehouseError),
}

impl TableChange {
    /// Makes this change, and any change of definition, if the table is still at the same version.
    pub async fn commit(self) -> Result<Commit> {
        if !self.table.exists() && !self.table.folder.services.is_local() {
            self.table.folder.check_exclusive_creation().await?;
        }
        let next = self.prepare().await?;
        match &self.table.folder.entry {
            Some(entry) => {
                entry
                    .commit(&self.table, &next.metadata, next.changes)
                    .await
            }
            None => self.table.publish(next.metadata).await,
        }
    }

    /// Writes every file of the next version but the one that makes it the table.
    async fn prepare(&self) -> Result<TableMetadataBuildResult> {
        let table = &self.table;
        let previous = table.exists().then(|| {
            table
                .folder
                .location_of(&version_file(table.version_number()))
        });
        let (base, pending) = match table.exists() {
            true => (&table.committed, &table.pending[..]),
            false => (&table.metadata, &[][..]),
        };
        let mut builder = base.as_ref().clone().into_builder(previous);
        for update in pending {
            builder = update.clone().apply(builder)?;
        }
        if self.makes_snapshot() {
            builder = builder.set_branch_snapshot(self.write_snapshot().await?, MAIN_BRANCH)?;
            builder = builder.set_properties(self.distinct.to_property(&table.schema))?;
        }
        Ok(builder.remove_snapshots(&self.expired).build()?)
    }

    async fn write_snapshot(&self) -> Result<Snapshot> {
        let table = &self.table;
        let snapshot_id = ((table.folder.services.ids)().as_u64_pair().0 >> 1) as i64;
        let sequence_number = table.metadata.next_sequence_number();
        let mut files = SnapshotFiles::new(table, snapshot_id);
        let (manifests, removed) = self.next_manifests(&mut files).await?;
        let manifest_list = files
            .manifest_list(manifests, table.snapshot_id(), sequence_number)
            .await?;
        table
            .write_all(
                files
                    .finish()
                    .into_iter()
                    .chain(self.attachments.iter().cloned())
                    .collect(),
            )
            .await?;

        let added: Vec<_> = self
            .added
            .iter()
            .map(|(_, entry)| entry.data_file())
            .collect();
        let mut summary = table.summarize(&added, (!self.replaces_all).then_some(&removed));
        summary.additional_properties.extend(self.summary.clone());
        if self.is_compaction {
            summary.operation = Operation::Replace;
        }
        // A clock that was set back must not put history out of order.
        let now = (table.folder.services.clock)().timestamp_millis();
        Ok(Snapshot::builder()
            .with_snapshot_id(snapshot_id)
            .with_parent_snapshot_id(table.snapshot_id())
            .with_sequence_number(sequence_number)
            .with_timestamp_ms(now.max(table.committed.last_updated_ms()))
            .with_manifest_list(manifest_list)
            .with_schema_id(table.metadata.current_schema_id())
            .with_summary(summary)
            .build())
    }
}

impl Table {
    async fn write_all(&self, files: Vec<(String, Bytes)>) -> Result<()> {
        for files in files.chunks(16) {
            try_join_all(
                files
                    .iter()
                    .map(|(name, content)| self.folder.write(name, content.clone())),
            )
            .await?;
        }
        Ok(())
    }

    fn next_version(&self, metadata: &TableMetadata) -> Result<Version> {
        let number = self.version_number() + 1;
        let content = serde_json::to_vec(metadata)
            .map_err(|error| LakehouseError::damaged(version_file(number), error))?;
        Ok(Version {
            number,
            content: content.into(),
        })
    }

    async fn publish(&self, metadata: TableMetadata) -> Result<Commit> {
        let version = self.next_version(&metadata)?;
        let next = Self::new(self.folder.clone(), Some(version.clone()), metadata)?;
        Ok(
            match self
                .folder
                .create_version(self.version.as_ref(), &version)
                .await
            {
                Ok(true) => Commit::Done(Box::new(next)),
                Ok(false) => Commit::Conflict,
                Err(error) => Commit::Unknown(error),
            },
        )
    }
}
