//! Chooses the order of joins, and the side of each that is held in memory.

use datafusion::common::JoinType;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use itertools::Itertools;

use super::Plan;
use super::estimate::{Estimate, place_of};
use super::tree::{JoinTree, column, is_movable};

/// An IN or EXISTS that keeps less than this is applied before the joins beneath it.
const SELECTIVE_SHARE: f64 = 0.5;

#[derive(Debug)]
pub(in crate::plans) struct OrderJoins;

impl PhysicalOptimizerRule for OrderJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        order(plan)
    }

    fn name(&self) -> &str {
        "OrderJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

fn order(plan: Plan) -> Result<Plan> {
    let tree = match plan.downcast_ref::<HashJoinExec>() {
        Some(join) => with_semi_join_inside(join)?,
        None => None,
    };
    if let Some(mut tree) = tree.or_else(|| JoinTree::of(&plan))
        && let Some(estimates) = tree
            .inputs
            .iter()
            .map(Estimate::of)
            .collect::<Option<Vec<_>>>()
    {
        tree.inputs = tree.inputs.into_iter().map(order).try_collect()?;
        if let Some(reordered) = tree.reordered(&estimates, &plan)? {
            return Ok(reordered);
        }
    }
    with_smaller_side_held(
        plan.map_children(|input| order(input).map(Transformed::yes))?
            .data,
    )
}

/// The joins beneath a selective semi join, with that applied to the one input whose keys it tests.
fn with_semi_join_inside(semi: &HashJoinExec) -> Result<Option<JoinTree>> {
    let is_plain =
        *semi.join_type() == JoinType::LeftSemi && semi.filter().is_none() && is_movable(semi);
    let Some(mut tree) = JoinTree::of(semi.left()).filter(|_| is_plain) else {
        return Ok(None);
    };
    let tested = semi
        .on()
        .iter()
        .filter_map(|(key, _)| Some(tree.output[place_of(key)?]))
        .collect_vec();
    let Ok(number) = tested.iter().map(|(input, _)| *input).all_equal_value() else {
        return Ok(None);
    };
    let input = tree.inputs[number].clone();
    let keys = (tested.iter().zip(semi.on()))
        .map(|((_, place), (_, other))| (column(&input, *place), other.clone()))
        .collect_vec();
    let share = (Estimate::of(&input).zip(Estimate::of(semi.right())))
        .map(|(own, other)| own.share_found_in(&other, keys.iter().map(|(a, b)| (a, b))));
    if share.is_none_or(|share| share >= SELECTIVE_SHARE) {
        return Ok(None);
    }
    let moved = semi
        .builder()
        .with_new_children(vec![input, semi.right().clone()])?;
    tree.inputs[number] = moved.with_on(keys).build_exec()?;
    Ok(Some(tree))
}

fn with_smaller_side_held(plan: Plan) -> Result<Plan> {
    let is_better_swapped = || match plan.children()[..] {
        [left, right] => (Estimate::of(left).zip(Estimate::of(right)))
            .is_some_and(|(left, right)| left.rows > right.rows),
        _ => false,
    };
    if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
        // No side is shuffled. If the one that is held proves too large, both go to buckets.
        let mode = PartitionMode::CollectLeft;
        return match join.join_type().supports_swap() && !join.null_aware && is_better_swapped() {
            true => join.swap_inputs(mode),
            false => join.builder().with_partition_mode(mode).build_exec(),
        };
    }
    match (
        plan.downcast_ref::<NestedLoopJoinExec>(),
        plan.downcast_ref::<CrossJoinExec>(),
    ) {
        (Some(join), _) if join.join_type().supports_swap() && is_better_swapped() => {
            join.swap_inputs()
        }
        (_, Some(join)) if is_better_swapped() => join.swap_inputs(),
        _ => Ok(plan),
    }
}
