//! How each operator's output changes when its inputs do.

pub(super) mod aggregate;
pub(super) mod join;
mod per_key;
pub(super) mod scan;

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::delta::Delta;
use super::node::{Node, Rule};
use super::state::Refresher;
use crate::error::Result;
use crate::plans::aggregate::plain_keys;
use crate::plans::shaped_as;

impl Refresher<'_, '_> {
    /// Asked once for each node, since it also brings the node's stage up to date.
    pub fn delta<'s>(&'s mut self, node: &'s Node) -> BoxFuture<'s, Result<Delta>> {
        async move {
            let mut inputs = Vec::new();
            for input in &node.inputs {
                let delta = self.delta(input).await?;
                // The other rules read a delta more than once.
                let is_read_once = matches!(node.rule, Rule::RowWise | Rule::Union);
                inputs.push(if is_read_once {
                    delta
                } else {
                    delta.settled(&self.run.executor).await?
                });
            }
            match &node.rule {
                Rule::Table(name) => scan::netted_delta(self, node, name).await,
                Rule::Fixed => Ok(Delta::default()),
                _ if inputs.iter().all(Delta::is_empty) => Ok(Delta::default()),
                Rule::RowWise => inputs.remove(0).through(|rows| node.over([rows])),
                Rule::Union => inputs
                    .into_iter()
                    .try_fold(Delta::default(), |mut all, delta| {
                        all.extend(delta.through(|rows| shaped_as(rows, node.plan.schema()))?);
                        Ok(all)
                    }),
                Rule::Join => join::delta(self, node, inputs).await,
                Rule::PerKey(keys) => per_key::delta(self, node, keys, inputs.remove(0)).await,
                Rule::Aggregate(stage, merging) => {
                    aggregate::delta(self, node, stage, merging, inputs.remove(0)).await
                }
            }
        }
        .boxed()
    }
}

/// The name of an operator that has no keys to narrow its work down by.
pub(super) fn redoes_everything(
    node: &Node,
    only_appends: bool,
    has_changed: &dyn Fn(&Node) -> bool,
) -> Option<&'static str> {
    match (&node.plan, &node.rule) {
        (LogicalPlan::Join(join), _) if join::keys(join).is_none() => {
            let is_linear = join.join_type != datafusion::logical_expr::JoinType::Full;
            let looked_up = if is_linear {
                &node.inputs[1 - join::driving_side(join.join_type)]
            } else {
                node
            };
            has_changed(looked_up).then_some("a join without equal keys")
        }
        (LogicalPlan::Aggregate(operator), Rule::Aggregate(_, merging)) => {
            let is_whole = !merging.can_follow(!only_appends) && plain_keys(operator).is_empty();
            (is_whole && has_changed(node)).then_some("a total that cannot be added to")
        }
        _ => None,
    }
}
