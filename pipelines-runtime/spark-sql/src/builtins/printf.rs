//! `format_string`, for the usual conversions of Java's Formatter.
//!
//! The one in `datafusion-spark` rounds ties to even and counts widths in bytes, unlike Java.

use std::sync::LazyLock;

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, plan_err};
use fancy_regex::Regex;

use super::rounding::with_separators;
use super::{Call, Definition, def};
use crate::decimal::{from_float, to_text};
use crate::kernel::Row;
use crate::types::{STRING, type_name};

pub(super) const FUNCTIONS: &[Definition] = &[def(
    "format_string|printf",
    "string any*",
    |mut c| {
        let format = c.constant_text(0)?;
        let (mut pieces, mut rest, mut next, mut args) =
            (Vec::new(), format.as_str(), 0, vec![c.arg(0)]);
        while let Some((before, after)) = rest.split_once('%') {
            pieces.push(Piece::Text(before.to_owned()));
            let Ok(Some(found)) = SPECIFIER.captures(after) else {
                return plan_err!(
                    "the format '{format}' is not supported\nhint: it can have %s, %d, %x, %f, %n and %%, with widths and the flags - + 0 and ,"
                );
            };
            let group = |index| found.get(index).map_or("", |group| group.as_str());
            rest = &after[group(0).len()..];
            if let Some(text) = [("%", "%"), ("n", "\n")]
                .iter()
                .find(|(letter, _)| *letter == group(5))
            {
                pieces.push(Piece::Text(text.1.to_owned()));
                continue;
            }
            next += usize::from(group(1).is_empty());
            args.push(argument(&c, group(1).parse().unwrap_or(next), group(5))?);
            let (width, precision) = (group(3).parse().unwrap_or(0), group(4).parse().ok());
            pieces.push(Piece::Field(Field {
                arg: args.len() - 1,
                flags: group(2).to_owned(),
                width,
                precision,
                letter: group(5).as_bytes()[0],
            }));
        }
        pieces.push(Piece::Text(rest.to_owned()));
        c.args = args;
        Ok(c.kernel().seeing_nulls().text(move |r, out| {
            for piece in &pieces {
                match piece {
                    Piece::Text(text) => out.push_str(text),
                    Piece::Field(field) => out.push_str(&field.render(r)),
                }
            }
        }))
    },
)];

static SPECIFIER: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^(?:([1-9]\d?)\$)?([-+0,]*)(\d{0,4})(?:\.(1?\d))?([sSdxXfn%])")
        .expect("a valid expression")
});

enum Piece {
    Text(String),
    Field(Field),
}

struct Field {
    arg: usize,
    flags: String,
    width: usize,
    precision: Option<usize>,
    letter: u8,
}

fn argument(c: &Call, index: usize, letter: &str) -> Result<crate::value::Value> {
    let Some(value) = c.args.get(index).cloned() else {
        return plan_err!("the format needs more than {} values", c.args.len() - 1);
    };
    match (letter, &value.data_type) {
        ("s" | "S", Utf8View | Boolean | Null) => value.cast(&STRING),
        ("s" | "S", number) if number.is_numeric() => value.cast(&STRING),
        ("d" | "x" | "X", Int8 | Int16 | Int32 | Int64 | Null)
        | ("f", Float32 | Float64 | Null) => Ok(value),
        (_, other) => plan_err!(
            "%{letter} cannot take {}\nhint: CAST it: %s takes STRING, %d takes BIGINT and %f takes DOUBLE",
            type_name(other)
        ),
    }
}

impl Field {
    fn render(&self, r: Row) -> String {
        let (arg, is_null) = (self.arg, r.is_null(self.arg));
        let mut text = match self.letter {
            _ if is_null => "null".chars().take(self.precision.unwrap_or(4)).collect(),
            b's' | b'S' => r
                .text(arg)
                .chars()
                .take(self.precision.unwrap_or(usize::MAX))
                .collect(),
            b'd' => r.int(arg).to_string(),
            b'f' => fixed(r.float(arg), self.precision.unwrap_or(6)),
            _ => format!(
                "{:x}",
                r.int(arg) as u64
                    & u64::MAX
                        >> (64 - 8 * r.array(arg).data_type().primitive_width().unwrap_or(8))
            ),
        };
        let is_number =
            !is_null && !self.letter.eq_ignore_ascii_case(&b's') && !text.ends_with(['N', 'y']);
        if is_number && self.flags.contains(',') {
            text = with_separators(&text);
        }
        if is_number && self.flags.contains('+') && !text.starts_with('-') {
            text.insert(0, '+');
        }
        let missing = self.width.saturating_sub(text.encode_utf16().count());
        match () {
            _ if self.flags.contains('-') => text.push_str(&" ".repeat(missing)),
            _ if is_number && self.flags.contains('0') => text.insert_str(
                usize::from(text.starts_with(['+', '-'])),
                &"0".repeat(missing),
            ),
            _ => text.insert_str(0, &" ".repeat(missing)),
        }
        if self.letter.is_ascii_uppercase() {
            text.to_uppercase()
        } else {
            text
        }
    }
}

fn fixed(value: f64, places: usize) -> String {
    let sign = if value.is_sign_negative() && !value.is_nan() {
        "-"
    } else {
        ""
    };
    match from_float(value.abs(), 38, places as i8) {
        Some(digits) => format!("{sign}{}", to_text(digits, places as i32)),
        None if value.is_finite() && places > 0 => format!("{value}.{}", "0".repeat(places)),
        None => value.to_string().replace("inf", "Infinity"),
    }
}
