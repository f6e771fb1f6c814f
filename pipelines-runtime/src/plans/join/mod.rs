//! What is done to joins beyond DataFusion's own planning.

mod estimate;
mod order;
mod spilling;
mod tree;

use std::sync::Arc;

use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
pub(super) use order::OrderJoins;
pub(super) use spilling::SpillJoins;

type Plan = Arc<dyn ExecutionPlan>;
type Expression = Arc<dyn PhysicalExpr>;
