//! All that a pipeline's functions usually need: `use pipelines::prelude::*;`.

pub use chrono::{DateTime, NaiveDate, Utc};
pub use datafusion::arrow::datatypes::DataType;
pub use datafusion::common::JoinType;
pub use datafusion::error::{DataFusionError, Result};
pub use datafusion::functions::core::expr_ext::FieldAccessor;
pub use datafusion::logical_expr::{
    Expr, ExprFunctionExt, col, cube, ident, lit, not, rollup, when,
};
pub use datafusion::prelude::DataFrame;

pub use crate::functions::*;
pub use crate::{
    Context, Format, expect_or_drop, expect_or_fail, expect_or_quarantine, expect_or_warn,
    expect_table, expect_unique, external_table, flow, materialized_view, table, temporary_view,
    udf,
};
