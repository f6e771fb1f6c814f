//! An operator's whole output, before or after the change, and the part of it that has some keys.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use datafusion::common::{DFSchema, NullEquality};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, Join, JoinConstraint, JoinType, LogicalPlan, TableScan};
use futures::FutureExt;
use futures::future::BoxFuture;
use pipelines_lakehouse::{Keys, LiveFile, ScanOptions, Table};

use super::Changes;
use super::node::{Node, Rule};
use super::stage::Stage;
use crate::changes::{distinct_values, key_filter};
use crate::error::Result;
use crate::execute::Executor;
use crate::plans::{columns_of, in_memory, scan_of, shaped_as};
use crate::refresh::FlowRun;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Version {
    Before,
    After,
}

pub(super) struct Refresher<'a, 'b> {
    pub run: &'a mut FlowRun<'b>,
    pub changes: Changes,
}

/// Values of some key expressions. NULL is a value like any other. With no expressions, it stands
/// for all rows.
pub(super) struct KeySet(Option<RecordBatch>);

impl KeySet {
    pub async fn of(executor: &Executor, rows: LogicalPlan, keys: &[Expr]) -> Result<Self> {
        Ok(Self(if keys.is_empty() {
            None
        } else {
            Some(distinct_values(executor, rows, keys).await?)
        }))
    }

    /// Just the `rows` whose `keys` are in this set.
    pub fn restrict(&self, rows: LogicalPlan, keys: &[Expr]) -> Result<LogicalPlan> {
        let Some(values) = &self.0 else {
            return Ok(rows);
        };
        let values = in_memory(
            std::slice::from_ref(values),
            &DFSchema::try_from(values.schema())?,
        )?;
        let on = columns_of(&values)
            .into_iter()
            .zip(keys.iter().cloned())
            .collect();
        let (join_type, nulls) = (JoinType::RightSemi, NullEquality::NullEqualsNull);
        Ok(LogicalPlan::Join(Join::try_new(
            values.into(),
            rows.into(),
            on,
            None,
            join_type,
            JoinConstraint::On,
            nulls,
            false,
        )?))
    }
}

/// Columns of an operator's output, each with values. Only rows that have one row of those values are
/// wanted, so a scan below may leave out the others.
#[derive(Clone, Default)]
pub(super) struct Hints(Vec<(usize, ArrayRef)>);

fn place_of(expression: &Expr, schema: &DFSchema) -> Option<usize> {
    match expression {
        Expr::Column(column) => schema.maybe_index_of_column(column),
        Expr::Alias(alias) => place_of(&alias.expr, schema),
        _ => None,
    }
}

impl Hints {
    pub fn of(keys: &KeySet, expressions: &[Expr], schema: &DFSchema) -> Self {
        let values = keys
            .0
            .iter()
            .flat_map(|values| values.columns().iter().cloned());
        Self(
            expressions
                .iter()
                .zip(values)
                .filter_map(|(key, values)| Some((place_of(key, schema)?, values)))
                .collect(),
        )
    }

    fn moved(&self, to: impl Fn(usize) -> Option<usize>) -> Self {
        Self(
            self.0
                .iter()
                .filter_map(|(column, values)| Some((to(*column)?, values.clone())))
                .collect(),
        )
    }

    pub fn key_filter(
        &self,
        table: &Table,
        name: impl Fn(usize) -> String,
    ) -> Result<Option<Arc<Keys>>> {
        let names: Vec<_> = self.0.iter().map(|(column, _)| name(*column)).collect();
        key_filter(
            table,
            names
                .iter()
                .zip(&self.0)
                .map(|(name, (_, values))| (name.as_str(), values.clone())),
        )
    }

    /// Those that still hold for one input of `node`.
    fn below(&self, node: &Node, input: usize) -> Self {
        let (own, theirs) = (node.plan.schema(), node.inputs[input].plan.schema());
        let by_name =
            |column: usize| theirs.maybe_index_of_column(&own.qualified_field(column).into());
        match (&node.plan, &node.rule) {
            (LogicalPlan::Projection(projection), _) => {
                self.moved(|column| place_of(&projection.expr[column], theirs))
            }
            (LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Union(_), _) => {
                self.clone()
            }
            (_, Rule::PerKey(keys)) => self.moved(|column| {
                keys.iter()
                    .any(|key| place_of(key, theirs) == Some(column))
                    .then_some(column)
            }),
            // Leaving rows out of the nullable side would bring others in, with NULLs.
            (LogicalPlan::Join(join), _) => match (join.join_type, input) {
                (JoinType::Full, _) | (JoinType::Left, 1) | (JoinType::Right, 0) => Self::default(),
                (JoinType::Inner | JoinType::Left | JoinType::Right, _) => self.moved(by_name),
                (join_type, _) if super::rules::join::driving_side(join_type) == input => {
                    self.moved(by_name)
                }
                _ => Self::default(),
            },
            _ => Self::default(),
        }
    }
}

/// The scan of `node` over some files of its table.
pub(super) fn scan_files(
    node: &Node,
    table: &Table,
    files: Vec<LiveFile>,
    hints: &Hints,
) -> Result<LogicalPlan> {
    let LogicalPlan::TableScan(scan) = &node.plan else {
        return Ok(node.plan.clone());
    };
    let keys = hints.key_filter(table, |column| {
        scan.projected_schema.field(column).name().clone()
    })?;
    let source = provider_as_source(table.scan(
        files,
        ScanOptions {
            with_addresses: false,
            keys,
        },
    ));
    Ok(LogicalPlan::TableScan(TableScan {
        source,
        ..scan.clone()
    }))
}

impl Refresher<'_, '_> {
    /// The rows of `node` whose `expressions` have one of `keys`. The node's own delta must have been
    /// worked out already, since that is what brings its stages up to date.
    pub async fn lookup(
        &mut self,
        node: &Node,
        version: Version,
        expressions: &[Expr],
        keys: &KeySet,
    ) -> Result<LogicalPlan> {
        keys.restrict(
            self.state(
                node,
                version,
                Hints::of(keys, expressions, node.plan.schema()),
            )
            .await?,
            expressions,
        )
    }

    pub fn state<'s>(
        &'s mut self,
        node: &'s Node,
        version: Version,
        hints: Hints,
    ) -> BoxFuture<'s, Result<LogicalPlan>> {
        async move {
            match &node.rule {
                Rule::Table(name) if let Some(input) = self.changes.tables.get(name) => scan_files(
                    node,
                    &input.table,
                    if version == Version::Before {
                        &input.before
                    } else {
                        &input.now
                    }
                    .clone(),
                    &hints,
                ),
                Rule::Table(_) | Rule::Fixed => self.run.binding.bind(&node.plan).await,
                Rule::Aggregate(stage, _) => {
                    let change = self
                        .run
                        .transaction
                        .companion(self.run.attempt.project, &stage.name, None)
                        .await?;
                    let files = if version == Version::Before {
                        change.table().files().await?
                    } else {
                        change.files().await?
                    };
                    let options = ScanOptions {
                        with_addresses: false,
                        keys: hints.key_filter(change.table(), Stage::column_name)?,
                    };
                    shaped_as(
                        scan_of(&stage.name, change.table().scan(files, options))?,
                        node.plan.schema(),
                    )
                }
                _ => {
                    let mut inputs = Vec::new();
                    for (index, input) in node.inputs.iter().enumerate() {
                        inputs.push(self.state(input, version, hints.below(node, index)).await?);
                    }
                    node.over(inputs)
                }
            }
        }
        .boxed()
    }
}
