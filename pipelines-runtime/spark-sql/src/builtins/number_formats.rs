//! `to_number` and `to_char`, for formats such as `S$9,999.99`.

use datafusion::common::{Result, exec_datafusion_err, plan_err};

use super::{Call, Definition, def};
use crate::cast::display::quoted;
use crate::decimal::{scale_of, to_text};
use crate::text::parse_decimal;
use crate::types::coercion::digits;
use crate::types::decimal;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[def(
    "to_number try_to_number",
    "string string",
    |c| {
        let format = Format::compile(&c.constant_text(1)?)?;
        c.rows_as(decimal(format.precision() as i32, format.scale as i32), move |r| {
        format.read(r.text(0)).ok_or_else(|| {
            exec_datafusion_err!("{} is not a number of the form {}\nhint: use try_to_number to get NULL for such values", quoted(r, 0), quoted(r, 1))
        })
    })
    },
)];

pub(super) fn to_char(mut c: Call) -> Result<Value> {
    let format = Format::compile(&c.constant_text(1)?)?;
    if !matches!(
        (format.prefix.as_str(), format.suffix.as_str()),
        ("" | "$", "")
    ) {
        return plan_err!(
            "`to_char` supports no sign in its format\nhint: use format_number or format_string"
        );
    }
    let (precision, scale) = digits(&c.type_of(0)).unwrap_or((30, 15));
    c.cast_arg(0, &decimal(precision, scale))?;
    let scale = scale_of(&c.type_of(0));
    c.text(move |r, out| format.write(out, &to_text(r.unscaled(0).abs(), scale)))
}

struct Format {
    /// `S`, `M` for MI, and `$`, as they come before and after the digits.
    prefix: String,
    suffix: String,
    /// The digits between separators, and whether all of them must be there.
    groups: Vec<(usize, bool)>,
    has_point: bool,
    scale: usize,
}

impl Format {
    fn compile(written: &str) -> Result<Self> {
        let plain = written
            .to_uppercase()
            .replace("MI", "M")
            .replace('G', ",")
            .replace('D', ".");
        let is_mark = |ch| "SM$".contains(ch);
        let digits = plain.trim_matches(is_mark);
        let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
        let groups = whole.split(',').filter(|_| !whole.is_empty());
        let format = Self {
            prefix: plain.chars().take_while(|ch| is_mark(*ch)).collect(),
            suffix: plain[plain.trim_end_matches(is_mark).len()..].to_owned(),
            groups: groups
                .clone()
                .map(|group| (group.len(), group.starts_with('0')))
                .collect(),
            has_point: digits.contains('.'),
            scale: fraction.len(),
        };
        let valid = groups
            .chain([fraction])
            .all(|group| group.bytes().all(|digit| digit == b'0' || digit == b'9'));
        if !valid
            || format.groups.iter().any(|group| group.0 == 0)
            || !(1..=38).contains(&format.precision())
        {
            return plan_err!(
                "the number format '{written}' is not supported\nhint: it can have 0, 9, a comma, a point, $, S and MI"
            );
        }
        Ok(format)
    }

    fn precision(&self) -> usize {
        self.groups.iter().map(|group| group.0).sum::<usize>() + self.scale
    }

    /// A number with too many digits on either side of the point becomes `#`s.
    fn write(&self, out: &mut String, number: &str) {
        let (whole, fraction) = number.split_once('.').unwrap_or((number, ""));
        let (whole, fraction, width) = (
            whole.trim_start_matches('0'),
            fraction.trim_end_matches('0'),
            self.precision() - self.scale,
        );
        let (whole, fraction) = match whole.len() > width || fraction.len() > self.scale {
            true => ("#".repeat(width), "#".repeat(self.scale)),
            false => (
                format!(
                    "{:>width$}",
                    if whole.is_empty() && width > 0 && self.has_point {
                        "0"
                    } else {
                        whole
                    }
                ),
                format!("{fraction:0<0$}", self.scale),
            ),
        };
        out.push_str(&self.prefix);
        let mut rest = whole.as_str();
        for (index, &(size, zeros)) in self.groups.iter().enumerate() {
            if index > 0 {
                out.push(if out.ends_with([' ', '#']) { ' ' } else { ',' });
            }
            out.push_str(&rest[..size].replace(' ', if zeros { "0" } else { " " }));
            rest = &rest[size..];
        }
        if self.has_point {
            out.extend([".", &fraction]);
        }
    }

    fn read(&self, mut text: &str) -> Option<i128> {
        let mut negative = marks(&self.prefix, &mut text)?;
        let mut take = |wanted: fn(char) -> bool| {
            let (taken, rest) = text.split_at(
                text.find(|ch: char| !wanted(ch) && !ch.is_whitespace())
                    .unwrap_or(text.len()),
            );
            text = rest;
            taken.replace(char::is_whitespace, "")
        };
        let whole = take(|ch| ch.is_ascii_digit() || ch == ',');
        let fraction = if self.has_point {
            take(|ch| ch.is_ascii_digit() || ch == '.')
        } else {
            String::new()
        };
        negative ^= marks(&self.suffix, &mut text)?;
        let mut given = whole
            .rsplit(',')
            .filter(|_| !whole.is_empty())
            .map(str::len);
        let fits = |&(size, exact): &(usize, bool)| {
            given
                .next()
                .or(Some(0))
                .is_some_and(|count| count == size || count < size && !exact)
        };
        let groups_fit = self.groups.iter().rev().all(fits) && given.next().is_none();
        (groups_fit && text.is_empty() && fraction.len() <= self.scale + 1).then_some(())?;
        let (digits, _) =
            parse_decimal(&(whole.replace(',', "") + &fraction), 38, self.scale as i8)?;
        Some(if negative { -digits } else { digits })
    }
}

/// Consumes signs and dollars, and tells whether there was a minus.
fn marks(expected: &str, text: &mut &str) -> Option<bool> {
    let mut negative = false;
    for mark in expected.chars() {
        match (mark, text.chars().next()) {
            ('$', Some('$')) | ('S', Some('+')) => *text = &text[1..],
            ('$', _) => return None,
            (_, Some('-')) => (negative, *text) = (true, &text[1..]),
            _ => {}
        }
    }
    Some(negative)
}
