//! A stage: a hidden table that holds an operator's output, and helper columns after it.
//!
//! What an aggregate gave before is read from here and never worked out again, since a sum of floats
//! might come out otherwise.

use arrow::datatypes::{DataType, Field, TimeUnit};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, LogicalPlan};
use pipelines_lakehouse::schema::storable;
use pipelines_lakehouse::{LiveFile, ScanOptions, TableDefinition};

use super::delta::Delta;
use super::node::{Node, with_inputs};
use super::state::{Hints, KeySet, Refresher, Version};
use crate::changes::addresses_held;
use crate::error::Result;
use crate::execute::{Held, Takes};
use crate::plans::{columns_of, project, scan_of, shaped_as};
use crate::refresh::FlowRun;

pub(super) struct Stage {
    pub name: String,
    /// The operator with its helper columns, over the node's input.
    pub plan: LogicalPlan,
}

fn survives_storage(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => {
            !fields.is_empty()
                && fields
                    .iter()
                    .all(|field| survives_storage(field.data_type()))
        }
        DataType::List(item) | DataType::Map(item, _) => survives_storage(item.data_type()),
        DataType::Null
        | DataType::Interval(_)
        | DataType::Duration(_)
        | DataType::Decimal256(..) => false,
        DataType::Timestamp(unit, _) | DataType::Time64(unit) => *unit != TimeUnit::Nanosecond,
        other => !other.is_nested(),
    }
}

/// Some of a stage's rows.
pub(super) struct StoredRows {
    /// With the stage's columns.
    pub plan: LogicalPlan,
    /// With their addresses.
    held: Held,
    schema: DFSchema,
    files: Vec<LiveFile>,
}

impl Stage {
    /// The error names a column that no table can hold.
    pub fn new(name: String, plan: LogicalPlan) -> Result<Self, String> {
        match plan
            .schema()
            .fields()
            .iter()
            .find(|field| !survives_storage(field.data_type()))
        {
            Some(field) => Err(format!(
                "a grouped value of the type {}",
                pipelines_spark_sql::type_name(field.data_type())
            )),
            None => Ok(Self { name, plan }),
        }
    }

    pub fn column_name(index: usize) -> String {
        format!("c{index}")
    }

    pub fn over(&self, input: LogicalPlan) -> Result<LogicalPlan> {
        with_inputs(&self.plan, [input])
    }

    /// Adds `rows` to the stage, and defines it if they are its first.
    pub async fn add(&self, run: &mut FlowRun<'_>, rows: LogicalPlan) -> Result<()> {
        let fields = self.plan.schema().fields().iter().enumerate();
        let columns = fields
            .map(|(index, field)| {
                Field::new(Self::column_name(index), storable(field.data_type()), true)
            })
            .collect();
        let definition = TableDefinition {
            columns,
            ..TableDefinition::default()
        };
        let change = run
            .transaction
            .companion(run.attempt.project, &self.name, Some(&definition))
            .await?;
        let numbered = columns_of(&rows)
            .into_iter()
            .enumerate()
            .map(|(index, column)| column.alias(Self::column_name(index)));
        let destination = run.executor.destination(change.table(), Takes::Kept)?;
        change.add(
            &run.executor
                .write_one(&project(rows, numbered)?, destination)
                .await?
                .files,
        )?;
        Ok(())
    }

    /// The stored rows whose `columns`, expressions over the stage's own, have one of `keys`.
    pub async fn stored(
        &self,
        refresher: &mut Refresher<'_, '_>,
        columns: &[Expr],
        keys: &KeySet,
    ) -> Result<StoredRows> {
        let change = refresher
            .run
            .transaction
            .companion(refresher.run.attempt.project, &self.name, None)
            .await?;
        let (files, hints) = (
            change.files().await?,
            Hints::of(keys, columns, self.plan.schema()),
        );
        let options = ScanOptions {
            with_addresses: true,
            keys: hints.key_filter(change.table(), Self::column_name)?,
        };
        let rows = scan_of(&self.name, change.table().scan(files.clone(), options))?;
        let address = DFSchema::from_unqualified_fields(
            rows.schema().fields()[self.plan.schema().fields().len()..].into(),
            Default::default(),
        )?;
        let schema = self.plan.schema().join(&address)?;
        let wanted = keys.restrict(shaped_as(rows, &schema)?, columns)?;
        let held = refresher.run.executor.hold(&wanted).await?;
        Ok(StoredRows {
            plan: held.plan(self.plan.schema())?,
            held,
            schema,
            files,
        })
    }

    /// Works the operator out again for the `keys` that `input` touches. `stored_keys` are the same
    /// over the stage's columns.
    pub async fn recompute(
        &self,
        refresher: &mut Refresher<'_, '_>,
        node: &Node,
        input: &Delta,
        keys: &[Expr],
        stored_keys: &[Expr],
    ) -> Result<Delta> {
        let changed = KeySet::of(&refresher.run.executor, input.touched()?, keys).await?;
        let rows = self.over(
            refresher
                .lookup(&node.inputs[0], Version::After, keys, &changed)
                .await?,
        )?;
        let stored = self.stored(refresher, stored_keys, &changed).await?;
        self.replace(refresher, node, stored, rows).await
    }

    /// Puts `rows` in place of `stored`, and returns what that does to the output of `node`.
    pub async fn replace(
        &self,
        refresher: &mut Refresher<'_, '_>,
        node: &Node,
        stored: StoredRows,
        rows: LogicalPlan,
    ) -> Result<Delta> {
        let (run, output) = (&mut *refresher.run, node.plan.schema());
        let rows = run.executor.materialize(&rows).await?;
        let change = run
            .transaction
            .companion(run.attempt.project, &self.name, None)
            .await?;
        change
            .delete_rows(
                &stored.files,
                addresses_held(&run.executor, &stored.held, &stored.schema).await?,
            )
            .await?;
        self.add(run, rows.clone()).await?;
        let removed = (stored.held.rows > 0)
            .then(|| shaped_as(stored.plan, output))
            .transpose()?;
        Delta {
            added: vec![shaped_as(rows, output)?],
            removed: Vec::from_iter(removed),
        }
        .settled(&run.executor)
        .await
    }
}
