//! Shows how two sets of rows differ.

use std::fmt;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, concat_batches};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use serde::Serialize;

use crate::changes::difference;
use crate::error::Result;
use crate::execute::Executor;
use crate::plans::{RowComparer, columns_of, shaped_as};
use crate::quality::describe_values;

const SHOWN_ROWS: usize = 10;
/// Sums of floats depend on their order, in the last few digits.
const FLOAT_TOLERANCE: f64 = 1e-9;

#[derive(Clone, Debug, Serialize)]
#[serde(tag = "status", rename_all = "snake_case")]
pub enum Verdict {
    Equal,
    Skipped {
        reason: String,
    },
    /// The first few of each kind of row are shown.
    Differs {
        missing: usize,
        extra: usize,
        missing_rows: Vec<String>,
        extra_rows: Vec<String>,
    },
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Equal => f.write_str("equals its query"),
            Self::Skipped { reason } => write!(f, "not checked, as {reason}"),
            Self::Differs {
                missing,
                extra,
                missing_rows,
                extra_rows,
            } => {
                let rows = if *missing == 1 { "row" } else { "rows" };
                write!(
                    f,
                    "differs, with {missing} {rows} missing and {extra} extra"
                )?;
                missing_rows
                    .iter()
                    .try_for_each(|row| write!(f, "\n  missing: {row}"))?;
                extra_rows
                    .iter()
                    .try_for_each(|row| write!(f, "\n  extra:   {row}"))
            }
        }
    }
}

/// In any order.
pub(crate) async fn compare_rows(
    wanted: LogicalPlan,
    found: LogicalPlan,
    executor: &Executor,
) -> Result<Verdict> {
    let schema = found.schema().clone();
    let differing = difference(shaped_as(wanted, &schema)?, found)?;
    // Rows that differ only in their floats end up next to each other.
    let mut order: Vec<_> = columns_of(&differing)
        .into_iter()
        .zip(schema.fields())
        .collect();
    order.retain(|(_, field)| !field.data_type().is_nested());
    order.sort_by_key(|(_, field)| field.data_type().is_floating());
    let mut differing = LogicalPlanBuilder::new(differing);
    if !order.is_empty() {
        differing =
            differing.sort_by(Vec::from_iter(order.into_iter().map(|(column, _)| column)))?;
    }
    let batches = executor.collect(&differing.build()?).await?;
    let Some(first) = batches.first() else {
        return Ok(Verdict::Equal);
    };
    let names = schema
        .fields()
        .iter()
        .map(|field| field.name().as_str())
        .collect();
    judge(&concat_batches(first.schema_ref(), &batches)?, names)
}

fn judge(rows: &RecordBatch, names: Vec<&str>) -> Result<Verdict> {
    let (columns, is_wanted) = (
        &rows.columns()[..names.len()],
        rows.column(names.len()).as_boolean(),
    );
    let (floats, exact): (Vec<_>, Vec<_>) = columns
        .iter()
        .partition(|column| column.data_type().is_floating());
    let (exact, floats) = (
        RowComparer::within(exact)?,
        floats
            .into_iter()
            .map(|column| cast(column, &DataType::Float64))
            .collect::<Result<Vec<ArrayRef>, _>>()?,
    );
    let is_close = |a: usize, b: usize| {
        floats
            .iter()
            .map(|column| column.as_primitive::<Float64Type>())
            .all(|column| {
                let (x, y) = (column.value(a), column.value(b));
                column.is_null(a) == column.is_null(b)
                    && (column.is_null(a)
                        || x.total_cmp(&y).is_eq()
                        || (x - y).abs() <= FLOAT_TOLERANCE * x.abs().max(y.abs()).max(1.0))
            })
    };
    let mut unmatched: Vec<usize> = Vec::new();
    for row in 0..rows.num_rows() {
        let mut alike = unmatched
            .iter()
            .enumerate()
            .rev()
            .take_while(|(_, other)| exact.same(row, **other))
            .take(64);
        match alike.find(|(_, other)| {
            is_wanted.value(**other) != is_wanted.value(row) && is_close(row, **other)
        }) {
            Some((place, _)) => drop(unmatched.remove(place)),
            None => unmatched.push(row),
        }
    }
    let (missing, extra): (Vec<_>, Vec<_>) =
        unmatched.into_iter().partition(|row| is_wanted.value(*row));
    let shown = |rows: &[usize]| {
        rows.iter()
            .take(SHOWN_ROWS)
            .map(|row| describe_values(names.iter().copied().zip(columns), *row))
            .collect::<Result<_>>()
    };
    Ok(match missing.len() + extra.len() {
        0 => Verdict::Equal,
        _ => Verdict::Differs {
            missing: missing.len(),
            extra: extra.len(),
            missing_rows: shown(&missing)?,
            extra_rows: shown(&extra)?,
        },
    })
}
