//! Counts the rows of a stream that found no match in a table that it is joined to. The row that they
//! lack may only be late, and it will never reach them.

use datafusion::common::{Column, JoinType, NullEquality};
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, LogicalPlan, LogicalPlanBuilder};
use itertools::Itertools;

use super::{FlowRun, Unmatched};
use crate::error::{FaultKind, Result};
use crate::sources::{Input, visit};

/// The stream's rows that `join` has no partner for, and the tables on its other side.
fn without_partner(join: &Join, above: Option<&Expr>) -> Option<Result<(LogicalPlan, String)>> {
    let (stream, other) = match (Input::any_stream_in(&join.left), join.join_type) {
        (true, JoinType::Inner | JoinType::Left) => (&join.left, &join.right),
        (false, JoinType::Inner | JoinType::Right) if Input::any_stream_in(&join.right) => {
            (&join.right, &join.left)
        }
        _ => return None,
    };
    let tables = Input::all_in(other)
        .iter()
        .map(|input| input.source.to_string())
        .unique()
        .join(", ");
    let operator = match join.null_equality {
        NullEquality::NullEqualsNull => datafusion::logical_expr::Operator::IsNotDistinctFrom,
        NullEquality::NullEqualsNothing => datafusion::logical_expr::Operator::Eq,
    };
    let keys = join.on.iter().map(|(left, right)| {
        datafusion::logical_expr::binary_expr(left.clone(), operator, right.clone())
    });
    // Tables that are only listed are joined by the WHERE above them.
    let condition = conjunction(keys.chain(join.filter.clone())).or(above.cloned())?;
    let no_keys = (Vec::<Column>::new(), Vec::<Column>::new());
    let lonely = LogicalPlanBuilder::from(stream.clone()).join(
        LogicalPlan::clone(other),
        JoinType::LeftAnti,
        no_keys,
        Some(condition),
    );
    (!tables.is_empty()).then(|| Ok((lonely?.build()?, tables)))
}

impl FlowRun<'_> {
    pub(super) async fn count_unmatched(&mut self) -> Result<()> {
        let mut joins = Vec::new();
        visit(&self.planned.plan, |node| match node {
            LogicalPlan::Join(join) => joins.extend(without_partner(join, None)),
            LogicalPlan::Filter(filter)
                if let LogicalPlan::Join(join) = &*filter.input
                    && join.on.is_empty()
                    && join.filter.is_none() =>
            {
                joins.extend(without_partner(join, Some(&filter.predicate)))
            }
            _ => {}
        });
        for join in joins.into_iter().rev() {
            let (rows, table) = join?;
            match self.executor.count(self.binding.bind(&rows).await?).await {
                Ok(rows) => self.tally.add_unmatched(Unmatched { table, rows }),
                // This looks at rows that the query may have filtered out before it joined them.
                Err(fault) if fault.kind == FaultKind::Data => {
                    self.attempt.project.warn(fault.first().about(format!(
                        "the rows with no match in {table} were not counted"
                    )))
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(())
    }
}
