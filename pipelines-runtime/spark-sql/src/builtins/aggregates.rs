//! Counts, sums, extremes and the other aggregates that keep a small state.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_aggregate::{bit_and_or_xor, count, first_last, grouping, min_max};
use datafusion::functions_window::nth_value::{first_value_udwf, last_value_udwf};

use super::comparison::{check_comparable, normalized};
use super::{Call, Definition, call, checked_as, def, structs};
use crate::accumulators::{NthPresent, Sum};
use crate::kernel::kernel;
use crate::types::{decimal, is_interval};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("count", "any any*", |mut c| {
        if c.clauses.distinct {
            c.args
                .iter()
                .try_for_each(|arg| check_comparable("DISTINCT", &arg.data_type))?;
            c.args = c.args.into_iter().map(normalized).collect();
        }
        if c.args.len() > 1 {
            let together = structs::of(c.args.iter().map(|arg| (None, arg.clone())));
            c = (c
                .args
                .clone()
                .iter()
                .fold(c, |c, arg| c.only_where(arg.is_not_null())))
            .with_args([together]);
        }
        c.aggregate(count::count_udaf(), Int64)
    }),
    def("count_if", "boolean", |c| {
        c.sibling(
            "count",
            [call("nullif", [c.arg(0), Value::literal(false)])?],
        )
    }),
    def("sum", "amount", sum),
    def("try_sum", "number", |c| match c.type_of(0) {
        integer if integer.is_integer() => c
            .sibling("sum", [c.arg(0).cast(&Decimal128(20, 0))?])?
            .cast_as("try_cast", &Int64),
        _ => sum(c),
    }),
    def("avg|mean try_avg", "amount", |mut c| {
        if c.type_of(0).is_integer() {
            c.cast_arg(0, &Float64)?;
        }
        let parts = [
            c.sibling("sum", c.args.clone())?,
            c.sibling("count", c.args.clone())?,
        ];
        match c.type_of(0) {
            Decimal128(precision, scale) => {
                let returns = decimal(i32::from(precision) + 4, i32::from(scale) + 4);
                checked_as(Call { name: "/", ..c }.with_args(parts), returns)
            }
            _ => call("/", parts),
        }
    }),
    def("min max", "any", extreme),
    def("bool_and|every", "boolean", |c| {
        c.sibling("min", [c.arg(0)])
    }),
    def("bool_or|any|some", "boolean", |c| {
        c.sibling("max", [c.arg(0)])
    }),
    def("bit_and bit_or bit_xor", "integer", |c| {
        if c.clauses.distinct {
            return plan_err!("`{}` with DISTINCT is not supported", c.name);
        }
        let (function, returns) = match c.name {
            "bit_and" => (bit_and_or_xor::bit_and_udaf(), c.type_of(0)),
            "bit_or" => (bit_and_or_xor::bit_or_udaf(), c.type_of(0)),
            _ => (bit_and_or_xor::bit_xor_udaf(), c.type_of(0)),
        };
        c.aggregate(function, returns)
    }),
    def(
        "first|first_value|any_value last|last_value",
        "any boolean=false",
        |mut c| {
            c.clauses.ignore_nulls |= c.constant(1)? == ScalarValue::from(true);
            c.args.truncate(1);
            let (first, returns) = (c.name == "first", c.type_of(0));
            match (&c.clauses.over, &c.clauses.filter) {
                (Some(_), Some(_)) => plan_err!("`{}` over a window cannot have a FILTER", c.name),
                (Some(_), None) if c.clauses.ignore_nulls => {
                    Ok(c.window(NthPresent::at(if first { 1 } else { -1 }), returns))
                }
                (Some(_), None) => Ok(c.window(
                    if first {
                        first_value_udwf()
                    } else {
                        last_value_udwf()
                    }
                    .into(),
                    returns,
                )),
                (None, _) => c.aggregate(
                    if first {
                        first_last::first_value_udaf()
                    } else {
                        first_last::last_value_udaf()
                    },
                    returns,
                ),
            }
        },
    ),
    def("max_by min_by", "any any", |c| {
        let (value, key, greatest) = (c.arg(0), c.arg(1), c.name == "max_by");
        check_comparable(&format!("`{}`", c.name), &key.data_type)?;
        let mut c = c.only_where(key.is_not_null());
        if c.clauses.over.is_some() {
            let pair = structs::of([(None, key), (None, value)]);
            return Ok(structs::field_at(
                c.sibling(if greatest { "max" } else { "min" }, [pair])?,
                1,
            ));
        }
        c.clauses.order_by = vec![key.expr.sort(!greatest, false)];
        c.sibling("first", [value])
    }),
    def("grouping", "any", |c| {
        c.aggregate(grouping::grouping_udaf(), Int32)?.cast(&Int8)
    }),
    def("grouping_id", "any*", |c| {
        c.aggregate(grouping::grouping_udaf(), Int32)?.cast(&Int64)
    }),
];

fn sum(mut c: Call) -> Result<Value> {
    let returns = match c.type_of(0) {
        Decimal128(precision, scale) => decimal(i32::from(precision) + 10, scale.into()),
        interval if is_interval(&interval) => {
            let amounts = kernel("interval_amount", c.args.clone()).rows(|r| r.int(0));
            let range = crate::decimal::range_of(&interval);
            let total = kernel(
                &format!("amount_as {interval}"),
                vec![c.sibling("sum", [amounts])?],
            )
            .rows_as(interval, move |r| {
                range
                    .contains(&r.unscaled(0))
                    .then(|| r.int(0))
                    .ok_or_else(super::date_arithmetic::overflow)
            });
            return Ok(total.with_units(c.args[0].units));
        }
        other => {
            c.cast_arg(0, if other.is_integer() { &Int64 } else { &Float64 })?;
            c.type_of(0)
        }
    };
    c.aggregate(Sum::of(returns.clone()), returns)
}

fn extreme(mut c: Call) -> Result<Value> {
    let (returns, greatest) = (c.type_of(0), c.name == "max");
    check_comparable(&format!("`{}`", c.name), &returns)?;
    c.clauses.distinct = false;
    if returns.is_nested() || returns == Null {
        return call(
            if greatest { "array_max" } else { "array_min" },
            [c.sibling("collect_list", c.args.clone())?],
        );
    }
    if returns.is_floating() {
        // DataFusion's extremes of floats lose NaN and the infinities, so compare ordered bits.
        let flip = |bits: i64| bits ^ ((bits >> 63) as u64 >> 1) as i64;
        let ordered = kernel("ordered_bits", c.args.clone()).rows(move |r| {
            flip(
                if r.float(0).is_nan() {
                    f64::NAN
                } else {
                    r.float(0)
                }
                .to_bits() as i64,
            )
        });
        let float = kernel(
            &format!("ordered_bits_as {returns}"),
            vec![c.sibling(c.name, [ordered])?],
        );
        return Ok(float.rows_as(returns, move |r| f64::from_bits(flip(r.int(0)) as u64)));
    }
    let slides = c
        .clauses
        .over
        .as_ref()
        .is_some_and(|over| !over.frame.start_bound.is_unbounded());
    let count = c.sibling("count", c.args.clone())?;
    let extreme = c.aggregate(
        if greatest {
            min_max::max_udaf()
        } else {
            min_max::min_udaf()
        },
        returns,
    )?;
    if !slides {
        return Ok(extreme);
    }
    // DataFusion's sliding extreme keeps its last result for a frame of NULLs alone.
    call(
        "if",
        [
            call(">", [count, Value::literal(0)])?,
            extreme,
            Value::null(),
        ],
    )
}
