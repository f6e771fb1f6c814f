//! Finds stored rows by the keys of a change.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::DataType;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use pipelines_lakehouse::schema::{find, storable};
use pipelines_lakehouse::{Keys, Table};

use crate::error::Result;
use crate::execute::Executor;
use crate::plans::scan_of;
use crate::plans::{filter, project};
use crate::quality::{Rule, for_judging};
use crate::refresh::FlowRun;
use pipelines_lakehouse::{LiveFile, ScanOptions, TableChange};

/// The rows that a table has with `change` so far, each with its address, and the files that those are in.
pub(crate) async fn addressed(
    name: &str,
    change: &TableChange,
) -> Result<(LogicalPlan, Vec<LiveFile>)> {
    let (files, options) = (
        change.files().await?,
        ScanOptions {
            with_addresses: true,
            keys: None,
        },
    );
    Ok((
        scan_of(name, change.table().scan(files.clone(), options))?,
        files,
    ))
}

/// The different values that `keys` have in `rows`.
pub(crate) async fn distinct_values(
    executor: &Executor,
    rows: LogicalPlan,
    keys: &[Expr],
) -> Result<RecordBatch> {
    let keys = keys
        .iter()
        .enumerate()
        .map(|(index, key)| key.clone().alias(format!("__key_{index}")));
    let plan = LogicalPlanBuilder::new(project(rows, keys)?)
        .distinct()?
        .build()?;
    let batches = executor.collect(&plan).await?;
    Ok(concat_batches(
        batches
            .first()
            .map_or(plan.schema().inner(), RecordBatch::schema_ref),
        &batches,
    )?)
}

/// A filter for the rows of `table` that have these values in these columns, row by row. A column
/// whose values are not of its own type is left out, since casting them might lose a match.
pub(crate) fn key_filter<'a>(
    table: &Table,
    values: impl IntoIterator<Item = (&'a str, ArrayRef)>,
) -> Result<Option<Arc<Keys>>> {
    let usable = |(name, values): (&'a str, ArrayRef)| {
        let (_, column) = find(table.columns().fields(), name)?;
        match (column.data_type(), storable(values.data_type())) {
            // A number that is out of range becomes NULL, and it had no match.
            (DataType::Int32, DataType::Int64) => {
                Some((name, cast(&values, &DataType::Int32).ok()?))
            }
            (stored, given) => (*stored == given).then_some((name, values)),
        }
    };
    let values: Vec<_> = values
        .into_iter()
        .filter_map(usable)
        .unique_by(|(name, _)| *name)
        .collect();
    Ok(if values.is_empty() {
        None
    } else {
        Some(table.keys(&RecordBatch::try_from_iter(values)?)?.into())
    })
}

/// The source rows of a merge or of CDC, after their expectations.
pub(super) struct Kept {
    pub rows: LogicalPlan,
    /// Whether they are few enough to be held, and so to look their keys up.
    pub is_small: bool,
}

impl FlowRun<'_> {
    /// Expectations come before any check of keys, so they take a pass of their own here.
    pub(super) async fn kept_rows(
        &mut self,
        mut rows: LogicalPlan,
        table_is_empty: bool,
    ) -> Result<Kept> {
        let (rules, mut is_small) = (&self.planned.rules, false);
        if !(table_is_empty && rules.is_empty())
            && let Some((cached, misfits)) = self.executor.cache(&rows).await?
        {
            (rows, is_small) = (cached, true);
            self.tally.misfits += misfits;
        }
        if !rules.is_empty() {
            let misfits = self.tally.misfits;
            self.judge(&for_judging(rows.clone(), rules)?, rules, None, false)
                .await?;
            // Rows that are not held are read again, and counted then.
            self.tally.misfits = misfits;
        }
        Ok(Kept {
            rows: filter(rows, Rule::keeps(rules))?,
            is_small,
        })
    }
}
