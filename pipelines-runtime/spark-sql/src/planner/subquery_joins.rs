//! Replaces the subqueries in expressions with joins.
//!
//! DataFusion's own rules take only a few shapes and give wrong rows for some others, and its own
//! way to run a scalar subquery can lose the query's ORDER BY.

use std::sync::Arc;

use arrow::array::AsArray;
use arrow::datatypes::Int64Type;
use datafusion::common::{Column, JoinType, Result, exec_err, internal_err};
use datafusion::logical_expr::expr::InSubquery;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprSchemable, FetchType, LogicalPlan, LogicalPlanBuilder, SkipType,
    lit,
};

use super::Planner;
use super::correlation::zero_if_count;
use super::names::from_outside;
use super::outer_references::{is_correlated, resolve_outer};
use crate::builtins::call;
use crate::kernel::kernel;
use crate::lift::{has, is_aggregate, lift, replace, try_replace};
use crate::value::Value;

pub(super) fn needs_join(expr: &Expr) -> bool {
    match expr {
        Expr::Not(inner) => matches!(**inner, Expr::InSubquery(_)),
        other => matches!(
            other,
            Expr::ScalarSubquery(_) | Expr::Exists(_) | Expr::InSubquery(_)
        ),
    }
}

impl Planner<'_> {
    /// Keeps the rows for which `test` is true.
    pub(super) fn filter(&mut self, mut plan: LogicalPlan, test: Expr) -> Result<LogicalPlan> {
        let (mut pending, plain): (Vec<_>, Vec<_>) = split_conjunction_owned(test)
            .into_iter()
            .partition(|test| has(test, needs_join));
        // These come first, since they hold the conditions of any joins beneath.
        if let Some(test) = conjunction(plain) {
            plan = LogicalPlanBuilder::from(plan).filter(test)?.build()?;
        }
        pending.reverse();
        while let Some(test) = pending.pop() {
            let (negated, positive) = match &test {
                Expr::Not(inner) => (true, inner.as_ref()),
                other => (false, other),
            };
            match positive {
                Expr::Exists(exists) if is_correlated(&exists.subquery.subquery) => {
                    plan = self.semi_join(
                        plan,
                        &exists.subquery.subquery,
                        if negated {
                            JoinType::LeftAnti
                        } else {
                            JoinType::LeftSemi
                        },
                    )?;
                }
                Expr::InSubquery(test) if !has(&test.expr, needs_join) => {
                    let (found, unknown) = membership(&plan, test)?;
                    pending.extend(if negated {
                        [unknown, found]
                            .map(|test| Expr::Not(Box::new(test)))
                            .into()
                    } else {
                        vec![found]
                    });
                }
                _ => {
                    let mut test = test;
                    plan = LogicalPlanBuilder::from(self.attach(plan, [&mut test])?)
                        .filter(test)?
                        .build()?;
                }
            }
        }
        Ok(plan)
    }

    /// Joins to `plan` what the subqueries in `exprs` give, and puts columns in their place.
    pub(super) fn attach<'e>(
        &mut self,
        mut plan: LogicalPlan,
        exprs: impl IntoIterator<Item = &'e mut Expr>,
    ) -> Result<LogicalPlan> {
        for expr in exprs {
            try_replace(expr, |part| {
                needs_join(part)
                    .then(|| self.subquery_value(&mut plan, part))
                    .transpose()
            })?;
        }
        Ok(plan)
    }

    fn subquery_value(&mut self, plan: &mut LogicalPlan, subquery: &Expr) -> Result<Expr> {
        match subquery {
            Expr::ScalarSubquery(scalar) => self.scalar(plan, &scalar.subquery),
            Expr::Exists(exists) => {
                let rows = without_output(&exists.subquery.subquery).clone();
                let count = self.total(plan, rows, call("count", [Value::literal(1)])?.expr)?;
                Ok(count.gt(lit(0_i64)))
            }
            Expr::InSubquery(test) => self.verdict(plan, test.clone(), false),
            Expr::Not(inner) if let Expr::InSubquery(test) = inner.as_ref() => {
                self.verdict(plan, test.clone(), true)
            }
            other => internal_err!("{other} is not a subquery"),
        }
    }

    /// As in Spark, IN and NOT IN are false where the standard says NULL.
    fn verdict(
        &mut self,
        plan: &mut LogicalPlan,
        mut test: InSubquery,
        negated: bool,
    ) -> Result<Expr> {
        *plan = self.attach(plan.clone(), [test.expr.as_mut()])?;
        let (found, unknown) = membership(plan, &test)?;
        let mut verdict = if negated {
            Expr::Not(Box::new(found.or(unknown)))
        } else {
            found
        };
        *plan = self.attach(plan.clone(), [&mut verdict])?;
        Ok(verdict)
    }

    fn semi_join(
        &mut self,
        plan: LogicalPlan,
        subquery: &LogicalPlan,
        kind: JoinType,
    ) -> Result<LogicalPlan> {
        // The last filter can be the join's own condition, whatever it compares.
        let (mut rows, mut tests) = (without_output(subquery).clone(), Vec::new());
        if let LogicalPlan::Filter(filter) = &rows {
            tests.push(resolve_outer(filter.predicate.clone(), plan.schema())?);
            rows = filter.input.as_ref().clone();
        }
        self.dependent_join(plan, rows, kind, tests)
    }

    fn scalar(&mut self, plan: &mut LogicalPlan, subquery: &LogicalPlan) -> Result<Expr> {
        let only = Value::of(
            Expr::Column(subquery.schema().columns().remove(0)),
            subquery.schema(),
        )?;
        let (mut value, mut node) = (only.expr.clone(), subquery);
        while let LogicalPlan::Projection(above) = node {
            let source = |column: &Column| {
                Some(
                    above.expr[above.schema.maybe_index_of_column(column)?]
                        .clone()
                        .unalias(),
                )
            };
            replace(&mut value, |part| source(part.try_as_col()?))?;
            node = &above.input;
        }
        if let LogicalPlan::Aggregate(total) = node
            && total.group_expr.is_empty()
        {
            return self.join_total(plan, total, value);
        }
        let parts = vec![
            call("first", [only.clone()])?,
            call("count", [Value::literal(1)])?,
        ];
        let checked = kernel("only_row", parts).arrays(only.data_type, |batch| {
            if batch.arrays[1]
                .as_primitive::<Int64Type>()
                .iter()
                .any(|count| count > Some(1))
            {
                return exec_err!("a subquery that stands for a value gave more than one row");
            }
            batch.array(0)
        });
        self.total(plan, subquery.clone(), checked.expr)
    }

    /// `value`, which is made of aggregates over all of `rows`.
    fn total(
        &mut self,
        plan: &mut LogicalPlan,
        rows: LogicalPlan,
        mut value: Expr,
    ) -> Result<Expr> {
        let aggregates = lift([&mut value], &self.unique("__total"), is_aggregate)?;
        let total = Aggregate::try_new(Arc::new(rows), Vec::new(), aggregates)?;
        self.join_total(plan, &total, value)
    }

    /// A row that finds no group gets what the aggregates give for no rows.
    fn join_total(
        &mut self,
        plan: &mut LogicalPlan,
        total: &Aggregate,
        mut value: Expr,
    ) -> Result<Expr> {
        let mut dependent = self.dependent(plan, &LogicalPlan::Aggregate(total.clone()));
        let groups = dependent.group(total)?;
        let (groups, tests, renamed) = dependent.finish(groups)?;
        replace(&mut value, |part| {
            let place = total.schema.maybe_index_of_column(part.try_as_col()?)?;
            Some(zero_if_count(
                &total.aggr_expr[place],
                Expr::Column(renamed.get(part.try_as_col()?)?.clone()),
            ))
        })?;
        let value = resolve_outer(value, plan.schema())?;
        *plan = match conjunction(tests) {
            Some(test) => {
                LogicalPlanBuilder::from(plan.clone()).join_on(groups, JoinType::Left, [test])?
            }
            // There is exactly one row, and it is the left side that a join holds in memory.
            None => LogicalPlanBuilder::from(groups).cross_join(plan.clone())?,
        }
        .build()?;
        Ok(value)
    }
}

/// Takes off what cannot change whether there is a row.
fn without_output(plan: &LogicalPlan) -> &LogicalPlan {
    let keeps_first = |limit: &datafusion::logical_expr::Limit| {
        matches!(
            (limit.get_skip_type(), limit.get_fetch_type()),
            (
                Ok(SkipType::Literal(0)),
                Ok(FetchType::Literal(None | Some(1..)))
            )
        )
    };
    match plan {
        LogicalPlan::Projection(_)
        | LogicalPlan::Sort(_)
        | LogicalPlan::Distinct(Distinct::All(_)) => without_output(plan.inputs()[0]),
        LogicalPlan::Limit(limit) if keeps_first(limit) => without_output(&limit.input),
        other => other,
    }
}

/// IN, as two conditions: whether it is true, and whether it is NULL unless it is true.
fn membership(plan: &LogicalPlan, test: &InSubquery) -> Result<(Expr, Expr)> {
    let (Expr::ScalarFunction(row), rows) = (test.expr.as_ref(), &test.subquery.subquery) else {
        return internal_err!("IN has lost its struct");
    };
    let any_row = |test: Expr| -> Result<Expr> {
        let filter = datafusion::logical_expr::Filter::try_new(test, Arc::clone(rows))?;
        Ok(datafusion::logical_expr::exists(Arc::new(
            LogicalPlan::Filter(filter),
        )))
    };
    let mut equalities = Vec::new();
    for (ours, theirs) in row.args.iter().zip(rows.schema().columns()) {
        let ours = Value::new(
            ours.clone(),
            Expr::Column(theirs.clone()).get_type(rows.schema())?,
        );
        equalities.push(
            from_outside(ours, plan.schema())?
                .expr
                .eq(Expr::Column(theirs)),
        );
    }
    let all = conjunction(equalities).unwrap_or_default();
    let unknown = match row.args.as_slice() {
        // These need no join that compares each row with every other.
        [ours] => {
            let theirs = Expr::Column(rows.schema().columns().remove(0));
            ours.clone()
                .is_null()
                .and(any_row(lit(true))?)
                .or(any_row(theirs.is_null())?)
        }
        _ => any_row(all.clone().is_null())?,
    };
    Ok((any_row(all)?, unknown))
}
