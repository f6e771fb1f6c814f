//! Teaches DataFusion's optimizers and planner this crate's nodes.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::common::tree_node::Transformed;
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::execution::context::QueryPlanner;
use datafusion::execution::{SessionState, SessionStateBuilder};
use datafusion::logical_expr::{LogicalPlan, UserDefinedLogicalNode};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_planner::{DefaultPhysicalPlanner, ExtensionPlanner, PhysicalPlanner};

use super::aggregate::{BucketAggregates, distinct_in_two_steps, sets_in_two_steps};
use super::first_per_key::UseFirstPerKey;
use super::join::{OrderJoins, SpillJoins};
use super::per_key::PerKey;
use super::sort::DetachSortedRows;
use super::{FirstPerKey, Windowed};

pub(crate) fn with_own_operators(mut builder: SessionStateBuilder) -> SessionStateBuilder {
    let rules = &mut builder.physical_optimizers().get_or_insert_default().rules;
    let mut insert_before = |name: &str, rule| {
        let place = rules.iter().position(|stock| stock.name() == name);
        rules.insert(place.expect("DataFusion has this rule"), rule);
    };
    insert_before("join_selection", Arc::new(OrderJoins) as _);
    // Buckets need no shuffle beneath them, and a join that spills has no limit of its own.
    insert_before("EnforceDistribution", Arc::new(BucketAggregates));
    insert_before("LimitPushdown", Arc::new(SpillJoins));
    rules.push(Arc::new(DetachSortedRows));
    builder
        .with_optimizer_rule(Arc::new(UseFirstPerKey))
        .with_query_planner(Arc::new(Planner {
            is_for_cluster: false,
        }))
}

/// What [`for_one_task`] does, a plan for a cluster goes without.
fn rules_of_a_task() -> [Arc<dyn PhysicalOptimizerRule + Send + Sync>; 3] {
    [
        Arc::new(BucketAggregates),
        Arc::new(SpillJoins),
        Arc::new(DetachSortedRows),
    ]
}

/// `session`, for plans whose partitions run in different processes and so can share nothing.
pub(crate) fn for_cluster(session: &SessionState, partitions: usize) -> SessionState {
    let (mut config, mut rules) = (
        session.config().clone(),
        session.physical_optimizers().to_vec(),
    );
    let options = config.options_mut();
    options.execution.target_partitions = partitions;
    options.optimizer.enable_round_robin_repartition = false;
    options.optimizer.prefer_existing_union = true;
    options.optimizer.enable_dynamic_filter_pushdown = false;
    options.optimizer.enable_topk_dynamic_filter_pushdown = false;
    options.optimizer.enable_aggregate_dynamic_filter_pushdown = false;
    rules.retain(|rule| {
        rules_of_a_task()
            .iter()
            .all(|own| own.name() != rule.name())
    });
    SessionStateBuilder::new_from_existing(session.clone())
        .with_config(config)
        .with_physical_optimizer_rules(rules)
        .with_query_planner(Arc::new(Planner {
            is_for_cluster: true,
        }))
        .build()
}

/// Has the operators of one partition of such a plan spill as they do in one process.
pub(crate) fn for_one_task(
    plan: Arc<dyn ExecutionPlan>,
    options: &ConfigOptions,
) -> Result<Arc<dyn ExecutionPlan>> {
    rules_of_a_task()
        .iter()
        .try_fold(plan, |plan, rule| rule.optimize(plan, options))
}

#[derive(Clone, Copy, Debug)]
struct Planner {
    is_for_cluster: bool,
}

/// These come after all logical rules, which know DataFusion's own nodes best.
fn rewrite(plan: LogicalPlan, is_for_cluster: bool) -> Result<Transformed<LogicalPlan>> {
    let in_buckets = |windowed: Windowed| windowed.merged().into_plan();
    let rewritten = match &plan {
        LogicalPlan::Aggregate(operator) => {
            distinct_in_two_steps(operator)?.or(sets_in_two_steps(operator)?)
        }
        // DataFusion's own node loses FILTER and IGNORE NULLS when it is serialized.
        LogicalPlan::Window(window) if is_for_cluster => Some(in_buckets(Windowed::any(window))),
        LogicalPlan::Window(window) => Windowed::of(window).map(in_buckets),
        other => Windowed::within(other).cloned().map(in_buckets),
    };
    Ok(rewritten.map_or(Transformed::no(plan), Transformed::yes))
}

#[async_trait]
impl QueryPlanner for Planner {
    async fn create_physical_plan(
        &self,
        plan: &LogicalPlan,
        session: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let rewrite = |node| rewrite(node, self.is_for_cluster);
        let plan = (plan.clone()).transform_up_with_subqueries(rewrite)?.data;
        DefaultPhysicalPlanner::with_extension_planners(vec![Arc::new(*self)])
            .create_physical_plan(&plan, session)
            .await
    }
}

#[async_trait]
impl ExtensionPlanner for Planner {
    async fn plan_extension(
        &self,
        _: &dyn PhysicalPlanner,
        node: &dyn UserDefinedLogicalNode,
        _: &[&LogicalPlan],
        inputs: &[Arc<dyn ExecutionPlan>],
        session: &SessionState,
    ) -> Result<Option<Arc<dyn ExecutionPlan>>> {
        if let Some(node) = node.as_any().downcast_ref::<PerKey>() {
            return Ok(Some(node.to_exec(inputs[0].clone(), session)));
        }
        if let Some(node) = node.as_any().downcast_ref::<Windowed>() {
            return Ok(Some(node.to_exec(inputs[0].clone(), session)?));
        }
        match node.as_any().downcast_ref::<FirstPerKey>() {
            Some(node) => node.to_exec(inputs[0].clone(), session).await.map(Some),
            None => Ok(None),
        }
    }
}
