//! The functions that exist only over a window.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::functions_window::{cume_dist, lead_lag, nth_value, ntile, rank, row_number};
use datafusion::logical_expr::WindowFrameBound::{Following, Preceding};
use datafusion::logical_expr::{WindowFrame, WindowFrameUnits, cast};

use super::{Call, Definition, call, def};
use crate::accumulators::NthPresent;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("row_number rank dense_rank", "", |c| {
        let function = match c.name {
            "row_number" => row_number::row_number_udwf(),
            "rank" => rank::rank_udwf(),
            _ => rank::dense_rank_udwf(),
        };
        Ok(as_int(ordered(c)?.window(function.into(), Int64)))
    }),
    def("percent_rank", "", |c| {
        Ok(ordered(c)?.window(rank::percent_rank_udwf().into(), Float64))
    }),
    def("cume_dist", "", |c| {
        Ok(ordered(c)?.window(cume_dist::cume_dist_udwf().into(), Float64))
    }),
    def("ntile", "int=1", |c| {
        let buckets = positive(&c, 0)?;
        Ok(as_int(
            ordered(c)?
                .with_args([buckets])
                .window(ntile::ntile_udwf().into(), Int64),
        ))
    }),
    def("lag lead", "any int=1 any?", offset),
    def("nth_value", "any int", |c| {
        let (returns, args) = (c.type_of(0), [c.arg(0), positive(&c, 1)?]);
        if c.clauses.ignore_nulls {
            let function = NthPresent::at(c.constant_int(1)?.into());
            return Ok(c.with_args(&args[..1]).window(function, returns));
        }
        Ok(c.with_args(args)
            .window(nth_value::nth_value_udwf().into(), returns))
    }),
];

/// DataFusion counts in unsigned 64 bits.
fn as_int(count: Value) -> Value {
    Value::new(cast(count.expr, Int32), Int32)
}

fn positive(c: &Call, index: usize) -> Result<Value> {
    match c.constant_int(index)? {
        count @ 1.. => Ok(Value::literal(i64::from(count))),
        _ => plan_err!("the number given to `{}` must be at least 1", c.name),
    }
}

/// Checks that the window has an order. The frame means nothing to these functions.
fn ordered(mut c: Call) -> Result<Call> {
    match &mut c.clauses.over {
        Some(over) if !over.order_by.is_empty() => over.frame = WindowFrame::new(Some(true)),
        _ => return plan_err!("`{}` needs a window with an ORDER BY", c.name),
    }
    Ok(c)
}

/// All the rows before the current one, or all those after it.
fn one_side(before: bool) -> WindowFrame {
    let (all, one) = (ScalarValue::UInt64(None), ScalarValue::UInt64(Some(1)));
    let (start, end) = if before {
        (Preceding(all), Preceding(one))
    } else {
        (Following(one), Following(all))
    };
    WindowFrame::new_bounds(WindowFrameUnits::Rows, start, end)
}

fn offset(c: Call) -> Result<Value> {
    let (returns, rows) = (c.type_of(0), i64::from(c.constant_int(1)?));
    let backwards = (c.name == "lag") == (rows >= 0);
    let function = if backwards {
        lead_lag::lag_udwf()
    } else {
        lead_lag::lead_udwf()
    };
    let shifted = |value: Value| {
        let returns = value.data_type.clone();
        if c.clauses.ignore_nulls {
            let mut c = ordered(c.clone())?.with_args([value]);
            c.clauses
                .over
                .iter_mut()
                .for_each(|over| over.frame = one_side(backwards));
            return Ok(c.window(
                NthPresent::at(if backwards { -rows.abs() } else { rows.abs() }),
                returns,
            ));
        }
        Ok(ordered(c.clone())?
            .with_args([value, Value::literal(rows.abs())])
            .window(function.clone().into(), returns))
    };
    let value = if rows == 0 {
        Ok(c.arg(0))
    } else {
        shifted(c.arg(0))
    };
    let Some(default) = c.args.get(2).filter(|_| rows != 0) else {
        return value;
    };
    // The default may depend on the row, which DataFusion's own cannot.
    let missing = if c.clauses.ignore_nulls {
        shifted(c.arg(0))?
    } else {
        shifted(c.args[0].is_null())?
    };
    call(
        "if",
        [missing.is_null(), default.clone().cast(&returns)?, value?],
    )
}
