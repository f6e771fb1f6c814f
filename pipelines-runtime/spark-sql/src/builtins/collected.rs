//! The aggregates that gather all of a group's values first.

use arrow::array::AsArray;
use arrow::datatypes::DataType::*;
use arrow::datatypes::Float64Type;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::array_agg::array_agg_udaf;
use itertools::Itertools;

use super::comparison::{check_comparable, normalized};
use super::elements::{choose, picks};
use super::{Call, Definition, call, def};
use crate::kernel::kernel;
use crate::types::array_of;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("collect_list|array_agg", "any", |mut c| {
        let (value, distinct) = (c.arg(0), std::mem::take(&mut c.clauses.distinct));
        let returns = array_of(value.data_type.clone());
        let all = c
            .only_where(value.is_not_null())
            .aggregate(array_agg_udaf(), returns)?;
        call(
            "coalesce",
            [
                if distinct {
                    call("array_distinct", [all])?
                } else {
                    all
                },
                call("array", [])?,
            ],
        )
    }),
    def("collect_set", "any", |c| {
        check_comparable("`collect_set`", &c.type_of(0))?;
        // Sorted, so that the same rows always give the same array.
        call(
            "sort_array",
            [call(
                "array_distinct",
                [c.sibling("collect_list", [normalized(c.arg(0))])?],
            )?],
        )
    }),
    def("listagg|string_agg", "any any? any?", |mut c| {
        // The planner puts WITHIN GROUP's key first.
        let args = c
            .args
            .split_off(usize::from(!c.clauses.order_by.is_empty()));
        let args = super::signature::apply(c.name, "string string=", args)?;
        let all = c.sibling("collect_list", [args[0].clone()])?;
        let joined = call(
            "array_join",
            [
                all.clone(),
                call("coalesce", [args[1].clone(), Value::literal("")])?,
            ],
        )?;
        call(
            "if",
            [
                call(">", [call("size", [all])?, Value::literal(0)])?,
                joined,
                Value::null(),
            ],
        )
    }),
    def("median", "number", |c| {
        c.sibling("percentile", [c.arg(0), Value::literal(0.5)])
    }),
    def("percentile|percentile_cont", "double any", |c| {
        percentiles(c, interpolate)
    }),
    def("percentile_disc", "double any", |c| percentiles(c, nearest)),
    // The exact answer meets any accuracy that is asked for.
    def(
        "percentile_approx|approx_percentile",
        "any any bigint?",
        |c| match c.type_of(0) {
            Date32 | Timestamp(..) => percentiles(c, nearest),
            other if other.is_numeric() => percentiles(c, nearest),
            _ => c.mismatch(),
        },
    ),
    def("mode", "any boolean?", |mut c| {
        let (element, sorted) = (c.type_of(0), sorted(&mut c)?);
        Ok(choose(kernel("mode", vec![sorted]), element, |r, pool| {
            let key = pool.keys()?;
            let runs = picks(r, 0)
                .rev()
                .dedup_by_with_count(|a, b| key(*a) == key(*b));
            Ok(runs.max_by_key(|(count, _)| *count).map(|(_, pick)| pick))
        }))
    }),
];

/// The group's values, in the direction of WITHIN GROUP.
fn sorted(c: &mut Call) -> Result<Value> {
    let ascending = std::mem::take(&mut c.clauses.order_by)
        .first()
        .is_none_or(|key| key.asc);
    call(
        "sort_array",
        [
            c.sibling("collect_list", [c.arg(0)])?,
            Value::literal(ascending),
        ],
    )
}

/// One percentile, or an array of them.
fn percentiles(mut c: Call, one: fn(Value, f64) -> Value) -> Result<Value> {
    let is_array = matches!(c.type_of(1), List(_));
    c.cast_arg(1, &if is_array { array_of(Float64) } else { Float64 })?;
    let fractions = match c.constant(1)? {
        ScalarValue::List(list) => list.value(0),
        fraction => fraction.to_array()?,
    };
    let sorted = sorted(&mut c)?;
    let results = fractions
        .as_primitive::<Float64Type>()
        .iter()
        .map(|fraction| match fraction {
            Some(fraction @ 0.0..=1.0) => Ok(one(sorted.clone(), fraction)),
            _ => plan_err!("a percentile is given as a fraction from 0 to 1"),
        });
    let mut results: Vec<_> = results.try_collect()?;
    if !is_array {
        return Ok(results.remove(0));
    }
    call(
        "if",
        [
            call(">", [call("size", [sorted])?, Value::literal(0)])?,
            call("array", results)?,
            Value::null(),
        ],
    )
}

fn interpolate(sorted: Value, fraction: f64) -> Value {
    kernel("interpolate", vec![sorted, Value::literal(fraction)]).rows(move |r| {
        let values = &r
            .array(0)
            .as_list::<i32>()
            .values()
            .as_primitive::<Float64Type>()
            .values()[r.range(0)];
        let place = values.len().checked_sub(1)? as f64 * fraction;
        let (lower, upper) = (
            values[place.floor() as usize],
            values[place.ceil() as usize],
        );
        Some(if lower == upper {
            lower
        } else {
            (place.ceil() - place) * lower + (place - place.floor()) * upper
        })
    })
}

fn nearest(sorted: Value, fraction: f64) -> Value {
    let element = super::arrays::element_of(&sorted);
    choose(
        kernel("nearest_rank", vec![sorted, Value::literal(fraction)]),
        element,
        move |r, _| {
            let rank = (r.range(0).len() as f64 * fraction).ceil() as usize;
            Ok(picks(r, 0).nth(rank.saturating_sub(1)))
        },
    )
}
