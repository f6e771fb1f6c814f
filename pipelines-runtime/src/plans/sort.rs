//! Fits DataFusion's sort to batches that share their buffers. It counts those once for each batch,
//! and would spill a few rows at a time.

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalExpr, ScalarFunctionExpr};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;

use super::buckets::detached;

type Plan = Arc<dyn ExecutionPlan>;

/// Each partition of `rows` in `order`.
pub(super) fn sorted(rows: Plan, order: LexOrdering) -> Result<Plan> {
    let function = Arc::new(ScalarUDF::from(Detach(Signature::any(
        1,
        Volatility::Immutable,
    ))));
    let (schema, options) = (rows.schema(), Arc::new(ConfigOptions::new()));
    let detach = |(place, field): (usize, &FieldRef)| {
        let column = vec![Arc::new(Column::new(field.name(), place)) as _];
        let call = ScalarFunctionExpr::new(
            "detach",
            function.clone(),
            column,
            field.clone(),
            options.clone(),
        );
        (
            Arc::new(call) as Arc<dyn PhysicalExpr>,
            field.name().clone(),
        )
    };
    let rows = ProjectionExec::try_new(schema.fields().iter().enumerate().map(detach), rows)?;
    Ok(Arc::new(
        SortExec::new(order, Arc::new(rows)).with_preserve_partitioning(true),
    ))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Detach(Signature);

impl ScalarUDFImpl for Detach {
    fn name(&self) -> &str {
        "detach"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(types[0].clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(detached(&call.args[0].to_array(call.number_rows)?)?.into())
    }
}

/// For the sort that ends a plan. One further down must keep what is known of its columns, which the
/// nodes above it were planned with.
#[derive(Debug)]
pub(super) struct DetachSortedRows;

fn with_last_sort_detached(plan: Plan) -> Result<Plan> {
    match plan.downcast_ref::<SortExec>() {
        Some(sort) if sort.fetch().is_none() => sorted(sort.input().clone(), sort.expr().clone()),
        None if plan.is::<SortPreservingMergeExec>() || plan.is::<ProjectionExec>() => plan
            .map_children(|input| with_last_sort_detached(input).map(Transformed::yes))
            .data(),
        _ => Ok(plan),
    }
}

impl PhysicalOptimizerRule for DetachSortedRows {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> Result<Plan> {
        with_last_sort_detached(plan)
    }

    fn name(&self) -> &str {
        "DetachSortedRows"
    }

    fn schema_check(&self) -> bool {
        true
    }
}
