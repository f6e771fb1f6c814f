//! UNION, INTERSECT and EXCEPT.

use datafusion::common::{Result, plan_err};
use datafusion::functions_window::row_number::row_number;
use datafusion::logical_expr::{Expr, ExprFunctionExt, LogicalPlanBuilder};
use sqlparser::ast::{SetExpr, SetOperator, SetQuantifier};

use super::Planner;
use super::table::{Named, Table};
use crate::builtins::comparison::{check_comparable, normalized};
use crate::types::coercion::{common, comparable};
use crate::value::merged_units;

impl Planner<'_> {
    pub(super) fn set_expression(&mut self, written: SetExpr) -> Result<Table> {
        match written {
            SetExpr::Select(select) => self.select(*select, None),
            SetExpr::Query(query) => self.query(*query),
            SetExpr::Values(values) => self.values(values),
            SetExpr::SetOperation {
                left,
                op,
                set_quantifier,
                right,
            } => {
                let all = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    other => return plan_err!("{op} {other} is not Spark SQL"),
                };
                let (left, right) = (self.set_expression(*left)?, self.set_expression(*right)?);
                self.set_operation(op, all, left, right)
            }
            _ => plan_err!("only a query can be used here"),
        }
    }

    fn set_operation(
        &mut self,
        operator: SetOperator,
        all: bool,
        left: Table,
        right: Table,
    ) -> Result<Table> {
        let (left, right) = align(
            &operator.to_string(),
            left,
            right,
            operator != SetOperator::Union || !all,
        )?;
        if operator == SetOperator::Union {
            let both = left.map_plan(|plan| plan.union(right.plan))?;
            return if all {
                Ok(both)
            } else {
                both.map_plan(LogicalPlanBuilder::distinct)
            };
        }
        let (left, right) = (self.comparand(left, all)?, self.comparand(right, all)?);
        let join = if operator == SetOperator::Intersect {
            LogicalPlanBuilder::intersect
        } else {
            LogicalPlanBuilder::except
        };
        Table::project(join(left.plan, right.plan, all)?, left.columns)
    }

    /// With ALL, rows are numbered: a third copy is in the other side only if that has three too.
    fn comparand(&mut self, mut table: Table, all: bool) -> Result<Table> {
        if all {
            let copy = row_number()
                .partition_by(
                    table
                        .plan
                        .schema()
                        .columns()
                        .into_iter()
                        .map(Expr::Column)
                        .collect(),
                )
                .build()?;
            table = table.map_plan(|plan| plan.window([copy.alias("__copy")]))?;
        }
        self.alias(table, None, Vec::new())
    }
}

/// Gives both sides the left one's names, and the types that they meet in.
pub(super) fn align(
    place: &str,
    left: Table,
    right: Table,
    compares: bool,
) -> Result<(Table, Table)> {
    let widths = (left.visible().count(), right.visible().count());
    if widths.0 != widths.1 {
        return plan_err!(
            "the sides of {place} have {} and {} columns",
            widths.0,
            widths.1
        );
    }
    let mut sides = [Vec::new(), Vec::new()];
    for (ours, theirs) in left.visible().zip(right.visible()) {
        let values = [&ours.value, &theirs.value];
        let to = common(
            &format!("the column `{}` of {place}", ours.name),
            values.map(|value| &value.data_type),
            comparable,
        )?;
        if compares {
            check_comparable(place, &to)?;
        }
        for (side, value) in sides.iter_mut().zip(values) {
            let value = value.clone().cast(&to)?.with_units(merged_units(values));
            side.push(Named::new(
                &ours.name,
                if compares { normalized(value) } else { value },
            ));
        }
    }
    let [ours, theirs] = sides;
    Ok((
        Table::project(left.plan, ours)?,
        Table::project(right.plan, theirs)?,
    ))
}
