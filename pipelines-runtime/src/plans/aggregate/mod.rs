//! What is known of aggregates, and what is done to them beyond DataFusion's own planning.

mod finish;
mod two_steps;

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::AggregateFunction;
use datafusion::logical_expr::{Aggregate, AggregateUDF, Expr};
pub(super) use finish::BucketAggregates;
pub(crate) use two_steps::distinct_in_two_steps;
pub(super) use two_steps::sets_in_two_steps;

/// How two values of an aggregate, over different rows, give its value over them all.
#[derive(Clone)]
pub enum Merge {
    Count,
    Sum(Arc<AggregateUDF>),
    Extreme(Arc<AggregateUDF>),
}

impl Merge {
    pub fn of(call: &AggregateFunction) -> Option<Self> {
        match call.func.name() {
            "min" | "max" => Some(Self::Extreme(call.func.clone())),
            _ if call.params.distinct => None,
            "count" => Some(Self::Count),
            "spark.sum" => Some(Self::Sum(call.func.clone())),
            _ => None,
        }
    }

    pub fn combine(&self, values: Expr) -> Expr {
        match self {
            Self::Count => pipelines_spark_sql::checked_sum(DataType::Int64).call(vec![values]),
            Self::Sum(function) | Self::Extreme(function) => function.call(vec![values]),
        }
    }
}

/// The calls of an operator, each with the type of its result.
pub fn calls(operator: &Aggregate) -> Option<Vec<(AggregateFunction, &DataType)>> {
    let results =
        &operator.schema.fields()[operator.schema.fields().len() - operator.aggr_expr.len()..];
    let call = |expression: &Expr| match expression.clone().unalias_nested().data {
        Expr::AggregateFunction(call) => Some(call),
        _ => None,
    };
    operator
        .aggr_expr
        .iter()
        .zip(results)
        .map(|(expression, result)| Some((call(expression)?, result.data_type())))
        .collect()
}

/// Empty when a change of one row can reach a group that has every row.
pub fn plain_keys(operator: &Aggregate) -> Vec<Expr> {
    let has_sets = operator
        .group_expr
        .iter()
        .any(|key| matches!(key, Expr::GroupingSet(_)));
    operator
        .group_expr
        .iter()
        .filter(|_| !has_sets)
        .map(|key| key.clone().unalias())
        .collect()
}
