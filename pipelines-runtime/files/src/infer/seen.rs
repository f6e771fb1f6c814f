//! Sums up a column's scalar values, to find a type that changes none of them.

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, TimeUnit};

use crate::values::number::{self, Numeral};
use crate::values::{Kind, Spellings, Token, boolean, date, trim};

const BOOLEAN: u8 = 1;
const BIGINT: u8 = 2;
const DOUBLE: u8 = 4;
const DECIMAL: u8 = 8;
const DATE: u8 = 16;
const TIMESTAMP: u8 = 32;

#[derive(Clone, Copy, PartialEq)]
pub struct Seen {
    /// The types that hold every value so far.
    candidates: u8,
    /// The most digits before and after a decimal point.
    whole_digits: u8,
    scale: u8,
    /// The fewest digits after a decimal point.
    least_scale: u8,
    /// Some value was like `19.90`, with a zero that no program prints for a float.
    is_padded: bool,
    /// Some value was more than blank text or the word `NaN`.
    is_telling: bool,
}

impl Seen {
    pub const TEXT: Self = Self::only(0);

    const fn only(candidates: u8) -> Self {
        Self {
            candidates,
            whole_digits: 0,
            scale: 0,
            least_scale: u8::MAX,
            is_padded: false,
            is_telling: true,
        }
    }

    #[inline]
    pub fn of(text: &str, token: Token, spellings: &Spellings) -> Self {
        let text = trim(text);
        if text.is_empty() {
            return Self {
                is_telling: false,
                ..Self::only(u8::MAX)
            };
        }
        if token == Token::Text {
            let (date, timestamp) = (spellings.date.as_ref(), spellings.timestamp.as_ref());
            if timestamp
                .is_some_and(|pattern| pattern.parse_timestamp(text, &spellings.zone).is_some())
            {
                return Self::only(TIMESTAMP);
            }
            if date.is_some_and(|pattern| pattern.parse_date(text).is_some()) {
                return Self::only(DATE);
            }
        }
        if let Some(plain) = number::with_point(text, token, spellings.decimal_mark)
            && let Some(numeral) = Numeral::of(&plain, token)
        {
            let is_bigint =
                numeral.is_integer && (numeral.whole_digits < 19 || plain.parse::<i64>().is_ok());
            // A long id is not a measurement, even where a DOUBLE happens to hold it.
            let is_double = (is_bigint || !numeral.is_integer) && numeral.fits_double(&plain);
            let candidates =
                DECIMAL | if is_bigint { BIGINT } else { 0 } | if is_double { DOUBLE } else { 0 };
            return Self {
                whole_digits: numeral.whole_digits,
                scale: numeral.scale,
                least_scale: numeral.scale,
                is_padded: token == Token::Text && numeral.scale > 1 && text.ends_with('0'),
                ..Self::only(candidates)
            };
        }
        let is = |kind| date::read_unchanged(text, kind, &spellings.zone).is_some();
        match () {
            _ if boolean(text, &["true"], &["false"]).is_some() => Self::only(BOOLEAN),
            _ if number::is_not_finite(text) => Self {
                is_telling: token == Token::Literal,
                ..Self::only(DOUBLE)
            },
            _ if is(Kind::Date) => Self::only(DATE),
            _ if is(Kind::Timestamp) => Self::only(TIMESTAMP),
            _ => Self::TEXT,
        }
    }

    #[inline]
    pub fn and(self, other: Self) -> Self {
        match self.candidates & other.candidates {
            0 => Self::TEXT,
            candidates => Self {
                candidates,
                whole_digits: self.whole_digits.max(other.whole_digits),
                scale: self.scale.max(other.scale),
                least_scale: self.least_scale.min(other.least_scale),
                is_padded: self.is_padded || other.is_padded,
                is_telling: self.is_telling || other.is_telling,
            },
        }
    }

    pub fn data_type(self) -> DataType {
        let holds = |candidate| self.is_telling && self.candidates & candidate != 0;
        let is_short = self.whole_digits.saturating_add(self.scale) <= DECIMAL128_MAX_PRECISION;
        let is_fixed_point =
            holds(DECIMAL) && is_short && self.is_padded && self.least_scale == self.scale;
        let types = [
            (holds(BOOLEAN), DataType::Boolean),
            (holds(BIGINT), DataType::Int64),
            (holds(DOUBLE) && !is_fixed_point, DataType::Float64),
            (
                holds(DECIMAL) && is_short,
                DataType::Decimal128(DECIMAL128_MAX_PRECISION, self.scale as i8),
            ),
            (holds(DATE), DataType::Date32),
            (
                holds(TIMESTAMP),
                DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
            ),
        ];
        types
            .into_iter()
            .find(|(holds, _)| *holds)
            .map_or(DataType::Utf8View, |(_, data_type)| data_type)
    }
}
