//! A commit as a catalog takes it: what must still hold, and what is to change.

use iceberg::spec::{MAIN_BRANCH, SnapshotReference, SnapshotRetention, TableMetadata};
use iceberg::{TableRequirement, TableUpdate};
use itertools::Itertools;
use reqwest::{Method, StatusCode};
use serde_json::json;

use super::Entry;
use crate::{Commit, Result, Table};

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
        Ok(outcome.await.unwrap_or_else(Commit::Unknown))
    }

    /// False if the table exists by now.
    async fn stage_creation(&self, table: &TableMetadata) -> Result<bool> {
        let staged = json!({"name": self.table, "location": table.location(), "schema": table.current_schema(), "stage-create": true});
        let tables = &self.path()[..3];
        let mut reply = self
            .catalog
            .call(Method::POST, tables, &[], Some(&staged))
            .await?;
        if reply.status == StatusCode::NOT_FOUND {
            let schema = json!({"namespace": [self.schema], "properties": {}});
            let created = self
                .catalog
                .call(Method::POST, &["namespaces"], &[], Some(&schema))
                .await?;
            if created.status != StatusCode::CONFLICT {
                self.catalog.accepted(created).await?;
            }
            reply = self
                .catalog
                .call(Method::POST, tables, &[], Some(&staged))
                .await?;
        }
        if reply.status == StatusCode::CONFLICT {
            return Ok(false);
        }
        self.catalog.accepted(reply).await.map(|_| true)
    }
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

/// A catalog numbers schemas and specs as they come, and the manifests already have their numbers.
fn creating(table: &TableMetadata) -> Vec<TableUpdate> {
    use TableUpdate::*;
    let mut updates = vec![
        AssignUuid { uuid: table.uuid() },
        UpgradeFormatVersion {
            format_version: table.format_version(),
        },
    ];
    let schemas = table
        .schemas_iter()
        .sorted_by_key(|schema| schema.schema_id());
    updates.extend(schemas.map(|schema| AddSchema {
        schema: (**schema).clone(),
    }));
    updates.push(SetCurrentSchema {
        schema_id: table.current_schema_id(),
    });
    let specs = table
        .partition_specs_iter()
        .sorted_by_key(|spec| spec.spec_id());
    updates.extend(specs.map(|spec| AddSpec {
        spec: (**spec).clone().into_unbound(),
    }));
    let mut properties = table.properties().clone();
    properties
        .entry(PRUNE_VERSIONS.to_owned())
        .or_insert("true".to_owned());
    updates.extend([
        SetDefaultSpec {
            spec_id: table.default_partition_spec_id(),
        },
        AddSortOrder {
            sort_order: (**table.default_sort_order()).clone(),
        },
        SetDefaultSortOrder { sort_order_id: -1 },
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
