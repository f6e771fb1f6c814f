//! The one way that a table changes: new manifests, a new snapshot, and then the exclusive creation
//! of the next version file.

mod avro;
mod manifests;
mod relocate;
mod summary;

use std::collections::{BTreeMap, HashSet};

use bytes::Bytes;
use futures::future::try_join_all;
use iceberg::spec::{MAIN_BRANCH, Snapshot, TableMetadata};

use self::avro::SnapshotFiles;
use crate::folder::{Version, version_file};
use crate::{LakehouseError, Result, Table, WrittenFile};

/// All that one commit does to a table's rows.
#[derive(Debug, Default)]
pub struct TableChange {
    pub added: Vec<WrittenFile>,
    pub removed: Removal,
    /// Entries for the snapshot's summary.
    pub summary: BTreeMap<String, String>,
    /// Files of the caller's own, which are durable before the commit is.
    pub attachments: Vec<(String, Bytes)>,
}

#[derive(Debug)]
pub enum Removal {
    /// By their recorded locations.
    Files(HashSet<String>),
    Everything,
}

impl Default for Removal {
    fn default() -> Self {
        Self::Files(HashSet::new())
    }
}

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

impl Table {
    /// Makes `change`, and any change of definition, if the table is still at this version.
    pub async fn commit(&self, change: TableChange) -> Result<Commit> {
        let metadata = self.prepare(change).await?;
        self.publish(metadata).await
    }

    /// Writes every file of the next version but the one that makes it the table.
    async fn prepare(&self, change: TableChange) -> Result<TableMetadata> {
        let added = change.added.iter().map(|file| file.to_data_file(self)).collect::<Result<Vec<_>>>()?;
        let snapshot_id = ((self.folder.services.ids)().as_u64_pair().0 >> 1) as i64;
        let sequence_number = self.metadata.next_sequence_number();
        let mut files = SnapshotFiles::new(self, snapshot_id);
        let (manifests, removed) = self.next_manifests(&mut files, &added, &change.removed).await?;
        let manifest_list = files.manifest_list(manifests, self.snapshot_id(), sequence_number).await?;
        self.write_all(files.finish().into_iter().chain(change.attachments).collect()).await?;

        let mut summary = self.summarize(&added, removed.as_deref());
        summary.additional_properties.extend(change.summary);
        // A clock that was set back must not put history out of order.
        let now = (self.folder.services.clock)().timestamp_millis();
        let snapshot = Snapshot::builder()
            .with_snapshot_id(snapshot_id)
            .with_parent_snapshot_id(self.snapshot_id())
            .with_sequence_number(sequence_number)
            .with_timestamp_ms(now.max(self.committed.last_updated_ms()))
            .with_manifest_list(manifest_list)
            .with_schema_id(self.metadata.current_schema_id())
            .with_summary(summary)
            .build();

        let previous = self.exists().then(|| self.folder.location_of(&version_file(self.version_number())));
        let mut builder = self.committed.as_ref().clone().into_builder(previous);
        for update in &self.pending {
            builder = update.clone().apply(builder)?;
        }
        Ok(builder.set_branch_snapshot(snapshot, MAIN_BRANCH)?.build()?.metadata)
    }

    async fn write_all(&self, files: Vec<(String, Bytes)>) -> Result<()> {
        for files in files.chunks(16) {
            try_join_all(files.iter().map(|(name, content)| self.folder.write(name, content.clone()))).await?;
        }
        Ok(())
    }

    async fn publish(&self, metadata: TableMetadata) -> Result<Commit> {
        let number = self.version_number() + 1;
        let content = serde_json::to_vec(&metadata).map_err(|error| LakehouseError::damaged(version_file(number), error))?;
        let version = Version { number, content: content.into() };
        let next = Self::new(self.folder.clone(), Some(version.clone()), metadata)?;
        Ok(match self.folder.create_version(self.version.as_ref(), &version).await {
            Ok(true) => Commit::Done(Box::new(next)),
            Ok(false) => Commit::Conflict,
            Err(error) => Commit::Unknown(error),
        })
    }
}
