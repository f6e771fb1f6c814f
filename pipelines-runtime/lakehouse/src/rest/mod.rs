//! Tables whose newest version an Iceberg REST catalog knows, in place of their folder.

mod client;
mod commit;

use std::sync::Arc;

pub use client::{Authentication, RestCatalog};
use iceberg::spec::TableMetadata;
use reqwest::{Method, StatusCode};
use serde::Deserialize;
use serde_json::Value;

use crate::folder::{Folder, Version};
use crate::{LakehouseError, Result, Services, Table};

/// A table's name in a catalog.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub catalog: Arc<RestCatalog>,
    pub schema: String,
    pub table: String,
}

impl RestCatalog {
    /// The tables of a schema, which need not exist.
    pub(crate) async fn tables_in(&self, schema: &str) -> Result<Vec<String>> {
        let (mut names, mut page) = (Vec::new(), String::new());
        loop {
            let parts = ["namespaces", schema, "tables"];
            let reply = self
                .call(Method::GET, &parts, &[("pageToken", &page)], None)
                .await?;
            if reply.status == StatusCode::NOT_FOUND {
                return Ok(names);
            }
            let body = self.accepted(reply).await?;
            let listed = body["identifiers"].as_array().into_iter().flatten();
            names.extend(listed.filter_map(|table| table["name"].as_str().map(str::to_owned)));
            match body["next-page-token"].as_str() {
                Some(next) if !next.is_empty() && next != page => page = next.to_owned(),
                _ => return Ok(names),
            }
        }
    }
}

impl Entry {
    fn path(&self) -> [&str; 4] {
        ["namespaces", &self.schema, "tables", &self.table]
    }

    /// `None` if the catalog has no such table.
    pub async fn load(&self, services: &Services) -> Result<Option<Table>> {
        let reply = self
            .catalog
            .call(Method::GET, &self.path(), &[], None)
            .await?;
        if reply.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        self.table_in(&self.catalog.accepted(reply).await?, services)
            .map(Some)
    }

    fn table_in(&self, reply: &Value, services: &Services) -> Result<Table> {
        let metadata = TableMetadata::deserialize(&reply["metadata"]).map_err(|error| {
            LakehouseError::Unsupported(format!(
                "metadata that {}.{} has in the catalog ({error})",
                self.schema, self.table
            ))
        })?;
        // File names rely on no commit from an earlier version succeeding. A catalog promises that
        // only of an earlier snapshot, so only snapshots count as versions.
        let version = Version {
            number: metadata.last_sequence_number() as u64 + 1,
            content: reply["metadata"].to_string().into(),
        };
        let folder = Folder::at(services, metadata.location())?.listed_as(self.clone());
        Table::new(folder, Some(version), metadata)
    }

    pub async fn remove(&self) -> Result<()> {
        let reply = self
            .catalog
            .call(Method::DELETE, &self.path(), &[], None)
            .await?;
        self.catalog.accepted(reply).await.map(drop)
    }
}
