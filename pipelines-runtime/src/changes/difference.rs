//! Compares rows as multisets, to net a change or to find the stored rows that it takes away.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Int64Type};
use datafusion::common::DFSchema;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, col, ident, lit};
use pipelines_core::Diagnostic;
use pipelines_lakehouse::{DeletedRows, ROW_ADDRESS, ScanOptions, Table, TableChange};

use super::key_filter;
use crate::error::{Fault, FaultKind, Result};
use crate::execute::{Destination, Executor, Held, Takes};
use crate::plans::per_key::{Cancel, Grouping, KeyRule};
use crate::plans::{
    columns_of, conform, content_hash, filter, null_of, project, scan_of, union_all,
};
use crate::refresh::FlowRun;
use arrow::datatypes::{FieldRef, Schema};

/// In the output of [`difference`], true for a row of the first side.
const IS_FIRST: &str = "__is_first";

/// The rows of each side that the other has no equal for, then whether the row is of the first side, and then the address
/// if `second` has one as a last column. The rows' own columns are numbered.
pub(crate) fn difference(first: LogicalPlan, second: LogicalPlan) -> Result<LogicalPlan> {
    cancel(first, second, false)
}

/// The rows of `second`, with their addresses, that `first` has an equal for.
pub(crate) fn partners(first: LogicalPlan, second: LogicalPlan) -> Result<LogicalPlan> {
    filter(cancel(first, second, true)?, !col(IS_FIRST))
}

fn cancel(first: LogicalPlan, second: LogicalPlan, keeps_partners: bool) -> Result<LogicalPlan> {
    let compared = first.schema().fields().len();
    let side = |rows: LogicalPlan, is_first: bool| {
        let mut columns = columns_of(&rows);
        let address = columns
            .split_off(compared)
            .pop()
            .map_or_else(|| null_of(&DataType::Int64), Ok)?;
        let named: Vec<_> = columns
            .into_iter()
            .enumerate()
            .map(|(index, column)| (format!("c{index}"), column))
            .collect();
        let hidden = [
            lit(is_first).alias(IS_FIRST),
            address.alias(ROW_ADDRESS),
            content_hash(named.clone()).alias("__hash"),
        ];
        project(
            rows,
            named
                .into_iter()
                .map(|(name, column)| column.alias(name))
                .chain(hidden),
        )
    };
    let rule = KeyRule::Cancel(Cancel {
        compared,
        keeps_partners,
    });
    Grouping {
        keys: vec![compared + 2],
        order: None,
        rule,
    }
    .over(union_all(vec![side(first, true)?, side(second, false)?])?)
}

pub(crate) fn addresses_in(batches: &[RecordBatch]) -> DeletedRows {
    let columns = batches
        .iter()
        .filter_map(|batch| batch.column_by_name(ROW_ADDRESS));
    columns
        .flat_map(|column| column.as_primitive::<Int64Type>())
        .flatten()
        .collect()
}

/// The addresses in rows of this `schema`.
pub(crate) async fn addresses_held(
    executor: &Executor,
    held: &Held,
    schema: &DFSchema,
) -> Result<DeletedRows> {
    Ok(match held.in_memory() {
        Some(batches) => addresses_in(batches),
        None => addresses_in(
            &executor
                .collect(&project(held.plan(schema)?, [col(ROW_ADDRESS)])?)
                .await?,
        ),
    })
}

/// Deletes one stored row for each of `rows`, whose `columns` are some of the table's. Those that it
/// lacks must be NULL in the stored row, but for any that are `ignored`.
pub(crate) async fn retract(
    executor: &Executor,
    change: &mut TableChange,
    rows: &Held,
    columns: &[FieldRef],
    ignored: Option<&str>,
) -> Result<u64> {
    if rows.rows == 0 {
        return Ok(0);
    }
    let given = DFSchema::try_from(Schema::new(columns.to_vec()))?;
    let (table, files) = (change.table().clone(), change.files().await?);
    let compared: Vec<_> = table
        .columns()
        .fields()
        .iter()
        .filter(|column| Some(column.name().as_str()) != ignored)
        .collect();
    let as_stored =
        |column: &&FieldRef| match pipelines_lakehouse::schema::find(given.fields(), column.name())
        {
            Some((_, given)) => {
                Ok(conform(ident(given.name()), column.data_type()).alias(column.name()))
            }
            None => Ok(null_of(column.data_type())?.alias(column.name())),
        };
    let wanted = project(
        rows.plan(&given)?,
        compared.iter().map(as_stored).collect::<Result<Vec<_>>>()?,
    )?;
    let (telling, mut keys) = (telling_columns(&table, &compared), None);
    if !telling.is_empty() {
        let values = project(wanted.clone(), telling.iter().map(|name| ident(*name)))?;
        let batches = executor.collect(&values).await?;
        let values = concat_batches(batches[0].schema_ref(), &batches)?;
        keys = key_filter(
            &table,
            telling.into_iter().zip(values.columns().iter().cloned()),
        )?;
    }
    let stored = scan_of(
        "stored",
        table.scan(
            files.clone(),
            ScanOptions {
                with_addresses: true,
                keys,
            },
        ),
    )?;
    let stored = project(
        stored,
        compared
            .iter()
            .map(|column| ident(column.name()))
            .chain([col(ROW_ADDRESS)]),
    )?;
    let found = project(partners(wanted, stored)?, [col(ROW_ADDRESS)])?;
    let deleted = change
        .delete_rows(&files, addresses_in(&executor.collect(&found).await?))
        .await?;
    if deleted != rows.rows as u64 {
        return Err(Fault::new(
            FaultKind::Diverged,
            Diagnostic::new("its stored rows are not those that its query gave before"),
        ));
    }
    Ok(deleted)
}

/// The few columns that best tell the table's rows apart. Only these are read for every row.
fn telling_columns<'a>(table: &Table, columns: &[&'a FieldRef]) -> Vec<&'a str> {
    let plain = columns
        .iter()
        .copied()
        .filter(|column| !column.data_type().is_nested());
    let mut columns: Vec<_> = plain
        .map(|column| {
            (
                column,
                table.distinct_count(column.name()).unwrap_or(1) as u64,
            )
        })
        .collect();
    // Numbers are quicker to read than text, and their bounds prune better.
    columns.sort_by_key(|(column, count)| {
        std::cmp::Reverse(
            count
                * if column.data_type().is_integer() {
                    4
                } else {
                    1
                },
        )
    });
    let mut combinations = 1_u64;
    let is_needed = |(_, count): &(_, u64)| {
        let was_enough = combinations >= table.stored_rows().div_ceil(2).max(2);
        combinations = combinations.saturating_mul(*count);
        !was_enough
    };
    columns
        .into_iter()
        .take_while(is_needed)
        .map(|(column, _)| column.name().as_str())
        .collect()
}

impl FlowRun<'_> {
    /// The transaction replaces every row. Unless more than `most` differ from the stored ones, this
    /// makes it add and delete only those instead, starting from `untouched`.
    pub async fn keep_same_rows(
        &mut self,
        mut untouched: TableChange,
        most: Option<usize>,
    ) -> Result<()> {
        let (table, stored_files) = (&self.attempt.resolved.table, untouched.files().await?);
        let computed = scan_of(
            "computed",
            table.scan(
                self.transaction.change.files().await?,
                ScanOptions::default(),
            ),
        )?;
        let stored = scan_of(
            "stored",
            table.scan(
                stored_files.clone(),
                ScanOptions {
                    with_addresses: true,
                    keys: None,
                },
            ),
        )?;
        let mut differing = difference(computed.clone(), stored)?;
        if let Some(most) = most {
            let some = LogicalPlanBuilder::new(differing)
                .limit(0, Some(most + 1))?
                .build()?;
            let held = self.executor.hold(&some).await?;
            if held.rows > most {
                return Ok(());
            }
            differing = held.plan(some.schema())?;
        }
        let names = (computed
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().as_str()))
        .chain([IS_FIRST, ROW_ADDRESS]);
        let named = columns_of(&differing)
            .into_iter()
            .zip(names)
            .map(|(column, name)| column.alias(name));
        let destination = Destination {
            deletes_at: Some(ROW_ADDRESS.into()),
            ..self
                .executor
                .destination(table, Takes::Where(IS_FIRST.into()))?
        };
        let (rows, order) = (project(differing, named)?, table.sort_columns());
        let mut written = self
            .executor
            .write(&rows, Default::default(), vec![destination], &order)
            .await?;
        let output = written.outputs.remove(0);
        self.tally.rows_written = output.rows();
        self.tally.rows_deleted = output.apply_to(&mut untouched, &stored_files).await?;
        std::mem::replace(&mut self.transaction.change, untouched)
            .discard()
            .await;
        Ok(())
    }
}
