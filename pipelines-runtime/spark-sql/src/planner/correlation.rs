//! Runs a correlated subquery once for all outer rows, as Neumann and Kemper describe in "Unnesting
//! Arbitrary Queries".
//!
//! The distinct values of the outer columns are joined in at the bottom of the subquery, and carried
//! up as keys: each aggregate groups by them, and each window and limit is partitioned by them.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Column, JoinType, Result, TableReference, plan_err};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::utils::{conjunction, split_conjunction};
use datafusion::logical_expr::{
    Aggregate, Distinct, Expr, ExprFunctionExt, FetchType, GroupingSet, Join, Limit, LogicalPlan,
    LogicalPlanBuilder, Operator, SkipType, binary_expr, ident, lit,
};
use itertools::Itertools;

use super::Planner;
use super::outer_references::outer_column;
use super::table::{extended, projection};
use crate::builtins::call;
use crate::lift::{has, replace};
use crate::value::Value;

/// Of the aggregates that plans have, only a count of no rows is not NULL.
pub(super) fn zero_if_count(aggregate: &Expr, result: Expr) -> Expr {
    let is_count = has(
        aggregate,
        |part| matches!(part, Expr::AggregateFunction(call) if call.func.name() == "count"),
    );
    let or_zero = || {
        call(
            "coalesce",
            [
                Value::new(result.clone(), DataType::Int64),
                Value::literal(0_i64),
            ],
        )
        .ok()
    };
    is_count
        .then(or_zero)
        .flatten()
        .map_or(result, |value| value.expr)
}

/// A plan with its own columns, and then one key for each outer column.
pub(super) struct Keyed {
    pub plan: LogicalPlan,
    pub keys: Vec<Expr>,
}

/// The rewriting of one subquery.
pub(super) struct Dependent<'p, 'a> {
    planner: &'p mut Planner<'a>,
    outer: LogicalPlan,
    /// The columns of `outer` that the subquery uses.
    used: Vec<Column>,
    /// Whether a key can be NULL. One that comes from an equality cannot.
    null_keys: bool,
}

impl<'a> Planner<'a> {
    pub(super) fn dependent<'p>(
        &'p mut self,
        outer: &LogicalPlan,
        subquery: &LogicalPlan,
    ) -> Dependent<'p, 'a> {
        let references = subquery.all_out_ref_exprs();
        let used = references
            .iter()
            .filter_map(outer_column)
            .filter(|column| outer.schema().has_column(column))
            .cloned()
            .collect_vec();
        Dependent {
            planner: self,
            outer: outer.clone(),
            used,
            null_keys: false,
        }
    }

    /// Joins each row of `left` to what `right` gives for it.
    pub(super) fn dependent_join(
        &mut self,
        left: LogicalPlan,
        right: LogicalPlan,
        kind: JoinType,
        mut tests: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let mut dependent = self.dependent(&left, &right);
        let right = dependent.push(&right)?;
        let (right, same_keys, renamed) = dependent.finish(right)?;
        for test in &mut tests {
            replace(test, |part| {
                renamed.get(part.try_as_col()?).cloned().map(Expr::Column)
            })?;
        }
        let test = conjunction(same_keys.into_iter().chain(tests)).unwrap_or(lit(true));
        LogicalPlanBuilder::from(left)
            .join_on(right, kind, [test])?
            .build()
    }
}

fn same(left: &[Expr], right: &[Expr]) -> Vec<Expr> {
    (left.iter().zip(right))
        .map(|(a, b)| binary_expr(a.clone(), Operator::IsNotDistinctFrom, b.clone()))
        .collect()
}

impl Dependent<'_, '_> {
    /// The plan, under names that cannot clash with the outer one's; the conditions to join it by; and
    /// what its columns are now called.
    pub fn finish(
        &mut self,
        keyed: Keyed,
    ) -> Result<(LogicalPlan, Vec<Expr>, HashMap<Column, Column>)> {
        let renamed: HashMap<_, _> = (keyed.plan.schema().columns().into_iter())
            .map(|column| (column, Column::from_name(self.planner.unique("__joined"))))
            .collect();
        let rename = |column: Column| Expr::Column(column.clone()).alias(renamed[&column].name());
        let plan = projection(
            keyed.plan.clone(),
            keyed
                .plan
                .schema()
                .columns()
                .into_iter()
                .map(rename)
                .collect(),
        )?;
        let keys = keyed
            .keys
            .iter()
            .filter_map(|key| renamed.get(key.try_as_col()?))
            .cloned()
            .map(Expr::Column)
            .collect_vec();
        Ok((plan, self.same_keys(&keys), renamed))
    }

    pub fn same_keys(&self, keys: &[Expr]) -> Vec<Expr> {
        if self.null_keys {
            return same(&self.used().collect_vec(), keys);
        }
        self.used()
            .zip(keys)
            .map(|(outer, key)| outer.eq(key.clone()))
            .collect()
    }

    fn used(&self) -> impl Iterator<Item = Expr> {
        self.used.iter().cloned().map(Expr::Column)
    }

    fn depends(&self, plan: &LogicalPlan) -> bool {
        plan.all_out_ref_exprs()
            .iter()
            .filter_map(outer_column)
            .any(|column| self.used.contains(column))
    }

    /// Adds `values` as the keys.
    fn keyed(&mut self, plan: LogicalPlan, keep: bool, values: Vec<Expr>) -> Result<Keyed> {
        let names = values
            .iter()
            .map(|_| self.planner.unique("__outer"))
            .collect_vec();
        let aliased = values
            .into_iter()
            .zip(&names)
            .map(|(value, name)| value.alias(name))
            .collect_vec();
        let plan = if keep {
            extended(plan, aliased)?
        } else {
            projection(plan, aliased)?
        };
        Ok(Keyed {
            plan,
            keys: names.into_iter().map(ident).collect(),
        })
    }

    /// The distinct values of the outer columns.
    fn domain(&mut self) -> Result<Keyed> {
        if super::from::is_random(&self.outer) {
            return plan_err!(
                "this subquery cannot depend on rows with random values\nhint: store them as a materialized view first"
            );
        }
        self.null_keys = true;
        let all = self.keyed(self.outer.clone(), false, self.used().collect())?;
        Ok(Keyed {
            plan: LogicalPlanBuilder::from(all.plan).distinct()?.build()?,
            ..all
        })
    }

    fn with_keys(&self, exprs: &[Expr], keys: &[Expr]) -> Result<Vec<Expr>> {
        let mut exprs = exprs.to_vec();
        for expr in &mut exprs {
            replace(expr, |part| {
                Some(
                    keys[self
                        .used
                        .iter()
                        .position(|used| Some(used) == outer_column(part))?]
                    .clone(),
                )
            })?;
        }
        Ok(exprs)
    }

    pub fn push(&mut self, node: &LogicalPlan) -> Result<Keyed> {
        if self.used.is_empty() {
            return Ok(Keyed {
                plan: node.clone(),
                keys: Vec::new(),
            });
        }
        if !self.depends(node) {
            let domain = self.domain()?;
            return Ok(Keyed {
                plan: LogicalPlanBuilder::from(node.clone())
                    .cross_join(domain.plan)?
                    .build()?,
                ..domain
            });
        }
        let Keyed { plan, mut keys } = match node {
            LogicalPlan::Aggregate(aggregate) if aggregate.group_expr.is_empty() => {
                return self.total(aggregate);
            }
            LogicalPlan::Aggregate(aggregate) => return self.group(aggregate),
            LogicalPlan::Join(join) => return self.join(join),
            LogicalPlan::Union(union) => return self.union(&union.inputs),
            LogicalPlan::Limit(limit) => return self.limit(limit),
            LogicalPlan::Filter(filter)
                if !self.depends(&filter.input)
                    && let Some(equals) = self.equated(&filter.predicate) =>
            {
                self.keyed(filter.input.as_ref().clone(), true, equals)?
            }
            _ if let [input] = node.inputs()[..] => self.push(input)?,
            _ => {
                return plan_err!(
                    "this part of a subquery cannot use the enclosing query's columns"
                );
            }
        };
        let (mut exprs, columns) = (
            self.with_keys(&node.expressions(), &keys)?,
            plan.schema().columns(),
        );
        let above = LogicalPlanBuilder::from(plan);
        let above = match node {
            LogicalPlan::Filter(_) => above.filter(exprs.remove(0))?,
            LogicalPlan::Projection(_) => projection(
                above.build()?,
                exprs.into_iter().chain(keys.clone()).collect(),
            )?
            .into(),
            LogicalPlan::Sort(_) => above,
            LogicalPlan::Distinct(Distinct::All(_)) => above.distinct()?,
            LogicalPlan::Unnest(unnest) => above
                .unnest_columns_with_options(unnest.exec_columns.clone(), unnest.options.clone())?,
            LogicalPlan::SubqueryAlias(alias) => {
                let aliased = above.alias(TableReference::clone(&alias.alias))?;
                let renamed: HashMap<_, _> = columns
                    .into_iter()
                    .map(Expr::Column)
                    .zip(aliased.schema().columns())
                    .collect();
                keys = keys
                    .iter()
                    .map(|key| Expr::Column(renamed[key].clone()))
                    .collect();
                aliased
            }
            LogicalPlan::Window(_) => above.window(
                exprs
                    .into_iter()
                    .map(|window| partitioned(window, &keys))
                    .collect::<Result<Vec<_>>>()?,
            )?,
            _ => {
                return plan_err!(
                    "this part of a subquery cannot use the enclosing query's columns"
                );
            }
        };
        Ok(Keyed {
            plan: above.build()?,
            keys,
        })
    }

    /// If a filter sets each outer column equal to something of its own, that can serve as the key.
    fn equated(&self, predicate: &Expr) -> Option<Vec<Expr>> {
        let sides = split_conjunction(predicate)
            .into_iter()
            .filter_map(|test| match test {
                Expr::BinaryExpr(both) if both.op == Operator::Eq => {
                    Some([(&both.left, &both.right), (&both.right, &both.left)])
                }
                _ => None,
            });
        let pairs = sides
            .flatten()
            .filter(|(_, inner)| !inner.contains_outer())
            .collect_vec();
        let equal_to = |used| {
            pairs
                .iter()
                .find(|(outer, _)| outer_column(outer) == Some(used))
                .map(|(_, inner)| inner.as_ref().clone())
        };
        self.used.iter().map(equal_to).collect()
    }

    /// Has no row for a key whose input is empty.
    pub fn group(&mut self, aggregate: &Aggregate) -> Result<Keyed> {
        let Keyed { plan, keys } = self.push(&aggregate.input)?;
        let mut groups = aggregate.group_expr.clone();
        match groups.first_mut() {
            Some(Expr::GroupingSet(GroupingSet::GroupingSets(sets))) => {
                sets.iter_mut().for_each(|set| set.extend(keys.clone()))
            }
            _ => groups.extend(keys.clone()),
        }
        let aggregates = self.with_keys(&aggregate.aggr_expr, &keys)?;
        Ok(Keyed {
            plan: LogicalPlanBuilder::from(plan)
                .aggregate(groups, aggregates)?
                .build()?,
            keys,
        })
    }

    fn total(&mut self, aggregate: &Aggregate) -> Result<Keyed> {
        let (domain, groups) = (self.domain()?, self.group(aggregate)?);
        let joined = LogicalPlanBuilder::from(domain.plan).join_on(
            groups.plan,
            JoinType::Left,
            same(&domain.keys, &groups.keys),
        )?;
        let result = |(function, column): (&Expr, Column)| {
            zero_if_count(function, Expr::Column(column.clone())).alias(column.name)
        };
        let results = aggregate
            .aggr_expr
            .iter()
            .zip(aggregate.schema.columns())
            .map(result);
        Ok(Keyed {
            plan: projection(
                joined.build()?,
                results.chain(domain.keys.clone()).collect(),
            )?,
            keys: domain.keys,
        })
    }

    fn join(&mut self, join: &Join) -> Result<Keyed> {
        if join.join_type == JoinType::Full {
            return plan_err!("a FULL JOIN in a subquery cannot use the enclosing query's columns");
        }
        let (left, is_right) = (self.push(&join.left)?, join.join_type == JoinType::Right);
        let right = match is_right || self.depends(&join.right) {
            true => self.push(&join.right)?,
            false => Keyed {
                plan: join.right.as_ref().clone(),
                keys: Vec::new(),
            },
        };
        let mut tests = same(&left.keys, &right.keys);
        tests.extend(self.with_keys(join.filter.as_slice(), &left.keys)?);
        let (on, filter) = (join.on.clone(), conjunction(tests));
        let (ours, theirs) = (Arc::new(left.plan), Arc::new(right.plan));
        let joined = Join::try_new(
            ours,
            theirs,
            on,
            filter,
            join.join_type,
            join.join_constraint,
            join.null_equality,
            false,
        )?;
        Ok(Keyed {
            plan: LogicalPlan::Join(joined),
            keys: if is_right { right.keys } else { left.keys },
        })
    }

    fn union(&mut self, inputs: &[Arc<LogicalPlan>]) -> Result<Keyed> {
        let names = (0..self.used.len())
            .map(|_| self.planner.unique("__outer"))
            .collect_vec();
        let mut all: Option<LogicalPlanBuilder> = None;
        for input in inputs {
            let Keyed { plan, keys } = self.push(input)?;
            let keys = keys
                .into_iter()
                .zip(&names)
                .map(|(key, name)| key.alias(name));
            let side = projection(
                plan,
                input
                    .schema()
                    .columns()
                    .into_iter()
                    .map(Expr::Column)
                    .chain(keys)
                    .collect(),
            )?;
            all = Some(match all {
                Some(earlier) => earlier.union(side)?,
                None => side.into(),
            });
        }
        let plan = all.unwrap_or(LogicalPlanBuilder::empty(false)).build()?;
        Ok(Keyed {
            plan,
            keys: names.into_iter().map(ident).collect(),
        })
    }

    fn limit(&mut self, limit: &Limit) -> Result<Keyed> {
        let (SkipType::Literal(skip), FetchType::Literal(fetch)) =
            (limit.get_skip_type()?, limit.get_fetch_type()?)
        else {
            return plan_err!("LIMIT must be a constant");
        };
        let order = match limit.input.as_ref() {
            LogicalPlan::Sort(sort) => sort.expr.clone(),
            _ => Vec::new(),
        };
        let (Keyed { plan, keys }, name) =
            (self.push(&limit.input)?, self.planner.unique("__place"));
        let kept = plan
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .collect();
        let place = row_number()
            .partition_by(keys.clone())
            .order_by(order)
            .build()?
            .alias(&name);
        let last = fetch.map_or(u64::MAX, |fetch| (skip + fetch) as u64);
        let wanted = ident(&name)
            .gt(lit(skip as u64))
            .and(ident(&name).lt_eq(lit(last)));
        Ok(Keyed {
            plan: projection(
                LogicalPlanBuilder::from(plan)
                    .window([place])?
                    .filter(wanted)?
                    .build()?,
                kept,
            )?,
            keys,
        })
    }
}

fn partitioned(mut window: Expr, keys: &[Expr]) -> Result<Expr> {
    replace(&mut window, |part| {
        let Expr::WindowFunction(call) = part else {
            return None;
        };
        let mut call = call.clone();
        call.params.partition_by.extend_from_slice(keys);
        Some(Expr::WindowFunction(call))
    })?;
    Ok(window)
}
