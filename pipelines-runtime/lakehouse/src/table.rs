//! One version of a table. It never changes: a commit gives a new one.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use iceberg::TableUpdate;
use iceberg::spec::{
    FormatVersion, Schema, SnapshotRef, SortOrder, TableMetadata, TableMetadataBuilder,
    UnboundPartitionSpec,
};
use tokio::sync::OnceCell;
use uuid::Uuid;

use crate::distinct::DistinctCounts;
use crate::file_name::new_file_id;
use crate::folder::{Folder, INNER, Version, version_file};
use crate::manifest::Manifest;
use crate::{LakehouseError, Result, schema};

#[derive(Clone, Debug)]
pub struct Table {
    pub(crate) folder: Folder,
    /// `None` until the table's first commit.
    pub(crate) version: Option<Version>,
    pub(crate) committed: Arc<TableMetadata>,
    /// Changes of definition that the next commit will make.
    pub(crate) pending: Vec<TableUpdate>,
    /// `committed` with `pending` applied.
    pub(crate) metadata: Arc<TableMetadata>,
    pub(crate) snapshot: Option<SnapshotRef>,
    /// The current schema, unless this is the table as of an earlier snapshot.
    pub(crate) schema: Arc<Schema>,
    pub(crate) columns: SchemaRef,
    pub(crate) manifests: Arc<OnceCell<Vec<Manifest>>>,
}

impl Table {
    pub(crate) async fn load(folder: Folder) -> Result<Self> {
        match folder.newest_version().await? {
            Some(version) => Self::parse(folder, version),
            None => Self::blank(folder),
        }
    }

    pub(crate) fn parse(folder: Folder, version: Version) -> Result<Self> {
        let metadata = serde_json::from_slice(&version.content).map_err(|error| {
            LakehouseError::damaged(folder.location_of(&version_file(version.number)), error)
        })?;
        Self::new(folder, Some(version), metadata)
    }

    pub(crate) fn blank(folder: Folder) -> Result<Self> {
        let builder = TableMetadataBuilder::new(
            Schema::builder().build()?,
            UnboundPartitionSpec::builder().build(),
            SortOrder::unsorted_order(),
            folder.location(),
            FormatVersion::V2,
            Default::default(),
        )?;
        let metadata = builder
            .assign_uuid((folder.services.ids)())
            .build()?
            .metadata;
        Self::new(folder, None, metadata)
    }

    pub(crate) fn new(
        folder: Folder,
        version: Option<Version>,
        metadata: TableMetadata,
    ) -> Result<Self> {
        let metadata = Arc::new(metadata);
        Ok(Self {
            folder,
            version,
            committed: metadata.clone(),
            pending: Vec::new(),
            snapshot: metadata.current_snapshot().cloned(),
            schema: metadata.current_schema().clone(),
            columns: schema::to_arrow(metadata.current_schema())?,
            metadata,
            manifests: Arc::default(),
        })
    }

    /// Whether another version has been committed since this one was loaded.
    pub async fn is_outdated(&self) -> Result<bool> {
        if let Some(entry) = &self.folder.entry {
            let state = |table: &Self| {
                let metadata = &table.committed;
                (
                    table.uuid(),
                    metadata.last_updated_ms(),
                    metadata.current_snapshot_id(),
                    metadata.current_schema_id(),
                )
            };
            let newest = entry.load(&self.folder.services).await?;
            return Ok(newest.as_ref().map(state) != self.exists().then(|| state(self)));
        }
        Ok(self
            .folder
            .read_if_exists(&version_file(self.version_number() + 1))
            .await?
            .is_some())
    }

    pub fn exists(&self) -> bool {
        self.version.is_some()
    }

    pub fn version_number(&self) -> u64 {
        self.version.as_ref().map_or(0, |version| version.number)
    }

    /// Tells this table from any other that has had its name.
    pub fn uuid(&self) -> Uuid {
        self.metadata.uuid()
    }

    pub fn columns(&self) -> &SchemaRef {
        &self.columns
    }

    pub fn property(&self, key: &str) -> Option<&str> {
        self.metadata.properties().get(key).map(String::as_str)
    }

    pub fn snapshot_id(&self) -> Option<i64> {
        self.snapshot
            .as_ref()
            .map(|snapshot| snapshot.snapshot_id())
    }

    /// An entry in the summary of the table's snapshot.
    pub(crate) fn summary(&self, key: &str) -> Option<&str> {
        self.snapshot
            .as_ref()?
            .summary()
            .additional_properties
            .get(key)
            .map(String::as_str)
    }

    pub(crate) fn new_file_id(&self) -> Uuid {
        new_file_id(&self.folder.services, self.version_number())
    }

    /// A name for a file of the caller's own, to be written with the next commit.
    pub fn new_attachment_name(&self, kind: &str) -> String {
        format!("metadata/{kind}-{}.json", self.new_file_id())
    }

    pub async fn read_attachment<T: serde::de::DeserializeOwned>(&self, name: &str) -> Result<T> {
        let content: Bytes = self.folder.read(name).await?;
        serde_json::from_slice(&content)
            .map_err(|error| LakehouseError::damaged(self.folder.location_of(name), error))
    }

    /// The path from the table's folder of a recorded location. Going by where the metadata says
    /// the table is keeps a copy from ever touching the original's files.
    pub(crate) fn relative<'a>(&self, location: &'a str) -> Result<&'a str> {
        let inside = location
            .strip_prefix(self.committed.location().trim_end_matches('/'))
            .and_then(|rest| rest.strip_prefix('/'));
        inside
            .filter(|file| !file.split('/').any(|part| part == ".."))
            .ok_or_else(|| {
                LakehouseError::Unsupported(format!("a file outside its folder ({location})"))
            })
    }

    /// A table that lives in this one's folder and goes with it, and that no catalog lists.
    pub async fn hidden_table(&self, name: &str) -> Result<Self> {
        Self::load(self.folder.inner(&format!("{INNER}{name}-{}", self.uuid()))).await
    }

    pub fn data_file_count(&self) -> usize {
        self.total("total-data-files") as usize
    }

    /// An estimate of how many different values a column has.
    pub fn distinct_count(&self, column: &str) -> Option<usize> {
        DistinctCounts::of(self).estimate(self.schema.field_id_by_name(column)?)
    }

    /// How many rows its data files hold, deleted ones included.
    pub fn stored_rows(&self) -> u64 {
        self.total("total-records")
    }

    /// Removes the table and all its files.
    pub async fn remove(self) -> Result<()> {
        self.folder.remove().await
    }
}
