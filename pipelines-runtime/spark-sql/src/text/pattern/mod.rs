//! Java's date patterns, such as `yyyy-MM-dd'T'HH:mm`, as Spark reads them.

mod fixed;
mod read;
mod write;

use std::iter::Peekable;
use std::str::Chars;

use datafusion::common::{Result, plan_err};

use super::Zone;
use super::calendar::DAY;
use fixed::FixedLayout;

const MAX_OPTIONAL_DEPTH: usize = 16;

const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];

/// A compiled pattern.
#[derive(Debug, Clone)]
pub struct DatePattern {
    items: Vec<Item>,
    fixed: Option<FixedLayout>,
}

#[derive(Debug, Clone)]
enum Item {
    Literal(char),
    /// A pattern letter, and how often it is repeated.
    Field(char, usize),
    Optional(Vec<Item>),
}

impl DatePattern {
    /// Compiles a pattern to read with.
    pub fn compile(pattern: &str) -> Result<Self> {
        Self::compile_without(pattern, "EFqQ")
    }

    /// Compiles a pattern to write with, which may also name weekdays and quarters.
    pub(crate) fn compile_for_writing(pattern: &str) -> Result<Self> {
        Self::compile_without(pattern, "")
    }

    fn compile_without(pattern: &str, banned: &str) -> Result<Self> {
        match items(&mut pattern.chars().peekable(), banned, 0) {
            Ok(items) => Ok(Self {
                fixed: FixedLayout::of(&items),
                items,
            }),
            Err(part) => plan_err!(
                "the date pattern '{pattern}' cannot have `{part}` here\nhint: patterns look like yyyy-MM-dd HH:mm:ss.SSS, with other letters in single quotes"
            ),
        }
    }

    /// Days since 1970.
    pub fn parse_date(&self, text: &str) -> Option<i32> {
        Some(self.parse_local(text)?.0.div_euclid(DAY) as i32)
    }

    /// Microseconds since 1970. `zone` applies when the text names none.
    #[inline]
    pub fn parse_timestamp(&self, text: &str, zone: &Zone) -> Option<i64> {
        let (local, written_zone) = self.parse_local(text)?;
        Some(written_zone.unwrap_or(*zone).instant(local))
    }

    #[inline]
    pub(crate) fn parse_local(&self, text: &str) -> Option<(i64, Option<Zone>)> {
        match &self.fixed {
            Some(layout) if text.len() <= layout.len() => Some((layout.read(text)?, None)),
            _ => read::read(&self.items, text),
        }
    }

    pub(crate) fn write(&self, out: &mut String, instant: i64, zone: Zone) {
        write::write(&self.items, out, instant, zone);
    }
}

/// On failure, gives the part of the pattern that is at fault.
fn items(chars: &mut Peekable<Chars>, banned: &str, depth: usize) -> Result<Vec<Item>, String> {
    let mut found = Vec::new();
    while let Some(ch) = chars.next() {
        match ch {
            '\'' if chars.next_if_eq(&'\'').is_some() => found.push(Item::Literal('\'')),
            '\'' => loop {
                let quoted = chars.next().ok_or("'")?;
                if quoted == '\'' && chars.next_if_eq(&'\'').is_none() {
                    break;
                }
                found.push(Item::Literal(quoted));
            },
            '[' if depth < MAX_OPTIONAL_DEPTH => {
                found.push(Item::Optional(items(chars, banned, depth + 1)?));
            }
            ']' if depth > 0 => break,
            '[' | ']' | '{' | '}' | '#' => return Err(ch.into()),
            letter if letter.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| chars.next_if_eq(&letter)).count();
                if !counts(letter).contains(&count) || banned.contains(letter) {
                    return Err(letter.to_string().repeat(count));
                }
                found.push(Item::Field(letter, count));
            }
            other => found.push(Item::Literal(other)),
        }
    }
    Ok(found)
}

/// How often a letter may be repeated.
fn counts(letter: char) -> std::ops::Range<usize> {
    match letter {
        'a' | 'F' => 1..2,
        'V' => 2..3,
        'd' | 'H' | 'h' | 'k' | 'K' | 'm' | 's' => 1..3,
        'D' | 'z' | 'G' => 1..4,
        'M' | 'L' | 'E' | 'Q' | 'q' => 1..5,
        'X' | 'x' | 'Z' => 1..6,
        'y' => 1..7,
        'S' => 1..10,
        _ => 0..0,
    }
}
