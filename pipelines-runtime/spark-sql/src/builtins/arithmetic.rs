//! `+ - * / %` and their relatives, with Spark's result types. Overflow is an error.

use std::ops::{Add, Mul, Rem, Sub};
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Datum, Decimal128Array, Scalar};
use arrow::compute::cast;
use arrow::compute::kernels::numeric;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Decimal128Type, Int64Type, i256};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, exec_err};

use super::{Call, Definition, date_arithmetic, def};
use crate::cast::display::quoted;
use crate::decimal::{self, Rounding, range_of, scale_of, widen};
use crate::kernel::{Batch, Row};
use crate::recipe::{self, Step};
use crate::text::number::POWERS_OF_TEN;
use crate::types::coercion::{digits, wider};
use crate::types::{self, MAX_PRECISION, is_datetime, is_interval, type_name};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def(
        "+ - * / %|mod pmod div try_add try_subtract try_multiply try_divide try_mod",
        "any any",
        binary,
    ),
    def("negative abs", "amount", |c| {
        let (to, negate) = (c.type_of(0), c.name == "negative");
        if to.is_floating() {
            return c.rows_as(to, move |r| {
                if negate {
                    -r.float(0)
                } else {
                    r.float(0).abs()
                }
            });
        }
        let apply = move |r: Row| {
            if negate {
                -r.unscaled(0)
            } else {
                r.unscaled(0).abs()
            }
        };
        if let Decimal128(..) = to {
            return c.rows_as(to, apply);
        }
        let range = range_of(&to);
        c.rows_as(to.clone(), move |r| match apply(r) {
            result if range.contains(&result) => Ok(result as i64),
            _ => exec_err!("the opposite of {} overflows {}", r.int(0), type_name(&to)),
        })
    }),
    def("positive", "amount", |c| Ok(c.arg(0))),
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    PositiveRemainder,
    Quotient,
}

impl Operator {
    fn of(call: &Call) -> Self {
        match call.base_name() {
            "+" | "add" => Self::Add,
            "-" | "subtract" => Self::Subtract,
            "*" | "multiply" => Self::Multiply,
            "/" | "divide" => Self::Divide,
            "pmod" => Self::PositiveRemainder,
            "div" => Self::Quotient,
            _ => Self::Remainder,
        }
    }

    /// The zeros that each operand gains, and the scale of the exact result. Not for a quotient.
    fn alignment(self, s1: i32, s2: i32) -> ([i32; 2], i32) {
        match self {
            Self::Multiply => ([0, 0], s1 + s2),
            _ => ([(s2 - s1).max(0), (s1 - s2).max(0)], s1.max(s2)),
        }
    }

    fn divides(self) -> bool {
        !matches!(self, Self::Add | Self::Subtract | Self::Multiply)
    }
}

fn binary(mut c: Call) -> Result<Value> {
    let operator = Operator::of(&c);
    if (c.args.iter()).any(|arg| is_datetime(&arg.data_type) || is_interval(&arg.data_type)) {
        return date_arithmetic::operate(c, operator);
    }
    let common = match wider(&c.type_of(0), &c.type_of(1)) {
        Some(Null) if operator == Operator::Quotient => Int64,
        Some(Null) => Float64,
        Some(Utf8View) if c.args.iter().any(|arg| arg.data_type == Null) => Float64,
        Some(common) if common.is_numeric() => common,
        _ => return c.mismatch(),
    };
    let operands = match (operator, common) {
        (_, common @ Decimal128(..)) => return on_decimals(c, operator, &common),
        (Operator::Quotient, Float32 | Float64) => return c.mismatch(),
        (Operator::Quotient, _) => Int64,
        (Operator::Divide, _) => Float64,
        (_, common) => common,
    };
    for index in 0..2 {
        if c.type_of(index) == Utf8View {
            let other = c.type_of(1 - index);
            c.cast_arg(index, if other.is_integer() { &Int64 } else { &Float64 })?;
        }
        c.cast_arg(index, &operands)?;
    }
    checked_as(c, operands)
}

fn on_decimals(mut c: Call, operator: Operator, common: &DataType) -> Result<Value> {
    let [(p1, s1), (p2, s2)] = [0, 1].map(|index| {
        let literal = c.args[index]
            .literal_digits()
            .map(|precision| (precision, 0));
        literal
            .or(digits(&c.type_of(index)))
            .or(digits(common))
            .unwrap_or_default()
    });
    for index in 0..2 {
        if c.type_of(index) == Null {
            c.cast_arg(index, common)?;
        }
    }
    let (whole, scale) = match operator {
        Operator::Add | Operator::Subtract => ((p1 - s1).max(p2 - s2) + 1, s1.max(s2)),
        Operator::Multiply => (p1 - s1 + p2 - s2 + 1, s1 + s2),
        Operator::Divide => (p1 - s1 + s2, (s1 + p2 + 1).max(6)),
        Operator::Remainder | Operator::PositiveRemainder => ((p1 - s1).min(p2 - s2), s1.max(s2)),
        Operator::Quotient => return checked_as(c, Int64),
    };
    // Past 38 digits the fraction gives way, down to six digits.
    let scale = scale.min((MAX_PRECISION - whole).max(6));
    checked_as(c, types::decimal(whole + scale, scale))
}

/// The operation that `c` names, giving the type `to`. Floats must be of that type already.
pub(crate) fn checked_as(c: Call, to: DataType) -> Result<Value> {
    let _step = recipe::begin(&c.args, || Step::Checked(c.name.to_owned(), to.clone()));
    let (operator, range) = (Operator::of(&c), range_of(&to));
    let (name, returns) = (c.name, to.clone());
    let failure = move |r: Row| failure(r, name, operator, &returns);
    if to.is_floating() {
        let apply = move |r: Row| on_floats(operator, r.float(0), r.float(1));
        if !operator.divides() {
            return c.rows_as(to, apply);
        }
        return c.rows_as(to, move |r| {
            if r.float(1) == 0.0 {
                Err(failure(r))
            } else {
                Ok(apply(r))
            }
        });
    }
    let scales = [
        scale_of(&c.type_of(0)),
        scale_of(&c.type_of(1)),
        scale_of(&to),
    ];
    let exact = move |r: Row| {
        let result = on_digits(operator, r.unscaled(0), r.unscaled(1), scales);
        result
            .filter(|result| range.contains(result))
            .ok_or_else(|| failure(r))
    };
    Ok(c.kernel().arrays(to, move |batch| {
        match (all_at_once(batch, operator, scales), batch.returns) {
            (Some(results), _) => Ok(results),
            (None, Decimal128(..)) => batch.map(false, &exact),
            (None, _) => batch.map(false, |r| exact(r).map(|result| result as i64)),
        }
    }))
}

/// A sum, difference or product for every row, if none is rounded or overflows.
fn all_at_once(batch: &Batch, operator: Operator, [s1, s2, scale]: [i32; 3]) -> Option<ArrayRef> {
    let [left, right] = batch.arrays else {
        return None;
    };
    if batch.rows == 1 || operator.divides() {
        return None;
    }
    if !matches!(batch.returns, Decimal128(..)) {
        let operand = |array: &ArrayRef| match array.len() {
            1 => Box::new(Scalar::new(array.clone())) as Box<dyn Datum>,
            _ => Box::new(array.clone()),
        };
        let checked = match operator {
            Operator::Add => numeric::add,
            Operator::Subtract => numeric::sub,
            _ => numeric::mul,
        };
        let results = checked(&*operand(left), &*operand(right)).ok()?;
        return (results.data_type() == batch.returns).then_some(results);
    }
    let (shifts, exact_scale) = operator.alignment(s1, s2);
    let [Some(left), Some(right)] =
        [(left, shifts[0]), (right, shifts[1])].map(|(array, shift)| {
            short_digits(array, shift, batch.rows).filter(|_| exact_scale == scale)
        })
    else {
        return None;
    };
    let pairs = left
        .iter()
        .zip(&right)
        .map(|(a, b)| (i128::from(*a), i128::from(*b)));
    let results: Vec<_> = match operator {
        Operator::Add => pairs.map(|(a, b)| a + b).collect(),
        Operator::Subtract => pairs.map(|(a, b)| a - b).collect(),
        _ => pairs.map(|(a, b)| a * b).collect(),
    };
    let most = range_of(batch.returns).end().unsigned_abs();
    let fit = results
        .iter()
        .fold(true, |fit, result| fit & (result.unsigned_abs() <= most));
    let results = Decimal128Array::new(results.into(), batch.wanted_rows(false));
    fit.then(|| Arc::new(results.with_data_type(batch.returns.clone())) as ArrayRef)
}

/// The digits of each row with `shift` zeros after them, if they all fit 64 bits.
fn short_digits(array: &ArrayRef, shift: i32, rows: usize) -> Option<Vec<i64>> {
    let mut fit = true;
    let mut digits: Vec<_> = match array.as_primitive_opt::<Decimal128Type>() {
        Some(decimals) => {
            let narrow = |digits: &i128| {
                fit &= i128::from(*digits as i64) == *digits;
                *digits as i64
            };
            decimals.values().iter().map(narrow).collect()
        }
        None => cast(array, &Int64)
            .ok()?
            .as_primitive::<Int64Type>()
            .values()
            .to_vec(),
    };
    if shift > 0 {
        let factor = 10_i64.checked_pow(shift as u32)?;
        for digits in &mut digits {
            *digits = digits.checked_mul(factor)?;
        }
    }
    digits.resize(rows, digits[0]);
    fit.then_some(digits)
}

#[cold]
fn failure(r: Row, name: &str, operator: Operator, to: &DataType) -> DataFusionError {
    let (left, right) = (quoted(r, 0), quoted(r, 1));
    if operator.divides() && right.parse() == Ok(0.0) {
        return exec_datafusion_err!(
            "division by zero in {left} {name} {right}\nhint: use try_divide or try_mod to get NULL instead"
        );
    }
    exec_datafusion_err!(
        "{left} {name} {right} overflows {}\nhint: CAST one side to a wider type",
        type_name(to)
    )
}

#[inline]
fn on_floats(operator: Operator, left: f64, right: f64) -> f64 {
    match operator {
        Operator::Divide | Operator::Quotient => left / right,
        _ => apply(operator, left, right, 0.0),
    }
}

#[inline]
fn apply<T>(operator: Operator, left: T, right: T, zero: T) -> T
where
    T: Copy + PartialOrd + Add<Output = T> + Sub<Output = T> + Mul<Output = T> + Rem<Output = T>,
{
    match operator {
        Operator::Add => left + right,
        Operator::Subtract => left - right,
        Operator::Multiply => left * right,
        Operator::PositiveRemainder if left % right < zero => (left % right + right) % right,
        _ => left % right,
    }
}

/// On integers or decimals, with the scales of both operands and of the result.
#[inline]
fn on_digits(
    operator: Operator,
    left: i128,
    right: i128,
    [s1, s2, scale]: [i32; 3],
) -> Option<i128> {
    if operator.divides() && right == 0 {
        return None;
    }
    let ([shift1, shift2], exact_scale) = match operator {
        Operator::Divide | Operator::Quotient => {
            let rounding = if operator == Operator::Divide {
                Rounding::HalfUp
            } else {
                Rounding::Down
            };
            let shift = scale - s1 + s2;
            return decimal::divide(
                widen(left, shift.max(0))?,
                widen(right, (-shift).max(0))?,
                rounding,
            );
        }
        _ => operator.alignment(s1, s2),
    };
    let small = i64::try_from(left).is_ok() && i64::try_from(right).is_ok();
    if small && shift1.max(shift2) <= 18 && exact_scale == scale {
        let shifted = |digits: i128, shift: i32| digits * POWERS_OF_TEN[shift as usize];
        return Some(apply(
            operator,
            shifted(left, shift1),
            shifted(right, shift2),
            0,
        ));
    }
    let exact = apply(
        operator,
        widen(left, shift1)?,
        widen(right, shift2)?,
        i256::ZERO,
    );
    decimal::rescale(exact, scale - exact_scale, Rounding::HalfUp)
}
