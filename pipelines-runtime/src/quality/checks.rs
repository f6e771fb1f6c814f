//! Checks of a whole table, and of the share of its new rows that failed an expectation.

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::{Fields, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{
    EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, Volatility, ident, lit,
};
use itertools::Itertools;
use pipelines_core::{Check, Demand, Diagnostic, Sql, compared_values};
use pipelines_lakehouse::schema::find;
use pipelines_lakehouse::{LiveFile, ScanOptions, TableChange};
use pipelines_spark_sql::{Query, plan_expression, type_name};

use super::{SAMPLES, describe_row, describe_values};
use crate::changes::{distinct_values, key_filter};
use crate::error::{Fault, FaultKind, Result, column_hint};
use crate::execute::Executor;
use crate::plans::{filter, scan_of};
use crate::refresh::Tally;

/// Up to this many new keys are looked up. More are checked with all the others.
const MOST_LOOKED_UP: u64 = 2_000_000;

#[derive(Debug)]
pub(crate) struct TableCheck {
    check: Check,
    /// The same while it asks the same of the table.
    pub signature: String,
    pub reads_clock: bool,
}

/// One row, with the values of `expressions` over all of `rows`.
fn aggregates(
    expressions: &[String],
    rows: LogicalPlan,
    session: &SessionState,
) -> datafusion::error::Result<LogicalPlan> {
    // `count(*)` makes it one row, whatever the others are.
    let values = expressions
        .iter()
        .map(|value| format!("({value}\n)"))
        .join(", ");
    Query::parse(&format!("SELECT {values}, count(*) FROM checked"))?.plan(session, vec![rows])
}

impl TableCheck {
    pub fn plan(check: &Check, columns: &SchemaRef, session: &SessionState) -> Result<Self> {
        let (mut check, mut reads_clock) = (check.clone(), false);
        let planned = match &mut check.demand {
            Demand::Unique(keys) => (keys
                .iter_mut()
                .try_for_each(|key| spell_as_stored(key, columns.fields())))
            .map(|()| format!("unique {keys:?}")),
            Demand::Holds(condition) => is_steady(condition, columns, session).map(|is_steady| {
                reads_clock = !is_steady;
                format!("holds {}", condition.text)
            }),
        };
        let about = |error: Diagnostic| {
            error
                .at(&check.location)
                .about(format!("check `{}`", check.name))
        };
        Ok(Self {
            signature: planned.map_err(|fault| fault.map(about))?,
            check,
            reads_clock,
        })
    }

    /// Whether taking rows out cannot break it.
    pub fn outlasts_deletion(signature: &str) -> bool {
        signature.starts_with("unique ")
    }

    /// If it `held` before `change`, only what that adds can break a key.
    pub async fn judge(&self, change: &TableChange, held: bool, executor: &Executor) -> Result<()> {
        let (complaint, hint) = match &self.check.demand {
            Demand::Unique(keys) => (
                repeated_key(keys, change, held, executor).await?,
                "correct the input; or keep one row for each key, with a MERGE flow or in a materialized view",
            ),
            Demand::Holds(condition) => (
                unmet(condition, change, executor).await?,
                "correct the input, or the check",
            ),
        };
        let Some(complaint) = complaint else {
            return Ok(());
        };
        let diagnostic = Diagnostic::new(format!(
            "the table fails the check `{}`, so nothing was published\n{complaint}",
            self.check.name
        ));
        let kind = if self.reads_clock {
            FaultKind::Stale
        } else {
            FaultKind::Data
        };
        let hint = format!(
            "{hint}; `pipelines run --skip-file PATH` passes over a file, and `pipelines delete` takes stored rows out"
        );
        Err(Fault::new(
            kind,
            diagnostic.at(&self.check.location).hint(hint),
        ))
    }
}

fn spell_as_stored(key: &mut String, columns: &Fields) -> Result<()> {
    let Some((_, column)) = find(columns, key) else {
        let hint = column_hint(key, columns);
        return Err(Fault::invalid(
            Diagnostic::new(format!("unknown column `{key}`")).hint(hint),
        ));
    };
    column.name().clone_into(key);
    Ok(())
}

/// Whether the same rows always give `condition` the same value. Fails if it is no check of a table.
fn is_steady(condition: &Sql, columns: &SchemaRef, session: &SessionState) -> Result<bool> {
    let schema = DFSchema::try_from(columns.clone())?;
    let value = plan_expression(session, &condition.text, &schema)
        .map_err(|error| Fault::planning(&error, Some(&condition.location)))?;
    let rows = LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: false,
        schema: schema.into(),
    });
    let Ok(plan) = aggregates(std::slice::from_ref(&condition.text), rows, session) else {
        let diagnostic = Diagnostic::new(
            "this is judged once for the whole table, so each column must be inside an aggregate",
        );
        return Err(Fault::invalid(diagnostic.hint(
            "write it as in min(n) > 0; or take out TABLE, to judge each row",
        )));
    };
    let kind = plan.schema().field(0).data_type();
    if *kind != arrow::datatypes::DataType::Boolean {
        let diagnostic = Diagnostic::new(format!(
            "the condition is {}, not TRUE or FALSE",
            type_name(kind)
        ));
        return Err(Fault::invalid(diagnostic.hint("compare it with something")));
    }
    let varies = |part: &Expr| {
        Ok(
            matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility != Volatility::Immutable),
        )
    };
    Ok(!value.exists(varies)?)
}

fn scan(change: &TableChange, files: Vec<LiveFile>, options: ScanOptions) -> Result<LogicalPlan> {
    scan_of("checked", change.table().scan(files, options))
}

async fn first_rows(
    rows: LogicalPlan,
    count: usize,
    executor: &Executor,
) -> Result<Vec<RecordBatch>> {
    let batches = executor
        .collect(
            &LogicalPlanBuilder::new(rows)
                .limit(0, Some(count))?
                .build()?,
        )
        .await?;
    let rows = batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(|row| batch.slice(row, 1)));
    Ok(rows.collect())
}

async fn samples(rows: LogicalPlan, executor: &Executor) -> Result<String> {
    let rows = first_rows(rows, SAMPLES, executor).await?;
    rows.iter()
        .map(|row| Ok(format!("\n{}", describe_row(row, 0)?)))
        .collect()
}

/// Only the key columns are read, unless a key does repeat.
async fn repeated_key(
    keys: &[String],
    change: &TableChange,
    held: bool,
    executor: &Executor,
) -> Result<Option<String>> {
    let (files, added) = (change.files().await?, change.added_files().await?);
    let (columns, new_rows): (Vec<_>, u64) = (
        keys.iter().map(ident).collect(),
        added.iter().map(LiveFile::rows).sum(),
    );
    let mut options = ScanOptions::default();
    if held && added.is_empty() {
        return Ok(None);
    }
    if held && added.len() < files.len() && new_rows <= MOST_LOOKED_UP {
        let values =
            distinct_values(executor, scan(change, added, options.clone())?, &columns).await?;
        options.keys = key_filter(
            change.table(),
            keys.iter()
                .map(String::as_str)
                .zip(values.columns().iter().cloned()),
        )?;
    }
    let rows = filter(
        scan(change, files, options)?,
        conjunction(columns.iter().cloned().map(Expr::is_not_null)),
    )?;
    let counts = LogicalPlanBuilder::new(rows.clone())
        .aggregate(columns.clone(), [count_all().alias("__rows")])?;
    let repeated = counts.filter(ident("__rows").gt(lit(1_i64)))?.build()?;
    let Some(key) = first_rows(repeated, 1, executor).await?.pop() else {
        return Ok(None);
    };
    let has_key = columns
        .into_iter()
        .zip(key.columns())
        .map(|(column, value)| Ok(column.eq(lit(ScalarValue::try_from_array(value, 0)?))));
    let twins = filter(rows, conjunction(has_key.collect::<Result<Vec<_>>>()?))?;
    let (count, shown) = (
        ScalarValue::try_from_array(&key["__rows"], 0)?,
        describe_values(keys.iter().map(String::as_str).zip(key.columns()), 0)?,
    );
    Ok(Some(format!(
        "{count} rows have {shown}:{}",
        samples(twins, executor).await?
    )))
}

async fn unmet(
    condition: &Sql,
    change: &TableChange,
    executor: &Executor,
) -> Result<Option<String>> {
    let rows = scan(change, change.files().await?, ScanOptions::default())?;
    let values = async |expressions: &[String]| {
        executor
            .collect(&aggregates(expressions, rows.clone(), &executor.session)?)
            .await
    };
    let verdict = values(std::slice::from_ref(&condition.text)).await?;
    let is_true =
        |row: &RecordBatch| row.column(0).is_valid(0) && row.column(0).as_boolean().value(0);
    if verdict.iter().any(is_true) {
        return Ok(None);
    }
    let (mut complaint, compared) = (
        format!(
            "{} is not true",
            condition.text.split_whitespace().join(" ")
        ),
        compared_values(condition),
    );
    for row in values(&compared).await.unwrap_or_default() {
        complaint += &format!(
            ": {}",
            describe_values(compared.iter().map(String::as_str).zip(row.columns()), 0)?
        );
    }
    let added = change.added_files().await?;
    if !added.is_empty() {
        complaint += &format!(
            "\namong the new rows:{}",
            samples(scan(change, added, ScanOptions::default())?, executor).await?
        );
    }
    Ok(Some(complaint))
}

pub(crate) fn check_ceilings(tally: &Tally) -> Result<()> {
    for count in &tally.expectations {
        let (failed, all) = (count.failed, count.passed + count.failed);
        if let Some((share, samples)) = count
            .ceiling
            .as_ref()
            .filter(|(share, _)| share.is_exceeded_by(failed, all))
        {
            let (name, samples) = (&count.name, samples.join("\n"));
            let diagnostic = Diagnostic::new(format!(
                "{failed} of {all} rows fail the expectation `{name}`, which is above {share}, so nothing was published\n{samples}"
            ));
            return Err(Fault::data(diagnostic.hint(
                "correct the input or the query; or pass over a file with `pipelines run --skip-file PATH`; or raise the ceiling",
            )));
        }
    }
    Ok(())
}
