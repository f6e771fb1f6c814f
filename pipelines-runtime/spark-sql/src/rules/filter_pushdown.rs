//! Corrects DataFusion's filter pushdown in two places.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, Filter, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

#[derive(Debug)]
pub(super) struct FilterPushdown(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for FilterPushdown {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        self.0.apply_order()
    }

    fn rewrite(
        &self,
        mut plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // An inner filter's conditions stay ahead of an outer one's, which they may be guarding.
        let mut merged = false;
        while let LogicalPlan::Filter(outer) = &plan
            && let LogicalPlan::Filter(inner) = outer.input.as_ref()
        {
            let conditions =
                split_conjunction_owned(inner.predicate.clone().and(outer.predicate.clone()));
            let predicate = conjunction(conditions.into_iter().unique()).unwrap_or_default();
            plan = LogicalPlan::Filter(Filter::try_new(predicate, Arc::clone(&inner.input))?);
            merged = true;
        }
        // A total has a row even when its input has none, so not even `false` may move beneath it.
        if let LogicalPlan::Filter(filter) = &plan
            && let LogicalPlan::Aggregate(aggregate) = filter.input.as_ref()
            && matches!(aggregate.group_expr[..], [] | [Expr::GroupingSet(_)])
        {
            return Ok(Transformed::new_transformed(plan, merged));
        }
        let mut rewritten = self.0.rewrite(plan, config)?;
        rewritten.transformed |= merged;
        Ok(rewritten)
    }
}
