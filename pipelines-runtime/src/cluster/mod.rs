//! Runs plans on Apache DataFusion Ballista.
//!
//! The `driver` plans as ever, and `stages` cuts the plan wherever rows must change hands. Ballista
//! is given the shuffles, and between them `fragment`s, which are opaque to it. So it schedules and
//! moves rows, and rewrites no plan. A `task` decodes its fragment and runs one partition of it.

mod census;
mod driver;
mod executor;
mod fragment;
mod inlet;
mod job;
mod scheduler;
mod stages;
mod subqueries;
mod task;
mod wire;

pub use executor::{ExecutorOptions, serve_as_executor};
pub use scheduler::serve_as_scheduler;

pub(crate) use self::driver::Driver;

type Plan = std::sync::Arc<dyn datafusion::physical_plan::ExecutionPlan>;

/// The largest plan, or batch of rows, that can be sent.
const MESSAGE_BYTES: usize = 1 << 30;
