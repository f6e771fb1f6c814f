//! Numbers and booleans in the forms that CAST reads and writes.

use std::fmt::{Display, LowerExp, Write};
use std::str::FromStr;

use super::trim;

/// Ten to the power of the index.
pub(crate) const POWERS_OF_TEN: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

/// The unscaled value of `CAST(text AS DECIMAL(precision, scale))`, and whether it is exact.
#[inline]
pub fn parse_decimal(text: &str, precision: u8, scale: i8) -> Option<(i128, bool)> {
    let (negative, body) = match trim(text).as_bytes() {
        [b'-', body @ ..] => (true, body),
        [b'+', body @ ..] | body => (false, body),
    };
    let (magnitude, exact) = short_decimal(body, scale).or_else(|| any_decimal(body, scale))?;
    let fits = magnitude < *POWERS_OF_TEN.get(usize::from(precision))?;
    fits.then_some((if negative { -magnitude } else { magnitude }, exact))
}

/// The usual case, in one pass: few digits, no exponent, nothing to round.
#[inline]
fn short_decimal(body: &[u8], scale: i8) -> Option<(i128, bool)> {
    if body.len() > 18 || scale > 18 || matches!(body, [] | [b'.']) {
        return None;
    }
    let (mut digits, mut decimals) = (0_u64, None);
    for (at, byte) in body.iter().enumerate() {
        match byte {
            b'0'..=b'9' => digits = digits * 10 + u64::from(byte - b'0'),
            b'.' if decimals.is_none() => decimals = Some(body.len() - at - 1),
            _ => return None,
        }
    }
    let padding = usize::try_from(scale)
        .ok()?
        .checked_sub(decimals.unwrap_or(0))?;
    Some((i128::from(digits) * POWERS_OF_TEN[padding], true))
}

fn any_decimal(body: &[u8], scale: i8) -> Option<(i128, bool)> {
    let body = std::str::from_utf8(body).ok()?;
    let (mantissa, exponent) = body.split_once(['e', 'E']).unwrap_or((body, "0"));
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let digits = || whole.bytes().chain(fraction.bytes());
    if digits().next().is_none() || !digits().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    // How many of the digits, from the left, are in the result.
    let mut kept = whole.len() as i64 + i64::from(exponent.parse::<i32>().ok()?) + i64::from(scale);
    let (mut value, mut exact) = (0_i128, true);
    for digit in digits().map(|byte| i128::from(byte - b'0')) {
        if kept > 0 {
            value = value.checked_mul(10)?.checked_add(digit)?;
        } else {
            value = value.checked_add(i128::from(kept == 0 && digit >= 5))?;
            exact &= digit == 0;
        }
        kept -= 1;
    }
    if kept > 0 && value != 0 {
        value = value.checked_mul(*POWERS_OF_TEN.get(kept as usize)?)?;
    }
    Some((value, exact))
}

#[inline]
pub(crate) fn parse_integer(text: &str) -> Option<i64> {
    trim(text).parse().ok()
}

/// Java lets a number end in `f` or `d`.
pub(crate) fn parse_float<T: FromStr>(text: &str) -> Option<T> {
    let text = trim(text);
    text.parse().ok().or_else(|| {
        let number = text.strip_suffix(['d', 'D', 'f', 'F'])?;
        let is_plain = number.ends_with(|ch: char| ch.is_ascii_digit() || ch == '.');
        number.parse().ok().filter(|_| is_plain)
    })
}

pub(crate) fn parse_boolean(text: &str) -> Option<bool> {
    let text = trim(text);
    let among = |words: [&str; 5]| words.iter().any(|word| word.eq_ignore_ascii_case(text));
    let is_true = among(["true", "t", "yes", "y", "1"]);
    (is_true || among(["false", "f", "no", "n", "0"])).then_some(is_true)
}

/// Java's form: `5.0`, `1.0E10`, `Infinity`.
pub fn write_float<T: Copy + Display + LowerExp + Into<f64>>(out: &mut String, value: T) {
    let wide: f64 = value.into();
    if wide.is_nan() {
        out.push_str("NaN");
    } else if wide.is_infinite() {
        out.push_str(if wide < 0.0 { "-Infinity" } else { "Infinity" });
    } else if wide == 0.0 || (1e-3..1e7).contains(&wide.abs()) {
        let point = if wide.fract() == 0.0 { ".0" } else { "" };
        let _ = write!(out, "{value}{point}");
    } else {
        let digits = if size_of::<T>() == 4 {
            f32::MANTISSA_DIGITS
        } else {
            f64::MANTISSA_DIGITS
        };
        let text = whole_number(wide, digits as i32).unwrap_or_else(|| format!("{value:e}"));
        let text = if text.contains('.') {
            text
        } else {
            format!("{value:.1e}")
        };
        out.push_str(&text.replace('e', "E"));
    }
}

/// Java 17 writes a whole number below 2^63 with all the digits that its `bits` can vouch for,
/// which may be more than the shortest form has.
fn whole_number(value: f64, bits: i32) -> Option<String> {
    let magnitude =
        (value.fract() == 0.0 && value.abs() < i64::MAX as f64).then_some(value.abs() as u64)?;
    let spare_bits = magnitude.ilog2() as i32 - bits - 1;
    let unit = 10_u64.pow((1_u64 << spare_bits.max(0)).ilog10());
    let sign = if value < 0.0 { "-" } else { "" };
    Some(format!("{sign}{:e}", (magnitude + unit / 2) / unit * unit))
}

pub(crate) fn write_decimal(out: &mut String, unscaled: i128, scale: i8) {
    let scale = scale.max(0) as usize;
    let sign = if unscaled < 0 { "-" } else { "" };
    let _ = write!(out, "{sign}{:01$}", unscaled.unsigned_abs(), scale + 1);
    if scale > 0 {
        out.insert(out.len() - scale, '.');
    }
}
