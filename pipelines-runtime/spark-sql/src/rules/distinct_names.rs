//! Keeps DataFusion's physical filter pushdown away from columns that share a name.
//!
//! It finds a filter's columns by name alone, so above a join of two tables that both have an `id`
//! it can move the filter to the wrong one.

use std::sync::Arc;

use datafusion::common::Result;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

/// Applies a rule only to the parts of a plan in which a name always means one column.
#[derive(Debug)]
pub(super) struct WhereNamesAreDistinct(pub Arc<dyn PhysicalOptimizerRule + Send + Sync>);

impl PhysicalOptimizerRule for WhereNamesAreDistinct {
    fn name(&self) -> &str {
        self.0.name()
    }

    fn schema_check(&self) -> bool {
        self.0.schema_check()
    }

    fn optimize(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        config: &ConfigOptions,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let optimized = plan.transform_down(|part| {
            if part.exists(|node| Ok(repeats_a_name(node.as_ref())))? {
                return Ok(Transformed::no(part));
            }
            Ok(Transformed::new(
                self.0.optimize(part, config)?,
                true,
                TreeNodeRecursion::Jump,
            ))
        })?;
        Ok(optimized.data)
    }
}

fn repeats_a_name(node: &dyn ExecutionPlan) -> bool {
    let names = |node: &dyn ExecutionPlan| {
        node.schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect_vec()
    };
    let mut joined = node
        .children()
        .into_iter()
        .filter(|_| node.name().contains("Join"))
        .flat_map(|side| names(side.as_ref()));
    !names(node).iter().all_unique() || !joined.all_unique()
}
