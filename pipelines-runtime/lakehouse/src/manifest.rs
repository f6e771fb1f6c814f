//! Reads manifests, to learn which files a snapshot is made of.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use iceberg::spec::{
    self, DataContentType, DataFileFormat, ManifestEntryRef, ManifestFile, ManifestList,
    ManifestMetadata, Snapshot, Struct,
};

use crate::schema::widest;
use crate::{LakehouseError, Result, Table};

#[derive(Clone, Debug)]
pub(crate) struct Manifest {
    pub listed: ManifestFile,
    pub metadata: Arc<ManifestMetadata>,
    /// With the snapshot id and sequence numbers that they inherit filled in.
    pub entries: Vec<ManifestEntryRef>,
}

impl Manifest {
    pub fn live_entries(&self) -> impl Iterator<Item = &ManifestEntryRef> {
        self.entries.iter().filter(|entry| entry.is_alive())
    }
}

/// A data file, with the files that list its deleted rows.
#[derive(Clone, Debug)]
pub struct LiveFile {
    pub(crate) entry: ManifestEntryRef,
    pub(crate) spec_id: i32,
    pub(crate) deletes: Vec<ManifestEntryRef>,
    /// When set, only the rows that these delete files list count.
    pub(crate) only: Option<Vec<ManifestEntryRef>>,
    /// Positions that are deleted, but in no delete file yet.
    pub(crate) also_deleted: Vec<Range<u64>>,
}

impl PartialEq for LiveFile {
    fn eq(&self, other: &Self) -> bool {
        self.entry.file_path() == other.entry.file_path()
    }
}

fn positions_in<'a>(deletes: impl IntoIterator<Item = &'a ManifestEntryRef>) -> u64 {
    deletes.into_iter().map(|entry| entry.record_count()).sum()
}

/// The same for files from before and after a partition column was widened.
fn partition_of(entry: &ManifestEntryRef) -> Struct {
    let values = entry.data_file().partition().iter();
    values.map(|value| value.map(widest)).collect()
}

/// Other engines write delete files that list rows of any data file in a partition.
fn is_shared(deletes: &ManifestEntryRef) -> bool {
    deletes.data_file().referenced_data_file().is_none()
}

impl LiveFile {
    pub(crate) fn new(entry: ManifestEntryRef, spec_id: i32) -> Self {
        Self {
            entry,
            spec_id,
            deletes: Vec::new(),
            only: None,
            also_deleted: Vec::new(),
        }
    }

    pub(crate) fn partition(&self) -> Struct {
        partition_of(&self.entry)
    }

    pub fn size(&self) -> u64 {
        self.entry.file_size_in_bytes()
    }

    pub(crate) fn has_shared_deletes(&self) -> bool {
        self.deletes
            .iter()
            .chain(self.only.iter().flatten())
            .any(is_shared)
    }

    /// Whether [`Self::rows`] is exact. Two delete files may list the same row.
    pub(crate) fn is_counted(&self) -> bool {
        self.only.is_none() && self.deletes.len() < 2 && !self.has_shared_deletes()
    }

    /// How many of its rows count.
    pub fn rows(&self) -> u64 {
        let candidates = self
            .only
            .as_deref()
            .map_or(self.entry.record_count(), positions_in);
        let pending: u64 = self
            .also_deleted
            .iter()
            .map(|range| range.end - range.start)
            .sum();
        candidates.saturating_sub(
            positions_in(self.deletes.iter().filter(|entry| !is_shared(entry))) + pending,
        )
    }

    /// Pairs data files with their delete files. Each entry comes with the id of its partition spec.
    pub(crate) fn all_of(
        entries: impl Iterator<Item = (i32, ManifestEntryRef)>,
    ) -> Result<Vec<Self>> {
        let unsupported = |what: &str| LakehouseError::Unsupported(what.to_owned());
        let mut files = Vec::new();
        let mut deletes: HashMap<String, Vec<ManifestEntryRef>> = HashMap::new();
        let mut shared: HashMap<_, Vec<ManifestEntryRef>> = HashMap::new();
        for (spec_id, entry) in entries {
            if entry.file_format() != DataFileFormat::Parquet {
                return Err(unsupported(&format!("{} files", entry.file_format())));
            }
            match entry.content_type() {
                DataContentType::Data => files.push(Self::new(entry, spec_id)),
                DataContentType::PositionDeletes => {
                    match entry.data_file().referenced_data_file() {
                        Some(target) => deletes.entry(target).or_default().push(entry),
                        None => shared
                            .entry((spec_id, partition_of(&entry)))
                            .or_default()
                            .push(entry),
                    }
                }
                DataContentType::EqualityDeletes => return Err(unsupported("equality deletes")),
            }
        }
        for file in &mut files {
            file.deletes = deletes.remove(file.entry.file_path()).unwrap_or_default();
            if !shared.is_empty() {
                let in_partition = shared
                    .get(&(file.spec_id, file.partition()))
                    .into_iter()
                    .flatten();
                let is_later = |entry: &&ManifestEntryRef| {
                    entry.sequence_number() >= file.entry.sequence_number()
                };
                file.deletes.extend(in_partition.filter(is_later).cloned());
            }
        }
        files.sort_by_key(|file| file.entry.sequence_number().unwrap_or(i64::MAX));
        Ok(files)
    }
}

impl Table {
    pub(crate) async fn manifest_list(&self, snapshot: &Snapshot) -> Result<Vec<ManifestFile>> {
        let content = self
            .folder
            .read(self.relative(snapshot.manifest_list())?)
            .await?;
        let list = ManifestList::parse_with_version(&content, self.metadata.format_version())
            .map_err(|error| LakehouseError::damaged(snapshot.manifest_list(), error))?;
        Ok(list.consume_entries().into_iter().collect())
    }

    pub(crate) async fn read_manifests(&self, listed: Vec<ManifestFile>) -> Result<Vec<Manifest>> {
        stream::iter(listed)
            .map(|listed| self.read_manifest(listed))
            .buffered(16)
            .try_collect()
            .await
    }

    async fn read_manifest(&self, listed: ManifestFile) -> Result<Manifest> {
        let content = self
            .folder
            .read(self.relative(&listed.manifest_path)?)
            .await?;
        let parsed = spec::Manifest::parse_avro(&content)
            .map_err(|error| LakehouseError::damaged(&listed.manifest_path, error))?;
        let (mut entries, metadata) = parsed.into_parts();
        for entry in entries.iter_mut().map(Arc::make_mut) {
            entry.snapshot_id.get_or_insert(listed.added_snapshot_id);
            entry.sequence_number.get_or_insert(listed.sequence_number);
            entry
                .file_sequence_number
                .get_or_insert(listed.sequence_number);
        }
        Ok(Manifest {
            listed,
            metadata: Arc::new(metadata),
            entries,
        })
    }

    pub(crate) async fn manifests(&self) -> Result<&[Manifest]> {
        let read = || async {
            match &self.snapshot {
                Some(snapshot) => {
                    self.read_manifests(self.manifest_list(snapshot).await?)
                        .await
                }
                None => Ok(Vec::new()),
            }
        };
        Ok(self.manifests.get_or_try_init(read).await?)
    }

    pub(crate) async fn live_entries(
        &self,
    ) -> Result<impl Iterator<Item = (i32, ManifestEntryRef)>> {
        let manifests = self.manifests().await?.iter();
        Ok(manifests.flat_map(|manifest| {
            manifest
                .live_entries()
                .map(|entry| (manifest.listed.partition_spec_id, entry.clone()))
        }))
    }

    /// The files that hold the table's rows, the oldest first.
    pub async fn files(&self) -> Result<Vec<LiveFile>> {
        LiveFile::all_of(self.live_entries().await?)
    }
}
