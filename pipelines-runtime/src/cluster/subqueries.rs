//! A subquery that stands for one value runs first, as a job of its own, since tasks share nothing.

use datafusion::common::ScalarValue;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::{Expr, LogicalPlan, Subquery, lit};
use pipelines_core::Diagnostic;

use crate::error::{Fault, FaultKind, Result};
use crate::execute::Ran;
use crate::sources::visit;

/// One that has no other inside it.
fn innermost(plan: &LogicalPlan) -> Option<Subquery> {
    let mut last = None;
    visit(plan, |node| {
        if let LogicalPlan::Subquery(subquery) = node {
            last = Some(subquery.clone());
        }
    });
    last
}

/// `answer` must allow no more than one row. Gives the misfits that the subqueries met, too.
pub(super) async fn with_subqueries_answered<F: Future<Output = Result<Ran>>>(
    mut plan: LogicalPlan,
    answer: impl Fn(LogicalPlan) -> F,
) -> Result<(LogicalPlan, u64)> {
    let mut misfits = 0;
    while let Some(Subquery { subquery, .. }) = innermost(&plan) {
        let ran = answer(LogicalPlan::clone(&subquery))
            .await
            .map_err(|fault| match fault.kind {
                FaultKind::TooLarge => Fault::data(Diagnostic::new(
                    "a subquery that stands for a value returned more than one row",
                )),
                _ => fault,
            })?;
        let value = match ran.batches.first() {
            Some(row) => ScalarValue::try_from_array(row.column(0), 0)?,
            None => ScalarValue::try_new_null(subquery.schema().field(0).data_type())?,
        };
        let fill = |part: Expr| match &part {
            Expr::ScalarSubquery(other) if other.subquery == subquery => {
                Ok(Transformed::yes(lit(value.clone())))
            }
            _ => Ok(Transformed::no(part)),
        };
        let filled = plan.transform_down_with_subqueries(|node| {
            let names = NamePreserver::new(&node);
            node.map_expressions(|expression| {
                let name = names.save(&expression);
                Ok(expression
                    .transform_down(fill)?
                    .update_data(|filled| name.restore(filled)))
            })
        })?;
        if !filled.transformed {
            return Err(Fault::data(Diagnostic::new(
                "this kind of subquery cannot run on a cluster",
            )));
        }
        (plan, misfits) = (filled.data, misfits + ran.misfits);
    }
    Ok((plan, misfits))
}
