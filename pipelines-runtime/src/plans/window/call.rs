//! A window function with its arguments and its window.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::execution::context::ExecutionProps;
use datafusion::logical_expr::expr::NullTreatment;
use datafusion::logical_expr::{Expr, WindowFrame, WindowFunctionDefinition};
use datafusion::physical_expr::{
    PhysicalExpr, PhysicalSortExpr, create_physical_expr, create_physical_exprs,
    create_physical_sort_exprs,
};
use datafusion::physical_plan::WindowExpr;
use datafusion::physical_plan::windows::create_window_expr;
use datafusion::physical_planner::is_window_frame_bound_valid;

#[derive(Clone, Debug)]
pub(crate) struct WindowCall {
    pub function: WindowFunctionDefinition,
    pub name: String,
    pub args: Vec<Arc<dyn PhysicalExpr>>,
    pub partition_by: Vec<Arc<dyn PhysicalExpr>>,
    pub order_by: Vec<PhysicalSortExpr>,
    pub frame: WindowFrame,
    pub filter: Option<Arc<dyn PhysicalExpr>>,
    pub ignores_nulls: bool,
    pub is_distinct: bool,
}

impl WindowCall {
    pub(super) fn of(
        function: &Expr,
        schema: &DFSchema,
        properties: &ExecutionProps,
    ) -> Result<Self> {
        let Some(call) = super::call_in(function) else {
            return plan_err!("`{function}` is no window function");
        };
        let params = &call.params;
        if !is_window_frame_bound_valid(&params.window_frame) {
            return plan_err!("the frame {} starts after its end", params.window_frame);
        }
        let filter = params.filter.as_ref();
        Ok(Self {
            function: call.fun.clone(),
            name: function.schema_name().to_string(),
            args: create_physical_exprs(&params.args, schema, properties)?,
            partition_by: create_physical_exprs(&params.partition_by, schema, properties)?,
            order_by: create_physical_sort_exprs(&params.order_by, schema, properties)?,
            frame: params.window_frame.clone(),
            filter: filter
                .map(|filter| create_physical_expr(filter, schema, properties))
                .transpose()?,
            ignores_nulls: params.null_treatment == Some(NullTreatment::IgnoreNulls),
            is_distinct: params.distinct,
        })
    }

    /// As DataFusion works it out.
    pub(super) fn to_stock(&self, schema: &SchemaRef) -> Result<Arc<dyn WindowExpr>> {
        create_window_expr(
            &self.function,
            self.name.clone(),
            &self.args,
            &self.partition_by,
            &self.order_by,
            self.frame.clone().into(),
            schema.clone(),
            self.ignores_nulls,
            self.is_distinct,
            self.filter.clone(),
        )
    }
}
