//! Literals, and the types that Spark gives them.

use arrow::datatypes::DataType;
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use sqlparser::ast::{self, Spanned};

use crate::builtins::call;
use crate::error::Locate;
use crate::text::{Zone, interval, parse_date, parse_decimal, parse_timestamp};
use crate::types::{DAY_TIME, TIMESTAMP_NTZ, timestamp};
use crate::value::Value;

/// `sign` is the minus written before a number, which is part of it: `-2147483648` is an INT.
pub(super) fn plain(literal: ast::Value, sign: &str) -> Result<Value> {
    Ok(match literal {
        ast::Value::Null => Value::null(),
        ast::Value::Boolean(flag) => Value::literal(flag),
        ast::Value::SingleQuotedString(text) => Value::literal(ScalarValue::Utf8View(Some(text))),
        ast::Value::Number(text, _) => {
            let text = format!("{sign}{text}");
            Value::literal(
                number(&text).ok_or_else(|| {
                    plan_datafusion_err!("the number {text} does not fit its type")
                })?,
            )
        }
        ast::Value::HexStringLiteral(digits) if digits.chars().all(|ch| ch.is_ascii_hexdigit()) => {
            call("unhex", [Value::literal(digits)])?
        }
        other => return plan_err!("`{other}` is not supported here"),
    })
}

fn number(text: &str) -> Option<ScalarValue> {
    let digits = text.trim_end_matches(char::is_alphabetic);
    let double = || {
        digits
            .parse::<f64>()
            .ok()
            .filter(|value| value.is_finite())
            .map(ScalarValue::from)
    };
    match &text[digits.len()..] {
        "Y" => digits.parse::<i8>().ok().map(Into::into),
        "S" => digits.parse::<i16>().ok().map(Into::into),
        "L" => digits.parse::<i64>().ok().map(Into::into),
        "F" => digits
            .parse::<f32>()
            .ok()
            .filter(|value| value.is_finite())
            .map(Into::into),
        "D" => double(),
        "BD" => decimal(digits),
        _ if digits.contains(['e', 'E']) => double(),
        _ => (digits.parse::<i32>().ok().map(Into::into))
            .or_else(|| digits.parse::<i64>().ok().map(Into::into))
            .or_else(|| decimal(digits)),
    }
}

fn decimal(text: &str) -> Option<ScalarValue> {
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let decimals = mantissa
        .split_once('.')
        .map_or(0, |(_, fraction)| fraction.len()) as i64;
    let scale = u8::try_from((decimals - i64::from(exponent.parse::<i32>().ok()?)).max(0))
        .ok()
        .filter(|scale| *scale <= 38)?;
    let (unscaled, _) = parse_decimal(text, 38, scale as i8)?;
    let precision = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1;
    Some(ScalarValue::Decimal128(
        Some(unscaled),
        precision.max(scale),
        scale as i8,
    ))
}

/// `DATE '…'`, `TIMESTAMP '…'` or `INTERVAL …`.
pub(super) fn typed(type_name: &str, text: &str) -> Result<Value> {
    let invalid = || plan_datafusion_err!("'{text}' is not a valid {}", type_name.to_uppercase());
    match type_name {
        "date" => Ok(Value::literal(ScalarValue::Date32(Some(
            parse_date(text).ok_or_else(invalid)?,
        )))),
        "interval" => {
            let (amount, units) = interval::parse_literal(text).ok_or_else(|| {
                plan_datafusion_err!("`{text}` is not a valid INTERVAL\nhint: one interval has years and months, or days and smaller units")
            })?;
            let scalar = match units.data_type() {
                DAY_TIME => ScalarValue::DurationMicrosecond(Some(amount)),
                _ => {
                    ScalarValue::IntervalYearMonth(Some(amount.try_into().map_err(|_| invalid())?))
                }
            };
            Ok(Value::literal(scalar).with_units(Some(units)))
        }
        _ => {
            parse_timestamp(text, &Zone::UTC).ok_or_else(invalid)?;
            Value::literal(text).cast(&if type_name == "timestamp_ntz" {
                TIMESTAMP_NTZ
            } else {
                timestamp()
            })
        }
    }
}

/// The text of an argument that names a source or sets one of its options.
pub(crate) fn constant_text(written: &ast::Expr) -> Result<String> {
    use ast::{BinaryOperator, Expr, UnaryOperator};
    match written {
        Expr::Value(literal) => match plain(literal.value.clone(), "")?
            .cast(&DataType::Utf8View)?
            .constant()?
        {
            Some(ScalarValue::Utf8View(Some(text))) => Ok(text),
            _ => plan_err!("this argument cannot be NULL").at(literal.span),
        },
        Expr::UnaryOp {
            op: UnaryOperator::Minus,
            expr,
        } => Ok(format!("-{}", constant_text(expr)?)),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::StringConcat,
            right,
        } => Ok(constant_text(left)? + &constant_text(right)?),
        Expr::Nested(inner) => constant_text(inner),
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } => {
            plan_err!("an option is given with `=>`\nhint: write {left} => {right}").at(left.span())
        }
        other => {
            plan_err!("`{other}` must be a constant, such as a string in quotes").at(other.span())
        }
    }
}
