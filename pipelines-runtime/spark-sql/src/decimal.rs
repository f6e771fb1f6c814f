//! Exact arithmetic on the unscaled digits of decimals. `None` means overflow.

use arrow::datatypes::{DataType, i256};

use crate::text::number::{POWERS_OF_TEN, write_decimal};
use crate::text::parse_decimal;
use crate::types::coercion::digits;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Rounding {
    HalfUp,
    HalfEven,
    Down,
    Floor,
    Ceiling,
}

/// The scale of a decimal type, and 0 for any other.
pub(crate) fn scale_of(data_type: &DataType) -> i32 {
    digits(data_type).map_or(0, |(_, scale)| scale)
}

/// The digits that a decimal or integer type can hold.
pub(crate) fn range_of(data_type: &DataType) -> std::ops::RangeInclusive<i128> {
    if let DataType::Decimal128(precision, _) = data_type {
        let max = POWERS_OF_TEN[usize::from(*precision)] - 1;
        return -max..=max;
    }
    let max = (1 << (8 * data_type.primitive_width().unwrap_or(8) - 1)) - 1;
    -max - 1..=max
}

/// `value` times ten to the power of `exponent`, which is not negative.
pub(crate) fn widen(value: i128, exponent: i32) -> Option<i256> {
    let narrow = POWERS_OF_TEN
        .get(exponent as usize)
        .and_then(|power| value.checked_mul(*power));
    narrow
        .map(i256::from_i128)
        .or_else(|| i256::from_i128(value).checked_mul(power(exponent)?))
}

fn power(exponent: i32) -> Option<i256> {
    match POWERS_OF_TEN.get(exponent as usize) {
        Some(power) => Some(i256::from_i128(*power)),
        None => i256::from_i128(10).checked_pow(exponent as u32),
    }
}

pub(crate) fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i128> {
    let narrow = dividend
        .to_i128()
        .zip(divisor.to_i128())
        .and_then(|(a, b)| a.checked_div(b));
    let quotient = narrow
        .map(i256::from_i128)
        .or_else(|| dividend.checked_div(divisor))?;
    let remainder = dividend
        .wrapping_sub(quotient.wrapping_mul(divisor))
        .wrapping_abs();
    let (quotient, negative) = (
        quotient.to_i128()?,
        dividend.is_negative() != divisor.is_negative(),
    );
    let to_half = remainder.cmp(&divisor.wrapping_abs().wrapping_sub(remainder));
    let away = remainder != i256::ZERO
        && match rounding {
            Rounding::HalfUp => to_half.is_ge(),
            Rounding::HalfEven => to_half.is_gt() || to_half.is_eq() && quotient % 2 != 0,
            Rounding::Down => false,
            Rounding::Floor => negative,
            Rounding::Ceiling => !negative,
        };
    quotient.checked_add(i128::from(away) * if negative { -1 } else { 1 })
}

/// Adds `shift` digits after the point, or drops them if it is negative.
#[inline]
pub(crate) fn rescale(value: i256, shift: i32, rounding: Rounding) -> Option<i128> {
    match shift {
        0 => value.to_i128(),
        1.. => widen(value.to_i128()?, shift)?.to_i128(),
        _ => divide(value, power((-shift).min(76))?, rounding),
    }
}

/// The double nearest to a decimal.
pub(crate) fn to_float(unscaled: i128, scale: i32) -> f64 {
    if unscaled.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        // Both are exact, so the quotient is rounded once.
        return unscaled as i64 as f64 / POWERS_OF_TEN[scale as usize] as f64;
    }
    format!("{unscaled}e{}", -scale).parse().unwrap_or(f64::NAN)
}

/// Rounds a double as it is written, not as it is stored: 1.005 goes up to 1.01.
pub(crate) fn from_float(value: f64, precision: u8, scale: i8) -> Option<i128> {
    Some(parse_decimal(&format!("{value:e}"), precision, scale)?.0)
}

pub(crate) fn to_text(unscaled: i128, scale: i32) -> String {
    let mut text = String::new();
    write_decimal(&mut text, unscaled, scale as i8);
    text
}
