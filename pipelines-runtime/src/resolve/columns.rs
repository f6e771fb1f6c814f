//! Works out a table's columns from its declaration, its flows and what it already stores.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Field, Fields};
use datafusion::logical_expr::{Expr, LogicalPlan};
use pipelines_core::{DatasetKind, Diagnostic, FlowMode, did_you_mean};
use pipelines_lakehouse::schema::{COMMENT, Clash, find, storable, widen};
use pipelines_spark_sql::{parse_schema, type_name};

use crate::error::{Fault, Result};
use crate::plans::per_key::column;
use crate::plans::{null_of, project, stored_as};
use crate::project::{Dataset, Flow};

pub(super) fn declared(dataset: &Dataset) -> Result<Option<Fields>> {
    if dataset.kind == DatasetKind::Sink {
        return Ok(Some(super::sink::columns()));
    }
    let Some(sql) = &dataset.options.schema else {
        return Ok(None);
    };
    let schema = parse_schema(&sql.text)
        .map_err(|error| Fault::planning(&error, Some(&sql.location)).at(&sql.location))?;
    check_names(schema.fields()).map_err(|error| Fault::invalid(error.at(&sql.location)))?;
    Ok(Some(schema.fields))
}

pub(super) fn check_names(columns: &Fields) -> Result<(), Diagnostic> {
    let mut seen = HashSet::new();
    match columns
        .iter()
        .find(|column| !seen.insert(column.name().to_lowercase()))
    {
        Some(repeated) => Err(Diagnostic::new(format!(
            "two columns are named `{}`",
            repeated.name()
        ))
        .hint("names match in any letter case; give one another name or leave it out, or join with USING (in Rust, `join_using`)")),
        None if columns.is_empty() => Err(Diagnostic::new("the query has no columns")),
        None => Ok(()),
    }
}

pub(super) fn check_declared(declared: &Fields, produced: &Fields) -> Result<(), Diagnostic> {
    match produced
        .iter()
        .find(|column| find(declared, column.name()).is_none())
    {
        Some(extra) => {
            let hint = did_you_mean(extra.name(), declared.iter().map(|column| column.name()));
            Err(Diagnostic::new(format!(
                "the query's column `{}` is not among the declared ones",
                extra.name()
            ))
            .hint(hint.unwrap_or("declare it, or leave it out of the query".to_owned())))
        }
        None => Ok(()),
    }
}

/// `stored` are the columns of rows that the table keeps.
pub(super) fn of_table(
    dataset: &Dataset,
    declared: Option<&Fields>,
    flows: &[(&Flow, Fields)],
    stored: Option<&Fields>,
) -> Result<Fields, Diagnostic> {
    let as_stored = |field: &Field| Field::new(field.name(), storable(field.data_type()), true);
    let mut columns: Fields = declared
        .into_iter()
        .flatten()
        .map(|field| as_stored(field))
        .collect();
    for (flow, produced) in flows {
        // The start and end of a version need not be declared.
        let is_implied = |field: &Field| {
            matches!(flow.mode, FlowMode::Cdc(_))
                && [column::START, column::END].contains(&field.name().as_str())
        };
        let (implied, own): (Vec<_>, Vec<_>) = produced
            .iter()
            .map(|field| as_stored(field))
            .partition(is_implied);
        let undeclared = match declared {
            Some(declared) => check_declared(declared, &own.into()).map(|()| implied),
            None => Ok([own, implied].concat()),
        };
        let widened = undeclared.and_then(|fields| {
            widen(&columns, &fields.into()).map_err(|clash| flows_clash(flow, &clash))
        });
        columns = widened.map_err(|error| error.at(&flow.location))?;
    }
    if let Some(stored) = stored {
        columns = widen(stored, &columns).map_err(|clash| stored_clash(dataset, &clash))?;
    }
    let finish = |column: &Field| {
        if *column.data_type() == DataType::Null {
            let diagnostic = Diagnostic::new(format!(
                "the column `{}` is always NULL, so it has no type",
                column.name()
            ));
            return Err(diagnostic.hint("give it one, as in CAST(NULL AS STRING)"));
        }
        let Some((_, declared)) = declared.and_then(|declared| find(declared, column.name()))
        else {
            return Ok(column.clone().with_nullable(true));
        };
        if !declared.is_nullable() && column.is_nullable() && stored.is_some() {
            return Err(Diagnostic::new(format!(
                "`{}` cannot become NOT NULL while the table keeps its rows",
                column.name()
            ))
            .hint(format!(
                "use an expectation, or build it again with --full-refresh {}",
                dataset.name
            )));
        }
        let comment = declared
            .metadata()
            .get(COMMENT)
            .map(|comment| (COMMENT.to_owned(), comment.clone()));
        Ok(column
            .clone()
            .with_nullable(declared.is_nullable())
            .with_metadata(comment.into_iter().collect()))
    };
    columns.iter().map(|column| finish(column)).collect()
}

fn flows_clash(flow: &Flow, clash: &Clash) -> Diagnostic {
    let (column, first, second) = (
        &clash.column,
        type_name(&clash.first),
        type_name(&clash.second),
    );
    Diagnostic::new(format!(
        "`{column}` is {second} in the flow `{}`, but {first} in an earlier one",
        flow.name
    ))
    .hint("CAST one of them, or declare the table's columns")
}

fn stored_clash(dataset: &Dataset, clash: &Clash) -> Diagnostic {
    let (column, stored, now) = (
        &clash.column,
        type_name(&clash.first),
        type_name(&clash.second),
    );
    Diagnostic::new(format!(
        "`{column}` is stored as {stored}, and cannot become {now} while the table keeps its rows"
    ))
    .hint(format!(
        "CAST it to {stored}, or build the table again with --full-refresh {}",
        dataset.name
    ))
}

/// `plan` with just `columns`, matched by name. Declared ones are cast, and absent ones are NULL.
pub(super) fn fit(
    plan: LogicalPlan,
    columns: &Fields,
    declared: Option<&Fields>,
) -> Result<LogicalPlan> {
    let schema = plan.schema().clone();
    let fitted = |column: &Field| match find(schema.fields(), column.name()) {
        Some((index, field)) => {
            let value = Expr::Column(schema.qualified_field(index).into());
            Ok(stored_as(value, field.data_type(), column, declared).alias(column.name()))
        }
        None => Ok(null_of(column.data_type())?.alias(column.name())),
    };
    project(
        plan,
        columns
            .iter()
            .map(|column| fitted(column))
            .collect::<Result<Vec<_>>>()?,
    )
}
