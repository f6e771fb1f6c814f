//! Moves the aggregates and window functions inside expressions into plan nodes of their own.

use datafusion::common::Result;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};

/// Takes the outermost parts that `wanted` picks out of `exprs`, leaving columns in their place.
/// Returns each distinct part once, aliased as its column: `prefix` and a number.
pub(crate) fn lift<'a>(
    exprs: impl IntoIterator<Item = &'a mut Expr>,
    prefix: &str,
    wanted: impl Fn(&Expr) -> bool,
) -> Result<Vec<Expr>> {
    let mut parts: Vec<Expr> = Vec::new();
    for expr in exprs {
        replace(expr, |part| {
            wanted(part).then(|| {
                let index = parts
                    .iter()
                    .position(|known| known == part)
                    .unwrap_or(parts.len());
                parts.extend((index == parts.len()).then(|| part.clone()));
                ident(format!("{prefix}{index}"))
            })
        })?;
    }
    Ok((parts.into_iter().enumerate())
        .map(|(index, part)| part.alias(format!("{prefix}{index}")))
        .collect())
}

/// Swaps the outermost parts of `expr` for which `substitute` has something.
pub(crate) fn replace(
    expr: &mut Expr,
    mut substitute: impl FnMut(&Expr) -> Option<Expr>,
) -> Result<()> {
    try_replace(expr, |part| Ok(substitute(part)))
}

pub(crate) fn try_replace(
    expr: &mut Expr,
    mut substitute: impl FnMut(&Expr) -> Result<Option<Expr>>,
) -> Result<()> {
    let swap = |part: Expr| {
        Ok(substitute(&part)?.map_or(Transformed::no(part), |new| {
            Transformed::new(new, true, TreeNodeRecursion::Jump)
        }))
    };
    *expr = std::mem::take(expr).transform_down(swap)?.data;
    Ok(())
}

pub(crate) fn has(expr: &Expr, wanted: impl Fn(&Expr) -> bool) -> bool {
    expr.exists(|part| Ok(wanted(part))).unwrap_or(false)
}

pub(crate) fn is_aggregate(expr: &Expr) -> bool {
    matches!(expr, Expr::AggregateFunction(_))
}

pub(crate) fn is_window(expr: &Expr) -> bool {
    matches!(expr, Expr::WindowFunction(_))
}

/// Adds a Window node for each distinct way of partitioning and ordering in `exprs`.
pub(crate) fn lift_windows(
    mut plan: LogicalPlan,
    exprs: &mut [&mut Expr],
    prefix: &str,
) -> Result<LogicalPlan> {
    let keys = |expr: &Expr| match expr.clone().unalias() {
        Expr::WindowFunction(window) => Some((window.params.partition_by, window.params.order_by)),
        _ => None,
    };
    let mut pending = lift(exprs.iter_mut().map(|expr| &mut **expr), prefix, is_window)?;
    while let Some(first) = pending.first().map(keys) {
        let (same, rest): (Vec<_>, Vec<_>) = pending
            .into_iter()
            .partition(|window| keys(window) == first);
        plan = LogicalPlanBuilder::from(plan).window(same)?.build()?;
        pending = rest;
    }
    Ok(plan)
}
