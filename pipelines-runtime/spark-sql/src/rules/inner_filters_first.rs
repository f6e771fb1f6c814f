//! Keeps an inner filter's conditions ahead of an outer one's, which they may be guarding.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::tree_node::Transformed;
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Filter, LogicalPlan};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use itertools::Itertools;

/// Wraps DataFusion's filter pushdown, which would merge them the other way round.
#[derive(Debug)]
pub(super) struct InnerFiltersFirst(pub Arc<dyn OptimizerRule + Send + Sync>);

impl OptimizerRule for InnerFiltersFirst {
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
        let mut rewritten = self.0.rewrite(plan, config)?;
        rewritten.transformed |= merged;
        Ok(rewritten)
    }
}
