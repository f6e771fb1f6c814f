//! A window function: the partitions that changed are computed again.

use datafusion::logical_expr::{Expr, LogicalPlan, Window};

use crate::error::Result;
use crate::incremental::delta::Delta;
use crate::incremental::node::{Compiled, Node, Rule};
use crate::incremental::stage::Stage;
use crate::incremental::state::Refresher;

/// What every function of the operator is partitioned by.
fn shared_keys(window: &Window) -> Vec<Expr> {
    let partition_by = |function: &Expr| match function.clone().unalias_nested().data {
        Expr::WindowFunction(call) => call.params.partition_by,
        _ => Vec::new(),
    };
    let shared = |a: Vec<Expr>, b: Vec<Expr>| a.into_iter().filter(|key| b.contains(key)).collect();
    window
        .window_expr
        .iter()
        .map(partition_by)
        .reduce(shared)
        .unwrap_or_default()
}

pub fn rule(window: &Window, stage_name: String) -> Compiled<Rule> {
    if shared_keys(window).is_empty() {
        return Ok(Err("a window without PARTITION BY".to_owned()));
    }
    Ok(Stage::new(stage_name, LogicalPlan::Window(window.clone())).map(Rule::Window))
}

pub(super) async fn delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    stage: &Stage,
    input: Delta,
) -> Result<Delta> {
    let LogicalPlan::Window(window) = &node.plan else {
        return Ok(Delta::default());
    };
    let keys = shared_keys(window);
    stage.recompute(refresher, node, &input, &keys, &keys).await
}
