//! PIVOT, as filtered aggregates, and UNPIVOT, as an array that is unnested.

use std::collections::HashSet;

use arrow::datatypes::DataType;
use datafusion::common::{Column, Result, plan_err};
use datafusion::logical_expr::{Expr, ident};
use itertools::Itertools;
use sqlparser::ast::{self, ExprWithAlias, Ident, NullInclusion, PivotValueSource};

use super::Planner;
use super::generators::Generated;
use super::grouping::Grouping;
use super::names::{output_name, own_name};
use super::table::{Named, Table};
use crate::builtins::arrays::element_of;
use crate::builtins::{Clauses, call, call_with, structs};
use crate::lift::replace;
use crate::types::STRING;
use crate::value::Value;

impl Planner<'_> {
    pub(super) fn pivot(
        &mut self,
        table: Table,
        aggregates: Vec<ExprWithAlias>,
        keys: Vec<ast::Expr>,
        values: PivotValueSource,
    ) -> Result<Table> {
        let PivotValueSource::List(values) = values else {
            return plan_err!("PIVOT needs a list of values");
        };
        let mut binder = self.binder(&table);
        let keys = binder.bind_all(keys)?;
        let named = |item: ExprWithAlias| {
            let name = item
                .alias
                .map_or_else(|| output_name(&item.expr), |alias| alias.value);
            Ok(Named::new(name, binder.bind(item.expr)?))
        };
        let aggregates: Vec<Named> = aggregates.into_iter().map(named).collect::<Result<_>>()?;
        if let Some(plain) = aggregates
            .iter()
            .find(|aggregate| !aggregate.value.aggregates())
        {
            return plan_err!("PIVOT needs an aggregate, not `{}`", plain.name);
        }
        let mut items = other_columns(
            &table,
            keys.iter()
                .chain(aggregates.iter().map(|aggregate| &aggregate.value)),
        );
        let grouping = Grouping {
            keys: items.iter().map(|item| item.value.clone()).collect(),
            ..Grouping::default()
        };
        // Spark gives NULL for a value without rows, even for a count, when all the results are numbers.
        let all_numbers = aggregates.iter().all(|aggregate| {
            aggregate.value.data_type.is_numeric() || aggregate.value.data_type == DataType::Boolean
        });
        for value in values {
            let constants = binder.bind_all(parts(value.expr))?;
            if constants.len() != keys.len() {
                return plan_err!("each value of this PIVOT must have {} parts", keys.len());
            }
            let label = value
                .alias
                .map_or_else(|| label(&constants), |alias| Ok(alias.value))?;
            let equal = |(key, constant): (&Value, Value)| {
                Ok(call("<=>", [key.clone(), constant.cast(&key.data_type)?])?.expr)
            };
            let test = keys
                .iter()
                .zip(constants)
                .map(equal)
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .reduce(Expr::and);
            let rows = call_with(
                "count",
                [Value::literal(1)],
                Clauses {
                    filter: test.clone(),
                    ..Clauses::default()
                },
            )?;
            for aggregate in &aggregates {
                let mut result = filtered(aggregate.value.clone(), &test)?;
                if all_numbers {
                    result = call(
                        "if",
                        [
                            call(">", [rows.clone(), Value::literal(0)])?,
                            result,
                            Value::null(),
                        ],
                    )?;
                }
                items.push(Named::new(
                    if aggregates.len() == 1 {
                        label.clone()
                    } else {
                        format!("{label}_{}", aggregate.name)
                    },
                    result,
                ));
            }
        }
        let plan = self.aggregate(
            &table,
            grouping,
            &mut items
                .iter_mut()
                .map(|item| &mut item.value.expr)
                .collect_vec(),
            &[],
        )?;
        Table::project(plan, items)
    }

    pub(super) fn unpivot(
        &mut self,
        table: Table,
        values: ast::Expr,
        name: Ident,
        sources: Vec<ExprWithAlias>,
        nulls: Option<NullInclusion>,
    ) -> Result<Table> {
        let value_names = parts(values).iter().map(output_name).collect_vec();
        let (mut binder, mut rows, mut used) = (self.binder(&table), Vec::new(), Vec::new());
        for source in sources {
            let columns = parts(source.expr);
            if columns.len() != value_names.len() {
                return plan_err!(
                    "each entry of this UNPIVOT must have {} columns",
                    value_names.len()
                );
            }
            let label = source.alias.map_or_else(
                || columns.iter().filter_map(own_name).join("_"),
                |alias| alias.value,
            );
            let columns = binder.bind_all(columns)?;
            used.extend(columns.clone());
            rows.push(structs::of(
                [Value::literal(label)]
                    .into_iter()
                    .chain(columns)
                    .map(|value| (None, value)),
            ));
        }
        let generated = Generated {
            rows: call("array", rows)?,
            column: self.unique("__unpivoted"),
            outer: false,
        };
        let fields = structs::fields(&Value::new(
            ident(&generated.column),
            element_of(&generated.rows),
        ))?;
        let present = fields[1..]
            .iter()
            .map(|(_, value)| value.is_not_null().expr)
            .reduce(Expr::or);
        let mut columns = other_columns(&table, &used);
        columns.extend(
            [name.value]
                .into_iter()
                .chain(value_names)
                .zip(fields)
                .map(|(name, (_, value))| Named::new(name, value)),
        );
        let table = Table {
            plan: generated.unnest(table.plan)?,
            columns,
            order: Vec::new(),
        };
        match present.filter(|_| nulls != Some(NullInclusion::IncludeNulls)) {
            Some(present) => table.map_plan(|plan| plan.filter(present)),
            None => Ok(table),
        }
    }
}

fn parts(written: ast::Expr) -> Vec<ast::Expr> {
    match written {
        ast::Expr::Tuple(parts) => parts,
        single => vec![single],
    }
}

fn other_columns<'v>(table: &Table, used: impl IntoIterator<Item = &'v Value>) -> Vec<Named> {
    let used: HashSet<&Column> = used
        .into_iter()
        .flat_map(|value| value.expr.column_refs())
        .collect();
    table
        .visible()
        .filter(|column| column.value.expr.column_refs().is_disjoint(&used))
        .cloned()
        .collect()
}

fn label(constants: &[Value]) -> Result<String> {
    let whole = match constants {
        [single] => single.clone(),
        several => structs::of(several.iter().map(|constant| (None, constant.clone()))),
    };
    match whole.cast(&STRING)?.constant()? {
        Some(text) if text.is_null() => Ok("null".to_owned()),
        Some(text) => Ok(text.to_string()),
        None => plan_err!("this value of PIVOT needs an alias"),
    }
}

/// Makes every aggregate in `value` see only the rows that pass `test`.
fn filtered(mut value: Value, test: &Option<Expr>) -> Result<Value> {
    replace(&mut value.expr, |part| {
        let Expr::AggregateFunction(call) = part else {
            return None;
        };
        let mut call = call.clone();
        // As in Spark, `first` and `last` pass over NULL here.
        if matches!(call.func.name(), "first_value" | "last_value") {
            call.params.null_treatment =
                Some(datafusion::logical_expr::expr::NullTreatment::IgnoreNulls);
        }
        call.params.filter = test
            .clone()
            .into_iter()
            .chain(call.params.filter.map(|own| *own))
            .reduce(Expr::and)
            .map(Box::new);
        Some(Expr::AggregateFunction(call))
    })?;
    Ok(value)
}
