//! WITH RECURSIVE. A hidden column counts the steps, so that a query that never ends fails instead.

use std::sync::Arc;

use datafusion::common::{Result, TableReference, exec_err, plan_err};
use datafusion::datasource::cte_worktable::CteWorkTable;
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::LogicalPlanBuilder;
use itertools::Itertools;
use sqlparser::ast::{self, SetExpr, SetOperator, SetQuantifier, TableAlias};

use super::table::{Named, Reach, Table};
use super::{Cte, Planner};
use crate::kernel::{kernel, opaque};
use crate::types::coercion::comparable;
use crate::types::{same_name, type_name};
use crate::value::Value;

const MAX_STEPS: i64 = 100;

impl Planner<'_> {
    /// A CTE that may read itself.
    pub(super) fn recursive_cte(&mut self, query: ast::Query, alias: &TableAlias) -> Result<Table> {
        let name = &alias.name.value;
        let mut own_reads = 0;
        let _ = ast::visit_relations(&query, |relation| {
            own_reads += usize::from(same_name(&super::name_parts(relation).join("."), name));
            std::ops::ControlFlow::<()>::Continue(())
        });
        if own_reads == 0 {
            return self.query(query)?.with_column_names(alias);
        }
        let is_plain = own_reads == 1
            && query.with.is_none()
            && query.order_by.is_none()
            && query.limit_clause.is_none();
        let (
            true,
            SetExpr::SetOperation {
                left,
                op: SetOperator::Union,
                set_quantifier: SetQuantifier::All,
                right,
            },
        ) = (is_plain, *query.body)
        else {
            return plan_err!(
                "`{name}` must be a start, UNION ALL, and a step that reads `{name}` once"
            );
        };
        let start = self.set_expression(*left)?.with_column_names(alias)?;
        // The step's rows have the start's schema, which must therefore allow NULL.
        let mut columns = start
            .visible()
            .map(|column| Named::new(&column.name, opaque(column.value.clone())))
            .collect_vec();
        columns.push(Named {
            reach: Reach::Carried,
            ..Named::new(self.unique("__step"), opaque(Value::literal(1_i64)))
        });
        // The alias keeps DataFusion from pruning columns that only the next step reads.
        let start = self.alias(Table::project(start.plan, columns)?, None, Vec::new())?;
        let start = Table::project(start.plan, start.columns)?;

        let work_name = self.unique(name);
        let work = CteWorkTable::new(&work_name, Arc::clone(start.plan.schema().inner()));
        let scan = LogicalPlanBuilder::scan(
            TableReference::bare(work_name.as_str()),
            provider_as_source(Arc::new(work)),
            None,
        )?;
        let mut table = Table::of(scan.build()?);
        table
            .columns
            .iter_mut()
            .zip(&start.columns)
            .for_each(|(ours, like)| (ours.name, ours.reach) = (like.name.clone(), like.reach));
        self.ctes.push(Cte {
            name: name.clone(),
            table,
            uses: 0,
        });
        let step = self.set_expression(*right)?;
        self.ctes.pop();

        let step = like_start(step, &start)?;
        let mut all =
            start.map_plan(|plan| plan.to_recursive_query(work_name, step.plan, false))?;
        all.columns.pop();
        Ok(all)
    }
}

fn like_start(step: Table, start: &Table) -> Result<Table> {
    let count = step
        .columns
        .iter()
        .find(|column| column.reach == Reach::Carried);
    let Some(count) = count.filter(|_| step.visible().count() == start.visible().count()) else {
        return plan_err!(
            "the step of a recursive query must read it in its FROM, and have as many columns as the start"
        );
    };
    let mut values = Vec::new();
    for (ours, first) in step.visible().zip(start.visible()) {
        let (from, to) = (&ours.value.data_type, &first.value.data_type);
        if comparable(from, to).as_ref() != Some(to) {
            return plan_err!(
                "`{}` starts as {} but goes on as {}\nhint: CAST the start",
                first.name,
                type_name(to),
                type_name(from)
            );
        }
        values.push(opaque(ours.value.clone().cast(to)?));
    }
    values.push(
        kernel("next_step", vec![count.value.clone()]).rows(|r| match r.int(0) {
            MAX_STEPS.. => exec_err!("a recursive query went on for more than {MAX_STEPS} steps"),
            steps => Ok(steps + 1),
        }),
    );
    Table::project(
        step.plan,
        start
            .columns
            .iter()
            .zip(values)
            .map(|(first, value)| Named::new(&first.name, value))
            .collect(),
    )
}
