//! The end of a SELECT: its columns, DISTINCT and ORDER BY.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;
use sqlparser::ast::{self, OrderBy, OrderByKind, OrderByOptions};

use super::binder::Binder;
use super::table::{Named, Table};
use crate::builtins::comparison::{check_comparable, normalized};
use crate::error::Locate;
use crate::lift::replace;
use crate::value::Value;

impl Binder<'_, '_> {
    pub fn order(&mut self, written: Option<OrderBy>, items: &[Named]) -> Result<Vec<Sort>> {
        (self.aliases, self.aliases_first) = (items.to_vec(), true);
        let key = |value: Value, options: OrderByOptions| {
            check_comparable("ORDER BY", &value.data_type)?;
            let ascending = options.asc.unwrap_or(true);
            Ok(normalized(value)
                .expr
                .sort(ascending, options.nulls_first.unwrap_or(ascending)))
        };
        match written.map(|order| order.kind) {
            None => Ok(Vec::new()),
            Some(OrderByKind::All(options)) => items
                .iter()
                .map(|item| key(item.value.clone(), options))
                .collect(),
            Some(OrderByKind::Expressions(keys)) => keys
                .into_iter()
                .map(|by| key(self.item_or_expression(by.expr, items)?, by.options))
                .collect(),
        }
    }

    /// In GROUP BY and ORDER BY, a bare integer counts the items of the select list.
    pub fn item_or_expression(&mut self, written: ast::Expr, items: &[Named]) -> Result<Value> {
        let ast::Expr::Value(literal) = &written else {
            return self.bind(written);
        };
        match literal.to_string().parse::<usize>() {
            Ok(place) if (1..=items.len()).contains(&place) => Ok(items[place - 1].value.clone()),
            Ok(place) => plan_err!(
                "the select list has {} items, so none is number {place}",
                items.len()
            )
            .at(literal.span),
            Err(_) => self.bind(written),
        }
    }
}

pub(super) fn finish(
    plan: LogicalPlan,
    mut items: Vec<Named>,
    mut order: Vec<Sort>,
    distinct: bool,
) -> Result<Table> {
    let count = items.len();
    let originals = items
        .iter()
        .map(|item| item.value.expr.clone())
        .collect_vec();
    for item in items.iter_mut().filter(|_| distinct) {
        check_comparable("DISTINCT", &item.value.data_type)?;
        item.value = normalized(item.value.clone());
    }
    // A key made of the items is computed from them. Any other becomes a column that nothing shows.
    let mut hidden = Vec::new();
    for (index, key) in order.iter().enumerate() {
        let mut rest = key.expr.clone();
        replace(&mut rest, |part| {
            originals.contains(part).then(Expr::default)
        })?;
        if rest.any_column_refs() {
            if distinct {
                return plan_err!("with DISTINCT, ORDER BY can use only what is selected");
            }
            hidden.push(index);
            items.push(Named::new(
                "__sort",
                Value::new(key.expr.clone(), arrow::datatypes::DataType::Null),
            ));
        }
    }
    let mut table = Table::project(plan, items)?;
    let mut hidden_columns = table.columns.split_off(count).into_iter();
    for (index, key) in order.iter_mut().enumerate() {
        if hidden.contains(&index)
            && let Some(column) = hidden_columns.next()
        {
            key.expr = column.value.expr;
        } else {
            replace(&mut key.expr, |part| {
                let place = originals
                    .iter()
                    .position(|original| original == part && original.as_literal().is_none())?;
                Some(table.columns[place].value.expr.clone())
            })?;
        }
    }
    if distinct {
        table = table.map_plan(LogicalPlanBuilder::distinct)?;
    }
    order.retain(|key| key.expr.as_literal().is_none());
    if !order.is_empty() {
        table = table.map_plan(|plan| plan.sort(order.clone()))?;
    }
    Ok(Table { order, ..table })
}
