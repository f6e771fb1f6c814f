//! What this crate adds to DataFusion's analyzer and optimizer.

mod checked_data_frames;
mod distinct_names;
mod filter_pushdown;
mod guards;
mod keep_distinct;
mod null_safe_keys;

use std::sync::Arc;

use datafusion::optimizer::{Optimizer, OptimizerRule};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_optimizer::optimizer::PhysicalOptimizer;

pub(crate) use checked_data_frames::CheckedDataFrames;
pub(crate) use guards::{guard, is_fallible, opaque_boolean, to_boolean};
pub(crate) use null_safe_keys::encoded as join_key;

pub(crate) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name() == "push_down_filter")
    {
        *rule = Arc::new(filter_pushdown::FilterPushdown(Arc::clone(rule)));
    }
    let mut insert_before = |name, rule| {
        let place = rules.iter().position(|stock| stock.name() == name);
        rules.insert(place.unwrap_or(0), rule);
    };
    insert_before(
        "replace_distinct_aggregate",
        Arc::new(keep_distinct::KeepDistinct),
    );
    insert_before(
        "extract_equijoin_predicate",
        Arc::new(null_safe_keys::NullSafeKeys),
    );
    rules.push(Arc::new(guards::Guards));
    rules
}

pub(crate) fn physical_optimizer_rules() -> Vec<Arc<dyn PhysicalOptimizerRule + Send + Sync>> {
    let mut rules = PhysicalOptimizer::new().rules;
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name().starts_with("FilterPushdown"))
    {
        *rule = Arc::new(distinct_names::WhereNamesAreDistinct(Arc::clone(rule)));
    }
    rules
}
