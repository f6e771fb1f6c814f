//! Commits that are decided elsewhere.
//!
//! Only one table can be committed at a time. To change two as one, the second's next version is
//! staged, the first's commit records it, and anyone who finds that record may then publish it. This
//! is sound as long as the second table never commits in any other way.

use iceberg::spec::TableMetadata;
use serde::{Deserialize, Serialize};

use crate::folder::Version;
use crate::{Result, Table, TableChange};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct StagedVersion {
    version: u64,
    /// Holds what that version's file will.
    file: String,
    pub snapshot: Option<i64>,
}

impl TableChange {
    pub async fn stage(self) -> Result<StagedVersion> {
        self.table.stage(self.prepare().await?.metadata).await
    }
}

impl Table {
    pub(super) async fn stage(&self, metadata: TableMetadata) -> Result<StagedVersion> {
        let (version, file) = (
            self.next_version(&metadata)?,
            self.new_attachment_name("staged"),
        );
        self.folder.write(&file, version.content).await?;
        Ok(StagedVersion {
            version: version.number,
            file,
            snapshot: metadata.current_snapshot_id(),
        })
    }

    async fn read_staged(&self, staged: &StagedVersion) -> Result<Option<Version>> {
        if self.version_number() >= staged.version {
            return Ok(None);
        }
        Ok(Some(Version {
            number: staged.version,
            content: self.folder.read(&staged.file).await?,
        }))
    }

    /// The table with `staged` in effect, whether or not that has been published. Writes nothing.
    pub async fn with_staged(self, staged: &StagedVersion) -> Result<Self> {
        match self.read_staged(staged).await? {
            Some(version) => Self::parse(self.folder, version),
            None => Ok(self),
        }
    }

    /// Publishes this version if it is only staged. Any number of writers may do so.
    pub async fn roll_forward(&self) -> Result<()> {
        let (Some(version), newest) = (&self.version, self.folder.newest_version().await?) else {
            return Ok(());
        };
        if newest
            .as_ref()
            .is_none_or(|newest| newest.number < version.number)
        {
            self.folder.create_version(newest.as_ref(), version).await?;
        }
        Ok(())
    }
}
