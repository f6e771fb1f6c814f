//! Reads one value of a column's type from its text.

pub mod date;
pub mod number;

use std::sync::Arc;

use arrow::datatypes::{DataType, TimeUnit};
use pipelines_spark_sql::text::{self, DatePattern, Zone};

use crate::error::Misfit;
use number::{Marks, Numeral};

/// The options that say how values are spelled.
#[derive(Clone)]
pub struct Spellings {
    pub date: Option<Arc<DatePattern>>,
    pub timestamp: Option<Arc<DatePattern>>,
    pub local_timestamp: Option<Arc<DatePattern>>,
    pub zone: Arc<Zone>,
    pub decimal_mark: Option<char>,
}

impl Default for Spellings {
    fn default() -> Self {
        Self {
            date: None,
            timestamp: None,
            local_timestamp: None,
            zone: Arc::new(Zone::UTC),
            decimal_mark: None,
        }
    }
}

/// Which values a column takes.
#[derive(Clone, Copy, PartialEq)]
pub enum Fit {
    /// The user gave the type: any spelling that has one meaning.
    Declared,
    /// The type was inferred: only values that it leaves unchanged.
    Inferred,
    /// What Spark's `from_json` takes.
    Spark,
}

/// Whether a value is text, as people write it, or a JSON number or boolean.
#[derive(Clone, Copy, PartialEq)]
pub enum Token {
    Text,
    Literal,
}

#[derive(Clone, Copy)]
pub enum Kind {
    Boolean,
    Integer { max: i64 },
    Float,
    Double,
    Decimal { precision: u8, scale: i8 },
    Date,
    Timestamp,
    LocalTimestamp,
}

impl Kind {
    pub fn of(data_type: &DataType) -> Option<Self> {
        Some(match *data_type {
            DataType::Boolean => Self::Boolean,
            DataType::Int8 => Self::Integer {
                max: i8::MAX.into(),
            },
            DataType::Int16 => Self::Integer {
                max: i16::MAX.into(),
            },
            DataType::Int32 => Self::Integer {
                max: i32::MAX.into(),
            },
            DataType::Int64 => Self::Integer { max: i64::MAX },
            DataType::Float32 => Self::Float,
            DataType::Float64 => Self::Double,
            DataType::Decimal128(precision, scale) => Self::Decimal { precision, scale },
            DataType::Date32 => Self::Date,
            DataType::Timestamp(TimeUnit::Microsecond, Some(_)) => Self::Timestamp,
            DataType::Timestamp(TimeUnit::Microsecond, None) => Self::LocalTimestamp,
            _ => return None,
        })
    }
}

/// Reads one column's values. Each is returned as an integer; a float is its bits as an `f64`.
pub struct ValueReader {
    pub kind: Kind,
    fit: Fit,
    spellings: Arc<Spellings>,
    marks: Marks,
}

impl ValueReader {
    pub fn new(kind: Kind, fit: Fit, spellings: Arc<Spellings>) -> Self {
        Self {
            kind,
            fit,
            spellings,
            marks: Marks::default(),
        }
    }

    pub fn start_file(&mut self) {
        self.marks = Marks::default();
    }

    /// Blank text is NULL.
    #[inline(always)]
    pub fn read(&mut self, text: &str, token: Token) -> Result<Option<i128>, Misfit> {
        if let Kind::Integer { max } = self.kind
            && (self.fit != Fit::Spark || token == Token::Literal)
            && let Some(value) = number::short_integer(text)
            && (!max..=max).contains(&value)
        {
            return Ok(Some(value.into()));
        }
        self.read_any(text, token)
    }

    fn read_any(&mut self, text: &str, token: Token) -> Result<Option<i128>, Misfit> {
        if self.fit == Fit::Spark {
            return self
                .read_as_spark(text, token)
                .map(Some)
                .ok_or(Misfit::Type);
        }
        let text = trim(text);
        match self.fit {
            _ if text.is_empty() => Ok(None),
            Fit::Inferred => self
                .read_unchanged(text, token)
                .map(Some)
                .ok_or(Misfit::Altered),
            _ => self.read_declared(text, token).map(Some),
        }
    }

    fn read_declared(&mut self, text: &str, token: Token) -> Result<i128, Misfit> {
        match self.kind {
            Kind::Boolean => boolean(
                text,
                &["true", "t", "yes", "y", "1"],
                &["false", "f", "no", "n", "0"],
            )
            .ok_or(Misfit::Type),
            Kind::Date | Kind::Timestamp | Kind::LocalTimestamp => match self.read_pattern(text) {
                Some(value) => Ok(value),
                // `01/31/2024` against `dd/MM/yyyy` shows that the pattern is wrong for the file.
                None if self.pattern().is_some() && !date::starts_with_iso_date(text) => {
                    Err(Misfit::Date)
                }
                None => date::read(text, self.kind, &self.spellings.zone).map(i128::from),
            },
            kind if token == Token::Literal => number::read(text, kind),
            kind => self.marks.read(text, kind, self.spellings.decimal_mark),
        }
    }

    fn read_unchanged(&self, text: &str, token: Token) -> Option<i128> {
        match self.kind {
            Kind::Boolean => boolean(text, &["true"], &["false"]),
            Kind::Date | Kind::Timestamp | Kind::LocalTimestamp => {
                self.read_pattern(text).or_else(|| {
                    date::read_unchanged(text, self.kind, &self.spellings.zone).map(i128::from)
                })
            }
            kind => {
                let text = number::with_point(text, token, self.spellings.decimal_mark)?;
                let unchanged = match (Numeral::of(&text, token), kind) {
                    (None, _) => number::is_not_finite(&text),
                    (Some(numeral), Kind::Double) => numeral.fits_double(&text),
                    (Some(_), Kind::Float) => number::survives::<f32>(&text),
                    (Some(_), _) => true,
                };
                unchanged.then(|| number::read(&text, kind).ok())?
            }
        }
    }

    fn read_as_spark(&self, text: &str, token: Token) -> Option<i128> {
        let zone = &self.spellings.zone;
        match (self.kind, token) {
            (Kind::Boolean, Token::Literal) => boolean(text, &["true"], &["false"]),
            (Kind::Integer { max }, Token::Literal) => {
                // Spark takes 128 to 255 as the bits of a TINYINT.
                let value: i64 = text.parse().ok()?;
                let wraps = max == i64::from(i8::MAX) && (128..=255).contains(&value);
                let value = if wraps { value - 256 } else { value };
                (!max..=max).contains(&value).then_some(value.into())
            }
            (Kind::Float | Kind::Double, _) => {
                let spelled = number::is_not_finite(text)
                    || matches!(text, "INF" | "+INF" | "-INF" | "+Infinity");
                let value = (token == Token::Literal || spelled)
                    .then(|| number::float(text, self.kind))??;
                Some(value.to_bits().into())
            }
            (Kind::Decimal { precision, scale }, _) if trim(text) == text => {
                Some(text::parse_decimal(&text.replace(',', ""), precision, scale)?.0)
            }
            (Kind::Timestamp, Token::Literal) => {
                Some(text.parse::<i64>().ok()?.checked_mul(1_000_000)?.into())
            }
            (Kind::Date | Kind::Timestamp | Kind::LocalTimestamp, Token::Text)
                if self.pattern().is_some() =>
            {
                self.read_pattern(text)
            }
            // Spark 1.5 wrote dates as a count of days.
            (Kind::Date, Token::Text) => text::parse_date(text)
                .or_else(|| text.parse().ok())
                .map(i128::from),
            (Kind::Timestamp, Token::Text) => text::parse_timestamp(text, zone).map(i128::from),
            (Kind::LocalTimestamp, Token::Text) if !date::names_zone(text) => {
                text::parse_timestamp(text, &Zone::UTC).map(i128::from)
            }
            _ => None,
        }
    }

    fn pattern(&self) -> Option<&DatePattern> {
        let spellings = &self.spellings;
        match self.kind {
            Kind::Date => spellings.date.as_deref(),
            Kind::Timestamp => spellings.timestamp.as_deref(),
            _ => spellings
                .local_timestamp
                .as_deref()
                .or(spellings.timestamp.as_deref()),
        }
    }

    fn read_pattern(&self, text: &str) -> Option<i128> {
        let pattern = self.pattern()?;
        match self.kind {
            Kind::Date => pattern.parse_date(text).map(i128::from),
            Kind::Timestamp => pattern
                .parse_timestamp(text, &self.spellings.zone)
                .map(i128::from),
            _ => pattern.parse_timestamp(text, &Zone::UTC).map(i128::from),
        }
    }
}

/// [`str::trim`], quick when there is nothing to trim.
#[inline(always)]
pub fn trim(text: &str) -> &str {
    match text.as_bytes() {
        [b'!'..=b'~', .., b'!'..=b'~'] | [b'!'..=b'~'] => text,
        _ => text.trim(),
    }
}

pub fn boolean(text: &str, yes: &[&str], no: &[&str]) -> Option<i128> {
    let among = |words: &[&str]| words.iter().any(|word| text.eq_ignore_ascii_case(word));
    among(yes).then_some(1).or_else(|| among(no).then_some(0))
}
