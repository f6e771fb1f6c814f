//! Subqueries in expressions: scalar ones, EXISTS and IN.
//!
//! DataFusion takes EXISTS and IN only in a filter, and gets IN's NULL right only in its simplest form.
//! The other cases are put in terms of those that it handles.

use std::sync::Arc;

use datafusion::common::{Result, exec_err, plan_err};
use datafusion::logical_expr::{
    Expr, LogicalPlan, exists, in_subquery, not_exists, not_in_subquery, scalar_subquery,
};
use itertools::Itertools;
use sqlparser::ast;

use super::binder::Binder;
use super::names::from_outside;
use super::table::{Named, Table};
use crate::builtins::comparison::{align, negated_if, normalized};
use crate::builtins::{call, conditional};
use crate::kernel::kernel;
use crate::lift::{is_aggregate, lift};
use crate::value::Value;

impl Binder<'_, '_> {
    fn subquery(&mut self, query: ast::Query) -> Result<Table> {
        self.planner.outer.push(self.table.clone());
        let table = self.planner.query(query);
        self.planner.outer.pop();
        table
    }

    /// Under a qualifier of its own, so that a condition can be added.
    fn aliased_subquery(&mut self, query: ast::Query) -> Result<Table> {
        self.subquery(query)?
            .with_alias(&self.planner.unique("__subquery"), &[])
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
        if !is_correlated(&table.plan)
            || table.plan.max_rows().is_some_and(|rows| rows <= 1) && is_total(&table.plan)
        {
            return scalar(table.plan, column);
        }
        let table = table.with_alias(&self.planner.unique("__subquery"), &[])?;
        let first = self.total(
            table.plan.clone(),
            call("first", [table.columns[0].value.clone()])?,
        )?;
        let count = self.total(table.plan, call("count", [Value::literal(1)])?)?;
        let returns = first.data_type.clone();
        Ok(
            kernel("only_row", vec![first, count]).arrays(returns, |batch| {
                batch.map(false, |r| {
                    if r.is_null(1) || r.int(1) <= 1 {
                        Ok(true)
                    } else {
                        exec_err!("a subquery that stands for a value gave more than one row")
                    }
                })?;
                batch.array(0)
            }),
        )
    }

    /// An aggregate over all rows of a subquery.
    fn total(&mut self, plan: LogicalPlan, mut value: Value) -> Result<Value> {
        let aggregates = lift(
            [&mut value.expr],
            &self.planner.unique("__total"),
            is_aggregate,
        )?;
        scalar(
            Table::of(plan)
                .map_plan(|plan| plan.aggregate(Vec::<Expr>::new(), aggregates))?
                .plan,
            value,
        )
    }

    pub fn exists_subquery(&mut self, query: ast::Query, negated: bool) -> Result<Value> {
        let table = self.subquery(query)?;
        self.has_rows(table.plan, negated)
    }

    fn has_rows(&mut self, plan: LogicalPlan, negated: bool) -> Result<Value> {
        if self.in_filter && is_correlated(&plan) {
            return Ok(Value::boolean(if negated {
                not_exists(Arc::new(plan))
            } else {
                exists(Arc::new(plan))
            }));
        }
        let count = self.total(plan, call("count", [Value::literal(1)])?)?;
        negated_if(
            negated,
            call(
                ">",
                [
                    call("coalesce", [count, Value::literal(0)])?,
                    Value::literal(0),
                ],
            )?,
        )
    }

    fn has_row_where(&mut self, table: &Table, test: Value, negated: bool) -> Result<Value> {
        self.has_rows(
            table.clone().map_plan(|plan| plan.filter(test.expr))?.plan,
            negated,
        )
    }

    /// The subquery, and each tested value beside its column in it.
    fn sides(
        &mut self,
        tested: ast::Expr,
        query: ast::Query,
    ) -> Result<(Table, Vec<(Value, Value)>)> {
        let tested = match tested {
            ast::Expr::Tuple(parts) => self.bind_all(parts)?,
            single => vec![self.bind(single)?],
        };
        let table = self.aliased_subquery(query)?;
        if tested.len() != table.visible().count() {
            return plan_err!(
                "IN has {} values on its left, but its subquery has {} columns",
                tested.len(),
                table.visible().count()
            );
        }
        let pair = |(ours, theirs): (Value, &Named)| {
            let mut pair = align("IN", vec![ours, theirs.value.clone()])?
                .into_iter()
                .map(normalized);
            Ok(pair.next_tuple().unwrap_or((Value::null(), Value::null())))
        };
        let pairs = tested
            .into_iter()
            .zip(table.visible())
            .map(pair)
            .collect::<Result<_>>()?;
        Ok((table, pairs))
    }

    /// Whether a row of the subquery equals the tested values, or with `maybe`, does not differ from them.
    fn matches(&self, pairs: &[(Value, Value)], maybe: bool) -> Result<Value> {
        let tests = pairs.iter().map(|(ours, theirs)| {
            let ours = self.check_plain("this use of IN", ours.clone())?;
            let equal = from_outside(ours, self.table.plan.schema())?
                .expr
                .eq(theirs.expr.clone());
            Ok(if maybe { equal.is_not_false() } else { equal })
        });
        Ok(Value::boolean(
            tests
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .reduce(Expr::and)
                .unwrap_or_default(),
        ))
    }

    /// IN as one of a filter's conditions, where NULL counts as false.
    pub fn filter_in_subquery(
        &mut self,
        tested: ast::Expr,
        query: ast::Query,
        negated: bool,
    ) -> Result<Value> {
        let (table, pairs) = self.sides(tested, query)?;
        match pairs.as_slice() {
            [(ours, theirs)]
                if !is_correlated(&table.plan) && !ours.expr.column_refs().is_empty()
                    || ours.aggregates() =>
            {
                let name = self.planner.unique("__value");
                let plan = Arc::new(
                    Table::project(table.plan, vec![Named::new(name, theirs.clone())])?.plan,
                );
                Ok(Value::boolean(if negated {
                    not_in_subquery
                } else {
                    in_subquery
                }(ours.expr.clone(), plan)))
            }
            _ => self.has_row_where(&table, self.matches(&pairs, negated)?, negated),
        }
    }

    pub fn in_subquery(&mut self, tested: ast::Expr, query: ast::Query) -> Result<Value> {
        let (table, pairs) = self.sides(tested, query)?;
        let found = self.has_row_where(&table, self.matches(&pairs, false)?, false)?;
        let unknown = match pairs.as_slice() {
            [(ours, theirs)] => {
                let tests_null = call(
                    "and",
                    [ours.is_null(), self.has_rows(table.plan.clone(), false)?],
                )?;
                call(
                    "or",
                    [
                        tests_null,
                        self.has_row_where(&table, theirs.is_null(), false)?,
                    ],
                )?
            }
            _ => self.has_row_where(&table, self.matches(&pairs, true)?, false)?,
        };
        conditional::case(
            vec![(found, Value::literal(true)), (unknown, Value::null())],
            Value::literal(false),
        )
    }
}

fn scalar(plan: LogicalPlan, value: Value) -> Result<Value> {
    let plan = Table::project(plan, vec![Named::new("__value", value.clone())])?.plan;
    Ok(value.like(scalar_subquery(Arc::new(plan))))
}

pub(super) fn is_correlated(plan: &LogicalPlan) -> bool {
    !plan.all_out_ref_exprs().is_empty()
}

/// Whether the plan ends in an aggregate of all its rows.
fn is_total(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Aggregate(aggregate) => aggregate.group_expr.is_empty(),
        LogicalPlan::Projection(_) | LogicalPlan::Filter(_) => is_total(plan.inputs()[0]),
        _ => false,
    }
}
