//! A commit as a catalog takes it: what must still hold, and what is to change.

use iceberg::spec::{MAIN_BRANCH, SchemaRef, SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::Entry;
use crate::{Commit, LakehouseError, Result, Table};

/// The version files are the catalog's, and it keeps them all unless it is told this.
const PRUNE_VERSIONS: &str = "write.metadata.delete-after-commit.enabled";

impl Entry {
    /// `changes` lead from `table` to `next`.
    pub async fn commit(
        &self,
        table: &Table,
        next: &TableMetadata,
        changes: Vec<TableUpdate>,
    ) -> Result<Commit> {
        let (requirements, updates) = match table.exists() {
            true => (still_as(&table.committed), changes),
            false if self.stage_creation(next).await? => {
                (vec![TableRequirement::NotExist], creating(next))
            }
            false => return Ok(Commit::Conflict),
        };
        let identifier = json!({"namespace": [self.schema], "name": self.table});
        let body =
            json!({"identifier": identifier, "requirements": requirements, "updates": updates});
        let outcome = async {
            let reply = self
                .catalog
                .call(Method::POST, &self.path(), &[], Some(&body))
                .await?;
            if reply.status == StatusCode::CONFLICT {
                return Ok(Commit::Conflict);
            }
            let committed =
                self.table_in(&self.catalog.accepted(reply).await?, &table.folder.services)?;
            Ok(Commit::Done(committed.into()))
        };
        match outcome.await.unwrap_or_else(Commit::Unknown) {
            Commit::Done(stored) if !is_numbered_as(&stored.committed, next) => {
                if !table.exists() {
                    self.remove().await?;
                }
                Err(LakehouseError::CatalogDiffers)
            }
            outcome => Ok(outcome),
        }
    }

    /// False if `new` exists by now, or this does not.
    pub async fn rename_to(&self, new: &Self) -> Result<bool> {
        new.create_schema().await?;
        let name = |entry: &Self| json!({"namespace": [entry.schema], "name": entry.table});
        let body = json!({"source": name(self), "destination": name(new)});
        let reply = self
            .catalog
            .call(Method::POST, &["tables", "rename"], &[], Some(&body))
            .await?;
        match reply.status {
            StatusCode::CONFLICT | StatusCode::NOT_FOUND => Ok(false),
            _ => self.catalog.accepted(reply).await.map(|_| true),
        }
    }

    async fn create_schema(&self) -> Result<()> {
        let (catalog, path) = (&self.catalog, self.path());
        if catalog
            .call(Method::GET, &path[..2], &[], None)
            .await?
            .status
            == StatusCode::NOT_FOUND
        {
            let schema = json!({"namespace": [self.schema], "properties": {}});
            let created = catalog
                .call(Method::POST, &path[..1], &[], Some(&schema))
                .await?;
            if created.status != StatusCode::CONFLICT {
                catalog.accepted(created).await?;
            }
        }
        Ok(())
    }

    /// False if the table exists by now.
    async fn stage_creation(&self, table: &TableMetadata) -> Result<bool> {
        let (catalog, path) = (&self.catalog, self.path());
        self.create_schema().await?;
        let staged = json!({
            "name": self.table,
            "location": table.location(),
            "schema": table.current_schema(),
            "partition-spec": table.default_partition_spec(),
            "write-order": table.default_sort_order(),
            "stage-create": true,
        });
        let reply = catalog
            .call(Method::POST, &path[..3], &[], Some(&staged))
            .await?;
        if reply.status == StatusCode::CONFLICT {
            return Ok(false);
        }
        catalog.accepted(reply).await.map(|_| true)
    }
}

/// Whether the files that were written for `sent` mean the same under `stored`.
fn is_numbered_as(stored: &TableMetadata, sent: &TableMetadata) -> bool {
    let has = |schema: &SchemaRef| schema.as_struct() == sent.current_schema().as_struct();
    stored.uuid() == sent.uuid()
        && stored.location() == sent.location()
        && stored
            .schema_by_id(sent.current_schema_id())
            .is_some_and(has)
        && stored.partition_spec_by_id(sent.default_partition_spec_id())
            == Some(sent.default_partition_spec())
}

fn still_as(base: &TableMetadata) -> Vec<TableRequirement> {
    vec![
        TableRequirement::UuidMatch { uuid: base.uuid() },
        TableRequirement::RefSnapshotIdMatch {
            r#ref: MAIN_BRANCH.to_owned(),
            snapshot_id: base.current_snapshot_id(),
        },
        TableRequirement::CurrentSchemaIdMatch {
            current_schema_id: base.current_schema_id(),
        },
        TableRequirement::LastAssignedFieldIdMatch {
            last_assigned_field_id: base.last_column_id(),
        },
        TableRequirement::DefaultSpecIdMatch {
            default_spec_id: base.default_partition_spec_id(),
        },
    ]
}

fn creating(table: &TableMetadata) -> Vec<TableUpdate> {
    use TableUpdate::*;
    const LAST_ADDED: i32 = -1;
    let mut properties = table.properties().clone();
    properties
        .entry(PRUNE_VERSIONS.to_owned())
        .or_insert("true".to_owned());
    let mut updates = Vec::from([
        AssignUuid { uuid: table.uuid() },
        UpgradeFormatVersion {
            format_version: table.format_version(),
        },
        AddSchema {
            schema: (**table.current_schema()).clone(),
        },
        SetCurrentSchema {
            schema_id: LAST_ADDED,
        },
        AddSpec {
            spec: (**table.default_partition_spec()).clone().into_unbound(),
        },
        SetDefaultSpec {
            spec_id: LAST_ADDED,
        },
        AddSortOrder {
            sort_order: (**table.default_sort_order()).clone(),
        },
        SetDefaultSortOrder {
            sort_order_id: LAST_ADDED.into(),
        },
        SetLocation {
            location: table.location().to_owned(),
        },
        SetProperties {
            updates: properties,
        },
    ]);
    if let Some(snapshot) = table.current_snapshot() {
        let reference = SnapshotReference::new(
            snapshot.snapshot_id(),
            SnapshotRetention::branch(None, None, None),
        );
        updates.extend([
            AddSnapshot {
                snapshot: (**snapshot).clone(),
            },
            SetSnapshotRef {
                ref_name: MAIN_BRANCH.to_owned(),
                reference,
            },
        ]);
    }
    updates
}
