//! Numbers, as programs print them and as people write them.

use std::borrow::Cow;
use std::fmt::LowerExp;
use std::str::FromStr;

use pipelines_spark_sql::text::parse_decimal;

use super::{Kind, Token};
use crate::error::Misfit;

/// An integer of up to 18 digits with no plus sign or leading zero, which most are.
#[inline(always)]
pub fn short_integer(text: &str) -> Option<i64> {
    let (negative, digits) = match text.as_bytes() {
        [b'0'] => return Some(0),
        [b'-', digits @ ..] => (true, digits),
        digits => (false, digits),
    };
    if digits.len() > 18 || *digits.first()? == b'0' {
        return None;
    }
    let mut value = 0;
    for byte in digits {
        let digit = byte.wrapping_sub(b'0');
        if digit > 9 {
            return None;
        }
        value = value * 10 + i64::from(digit);
    }
    Some(if negative { -value } else { value })
}

/// Reads a number that has a decimal point and no thousands marks.
pub fn read(text: &str, kind: Kind) -> Result<i128, Misfit> {
    match kind {
        Kind::Integer { max } => match parse_decimal(text, 19, 0).ok_or(Misfit::Number)? {
            (value, true) if (i128::from(!max)..=max.into()).contains(&value) => Ok(value),
            _ => Err(Misfit::Type),
        },
        Kind::Decimal { precision, scale } => {
            match parse_decimal(text, precision, scale).ok_or(Misfit::Number)? {
                (value, true) => Ok(value),
                _ => Err(Misfit::Rounded),
            }
        }
        _ => {
            let value = float(text, kind).ok_or(Misfit::Number)?;
            let out_of_range =
                (value.is_infinite() || value == 0.0) && significant_digits(text).next().is_some();
            if out_of_range {
                Err(Misfit::Type)
            } else {
                Ok(value.to_bits().into())
            }
        }
    }
}

#[inline]
pub fn float(text: &str, kind: Kind) -> Option<f64> {
    match kind {
        Kind::Float => text.parse::<f32>().ok().map(f64::from),
        _ => text.parse().ok(),
    }
}

pub fn is_not_finite(text: &str) -> bool {
    matches!(text, "NaN" | "Infinity" | "-Infinity")
}

/// Whether the float nearest to `text` prints as the same number.
pub fn survives<Float: FromStr + LowerExp>(text: &str) -> bool {
    text.parse::<Float>().is_ok_and(|value| {
        let printed = format!("{value:e}");
        significant_digits(&printed).eq(significant_digits(text))
    })
}

fn significant_digits(text: &str) -> impl Iterator<Item = u8> {
    let mantissa = text.split(['e', 'E']).next().unwrap_or(text);
    mantissa
        .trim_matches(|c| !matches!(c, '1'..='9'))
        .bytes()
        .filter(u8::is_ascii_digit)
}

/// `text` with a point for its decimal comma, if the options say that it has one.
pub fn with_point(text: &str, token: Token, mark: Option<char>) -> Option<Cow<'_, str>> {
    match (token, mark) {
        (Token::Text, Some(',')) => (!text.contains('.')).then(|| text.replace(',', ".").into()),
        _ => Some(text.into()),
    }
}

/// A number whose spelling says nothing beyond its value, unlike `007` or `+15550100`.
#[derive(Clone, Copy)]
pub struct Numeral {
    /// Digits before the point and after it, once an exponent is applied.
    pub whole_digits: u8,
    pub scale: u8,
    /// It has no point and no exponent.
    pub is_integer: bool,
}

impl Numeral {
    #[inline]
    pub fn of(text: &str, token: Token) -> Option<Self> {
        let digits = |bytes: &[u8]| {
            bytes
                .iter()
                .take_while(|byte| byte.is_ascii_digit())
                .count()
        };
        let unsigned = text.strip_prefix('-').unwrap_or(text).as_bytes();
        let whole = digits(unsigned);
        if whole == 0 || (whole > 1 && unsigned[0] == b'0') {
            return None;
        }
        let (scale, rest) = match &unsigned[whole..] {
            [b'.', fraction @ ..] if digits(fraction) > 0 => {
                (digits(fraction), &fraction[digits(fraction)..])
            }
            rest => (0, rest),
        };
        let exponent: i64 = match rest {
            [] => 0,
            // In text, `12E3` is as likely to be a code.
            [b'e' | b'E', first, ..]
                if token == Token::Literal || scale > 0 || !first.is_ascii_digit() =>
            {
                text[text.len() - rest.len() + 1..]
                    .parse::<i32>()
                    .ok()?
                    .into()
            }
            _ => return None,
        };
        Some(Self {
            whole_digits: (whole as i64 + exponent).clamp(0, 255) as u8,
            scale: (scale as i64 - exponent).clamp(0, 255) as u8,
            is_integer: whole == unsigned.len(),
        })
    }

    pub fn fits_double(self, text: &str) -> bool {
        u32::from(self.whole_digits) + u32::from(self.scale) <= f64::DIGITS || survives::<f64>(text)
    }
}

/// What one file has shown of a column's decimal mark.
///
/// `1.234` is taken at its face value, unless the column also has decimal commas.
#[derive(Default)]
pub struct Marks {
    decimal_comma: bool,
    point_before_three: bool,
}

impl Marks {
    #[inline]
    pub fn read(&mut self, text: &str, kind: Kind, mark: Option<char>) -> Result<i128, Misfit> {
        let is_integer = matches!(kind, Kind::Integer { .. });
        if mark.is_none() && may_be_thousands(text.strip_prefix('-').unwrap_or(text), b'.') {
            self.note_point_before_three(is_integer)?;
        }
        if mark != Some(',') || !text.contains('.') {
            match read(text, kind) {
                Err(Misfit::Number) => {}
                outcome => return outcome,
            }
        }
        self.read_written(text, kind, mark)
    }

    /// Reads a number with thousands marks, a decimal comma or an accountant's sign.
    fn read_written(&mut self, text: &str, kind: Kind, mark: Option<char>) -> Result<i128, Misfit> {
        let bracketed = text
            .strip_prefix('(')
            .and_then(|text| text.strip_suffix(')'));
        let negated = bracketed
            .or(text.strip_prefix(['-', '−']))
            .or(text.strip_suffix('-'));
        let unsigned = negated.or(text.strip_prefix('+')).unwrap_or(text);
        let (body, exponent) =
            unsigned.split_at(unsigned.find(['e', 'E']).unwrap_or(unsigned.len()));
        let decimal_mark = match (mark, body.rfind(['.', ','])) {
            (Some(mark), _) => mark,
            _ if may_be_thousands(body, b',') => return Err(Misfit::AmbiguousNumber),
            (None, None) => '.',
            // The last mark is the decimal one, unless it is repeated.
            (None, Some(last)) => match (
                body.as_bytes()[last],
                body[..last].contains(&body[last..=last]),
            ) {
                (b',', false) | (b'.', true) => ',',
                _ => '.',
            },
        };
        let (whole, fraction) = body.split_once(decimal_mark).unwrap_or((body, ""));
        let whole = ungrouped(whole)
            .filter(|_| is_digits(fraction))
            .ok_or(Misfit::Number)?;
        let sign = if negated.is_some() { "-" } else { "" };
        let value = read(&format!("{sign}{whole}.{fraction}{exponent}"), kind)?;
        if mark.is_none() {
            if may_be_thousands(body, b'.') {
                self.note_point_before_three(matches!(kind, Kind::Integer { .. }))?;
            }
            self.decimal_comma |= decimal_mark == ',';
            self.check()?;
        }
        Ok(value)
    }

    fn note_point_before_three(&mut self, is_integer: bool) -> Result<(), Misfit> {
        if is_integer {
            return Err(Misfit::AmbiguousNumber);
        }
        self.point_before_three = true;
        self.check()
    }

    fn check(&self) -> Result<(), Misfit> {
        match self.decimal_comma && self.point_before_three {
            true => Err(Misfit::MixedMarks),
            false => Ok(()),
        }
    }
}

/// Whether `unsigned` is like `1.234`, where `mark` can set off thousands or a fraction.
#[inline]
fn may_be_thousands(unsigned: &str, mark: u8) -> bool {
    match unsigned.as_bytes() {
        [
            b'1'..=b'9',
            more @ ..,
            found,
            b'0'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
        ] => *found == mark && more.len() <= 2 && more.iter().all(u8::is_ascii_digit),
        _ => false,
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// The digits of `1,234,567`, `1 234 567` or the Indian `12,34,567`.
fn ungrouped(whole: &str) -> Option<Cow<'_, str>> {
    let Some(mark) = whole.chars().find(|c| !c.is_ascii_digit()) else {
        return Some(whole.into());
    };
    let groups: Vec<&str> = whole.split(mark).collect();
    let [first, middle @ .., last] = &groups[..] else {
        return None;
    };
    let is_grouped = ",. '’\u{a0}\u{202f}\u{2009}".contains(mark)
        && groups.iter().all(|group| is_digits(group))
        && (1..=3).contains(&first.len())
        && !first.starts_with('0')
        && [2, 3].iter().any(|&length| {
            first.len() <= length && middle.iter().all(|group| group.len() == length)
        })
        && last.len() == 3;
    is_grouped.then(|| groups.concat().into())
}
