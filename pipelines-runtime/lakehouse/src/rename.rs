//! Gives a table another name, with its rows and its history.

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectStoreExt;

use crate::folder::{DATA, Folder, METADATA, version_number};
use crate::{Result, Table};

impl Table {
    /// Makes `blank`, which does not exist, this table. That is one step, or false if another got
    /// there first. A catalog forgets the old name. A folder stays, for the caller to remove.
    pub async fn duplicate_as(&self, blank: &Self) -> Result<bool> {
        let Some(version) = &self.version else {
            return Ok(false);
        };
        if let Some((old, new)) = self.folder.entry.as_ref().zip(blank.folder.entry.as_ref()) {
            return old.rename_to(new).await;
        }
        self.folder.copy_to(&blank.folder, false).await?;
        blank.folder.create_version(None, version).await
    }
}

impl Folder {
    /// Without its version files, nothing takes the copy for a table.
    async fn copy_to(&self, other: &Self, with_versions: bool) -> Result<()> {
        for inner in self.inner_tables().await? {
            Box::pin(self.inner(&inner).copy_to(&other.inner(&inner), true)).await?;
        }
        let files = [self.list(DATA).await?, self.list(METADATA).await?].concat();
        let mut names: Vec<_> = files.into_iter().map(|(name, _)| name).collect();
        names.retain(|name| with_versions || version_number(name).is_none());
        let copy = |name: String| async move {
            self.services
                .store
                .copy(&self.path_of(&name), &other.path_of(&name))
                .await
        };
        Ok(stream::iter(names)
            .map(copy)
            .buffer_unordered(16)
            .try_collect()
            .await?)
    }
}
