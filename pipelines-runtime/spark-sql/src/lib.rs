//! Spark SQL on DataFusion: text means what it means in Spark 4 with ANSI mode on, or is refused.
//!
//! [`Query`] parses text, and the `planner` turns it into a plan of DataFusion's own nodes. Each
//! function or operator on the way is looked up among the `builtins`, which settle its types and
//! give the `kernel` that computes it. The [`functions`] of the DataFrame API are `deferred` calls of
//! the same builtins, which the session's `rules` settle once the types are known.

mod accumulators;
mod builtins;
mod cast;
mod decimal;
mod deferred;
mod error;
pub mod functions;
mod kernel;
mod lift;
mod nested;
mod planner;
mod portable;
mod query;
mod recipe;
mod rules;
mod session;
pub mod text;
mod types;
mod value;

pub use deferred::cast;
pub use planner::plan_expression;
pub use portable::{PortableFunction, Recipes};
pub use query::{AsOf, Query, Relation, Target};
pub use session::{Settings, function_names, is_builtin, session_builder};
pub use text::json::standard_json;
pub use text::number::write_float;
pub use types::parse::{parse_schema, parse_type};
pub use types::type_name;

/// The aggregate that `sum` becomes, for values and a result of the type `returns`.
pub fn checked_sum(
    returns: arrow::datatypes::DataType,
) -> std::sync::Arc<datafusion::logical_expr::AggregateUDF> {
    accumulators::Sum::of(returns)
}
