//! A join. With L as the side whose rows drive the output, it changes by
//! ΔL ⋈ R_before, plus what the change of R does to L_after.

use datafusion::common::NullEquality;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Join, JoinType, LogicalPlan};

use crate::error::Result;
use crate::incremental::delta::Delta;
use crate::incremental::node::Node;
use crate::incremental::state::{KeySet, Refresher, Version};
use crate::plans::{filter, project, union_all};

/// The input of which each row gives its own rows of output, whatever the others are.
pub fn driving_side(join_type: JoinType) -> usize {
    usize::from(matches!(
        join_type,
        JoinType::Right | JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark
    ))
}

/// Each side's key expressions. `None` if rows with different keys may still affect each other.
pub(super) fn keys(join: &Join) -> Option<[Vec<Expr>; 2]> {
    (!join.on.is_empty() && !join.null_aware).then(|| {
        join.on
            .iter()
            .cloned()
            .unzip::<_, _, Vec<_>, Vec<_>>()
            .into()
    })
}

pub(super) async fn delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    inputs: Vec<Delta>,
) -> Result<Delta> {
    let LogicalPlan::Join(join) = &node.plan else {
        return Ok(Delta::default());
    };
    let keys = keys(join).unwrap_or_default();
    if join.join_type == JoinType::Full {
        return full_delta(refresher, node, &keys, &inputs).await;
    }
    let (driving, other) = (
        driving_side(join.join_type),
        1 - driving_side(join.join_type),
    );
    let joined = |driver: LogicalPlan, looked_up: LogicalPlan| {
        node.over(if driving == 0 {
            [driver, looked_up]
        } else {
            [looked_up, driver]
        })
    };
    // A NULL key matches nothing, so it is no reason to look anything up.
    let matchable = |side: usize| {
        let are_known = keys[side].iter().map(|key| key.clone().is_not_null());
        filter(
            inputs[side].touched()?,
            conjunction(
                are_known.filter(|_| join.null_equality == NullEquality::NullEqualsNothing),
            ),
        )
    };

    let mut delta = Delta::default();
    if !inputs[driving].is_empty() {
        let wanted =
            KeySet::of(&refresher.run.executor, matchable(driving)?, &keys[driving]).await?;
        let partners = refresher
            .lookup(&node.inputs[other], Version::Before, &keys[other], &wanted)
            .await?;
        let partners = refresher.run.executor.materialize(&partners).await?;
        delta.extend(
            inputs[driving]
                .clone()
                .through(|rows| joined(rows, partners.clone()))?,
        );
    }
    if inputs[other].is_empty() {
        return Ok(delta);
    }
    let wanted = KeySet::of(&refresher.run.executor, matchable(other)?, &keys[other]).await?;
    let affected = refresher
        .lookup(
            &node.inputs[driving],
            Version::After,
            &keys[driving],
            &wanted,
        )
        .await?;
    let affected = refresher.run.executor.materialize(&affected).await?;
    if join.join_type == JoinType::Inner {
        delta.extend(
            inputs[other]
                .clone()
                .through(|rows| joined(affected.clone(), rows))?,
        );
    } else {
        delta.added.push(joined(
            affected.clone(),
            refresher
                .lookup(&node.inputs[other], Version::After, &keys[other], &wanted)
                .await?,
        )?);
        delta.removed.push(joined(
            affected,
            refresher
                .lookup(&node.inputs[other], Version::Before, &keys[other], &wanted)
                .await?,
        )?);
    }
    // The two terms pair rows that never stood together, and those cancel out.
    delta.settled(&refresher.run.executor).await
}

/// Neither side drives a full join, so the changed keys are joined as they were and as they are.
async fn full_delta(
    refresher: &mut Refresher<'_, '_>,
    node: &Node,
    keys: &[Vec<Expr>; 2],
    inputs: &[Delta],
) -> Result<Delta> {
    let numbered = |keys: &[Expr]| {
        keys.iter()
            .enumerate()
            .map(|(index, key)| key.clone().alias(format!("key{index}")))
            .collect::<Vec<_>>()
    };
    let changed = inputs
        .iter()
        .zip(keys)
        .filter(|(delta, _)| !delta.is_empty());
    let touched = union_all(
        changed
            .map(|(delta, keys)| project(delta.touched()?, numbered(keys)))
            .collect::<Result<_>>()?,
    )?;
    let columns = crate::plans::columns_of(&touched);
    let wanted = KeySet::of(&refresher.run.executor, touched, &columns).await?;
    let mut delta = Delta::default();
    for (version, side) in [
        (Version::After, &mut delta.added),
        (Version::Before, &mut delta.removed),
    ] {
        let left = refresher
            .lookup(&node.inputs[0], version, &keys[0], &wanted)
            .await?;
        side.push(
            node.over([
                left,
                refresher
                    .lookup(&node.inputs[1], version, &keys[1], &wanted)
                    .await?,
            ])?,
        );
    }
    delta.settled(&refresher.run.executor).await
}
