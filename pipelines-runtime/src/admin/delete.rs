//! `delete`: takes rows out of a streaming table or its quarantine, and out of its helper state.

use datafusion::common::{Column, JoinType};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;
use pipelines_core::{DatasetKind, Diagnostic, FlowMode, Location, Sql};
use pipelines_lakehouse::ROW_ADDRESS;
use pipelines_lakehouse::schema::find;

use crate::changes::addressed;
use crate::error::{Error, Fault, Result};
use crate::execute::Executor;
use crate::plans::{filter, project, union_all};
use crate::progress::FlowProgress;
use crate::quality::{TableCheck, plan_condition};
use crate::repair::{ORIGINS, RepairKind, forget_origins};
use crate::tables::Stored;
use crate::transaction::{CDC_STATE, PASSED_BY_STREAMS_KEY, QUARANTINE, Transaction};
use crate::{Project, events};

pub struct Deletion<'a> {
    pub table: &'a str,
    pub condition: &'a str,
    /// What becomes of the streaming tables downstream. It must be given if there are any.
    pub downstream: Option<Downstream>,
    /// Only counts the rows.
    pub is_dry_run: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Downstream {
    /// They keep their copies of the rows, and go on.
    Keep,
    /// The next run builds them again.
    Rebuild,
}

#[derive(Debug)]
pub struct Deleted {
    pub table: String,
    pub rows: u64,
    /// The streaming tables and sinks that the rows may have reached.
    pub downstream: Vec<String>,
    /// Flows that read their input whole, and so write the rows again when they next run.
    pub rewriting_flows: Vec<String>,
}

fn refusal(message: String, hint: impl Into<String>) -> Fault {
    Fault::data(Diagnostic::new(message).hint(hint))
}

impl Project {
    pub async fn delete(&self, deletion: Deletion<'_>) -> Result<Deleted, Error> {
        let target = self.own_table(deletion.table).await?;
        let owner = self
            .tables
            .quarantine_owner(&target.name)
            .await?
            .unwrap_or(target.clone());
        if owner.progress.kind == Some(DatasetKind::MaterializedView) {
            let message = format!(
                "`{}` is a materialized view, which equals its query",
                owner.name
            );
            return Err(refusal(
                message,
                "delete the rows from the tables that it reads, or filter them in the query",
            )
            .into());
        }
        let reads = |flow: &FlowProgress, key: &str| {
            flow.streams.contains_key(key) || flow.tables.contains_key(key)
        };
        let mut readers = self.downstream(vec![target.name.key()], reads).await?;
        readers.retain(|reader| reader.progress.kind != Some(DatasetKind::MaterializedView));
        let condition = self.condition(deletion.condition)?;
        let (mut transaction, executor) = (
            Transaction::new(&owner, owner.table.change()),
            Executor::new(self, &self.spec.conf)?,
        );
        let (matching, _) = self
            .matching(&mut transaction, &target, &condition, &executor)
            .await?;
        let mut rows = executor.count(matching).await?;
        if !deletion.is_dry_run {
            if rows > 0 {
                self.check_downstream(&target, &readers, deletion.downstream)
                    .await?;
            }
            let delete = |owner| self.delete_rows(owner, &target, &condition, deletion.downstream);
            rows = self.change_table(&owner.name, delete).await?;
            // The condition may name a person, so it is kept nowhere.
            let mut event = events::of_repair(
                &target.name,
                &RepairKind::Delete.of("by `pipelines delete`"),
            );
            event["rows_deleted"] = rows.into();
            events::record(self, vec![event]).await?;
        }
        let rewriting = owner
            .progress
            .flows
            .iter()
            .filter(|(_, flow)| flow.reruns.is_some());
        Ok(Deleted {
            table: target.name.to_string(),
            rows,
            downstream: readers
                .iter()
                .map(|reader| reader.name.to_string())
                .sorted()
                .collect(),
            rewriting_flows: rewriting.map(|(name, _)| name.clone()).collect(),
        })
    }

    fn condition(&self, text: &str) -> Result<Sql> {
        let location = Location::new("--where", 1, 1);
        let text = self
            .spec
            .conf
            .substitute(text, &location)
            .map_err(Fault::invalid)?;
        Ok(Sql { text, location })
    }

    /// The rows of `target` that are to go, with their addresses, and the files that those are in.
    async fn matching(
        &self,
        transaction: &mut Transaction,
        target: &Stored,
        condition: &Sql,
        executor: &Executor,
    ) -> Result<(LogicalPlan, Vec<pipelines_lakehouse::LiveFile>)> {
        let (rows, files) = addressed(
            target.name.table(),
            self.change_of(transaction, target).await?,
        )
        .await?;
        let mut own_columns = crate::plans::columns_of(&rows);
        own_columns.pop();
        let visible = project(rows.clone(), own_columns)?;
        let condition = plan_condition(condition, visible.schema(), &executor.session)?;
        Ok((filter(rows, condition)?, files))
    }

    async fn change_of<'a>(
        &self,
        transaction: &'a mut Transaction,
        target: &Stored,
    ) -> Result<&'a mut pipelines_lakehouse::TableChange> {
        match transaction.stored.name == target.name {
            true => Ok(&mut transaction.change),
            false => transaction.companion(self, QUARANTINE, None).await,
        }
    }

    async fn check_downstream(
        &self,
        target: &Stored,
        readers: &[Stored],
        choice: Option<Downstream>,
    ) -> Result<()> {
        let (name, key) = (&target.name, target.name.key());
        match choice {
            None if readers.is_empty() => Ok(()),
            None => Err(refusal(
                format!(
                    "nothing was deleted, since rows of `{name}` have gone on to {}",
                    readers
                        .iter()
                        .map(|reader| format!("`{}`", reader.name))
                        .sorted()
                        .join(", ")
                ),
                "pass --downstream keep to leave their copies there, and delete those in turn; or --downstream rebuild to have the next run build them again",
            )),
            Some(Downstream::Keep) => match readers.iter().find(|reader| {
                reader
                    .places_in(&key)
                    .any(|read| !is_caught_up(read, target))
            }) {
                Some(reader) => Err(refusal(
                    format!(
                        "nothing was deleted, since `{}` has yet to read some rows of `{name}`, and would get deleted ones",
                        reader.name
                    ),
                    "run the pipeline first",
                )),
                None => Ok(()),
            },
            Some(Downstream::Rebuild) => {
                let owner = self
                    .tables
                    .quarantine_owner(name)
                    .await?
                    .map_or(name.clone(), |owner| owner.name);
                let rebuilt = self.streaming_readers(&owner).await?;
                let is_stuck = |reader: &&Stored| {
                    self.is_protected(reader) || reader.progress.kind == Some(DatasetKind::Sink)
                };
                let is_missed =
                    |reader: &&Stored| !rebuilt.iter().any(|other| other.name == reader.name);
                match rebuilt
                    .iter()
                    .find(is_stuck)
                    .or(readers.iter().find(is_missed))
                {
                    Some(reader) => Err(refusal(
                        format!(
                            "nothing was deleted, since `{}` cannot be built again by itself",
                            reader.name
                        ),
                        "pass --downstream keep, and then delete its rows or give it a full refresh",
                    )),
                    None => Ok(()),
                }
            }
        }
    }

    async fn delete_rows(
        &self,
        owner: Stored,
        target: &Stored,
        condition: &Sql,
        downstream: Option<Downstream>,
    ) -> Result<u64> {
        let (mut transaction, executor) = (
            Transaction::new(&owner, owner.table.change()),
            Executor::new(self, &self.spec.conf)?,
        );
        let (matching, files) = self
            .matching(&mut transaction, target, condition, &executor)
            .await?;
        let change = self.change_of(&mut transaction, target).await?;
        let (rows, columns) = (
            executor.delete(matching.clone(), change, &files).await?,
            change.table().columns().clone(),
        );
        if rows > 0 {
            change
                .summary
                .insert(PASSED_BY_STREAMS_KEY.to_owned(), true.to_string());
        }
        if owner.progress.companions.contains_key(ORIGINS) && rows > 0 {
            let origins = transaction.companion(self, ORIGINS, None).await?;
            forget_origins(matching.clone(), columns.fields(), origins, &executor).await?;
        }
        if owner.progress.cdc.is_some() && owner.name == target.name {
            self.forget_keys(&mut transaction, matching, condition, &executor)
                .await?;
        }
        let progress = &mut transaction.progress;
        if rows > 0 {
            progress.deleted_rows += rows;
            progress.epoch += u64::from(downstream == Some(Downstream::Rebuild));
            progress
                .checks
                .retain(|check| TableCheck::outlasts_deletion(check));
        }
        if transaction.has_changes() {
            transaction.is_refresh = true;
            transaction.commit(self).await?;
        }
        Ok(rows)
    }

    /// CDC keeps each key's events, from which the next one would bring its rows back.
    async fn forget_keys(
        &self,
        transaction: &mut Transaction,
        deleted: LogicalPlan,
        condition: &Sql,
        executor: &Executor,
    ) -> Result<()> {
        let name = transaction.stored.name.clone();
        let flows = self
            .pipeline
            .id_of(&name)
            .into_iter()
            .flat_map(|id| &self.pipeline[id].flows);
        let mut keys = flows.filter_map(|flow| match &flow.mode {
            FlowMode::Cdc(cdc) => Some(&cdc.keys),
            _ => None,
        });
        let Some(keys) = keys.next() else {
            return Err(refusal(
                format!("`{name}` was built with AUTO CDC, and no definition tells its keys"),
                "put its flow back, or drop the table",
            ));
        };
        let stored = deleted.schema().fields();
        let keys: Vec<_> = keys
            .iter()
            .filter_map(|key| Some(find(stored, key)?.1.name().clone()))
            .collect();
        let gone = LogicalPlanBuilder::new(project(deleted, keys.iter().map(ident))?)
            .alias("gone")?
            .build()?;
        let with_gone_key = |rows: LogicalPlan| {
            let columns =
                |table: &str| Vec::from_iter(keys.iter().map(|key| Column::new(Some(table), key)));
            Result::<_>::Ok(
                LogicalPlanBuilder::new(rows)
                    .join(
                        gone.clone(),
                        JoinType::LeftSemi,
                        (columns("stored"), columns("gone")),
                        None,
                    )?
                    .build()?,
            )
        };
        let (left, _) = addressed("stored", &transaction.change).await?;
        if executor.count(with_gone_key(left)?).await? > 0 {
            let message = format!(
                "the condition takes only some versions of a key out of `{name}`, which AUTO CDC would bring back"
            );
            return Err(refusal(
                message,
                format!("choose whole keys, by {}", keys.join(", ")),
            ));
        }
        let state = transaction.companion(self, CDC_STATE, None).await?;
        let (events, files) = addressed("stored", state).await?;
        let mut found = vec![with_gone_key(events.clone())?];
        // A key that an event has deleted is in the state alone.
        let only_keys = project(
            events,
            keys.iter()
                .map(String::as_str)
                .chain([ROW_ADDRESS])
                .map(ident),
        )?;
        if let Ok(condition) = plan_condition(condition, only_keys.schema(), &executor.session) {
            found.push(filter(only_keys, condition)?);
        }
        let addresses = found
            .into_iter()
            .map(|rows| project(rows, [ident(ROW_ADDRESS)]));
        executor
            .delete(union_all(addresses.collect::<Result<_>>()?)?, state, &files)
            .await
            .map(drop)
    }
}

/// Whether the table has gained no rows since `read`.
fn is_caught_up(read: &crate::progress::Position, table: &Stored) -> bool {
    let mut later = table
        .table
        .history()
        .take_while(|snapshot| Some(snapshot.id) != read.snapshot);
    later.all(|snapshot| {
        !snapshot.changes_rows || snapshot.summary.contains_key(PASSED_BY_STREAMS_KEY)
    })
}
