//! Joins, on a condition, on columns of one name, or lateral.

use datafusion::common::{JoinType, Result, plan_err};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, lit};
use itertools::Itertools;
use sqlparser::ast::{JoinConstraint, JoinOperator, Spanned, TableFactor, TableWithJoins};

use super::Planner;
use super::names::name_parts;
use super::outer_references::columns_used;
use super::subquery_joins::needs_join;
use super::table::{Named, Reach, Table};
use crate::builtins::call;
use crate::builtins::comparison::condition;
use crate::error::{Locate, suggestion};
use crate::lift::{has, try_replace};

impl Planner<'_> {
    pub(super) fn from(&mut self, written: Vec<TableWithJoins>) -> Result<Table> {
        let mut so_far: Option<Table> = None;
        for item in written {
            let is_lateral = matches!(
                item.relation,
                TableFactor::Derived { lateral: true, .. } | TableFactor::Function { .. }
            );
            let mut table = match is_lateral {
                true => self.join(
                    so_far.take().unwrap_or_else(Table::one_row),
                    item.relation,
                    JoinType::Inner,
                    JoinConstraint::None,
                )?,
                false => self.factor(item.relation)?,
            };
            for join in item.joins {
                let (kind, constraint) = match join.join_operator {
                    JoinOperator::Join(on)
                    | JoinOperator::Inner(on)
                    | JoinOperator::CrossJoin(on) => (JoinType::Inner, on),
                    JoinOperator::Left(on) | JoinOperator::LeftOuter(on) => (JoinType::Left, on),
                    JoinOperator::Right(on) | JoinOperator::RightOuter(on) => (JoinType::Right, on),
                    JoinOperator::FullOuter(on) => (JoinType::Full, on),
                    JoinOperator::Semi(on) | JoinOperator::LeftSemi(on) => (JoinType::LeftSemi, on),
                    JoinOperator::Anti(on) | JoinOperator::LeftAnti(on) => (JoinType::LeftAnti, on),
                    _ => {
                        return plan_err!("this kind of join is not Spark SQL")
                            .at(join.relation.span());
                    }
                };
                // In Spark a comma binds as tightly as JOIN, so ON can name the tables before it.
                if let Some(earlier) = so_far.take() {
                    table = self.combine(earlier, table, JoinType::Inner, JoinConstraint::None)?;
                }
                table = self.join(table, join.relation, kind, constraint)?;
            }
            so_far = Some(match so_far {
                Some(earlier) => {
                    self.combine(earlier, table, JoinType::Inner, JoinConstraint::None)?
                }
                None => table,
            });
        }
        Ok(so_far.unwrap_or_else(Table::one_row))
    }

    fn join(
        &mut self,
        left: Table,
        right: TableFactor,
        kind: JoinType,
        constraint: JoinConstraint,
    ) -> Result<Table> {
        let right = match right {
            TableFactor::Function {
                name, args, alias, ..
            } => {
                let always = matches!(&constraint, JoinConstraint::None)
                    || matches!(&constraint, JoinConstraint::On(on) if on.to_string() == "true");
                if !always || !matches!(kind, JoinType::Inner | JoinType::Left) {
                    return plan_err!("a lateral function takes an inner or left join without a condition\nhint: use WHERE").at(name.span());
                }
                let aliases = alias
                    .iter()
                    .flat_map(|alias| &alias.columns)
                    .map(|column| column.name.clone())
                    .collect_vec();
                let qualifier = alias.into_iter().map(|alias| alias.name.value).collect();
                return self
                    .generate(
                        left,
                        &name.to_string().to_lowercase(),
                        args,
                        &aliases,
                        qualifier,
                        kind == JoinType::Left,
                    )
                    .at(name.span());
            }
            TableFactor::Derived {
                lateral: true,
                subquery,
                alias,
                sample: None,
            } => {
                self.outer.push(left.clone());
                let table = self.query(*subquery)?;
                self.outer.pop();
                self.alias(table, alias, Vec::new())?
            }
            other => self.factor(other)?,
        };
        self.combine(left, right, kind, constraint)
    }

    fn combine(
        &mut self,
        mut left: Table,
        mut right: Table,
        kind: JoinType,
        constraint: JoinConstraint,
    ) -> Result<Table> {
        let mut dependent = self.dependent(&left.plan, &right.plan);
        let keyed = dependent.push(&right.plan)?;
        let mut tests = dependent.same_keys(&keyed.keys);
        right.plan = keyed.plan;
        if !tests.is_empty() && !matches!(kind, JoinType::Inner | JoinType::Left) {
            return plan_err!("a LATERAL subquery takes an inner or a left join");
        }
        let columns = left.columns.iter().chain(&right.columns).cloned().collect();
        let crossed = LogicalPlanBuilder::from(left.plan.clone())
            .cross_join(right.plan.clone())?
            .build()?;
        let mut both = Table {
            plan: crossed,
            columns,
            order: Vec::new(),
        };
        let mut test = match constraint {
            JoinConstraint::None if kind == JoinType::Inner && tests.is_empty() => return Ok(both),
            JoinConstraint::None => lit(true),
            JoinConstraint::On(written) => {
                let mut binder = self.binder(&both);
                condition("ON", binder.bind_plain("ON", written)?)
                    .at(binder.place)?
                    .expr
            }
            JoinConstraint::Using(names) => {
                let span = names
                    .first()
                    .map_or(sqlparser::tokenizer::Span::empty(), Spanned::span);
                using(
                    &mut both,
                    left.columns.len(),
                    names
                        .iter()
                        .map(|name| name_parts(name).join("."))
                        .collect(),
                    kind,
                )
                .at(span)?
            }
            JoinConstraint::Natural => {
                let shared = left
                    .visible()
                    .filter(|ours| right.visible().any(|theirs| theirs.is_called(&ours.name)));
                using(
                    &mut both,
                    left.columns.len(),
                    shared.map(|column| column.name.clone()).collect(),
                    kind,
                )?
            }
        };
        if kind == JoinType::Inner && has(&test, needs_join) {
            both.plan = self.filter(both.plan, tests.into_iter().fold(test, Expr::and))?;
            return Ok(both);
        }
        // In an outer join, each subquery goes to the side whose columns it uses.
        try_replace(&mut test, |part| {
            let Some(mut part) = needs_join(part).then(|| part.clone()) else {
                return Ok(None);
            };
            let used = columns_used(&part);
            let uses = |side: &Table| {
                used.iter()
                    .any(|column| side.plan.schema().has_column(column))
            };
            let side = match (uses(&left), uses(&right)) {
                (true, true) => {
                    return plan_err!(
                        "a subquery in an outer join's ON can use the columns of only one side"
                    );
                }
                (true, false) => &mut left,
                (false, _) => &mut right,
            };
            side.plan = self.attach(side.plan.clone(), [&mut part])?;
            Ok(Some(part))
        })?;
        tests.push(test);
        both.plan = LogicalPlanBuilder::from(left.plan)
            .join_on(right.plan, kind, tests)?
            .build()?;
        let schema = both.plan.schema().clone();
        both.columns.retain(|column| {
            column
                .value
                .expr
                .column_refs()
                .iter()
                .all(|used| schema.has_column(used))
        });
        Ok(both)
    }
}

/// Puts one column for each key first, and gives the join's condition.
fn using(both: &mut Table, left_width: usize, keys: Vec<String>, kind: JoinType) -> Result<Expr> {
    let (mut merged, mut tests) = (Vec::new(), Vec::new());
    for key in keys {
        let (left, right) = both.columns.split_at_mut(left_width);
        let (left, right) = (
            take_key(left, &key, "left")?,
            take_key(right, &key, "right")?,
        );
        let values = [left.value.clone(), right.value.clone()];
        tests.push(call("=", values.clone())?.expr);
        merged.push(match kind {
            JoinType::Right => Named::new(right.name, right.value),
            JoinType::Full => Named::new(left.name, call("coalesce", values)?),
            _ => Named::new(left.name, left.value),
        });
    }
    both.columns.splice(..0, merged);
    Ok(tests.into_iter().reduce(Expr::and).unwrap_or(lit(true)))
}

fn take_key(columns: &mut [Named], key: &str, side: &str) -> Result<Named> {
    let hint = suggestion(key, columns.iter().map(|column| column.name.as_str()));
    match columns
        .iter_mut()
        .filter(|column| column.reach == Reach::Always && column.is_called(key))
        .at_most_one()
    {
        Ok(Some(column)) => {
            column.reach = Reach::Qualified;
            Ok(column.clone())
        }
        Ok(None) => plan_err!("the {side} side of the join has no column `{key}`{hint}"),
        Err(_) => plan_err!(
            "the {side} side of the join has more than one column `{key}`\nhint: join with ON"
        ),
    }
}
