//! Binds subqueries in expressions: scalar ones, EXISTS and IN. `subquery_joins` then makes joins of them.

use std::sync::Arc;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{exists, in_subquery, scalar_subquery};
use itertools::Itertools;
use sqlparser::ast;

use super::binder::Binder;
use super::table::{Named, Table};
use crate::builtins::comparison::{align, normalized};
use crate::builtins::structs;
use crate::value::Value;

impl Binder<'_, '_> {
    fn subquery(&mut self, query: ast::Query) -> Result<Table> {
        self.planner.outer.push(self.table.clone());
        let table = self.planner.query(query);
        self.planner.outer.pop();
        table
    }

    /// Exactly these columns, under names that the enclosing query does not have.
    fn only(&mut self, table: Table, values: Vec<Value>) -> Result<Table> {
        let columns = values
            .into_iter()
            .map(|value| Named::new(self.planner.unique("__value"), value));
        Table::project(table.plan, columns.collect())
    }

    pub fn scalar_subquery(&mut self, query: ast::Query) -> Result<Value> {
        let table = self.subquery(query)?;
        let Ok(column) = table
            .visible()
            .exactly_one()
            .map(|column| column.value.clone())
        else {
            return plan_err!("a subquery that stands for a value must have one column");
        };
        let plan = self.only(table, vec![column.clone()])?.plan;
        Ok(column.like(scalar_subquery(Arc::new(plan))))
    }

    pub fn exists_subquery(&mut self, query: ast::Query) -> Result<Value> {
        Ok(Value::boolean(exists(Arc::new(self.subquery(query)?.plan))))
    }

    /// The tested values are always in a struct, with one field for each of the subquery's columns.
    pub fn in_subquery(&mut self, tested: ast::Expr, query: ast::Query) -> Result<Value> {
        let tested = match tested {
            ast::Expr::Tuple(parts) => self.bind_all(parts)?,
            single => vec![self.bind(single)?],
        };
        let table = self.subquery(query)?;
        let widths = (tested.len(), table.visible().count());
        if widths.0 != widths.1 {
            return plan_err!(
                "IN has {} values on its left, but its subquery has {} columns",
                widths.0,
                widths.1
            );
        }
        let mut sides = [Vec::new(), Vec::new()];
        for (ours, theirs) in tested.into_iter().zip(table.visible()) {
            let pair = align("IN", vec![ours, theirs.value.clone()])?;
            sides
                .iter_mut()
                .zip(pair)
                .for_each(|(side, value)| side.push(normalized(value)));
        }
        let [ours, theirs] = sides;
        let row = structs::of(ours.into_iter().map(|value| (None, value)));
        Ok(Value::boolean(in_subquery(
            row.expr,
            Arc::new(self.only(table, theirs)?.plan),
        )))
    }
}
