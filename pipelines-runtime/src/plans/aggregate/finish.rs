//! Finishes a GROUP BY one bucket at a time, where DataFusion would build a table of all its groups.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::TaskContext;
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};

use crate::error::Result;
use crate::plans::buckets::{Batches, Bucket, BucketedExec, Work, unlimited};

/// DataFusion's final aggregate, which is given each bucket in place of its input.
#[derive(Debug)]
struct FinishGroups(Arc<dyn ExecutionPlan>);

impl Work for FinishGroups {
    fn name(&self) -> &str {
        "Aggregate"
    }

    fn run(&self, mut buckets: Vec<Bucket>, context: &Arc<TaskContext>) -> Result<Batches> {
        let states = buckets.remove(0).into_plan()?;
        unlimited(self.0.clone().with_new_children(vec![states])?, context)
    }

    fn statistics(&self) -> Option<Arc<Statistics>> {
        let statistics = self.0.partition_statistics(None).ok()?;
        Some(Arc::unwrap_or_clone(statistics).to_inexact().into())
    }
}

#[derive(Debug)]
pub(in crate::plans) struct BucketAggregates;

impl PhysicalOptimizerRule for BucketAggregates {
    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let in_buckets = |node: Arc<dyn ExecutionPlan>| {
            let Some(aggregate) = node.downcast_ref::<AggregateExec>().filter(|aggregate| {
                matches!(
                    aggregate.mode(),
                    AggregateMode::Final | AggregateMode::FinalPartitioned
                ) && !aggregate.group_expr().is_empty()
                    && *aggregate.input_order_mode() == InputOrderMode::Linear
                    && aggregate.limit_options().is_none()
            }) else {
                return Ok(Transformed::no(node));
            };
            let input = (
                aggregate.input().clone(),
                aggregate.group_expr().input_exprs(),
            );
            Ok(Transformed::yes(BucketedExec::plan(
                Arc::new(FinishGroups(node.clone())),
                vec![input],
                node.schema(),
                config.execution.target_partitions,
            )))
        };
        plan.transform_up(in_buckets).data()
    }

    fn name(&self) -> &str {
        "BucketAggregates"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
