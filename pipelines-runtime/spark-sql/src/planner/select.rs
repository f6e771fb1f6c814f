//! One SELECT, clause by clause.

use std::mem::take;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::Expr;
use sqlparser::ast::{
    self, Distinct, OrderBy, OrderByExpr, OrderByKind, SelectItem, SelectItemQualifiedWildcardKind,
};

use super::Planner;
use super::binder::Binder;
use super::generators::{Generated, generator_call};
use super::names::output_name;
use super::output::finish;
use super::table::{Named, Reach, Table};
use crate::error::Locate;
use crate::lift::{has, is_aggregate, is_window, lift_windows};

impl Planner<'_> {
    pub(super) fn select(
        &mut self,
        select: ast::Select,
        order_by: Option<OrderBy>,
    ) -> Result<Table> {
        let span = select.select_token.0.span;
        self.clauses(select, order_by).at(span)
    }

    fn clauses(&mut self, mut select: ast::Select, order_by: Option<OrderBy>) -> Result<Table> {
        if select.top.is_some()
            || select.into.is_some()
            || matches!(select.distinct, Some(Distinct::On(_)))
        {
            return plan_err!(
                "TOP, INTO and DISTINCT ON are not Spark SQL\nhint: use LIMIT, or QUALIFY with row_number()"
            );
        }
        let mut table = self.from(take(&mut select.from))?;
        for view in take(&mut select.lateral_views) {
            table = self.lateral_view(table, view)?;
        }
        if let Some(written) = select.selection.take() {
            let mut binder = self.binder(&table);
            let test = binder.bind_condition("WHERE", written)?;
            let test = binder.check_plain("WHERE", test)?;
            table.plan = self.filter(table.plan, test.expr)?;
        }
        table = self.time_window(table, &mut select)?;

        let mut binder = self.binder(&table);
        binder.windows = &select.named_window;
        let (mut items, mut generated) = binder.items(select.projection)?;
        let grouping = binder.grouping(select.group_by, &items)?;
        // From here on, an alias hides every column but those that rows are grouped by.
        binder.aliases = items.clone();
        binder.aliases.retain(|item| {
            !table
                .columns
                .iter()
                .any(|column| column.is_called(&item.name) && grouping.has_key(&column.value))
        });
        binder.aliases_first = true;
        let mut having = select
            .having
            .map(|written| binder.bind_condition("HAVING", written))
            .transpose()?;

        binder.aliases_first = !grouping.is_empty();
        let mut qualify = select
            .qualify
            .map(|written| binder.bind_condition("QUALIFY", written))
            .transpose()?;
        let mut order = binder.order(
            order_by.or(partition_order(select.sort_by, select.cluster_by)),
            &items,
        )?;
        if having
            .as_ref()
            .is_some_and(|test| has(&test.expr, is_window))
        {
            return plan_err!("HAVING cannot have a window function\nhint: use QUALIFY");
        }

        items.extend(
            table
                .columns
                .iter()
                .filter(|column| column.reach == Reach::Carried)
                .cloned(),
        );
        let later: Vec<_> = generated
            .iter()
            .map(|generated| generated.column.clone())
            .collect();
        let mut exprs: Vec<&mut Expr> = items.iter_mut().map(|item| &mut item.value.expr).collect();
        exprs.extend(order.iter_mut().map(|key| &mut key.expr));
        exprs.extend(qualify.iter_mut().map(|test| &mut test.expr));
        exprs.extend(
            generated
                .iter_mut()
                .map(|generated| &mut generated.rows.expr),
        );
        let mut plan = table.plan.clone();
        if !grouping.is_empty()
            || having.is_some()
            || exprs.iter().any(|expr| has(expr, is_aggregate))
        {
            let mut all: Vec<&mut Expr> = exprs
                .iter_mut()
                .map(|expr| &mut **expr)
                .chain(having.iter_mut().map(|test| &mut test.expr))
                .collect();
            plan = self.aggregate(&table, grouping, &mut all, &later)?;
        }
        if let Some(test) = having {
            plan = self.filter(plan, test.expr)?;
        }
        plan = self.attach(plan, exprs.iter_mut().map(|expr| &mut **expr))?;
        plan = lift_windows(plan, &mut exprs, &self.unique("__window"))?;
        if let Some(test) = qualify {
            plan = self.filter(plan, test.expr)?;
        }
        for generated in generated {
            plan = generated.unnest(plan)?;
        }
        finish(
            plan,
            items,
            order,
            select.distinct == Some(Distinct::Distinct),
        )
    }

    /// ORDER BY after a set operation or a query in brackets.
    pub(super) fn ordered(&mut self, table: Table, order_by: Option<OrderBy>) -> Result<Table> {
        if order_by.is_none() {
            return Ok(table);
        }
        let items: Vec<_> = table.visible().cloned().collect();
        let mut order = self.binder(&table).order(order_by, &items)?;
        if order
            .iter()
            .any(|key| has(&key.expr, |part| is_aggregate(part) || is_window(part)))
        {
            return plan_err!("this ORDER BY cannot have an aggregate or a window function");
        }
        let plan = self.attach(table.plan, order.iter_mut().map(|key| &mut key.expr))?;
        finish(plan, items, order, false)
    }
}

/// SORT BY and CLUSTER BY ask for an order within each partition, which one overall order gives.
fn partition_order(mut keys: Vec<OrderByExpr>, cluster_by: Vec<ast::Expr>) -> Option<OrderBy> {
    keys.extend(cluster_by.into_iter().map(|expr| OrderByExpr {
        expr,
        options: Default::default(),
        with_fill: None,
    }));
    (!keys.is_empty()).then_some(OrderBy {
        kind: OrderByKind::Expressions(keys),
        interpolate: None,
    })
}

impl Binder<'_, '_> {
    /// Binds the select list, in which each item can use the aliases before it.
    fn items(&mut self, written: Vec<SelectItem>) -> Result<(Vec<Named>, Vec<Generated>)> {
        let (mut items, mut generated) = (Vec::new(), Vec::new());
        if written.is_empty() {
            items = self.star(None, &Default::default())?;
        }
        for item in written {
            let (expr, aliases) = match item {
                SelectItem::UnnamedExpr(expr) => (expr, Vec::new()),
                SelectItem::ExprWithAlias { expr, alias } => (expr, vec![alias]),
                SelectItem::ExprWithAliases { expr, aliases } => (expr, aliases),
                SelectItem::Wildcard(options) => {
                    items.extend(self.star(None, &options)?);
                    continue;
                }
                SelectItem::QualifiedWildcard(
                    SelectItemQualifiedWildcardKind::ObjectName(prefix),
                    options,
                ) => {
                    items.extend(self.star(Some(&prefix), &options)?);
                    continue;
                }
                other => return plan_err!("`{other}` is not supported here"),
            };
            let named = if let Some((name, args)) = generator_call(&expr) {
                let (generator, columns) = self.generator(&name, args, &aliases, false)?;
                generated.push(generator);
                columns
            } else if aliases.len() > 1 {
                return plan_err!("only a function that makes rows can have several aliases")
                    .at(aliases[0].span);
            } else {
                let name = aliases
                    .first()
                    .map_or_else(|| output_name(&expr), |alias| alias.value.clone());
                vec![Named::new(name, self.bind(expr)?)]
            };
            self.aliases
                .extend(named.iter().filter(|_| !aliases.is_empty()).cloned());
            items.extend(named);
        }
        if items.is_empty() {
            return plan_err!("this SELECT has no columns");
        }
        Ok((items, generated))
    }
}
