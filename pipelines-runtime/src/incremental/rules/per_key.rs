//! Windows, and the first rows of each key. The same rows always give the same output, so these need
//! no stage: the changed keys' rows are read once, and give the output before and after.

use datafusion::logical_expr::Expr;

use crate::error::Result;
use crate::incremental::delta::Delta;
use crate::incremental::node::Node;
use crate::incremental::state::{KeySet, Refresher, Version};

pub(super) async fn delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    keys: &[Expr],
    mut input: Delta,
) -> Result<Delta> {
    let changed = KeySet::of(&refresher.run.executor, input.touched()?, keys).await?;
    let before = refresher
        .lookup(&node.inputs[0], Version::Before, keys, &changed)
        .await?;
    let executor = &refresher.run.executor;
    let before = executor.materialize(&before).await?;
    input.added.push(before.clone());
    if !input.removed.is_empty() {
        input = input.settled(executor).await?;
    }
    let after = input.through(|rows| node.over([rows]))?;
    Delta {
        added: after.added,
        removed: vec![node.over([before])?],
    }
    .settled(executor)
    .await
}
