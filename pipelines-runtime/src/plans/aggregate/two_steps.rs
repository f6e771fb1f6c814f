//! Splits an aggregate into a finer one, and one that merges its groups.

use datafusion::logical_expr::expr::{AggregateFunction, AggregateFunctionParams};
use datafusion::logical_expr::{Aggregate, Expr, GroupingSet, LogicalPlan, col, lit, when};
use itertools::Itertools;

use super::{Merge, calls, plain_keys};
use crate::error::Result;
use crate::plans::{columns_of, project, shaped_as};

const VALUE: &str = "__value";

fn key_name(index: usize) -> String {
    format!("__group_{index}")
}

/// `count(DISTINCT x)`: grouping by the keys and `x` first needs no set for each group, and gives two
/// aggregates that can both be merged. `None` unless all the distinct aggregates are of one value.
pub(crate) fn distinct_in_two_steps(operator: &Aggregate) -> Result<Option<LogicalPlan>> {
    let (Some(calls), keys) = (calls(operator), plain_keys(operator)) else {
        return Ok(None);
    };
    let mut distinct = (calls.iter())
        .filter(|(call, _)| call.params.distinct)
        .map(|(call, _)| (&call.params.args[..], &call.params.filter));
    let Ok(([value], only_if)) = distinct.all_equal_value() else {
        return Ok(None);
    };
    if keys.len() != operator.group_expr.len() {
        return Ok(None);
    }
    let value = only_if.as_ref().map_or(Ok(value.clone()), |condition| {
        when(Expr::clone(condition), value.clone()).end()
    })?;
    let coarse_keys = (0..keys.len()).map(key_name).map(col).collect();
    in_two_steps(operator, keys, Some(value), coarse_keys)
}

/// ROLLUP, CUBE and GROUPING SETS: each row is grouped once, and not once for every set.
pub(in crate::plans) fn sets_in_two_steps(operator: &Aggregate) -> Result<Option<LogicalPlan>> {
    let [Expr::GroupingSet(sets)] = &operator.group_expr[..] else {
        return Ok(None);
    };
    let keys: Vec<_> = sets.distinct_expr().into_iter().unique().cloned().collect();
    let renamed = |set: &Vec<Expr>| {
        let places = set
            .iter()
            .filter_map(|key| keys.iter().position(|known| known == key));
        places.map(key_name).map(col).collect_vec()
    };
    let coarse = match sets {
        GroupingSet::Rollup(set) => GroupingSet::Rollup(renamed(set)),
        GroupingSet::Cube(set) => GroupingSet::Cube(renamed(set)),
        GroupingSet::GroupingSets(sets) => {
            GroupingSet::GroupingSets(sets.iter().map(renamed).collect())
        }
    };
    match keys.is_empty() {
        true => Ok(None),
        false => in_two_steps(operator, keys, None, vec![Expr::GroupingSet(coarse)]),
    }
}

/// `None` if an aggregate cannot be merged. Those that are distinct must be of `distinct_value`.
fn in_two_steps(
    operator: &Aggregate,
    keys: Vec<Expr>,
    distinct_value: Option<Expr>,
    coarse_keys: Vec<Expr>,
) -> Result<Option<LogicalPlan>> {
    let Some(calls) = calls(operator) else {
        return Ok(None);
    };
    let (mut merges, mut partial, mut total) = (Vec::new(), Vec::new(), Vec::new());
    for (index, (mut call, _)) in calls.into_iter().enumerate() {
        let of_value = call.params.distinct && distinct_value.is_some();
        if of_value {
            call = AggregateFunction {
                func: call.func,
                params: AggregateFunctionParams {
                    args: vec![col(VALUE)],
                    distinct: false,
                    filter: None,
                    ..call.params
                },
            };
        }
        let Some(merge) = Merge::of(&call) else {
            return Ok(None);
        };
        let (mut combined, name) = (Expr::AggregateFunction(call), format!("__part_{index}"));
        if !of_value {
            partial.push(std::mem::replace(&mut combined, merge.combine(col(&name))).alias(name));
        }
        total.push(combined.alias(format!("__total_{index}")));
        merges.push(merge);
    }
    let fine_keys = (keys.into_iter().enumerate())
        .map(|(index, key)| key.unalias().alias(key_name(index)))
        .chain(distinct_value.map(|value| value.alias(VALUE)));
    let fine = Aggregate::try_new(operator.input.clone(), fine_keys.collect(), partial)?;
    let coarse = Aggregate::try_new(LogicalPlan::Aggregate(fine).into(), coarse_keys, total)?;
    let coarse = LogicalPlan::Aggregate(coarse);

    let mut columns = columns_of(&coarse);
    for (index, (column, merge)) in columns
        .iter_mut()
        .rev()
        .zip(merges.iter().rev())
        .enumerate()
    {
        // The sum of no counts is NULL, where a count of no rows is 0.
        if let Merge::Count = merge {
            let count = when(column.clone().is_null(), lit(0_i64)).otherwise(column.clone())?;
            *column = count.alias(format!("__count_{index}"));
        }
    }
    shaped_as(project(coarse, columns)?, &operator.schema).map(Some)
}
