//! Removes the files in a table's folder that no snapshot names and none ever will.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use object_store::ObjectMeta;

use crate::file_name::base_version;
use crate::folder::{DATA, METADATA, version_number};
use crate::{Result, Table};

/// As many as the metadata log names by default.
const KEPT_VERSIONS: u64 = 100;

#[derive(Clone, Copy, Debug, Default)]
pub struct Swept {
    pub files: usize,
    pub bytes: u64,
}

impl Table {
    async fn all_files(&self) -> Result<Vec<(String, ObjectMeta)>> {
        Ok([
            self.folder.list(DATA).await?,
            self.folder.list(METADATA).await?,
        ]
        .concat())
    }

    fn is_older(&self, file: &ObjectMeta, age: Duration) -> bool {
        ((self.folder.services.clock)() - file.last_modified)
            .to_std()
            .is_ok_and(|since| since >= age)
    }

    /// Whether a writer that started from this version has left files, and written none for `age`.
    /// They can be swept after the table's next commit, which makes that writer start over.
    pub async fn has_stalled_writer(&self, age: Duration) -> Result<bool> {
        let mut files = self.all_files().await?;
        files.retain(|(name, _)| base_version(name) == Some(self.version_number()));
        Ok(!files.is_empty() && files.iter().all(|(_, file)| self.is_older(file, age)))
    }

    /// `attachments` are those that the snapshots still use. Of a file that another program named,
    /// only its age can tell that no writer is about to commit it: it goes after `foreign_age`.
    pub async fn sweep(
        &self,
        attachments: HashSet<String>,
        foreign_age: Duration,
    ) -> Result<Swept> {
        let (mut files, mut needed) = (self.all_files().await?, attachments);
        needed.extend(self.named_files().await?);
        let mut old_versions: Vec<_> = files
            .iter()
            .filter_map(|(name, _)| Some((version_number(name)?, name.clone())))
            .collect();
        old_versions.retain(|(number, _)| number + KEPT_VERSIONS < self.version_number());
        old_versions.sort();
        // A writer trusts that a version is new while the one before it is there, so order matters.
        for (_, name) in &old_versions {
            self.folder.delete(name).await?;
        }

        files.retain(|(name, file)| {
            let is_abandoned = match base_version(name) {
                Some(base) => base < self.version_number(),
                None => {
                    [".parquet", ".avro", ".tmp"]
                        .iter()
                        .any(|ending| name.ends_with(ending))
                        && self.is_older(file, foreign_age)
                }
            };
            is_abandoned && !needed.contains(name)
        });
        let swept = Swept {
            files: files.len() + old_versions.len(),
            bytes: files.iter().map(|(_, file)| file.size).sum(),
        };
        self.folder
            .delete_all(files.into_iter().map(|(name, _)| name).collect())
            .await?;
        // These were begun for a table of this name whose first commit never came.
        for inner in self
            .folder
            .inner_tables()
            .await?
            .iter()
            .filter(|inner| !inner.ends_with(&self.uuid().to_string()))
        {
            self.folder.inner(inner).remove().await?;
        }
        Ok(swept)
    }

    async fn named_files(&self) -> Result<HashSet<String>> {
        let snapshots: Vec<_> = self.committed.snapshots().cloned().collect();
        let lists = stream::iter(snapshots)
            .map(|snapshot| async move { self.manifest_list(&snapshot).await });
        let lists: Vec<_> = lists.buffer_unordered(16).try_collect().await?;
        let listed: HashMap<_, _> = lists
            .into_iter()
            .flatten()
            .map(|manifest| (manifest.manifest_path.clone(), manifest))
            .collect();
        let mut named = HashSet::new();
        let mut add = |location: &str| {
            self.relative(location)
                .map(|file| named.extend([file.to_owned()]))
        };
        self.committed
            .snapshots()
            .try_for_each(|snapshot| add(snapshot.manifest_list()))?;
        for listed in Vec::from_iter(listed.into_values()).chunks(64) {
            for manifest in self.read_manifests(listed.to_vec()).await? {
                add(&manifest.listed.manifest_path)?;
                manifest
                    .live_entries()
                    .try_for_each(|entry| add(entry.file_path()))?;
            }
        }
        Ok(named)
    }
}
