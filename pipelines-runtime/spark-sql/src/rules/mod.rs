//! What this crate adds to DataFusion's analyzer and optimizer.

mod checked_data_frames;
mod guards;
mod inner_filters_first;

use std::sync::Arc;

use datafusion::optimizer::{Optimizer, OptimizerRule};

pub(crate) use checked_data_frames::CheckedDataFrames;
pub(crate) use guards::{guard, is_fallible, opaque_boolean};

pub(crate) fn optimizer_rules() -> Vec<Arc<dyn OptimizerRule + Send + Sync>> {
    let mut rules = Optimizer::new().rules;
    for rule in rules
        .iter_mut()
        .filter(|rule| rule.name() == "push_down_filter")
    {
        *rule = Arc::new(inner_filters_first::InnerFiltersFirst(Arc::clone(rule)));
    }
    rules.push(Arc::new(guards::Guards));
    rules
}
