//! Turns `a <=> b` in a join's condition into a plain equality of encoded keys.
//!
//! DataFusion would mark the whole join as matching NULLs, and then apply that to every `=` that it
//! later moves into the join.

use std::sync::Arc;

use arrow::datatypes::DataType;
use arrow::row::{RowConverter, SortField};
use datafusion::common::tree_node::Transformed;
use datafusion::common::{JoinType, Result};
use datafusion::logical_expr::utils::{conjunction, split_conjunction_owned};
use datafusion::logical_expr::{Expr, LogicalPlan, Operator};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use super::checked_data_frames::input_schema;
use crate::kernel::kernel;
use crate::recipe::{self, Step};
use crate::value::Value;

#[derive(Debug)]
pub(super) struct NullSafeKeys;

impl OptimizerRule for NullSafeKeys {
    fn name(&self) -> &str {
        "null_safe_keys"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Join(join) = &plan else {
            return Ok(Transformed::no(plan));
        };
        // Nothing is ever moved into the other kinds.
        let gains_conditions = join.join_type == JoinType::Inner || join.join_type.is_outer();
        let (Some(filter), true) = (&join.filter, gains_conditions) else {
            return Ok(Transformed::no(plan));
        };
        let (schema, mut tests, mut changed) = (
            input_schema(&plan),
            split_conjunction_owned(filter.clone()),
            false,
        );
        for test in &mut tests {
            if let Expr::BinaryExpr(both) = test
                && both.op == Operator::IsNotDistinctFrom
                && both.left.any_column_refs()
                && both.right.any_column_refs()
            {
                let key = |side: &Expr| Value::of(side.clone(), &schema).map(encoded);
                *test = key(&both.left)?.eq(key(&both.right)?);
                changed = true;
            }
        }
        let mut join = join.clone();
        join.filter = conjunction(tests);
        Ok(Transformed::new_transformed(
            LogicalPlan::Join(join),
            changed,
        ))
    }
}

/// Bytes that are equal when the values are, and never NULL.
pub(crate) fn encoded(value: Value) -> Expr {
    let _step = recipe::begin(std::slice::from_ref(&value), || Step::JoinKey);
    let call = kernel("join_key", vec![value]).infallible();
    let bytes = call.arrays(DataType::Binary, |batch| {
        let values = batch.array(0)?;
        let converter = RowConverter::new(vec![SortField::new(values.data_type().clone())])?;
        Ok(Arc::new(
            converter.convert_columns(&[values])?.try_into_binary()?,
        ))
    });
    bytes.expr
}
