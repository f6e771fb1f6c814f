//! A plan together with the columns that SQL can name in it.

use std::collections::HashSet;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan, LogicalPlanBuilder, ident};
use itertools::Itertools;
use sqlparser::ast::TableAlias;

use crate::error::Locate;
use crate::lift::replace;
use crate::types::same_name;
use crate::value::Value;

#[derive(Clone)]
pub(crate) struct Table {
    pub plan: LogicalPlan,
    pub columns: Vec<Named>,
    /// What the rows were last sorted by. Aggregates such as `collect_list` follow it.
    pub order: Vec<Sort>,
}

#[derive(Clone)]
pub(crate) struct Named {
    /// The table's alias, or the parts of its name.
    pub qualifier: Vec<String>,
    pub name: String,
    /// An expression over the plan's columns, and mostly just one of them.
    pub value: Value,
    pub reach: Reach,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    Always,
    /// One side's key of a USING join, which `t.key` and `t.*` still give.
    Qualified,
    /// `_metadata`, which no `*` gives.
    ByName,
    /// The step count of a recursive query, which every SELECT hands on unseen.
    Carried,
}

impl Named {
    pub fn new(name: impl Into<String>, value: Value) -> Self {
        Self {
            qualifier: Vec::new(),
            name: name.into(),
            value,
            reach: Reach::Always,
        }
    }

    pub fn is_called(&self, name: &str) -> bool {
        same_name(&self.name, name)
    }

    /// Whether `qualifier` is the end of this column's, or the other way round: a table that is
    /// read as `orders` is `sales.orders` too.
    pub fn belongs_to(&self, qualifier: &[String]) -> bool {
        let mut pairs = self.qualifier.iter().rev().zip(qualifier.iter().rev());
        !self.qualifier.is_empty() && pairs.all(|(ours, theirs)| same_name(ours, theirs))
    }
}

impl Table {
    pub fn of(plan: LogicalPlan) -> Self {
        let columns = plan.schema().iter().map(|(qualifier, field)| Named {
            qualifier: qualifier.map(|table| table.to_vec()).unwrap_or_default(),
            ..Named::new(
                field.name(),
                Value::adopt((qualifier, field).into(), field.data_type()),
            )
        });
        Self {
            columns: columns.collect(),
            plan,
            order: Vec::new(),
        }
    }

    pub fn one_row() -> Self {
        Self::of(LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: true,
            schema: datafusion::common::DFSchema::empty().into(),
        }))
    }

    /// Computes `columns` from `plan`, so that each is a plain column under a name of its own.
    pub fn project(plan: LogicalPlan, mut columns: Vec<Named>) -> Result<Self> {
        let (mut taken, mut exprs) = (HashSet::new(), Vec::new());
        for column in &mut columns {
            let mut name = column.name.clone();
            while !taken.insert(name.clone()) {
                name = format!("{name}:{}", exprs.len());
            }
            exprs.push(aliased(
                std::mem::replace(&mut column.value.expr, ident(&name)),
                name,
            ));
        }
        let unchanged = plan
            .schema()
            .columns()
            .into_iter()
            .map(Expr::Column)
            .eq(exprs.iter().cloned());
        let plan = if unchanged {
            plan
        } else {
            projection(plan, exprs)?
        };
        Ok(Self {
            plan,
            columns,
            order: Vec::new(),
        })
    }

    pub fn map_plan(
        self,
        change: impl FnOnce(LogicalPlanBuilder) -> Result<LogicalPlanBuilder>,
    ) -> Result<Self> {
        Ok(Self {
            plan: change(self.plan.into())?.build()?,
            ..self
        })
    }

    /// What `*` gives.
    pub fn visible(&self) -> impl Iterator<Item = &Named> {
        self.columns
            .iter()
            .filter(|column| column.reach == Reach::Always)
    }

    /// Gives the plan's columns the qualifier `unique`, and those that SQL sees the qualifier `written`.
    pub fn with_alias(self, unique: &str, written: &[String]) -> Result<Self> {
        let before = self.plan.schema().columns();
        let mut table =
            self.map_plan(|plan| plan.alias(datafusion::common::TableReference::bare(unique)))?;
        let renamed: std::collections::HashMap<_, _> = before
            .into_iter()
            .zip(table.plan.schema().columns())
            .collect();
        let exprs = table
            .columns
            .iter_mut()
            .map(|column| &mut column.value.expr);
        for expr in exprs.chain(table.order.iter_mut().map(|key| &mut key.expr)) {
            replace(expr, |part| {
                renamed.get(part.try_as_col()?).cloned().map(Expr::Column)
            })?;
        }
        table
            .columns
            .retain(|column| column.reach != Reach::Qualified);
        table
            .columns
            .iter_mut()
            .for_each(|column| column.qualifier = written.to_vec());
        Ok(table)
    }

    /// Applies the `(a, b)` of `t(a, b)`, if there is one.
    pub fn with_column_names(mut self, alias: &TableAlias) -> Result<Self> {
        let (given, count) = (alias.columns.len(), self.visible().count());
        if given != 0 && given != count {
            return plan_err!(
                "`{}` has {count} columns, but {given} names",
                alias.name.value
            )
            .at(alias.name.span);
        }
        let visible = self
            .columns
            .iter_mut()
            .filter(|column| column.reach == Reach::Always);
        visible
            .zip(&alias.columns)
            .for_each(|(column, written)| column.name = written.name.value.clone());
        Ok(self)
    }

    /// The plan of a whole query, with exactly its columns under their names.
    pub fn into_output(self) -> Result<LogicalPlan> {
        let columns = self.visible().cloned().collect_vec();
        if columns.iter().map(|column| &column.name).all_unique() {
            return Ok(Self::project(self.plan, columns)?.plan);
        }
        // Columns of one name can stand side by side only under different qualifiers.
        let qualified = |(index, column): (usize, Named)| {
            column
                .value
                .expr
                .alias_qualified(Some(format!("_{index}")), column.name)
        };
        projection(
            self.plan,
            columns.into_iter().enumerate().map(qualified).collect(),
        )
    }
}

fn aliased(expr: Expr, name: String) -> Expr {
    if expr == ident(&name) {
        expr
    } else {
        expr.alias(name)
    }
}

pub(super) fn projection(plan: LogicalPlan, exprs: Vec<Expr>) -> Result<LogicalPlan> {
    datafusion::logical_expr::Projection::try_new(exprs, plan.into()).map(LogicalPlan::Projection)
}

/// All of a plan's columns, and then `more`.
pub(super) fn extended(
    plan: LogicalPlan,
    more: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let exprs = plan
        .schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .chain(more)
        .collect();
    projection(plan, exprs)
}
