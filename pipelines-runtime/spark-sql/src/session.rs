//! A DataFusion session that runs this crate's plans.

use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use datafusion::common::Result;
use datafusion::execution::{SessionStateBuilder, SessionStateDefaults};
use datafusion::prelude::SessionConfig;

use crate::builtins::{self, generators};
use crate::kernel::PREFIX;
use crate::planner::{LAMBDA_FUNCTIONS, TIME_WINDOW};
use crate::rules;
use crate::text::Zone;

/// The Spark settings that change what SQL means.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Settings {
    /// `spark.sql.session.timeZone`.
    pub time_zone: String,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            time_zone: "UTC".to_owned(),
        }
    }
}

/// DataFusion's default features, plus the rules and settings that Spark's meaning needs.
pub fn session_builder(
    settings: &Settings,
    mut config: SessionConfig,
) -> Result<SessionStateBuilder> {
    let options = config.options_mut();
    options.execution.time_zone = Some(Zone::parse(&settings.time_zone)?.to_string());
    // These filters can drop the NULL keys that NOT IN and null-safe joins must see.
    options.optimizer.enable_join_dynamic_filter_pushdown = false;
    // With ORDER BY and LIMIT, this drops the groups whose minimum or maximum is NULL.
    options.optimizer.enable_topk_aggregation = false;
    // The logical and physical plans disagree on whether some CASEs can be NULL, to no effect.
    options.execution.skip_physical_aggregate_schema_check = true;
    Ok(SessionStateBuilder::new()
        .with_config(config)
        .with_default_features()
        .with_analyzer_rule(Arc::new(rules::CheckedDataFrames))
        .with_optimizer_rules(rules::optimizer_rules())
        .with_physical_optimizer_rules(rules::physical_optimizer_rules()))
}

/// The functions that DataFusion comes with. SQL cannot call them, but DataFrames can.
#[derive(Default)]
struct Stock {
    names: HashSet<String>,
    implementations: HashSet<TypeId>,
}

static STOCK: LazyLock<Stock> = LazyLock::new(|| {
    let mut stock = Stock::default();
    let mut add = |name: &str, implementation: &dyn Any| {
        stock.names.insert(name.to_owned());
        stock.implementations.insert(implementation.type_id());
    };
    SessionStateDefaults::default_scalar_functions()
        .iter()
        .for_each(|f| add(f.name(), f.inner().as_ref()));
    SessionStateDefaults::default_aggregate_functions()
        .iter()
        .for_each(|f| add(f.name(), f.inner().as_ref()));
    SessionStateDefaults::default_window_functions()
        .iter()
        .for_each(|f| add(f.name(), f.inner().as_ref()));
    stock
});

pub(crate) fn is_stock(implementation: &dyn Any) -> bool {
    STOCK.implementations.contains(&implementation.type_id())
}

/// Whether a function of this name can be in a plan without any user's code.
pub fn is_builtin(function_name: &str) -> bool {
    function_name.starts_with(PREFIX)
        || function_name == "from_json"
        || builtins::find(function_name).is_some()
        || STOCK.names.contains(function_name)
}

/// The functions that SQL can call, apart from those registered in the session, in order.
pub fn function_names() -> Vec<&'static str> {
    let all = builtins::names()
        .chain(generators::NAMES)
        .chain(LAMBDA_FUNCTIONS)
        .chain([TIME_WINDOW]);
    let mut names: Vec<_> = all
        .filter(|name| name.chars().all(|ch| ch.is_alphanumeric() || ch == '_'))
        .collect();
    names.sort_unstable();
    names.dedup();
    names
}
