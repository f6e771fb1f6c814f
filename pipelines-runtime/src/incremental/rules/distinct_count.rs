//! `count(DISTINCT x)`: grouping by the keys and `x` first, and then by the keys alone, gives two
//! aggregates that can both be merged.

use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{Aggregate, Expr, LogicalPlan, col, lit, when};
use itertools::Itertools;

use super::aggregate::{Merge, calls, plain_keys};
use crate::error::Result;
use crate::plans::{columns_of, project, shaped_as};

/// `None` unless the operator has distinct aggregates, all of one value, and can be merged that way.
pub fn in_two_steps(operator: &Aggregate) -> Result<Option<LogicalPlan>> {
    let (Some(calls), keys) = (calls(operator), plain_keys(operator)) else {
        return Ok(None);
    };
    let mut distinct = calls
        .iter()
        .filter(|(call, _)| call.params.distinct)
        .map(|(call, _)| (&call.params.args[..], &call.params.filter));
    let Ok(([value], only_if)) = distinct.all_equal_value() else {
        return Ok(None);
    };
    let over = |call: &AggregateFunction, value: Expr| AggregateFunction {
        func: call.func.clone(),
        params: AggregateFunctionParams {
            args: vec![value],
            distinct: false,
            filter: None,
            ..call.params.clone()
        },
    };
    let merges: Option<Vec<_>> = calls
        .iter()
        .map(|(call, returns)| Merge::of(&over(call, value.clone()), returns))
        .collect();
    let Some(merges) = merges.filter(|_| keys.len() == operator.group_expr.len()) else {
        return Ok(None);
    };

    let value = only_if.as_ref().map_or(Ok(value.clone()), |condition| {
        when(Expr::clone(condition), value.clone()).end()
    })?;
    let key_name = |index: usize| format!("__group_{index}");
    let fine_keys = keys
        .iter()
        .enumerate()
        .map(|(index, key)| key.clone().alias(key_name(index)))
        .chain([value.alias("__value")])
        .collect();
    let (mut partial, mut total) = (Vec::new(), Vec::new());
    for (index, ((call, _), merge)) in calls.iter().zip(&merges).enumerate() {
        let name = format!("__part_{index}");
        if !call.params.distinct {
            partial.push(Expr::AggregateFunction(call.clone()).alias(&name));
        }
        let combined = if call.params.distinct {
            Expr::AggregateFunction(over(call, col("__value")))
        } else {
            merge.combine(col(name))
        };
        total.push(combined.alias(format!("__total_{index}")));
    }
    let fine = LogicalPlan::Aggregate(Aggregate::try_new(
        operator.input.clone(),
        fine_keys,
        partial,
    )?);
    let coarse = LogicalPlan::Aggregate(Aggregate::try_new(
        fine.into(),
        (0..keys.len()).map(key_name).map(col).collect(),
        total,
    )?);

    // The sum of no counts is NULL, where a count of no rows is 0.
    let finish = |(index, column): (usize, Expr)| match index
        .checked_sub(keys.len())
        .map(|index| &merges[index])
    {
        Some(Merge::Count) => Ok(when(column.clone().is_null(), lit(0_i64))
            .otherwise(column)?
            .alias(format!("__count_{index}"))),
        _ => Ok(column),
    };
    let columns = columns_of(&coarse)
        .into_iter()
        .enumerate()
        .map(finish)
        .collect::<Result<Vec<_>>>()?;
    shaped_as(project(coarse, columns)?, &operator.schema).map(Some)
}
