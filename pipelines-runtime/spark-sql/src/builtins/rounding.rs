//! Rounding to a number of decimal places, and writing numbers with them.

use arrow::datatypes::DataType::*;
use arrow::datatypes::i256;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use itertools::Itertools;

use super::{Call, Definition, def};
use crate::cast::display::quoted;
use crate::decimal::{self, Rounding, range_of, scale_of};
use crate::kernel::Row;
use crate::types::coercion::digits;
use crate::types::{self, type_name};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("round", "number int=0", |c| round(c, Rounding::HalfUp)),
    def("bround", "number int=0", |c| round(c, Rounding::HalfEven)),
    def("floor", "number int?", |c| {
        to_whole(c, Rounding::Floor, f64::floor)
    }),
    def("ceil|ceiling", "number int?", |c| {
        to_whole(c, Rounding::Ceiling, f64::ceil)
    }),
    def("format_number", "number any", |mut c| {
        if c.type_of(1) == Utf8View {
            let pattern = c.constant_text(1)?;
            let fraction = pattern
                .strip_prefix("#,##0")
                .or(pattern.strip_prefix("###,##0"))
                .or(pattern.strip_prefix("#,###,##0"));
            c.args[1] = match fraction
                .map(|fraction| fraction.strip_prefix('.').unwrap_or(fraction))
            {
                Some(zeros) if zeros.bytes().all(|digit| digit == b'0') => {
                    Value::literal(zeros.len() as i32)
                }
                _ => {
                    return plan_err!(
                        "`format_number` takes a number of decimal places, or a pattern like '#,##0.00'"
                    );
                }
            };
        }
        c.args = super::signature::apply(c.name, "number int", c.args)?;
        let (is_float, scale) = (c.type_of(0).is_floating(), scale_of(&c.type_of(0)));
        c.rows(move |r| {
            let places = usize::try_from(r.int(1)).ok()?.min(340);
            if is_float && !r.float(0).is_finite() {
                return Some(quoted(r, 0).replace("Infinity", "∞"));
            }
            if is_float {
                return Some(with_separators(&format!("{:.places$}", r.float(0))));
            }
            let kept = scale.min(places as i32);
            let digits = decimal::rescale(
                i256::from_i128(r.unscaled(0).abs()),
                kept - scale,
                Rounding::HalfEven,
            )?;
            let (sign, point) = (
                if r.unscaled(0) < 0 { "-" } else { "" },
                if kept == 0 && places > 0 { "." } else { "" },
            );
            let padding = "0".repeat(places - kept as usize);
            Some(with_separators(&format!(
                "{sign}{}{point}{padding}",
                decimal::to_text(digits, kept)
            )))
        })
    }),
];

pub(super) fn with_separators(number: &str) -> String {
    let (sign, digits) = number.split_at(usize::from(number.starts_with('-')));
    let (whole, fraction) = digits.split_at(digits.find('.').unwrap_or(digits.len()));
    let groups = whole
        .as_bytes()
        .rchunks(3)
        .rev()
        .map(String::from_utf8_lossy);
    format!("{sign}{}{fraction}", { groups }.join(","))
}

fn to_whole(mut c: Call, rounding: Rounding, on_float: fn(f64) -> f64) -> Result<Value> {
    match (c.type_of(0), c.args.len()) {
        (Float32 | Float64, 1) => {
            let whole = c.kernel().rows(move |r| on_float(r.float(0)));
            return whole.cast(&Int64);
        }
        (Decimal128(_, 0), 1) => return Ok(c.arg(0)),
        (Decimal128(..), 1) => c.args.push(Value::literal(0)),
        (_, 1) => return c.arg(0).cast(&Int64),
        (Float32, _) => c.cast_arg(0, &Decimal128(14, 7))?,
        (other, _) => {
            let (precision, scale) = digits(&other).unwrap_or((30, 15));
            c.cast_arg(0, &types::decimal(precision, scale))?;
        }
    }
    round(c, rounding)
}

fn round(c: Call, rounding: Rounding) -> Result<Value> {
    let from = c.type_of(0);
    let is_null = c.args[1].constant()?.is_some_and(|places| places.is_null());
    let places = if is_null {
        0
    } else {
        c.constant_int(1)?.clamp(-400, 400)
    };
    let Some((precision, scale)) = digits(&from) else {
        return c.rows_as(from, move |r| round_float(r.float(0), places, rounding));
    };
    let kept = places.min(scale);
    let to = match from {
        Decimal128(..) => types::decimal(
            (precision - scale + 1 + kept.max(0)).max(1 - places),
            kept.max(0),
        ),
        integer => integer,
    };
    let (range, name) = (range_of(&to), type_name(&to));
    let rounded = move |r: Row| {
        decimal::rescale(i256::from_i128(r.unscaled(0)), kept - scale, rounding)
            .and_then(|digits| {
                if digits == 0 {
                    Some(0)
                } else {
                    decimal::widen(digits, (-kept).max(0))?.to_i128()
                }
            })
            .filter(|digits| range.contains(digits))
            .ok_or_else(|| exec_datafusion_err!("rounding {} overflows {name}", quoted(r, 0)))
    };
    match to {
        Decimal128(..) => c.rows_as(to, rounded),
        _ => c.rows_as(to, move |r| rounded(r).map(|digits| digits as i64)),
    }
}

/// Rounds the shortest decimal form of `value`, as Java's BigDecimal does.
fn round_float(value: f64, places: i32, rounding: Rounding) -> f64 {
    // Away from a tie, the error of one multiplication cannot change the outcome.
    if (0..=15).contains(&places) {
        let factor = 10_f64.powi(places);
        let scaled = value * factor;
        if scaled.abs() < 1e12 && (scaled.fract().abs() - 0.5).abs() > 1e-3 {
            return scaled.round() / factor + 0.0;
        }
    }
    let by_digits = || {
        let text = format!("{value:e}");
        let (mantissa, exponent) = text.split_once('e')?;
        let fraction = mantissa
            .split_once('.')
            .map_or(0, |(_, fraction)| fraction.len() as i32);
        let scale = fraction - exponent.parse::<i32>().ok()?;
        let digits = i256::from_i128(mantissa.replace('.', "").parse().ok()?);
        (scale > places).then(|| decimal::rescale(digits, places - scale, rounding))?
    };
    by_digits().map_or(value + 0.0, |digits| decimal::to_float(digits, places))
}
