//! GROUP BY, with ROLLUP, CUBE and GROUPING SETS.

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::{Expr, GroupingSet, LogicalPlan, LogicalPlanBuilder, ident, lit};
use itertools::Itertools;
use sqlparser::ast::{self, GroupByExpr, GroupByWithModifier};

use super::Planner;
use super::binder::Binder;
use super::table::{Named, Table, extended};
use crate::builtins::call;
use crate::builtins::comparison::{check_comparable, normalized};
use crate::lift::{has, is_aggregate, is_window, lift, replace};
use crate::value::Value;

const MAX_SETS: usize = 4096;

#[derive(Default)]
pub(super) struct Grouping {
    pub keys: Vec<Value>,
    /// Each set as places among the keys, unless there is just the one set of all of them.
    pub sets: Option<Vec<Vec<usize>>>,
    /// True for `GROUP BY ()` too.
    pub written: bool,
}

impl Grouping {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && !self.written
    }

    pub fn has_key(&self, value: &Value) -> bool {
        self.keys.contains(value)
    }

    fn place(&mut self, key: Value) -> usize {
        self.keys
            .iter()
            .position(|known| *known == key)
            .unwrap_or_else(|| {
                self.keys.push(key);
                self.keys.len() - 1
            })
    }
}

impl Binder<'_, '_> {
    pub fn grouping(&mut self, written: GroupByExpr, items: &[Named]) -> Result<Grouping> {
        let mut grouping = Grouping::default();
        let (mut parts, modifiers) = match written {
            GroupByExpr::Expressions(parts, modifiers) => (parts, modifiers),
            GroupByExpr::All(modifiers) if modifiers.is_empty() => {
                let is_key = |item: &&Named| {
                    !has(&item.value.expr, |part| {
                        is_aggregate(part) || is_window(part)
                    })
                };
                grouping.keys.extend(
                    items
                        .iter()
                        .filter(is_key)
                        .map(|item| item.value.clone())
                        .unique_by(|key| key.expr.clone()),
                );
                return Ok(Grouping {
                    written: true,
                    ..grouping
                });
            }
            GroupByExpr::All(_) => return plan_err!("GROUP BY ALL cannot have ROLLUP or CUBE"),
        };
        grouping.written = !parts.is_empty();
        for modifier in modifiers {
            let each = parts.iter().map(|part| vec![part.clone()]).collect();
            parts = vec![match modifier {
                GroupByWithModifier::Rollup => ast::Expr::Rollup(each),
                GroupByWithModifier::Cube => ast::Expr::Cube(each),
                GroupByWithModifier::GroupingSets(sets) => {
                    self.places(&mut grouping, parts, items)?;
                    sets
                }
                GroupByWithModifier::Totals => return plan_err!("WITH TOTALS is not Spark SQL"),
            }];
        }
        let has_sets = parts.iter().any(|part| {
            matches!(
                part,
                ast::Expr::Rollup(_) | ast::Expr::Cube(_) | ast::Expr::GroupingSets(_)
            )
        });
        let mut sets = vec![Vec::new()];
        for part in parts {
            let choices = self.sets(&mut grouping, part, items)?;
            sets = sets
                .into_iter()
                .cartesian_product(choices)
                .map(|(a, b)| [a, b].concat())
                .take(MAX_SETS + 1)
                .collect();
        }
        if has_sets && (sets.len() > MAX_SETS || grouping.keys.len() > 31) {
            return plan_err!(
                "GROUP BY can have at most {MAX_SETS} grouping sets, of at most 31 keys"
            );
        }
        grouping.sets = (has_sets && !grouping.keys.is_empty()).then_some(sets);
        Ok(grouping)
    }

    fn sets(
        &mut self,
        grouping: &mut Grouping,
        part: ast::Expr,
        items: &[Named],
    ) -> Result<Vec<Vec<usize>>> {
        let mut lists = |lists: Vec<Vec<ast::Expr>>| {
            lists
                .into_iter()
                .map(|list| self.places(grouping, list, items))
                .collect::<Result<Vec<_>>>()
        };
        Ok(match part {
            ast::Expr::GroupingSets(sets) => lists(sets)?,
            ast::Expr::Rollup(levels) => {
                let levels = lists(levels)?;
                (0..=levels.len())
                    .rev()
                    .map(|depth| levels[..depth].concat())
                    .collect()
            }
            ast::Expr::Cube(sides) => lists(sides)?
                .into_iter()
                .powerset()
                .take(MAX_SETS + 1)
                .map(|chosen| chosen.concat())
                .collect(),
            ast::Expr::Tuple(keys) => lists(vec![keys])?,
            key => lists(vec![vec![key]])?,
        })
    }

    fn places(
        &mut self,
        grouping: &mut Grouping,
        keys: Vec<ast::Expr>,
        items: &[Named],
    ) -> Result<Vec<usize>> {
        let place = |written| {
            let key = self.item_or_expression(written, items)?;
            Ok(grouping.place(self.check_plain("GROUP BY", key)?))
        };
        keys.into_iter().map(place).collect()
    }
}

impl Planner<'_> {
    /// Groups `table`, and rewrites `exprs` in terms of the result. They may use the
    /// columns in `later`, which do not exist yet.
    pub(super) fn aggregate(
        &mut self,
        table: &Table,
        grouping: Grouping,
        exprs: &mut [&mut Expr],
        later: &[String],
    ) -> Result<LogicalPlan> {
        let (mut columns, mut computed) = (Vec::new(), Vec::new());
        for key in &grouping.keys {
            check_comparable("GROUP BY", &key.data_type)?;
            columns.push(match normalized(key.clone()).expr {
                column @ Expr::Column(_) => column,
                expr => {
                    let name = self.unique("__key");
                    computed.push(expr.alias(&name));
                    ident(name)
                }
            });
        }
        let key_column = |part: &Expr| {
            let place = grouping
                .keys
                .iter()
                .position(|key| key.expr == *part && part.as_literal().is_none())?;
            Some(columns[place].clone())
        };
        // Spark gives no row for the empty grouping set when there are no rows at all.
        let has_total = grouping.sets.iter().flatten().any(Vec::is_empty);
        let mut row_count = (has_total || columns.is_empty())
            .then(|| call("count", [Value::literal(1)]))
            .transpose()?;
        let wanted = exprs.iter().all(|expr| !has(expr, is_aggregate)) || has_total;
        let counted = row_count
            .iter_mut()
            .filter(|_| wanted)
            .map(|count| &mut count.expr);
        let mut aggregates = lift(
            exprs.iter_mut().map(|expr| &mut **expr).chain(counted),
            &self.unique("__aggregate"),
            is_aggregate,
        )?;
        for aggregate in &mut aggregates {
            let Expr::Alias(alias) = aggregate else {
                continue;
            };
            let Expr::AggregateFunction(call) = alias.expr.as_mut() else {
                continue;
            };
            match call.func.name() {
                "grouping" if grouping.sets.is_none() => {
                    return plan_err!("`grouping` needs ROLLUP, CUBE or GROUPING SETS");
                }
                "grouping" if call.params.args.is_empty() => call.params.args = columns.clone(),
                "grouping" => match call.params.args.iter().map(key_column).collect() {
                    Some(keys) => call.params.args = keys,
                    None => {
                        return plan_err!("`grouping` can take only what the rows are grouped by");
                    }
                },
                "array_agg" | "first_value" | "last_value" if call.params.order_by.is_empty() => {
                    call.params.order_by = table.order.clone()
                }
                _ => {}
            }
        }
        let keys = match &grouping.sets {
            Some(sets) => {
                let set = |places: &Vec<usize>| {
                    places
                        .iter()
                        .unique()
                        .map(|place| columns[*place].clone())
                        .collect()
                };
                vec![Expr::GroupingSet(GroupingSet::GroupingSets(
                    sets.iter().map(set).collect(),
                ))]
            }
            None => columns.clone(),
        };
        let input = self.attach(
            table.plan.clone(),
            computed.iter_mut().chain(&mut aggregates),
        )?;
        let input = if computed.is_empty() {
            input
        } else {
            extended(input, computed)?
        };
        let mut plan = LogicalPlanBuilder::from(input).aggregate(keys, aggregates)?;
        if let Some(count) = row_count.filter(|_| has_total) {
            plan = plan.filter(count.expr.gt(lit(0_i64)))?;
        }
        let plan = plan.build()?;
        for expr in exprs {
            // A constant is a key only where it stands alone, and not where it is an argument.
            if let Some(place) = grouping.keys.iter().position(|key| key.expr == **expr) {
                **expr = columns[place].clone();
            }
            replace(expr, key_column)?;
            let stray = expr
                .column_refs()
                .into_iter()
                .filter(|column| !plan.schema().has_column(column) && !later.contains(&column.name))
                .min();
            if let Some(stray) = stray {
                let known = table
                    .columns
                    .iter()
                    .find(|column| column.value.expr.column_refs().contains(stray));
                let name = known.map_or(stray.name(), |column| &column.name);
                return plan_err!(
                    "`{name}` is neither grouped by nor inside an aggregate\nhint: add it to GROUP BY, or write any_value({name})"
                );
            }
        }
        Ok(plan)
    }
}
