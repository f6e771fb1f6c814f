//! Intervals, which count either months or microseconds, as text.

use std::fmt::{self, Write};

use arrow::datatypes::DataType;

use super::calendar::{DAY, HOUR, MINUTE, SECOND, write_fraction};
use super::cursor::Cursor;
use super::parse_decimal;
use crate::types::{DAY_TIME, YEAR_MONTH};

/// Each unit's name, its length, and the character that comes before it in `1 02:03:04` or `1-2`.
const UNITS: [(&str, i64, char); 6] = [
    ("year", 12, ' '),
    ("month", 1, '-'),
    ("day", DAY, ' '),
    ("hour", HOUR, ' '),
    ("minute", MINUTE, ':'),
    ("second", SECOND, ':'),
];

/// The `DAY TO SECOND` of an interval's type, which Arrow's types have no room for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) struct Units {
    first: usize,
    last: usize,
}

impl Units {
    pub const YEAR_TO_MONTH: Units = Units { first: 0, last: 1 };
    pub const DAY: Units = Units { first: 2, last: 2 };
    pub const DAY_TO_SECOND: Units = Units { first: 2, last: 5 };

    pub fn between(first: &str, last: &str) -> Option<Units> {
        let find = |name| UNITS.iter().position(|unit| unit.0 == name);
        let (first, last) = (find(first)?, find(last)?);
        (first <= last && (first < 2) == (last < 2)).then_some(Units { first, last })
    }

    pub fn union(self, other: Units) -> Units {
        Units {
            first: self.first.min(other.first),
            last: self.last.max(other.last),
        }
    }

    pub fn has(self, unit: &str) -> bool {
        UNITS[self.first..=self.last]
            .iter()
            .any(|known| known.0 == unit)
    }

    pub fn data_type(self) -> DataType {
        if self.first < 2 { YEAR_MONTH } else { DAY_TIME }
    }

    /// The length of the last unit, in months or microseconds.
    pub fn smallest(self) -> i64 {
        UNITS[self.last].1
    }

    /// Drops what is finer than the last unit. Seconds keep their fraction.
    pub fn truncate(self, amount: i64) -> i64 {
        match self.smallest() {
            SECOND => amount,
            length => amount - amount % length,
        }
    }

    /// Reads `1 02:03`, or the same inside `INTERVAL '…' DAY TO MINUTE`.
    pub fn parse(self, text: &str) -> Option<i64> {
        let mut text = Cursor(text.split('\'').nth(1).unwrap_or(text).trim());
        let sign = text.sign();
        let mut amount = text.number(1, 18)?.checked_mul(UNITS[self.first].1)?;
        for pair in UNITS[self.first..=self.last].windows(2) {
            let (larger, (_, length, separator)) = (pair[0].1, pair[1]);
            let part = text.eat(separator).then(|| text.number(1, 2))?? * length;
            amount = amount.checked_add((part < larger).then_some(part)?)?;
        }
        if self.smallest() == SECOND && text.eat('.') {
            amount = amount.checked_add(text.fraction(9))?;
        }
        text.is_empty().then_some(sign * amount)
    }

    pub fn write(self, out: &mut String, amount: i64) {
        out.push_str(if amount < 0 {
            "INTERVAL '-"
        } else {
            "INTERVAL '"
        });
        let mut rest = amount.unsigned_abs();
        for (index, &(_, length, separator)) in UNITS[self.first..=self.last].iter().enumerate() {
            if index > 0 {
                out.push(separator);
            }
            let width = if self.first + index > 2 { 2 } else { 1 };
            let _ = write!(out, "{:0width$}", rest / length as u64);
            rest %= length as u64;
        }
        if self.smallest() == SECOND {
            write_fraction(out, rest as i64);
        }
        let _ = write!(out, "' {self}");
    }
}

impl fmt::Display for Units {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&UNITS[self.first].0.to_uppercase())?;
        if self.last != self.first {
            write!(f, " TO {}", UNITS[self.last].0.to_uppercase())?;
        }
        Ok(())
    }
}

/// Reads `1 day 2 hours` or `'1 02' day to hour`. Months and days do not mix.
pub(crate) fn parse_literal(text: &str) -> Option<(i64, Units)> {
    let text = text.to_lowercase();
    if let Some((amount, range)) = text.rsplit_once('\'') {
        let (first, last) = range.trim().split_once(" to ")?;
        let units = Units::between(first, last)?;
        let sign = if amount.starts_with('-') { -1 } else { 1 };
        return Some((sign * units.parse(amount)?, units));
    }
    let mut words = text
        .trim()
        .trim_start_matches("interval")
        .split_whitespace();
    let mut total: Option<(i64, Units)> = None;
    while let Some(count) = words.next() {
        let (name, length) = match words.next()?.trim_end_matches('s') {
            "week" => ("day", 7 * DAY),
            "millisecond" => ("second", 1000),
            "microsecond" => ("second", 1),
            name => (name, UNITS.iter().find(|unit| unit.0 == name)?.1),
        };
        let units = Units::between(name, name)?;
        let amount = match length {
            SECOND => parse_decimal(count, 18, 6)?.0 as i64,
            _ => count.parse::<i64>().ok()?.checked_mul(length)?,
        };
        let (sum, so_far) = total.unwrap_or((0, units));
        (so_far.data_type() == units.data_type()).then_some(())?;
        total = Some((sum.checked_add(amount)?, so_far.union(units)));
    }
    total
}
