//! Writes an instant by a pattern.

use std::fmt::Write;

use chrono::Datelike;

use super::{Item, MONTHS};
use crate::text::Zone;
use crate::text::calendar::{DAY, HOUR, MINUTE, SECOND, date_of};

const WEEKDAYS: [&str; 7] = [
    "Monday",
    "Tuesday",
    "Wednesday",
    "Thursday",
    "Friday",
    "Saturday",
    "Sunday",
];
const QUARTERS: [&str; 4] = ["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"];

pub(super) fn write(items: &[Item], out: &mut String, instant: i64, zone: Zone) {
    let local = zone.local(instant);
    let (date, time) = (date_of(local), local.rem_euclid(DAY));
    let (hour, quarter) = (time / HOUR, date.month0() as usize / 3);
    for item in items {
        let (letter, count) = match item {
            Item::Field(letter, count) => (*letter, *count),
            Item::Literal(ch) => {
                out.push(*ch);
                continue;
            }
            Item::Optional(inner) => {
                write(inner, out, instant, zone);
                continue;
            }
        };
        let name = |name: &'static str| if count == 4 { name } else { &name[..3] };
        let _ = match (letter, count) {
            ('M' | 'L', 3..) => out.write_str(name(MONTHS[date.month0() as usize])),
            ('E', _) => out.write_str(name(WEEKDAYS[date.weekday() as usize])),
            ('Q' | 'q', 3) => write!(out, "Q{}", quarter + 1),
            ('Q' | 'q', 4) => out.write_str(QUARTERS[quarter]),
            ('a', _) => out.write_str(if hour < 12 { "AM" } else { "PM" }),
            ('G', _) => out.write_str(if date.year() > 0 { "AD" } else { "BC" }),
            ('S', _) => out.write_str(&format!("{:06}000", time % SECOND)[..count]),
            ('V', _) => write!(out, "{zone}"),
            ('z', _) => out.write_str(&zone.abbreviation(instant).unwrap_or(zone.to_string())),
            ('X' | 'x' | 'Z', _) => write_offset(out, letter, count, (local - instant) / MINUTE),
            ('y', 2) => write!(out, "{:02}", date.year().rem_euclid(100)),
            ('y', 4..) if date.year() < 0 || date.year() >= 10_i32.pow(count as u32) => {
                write!(out, "{:+01$}", date.year(), count + 1)
            }
            _ => {
                let number = match letter {
                    'y' => date.year().into(),
                    'M' | 'L' => date.month().into(),
                    'd' => date.day().into(),
                    'D' => date.ordinal().into(),
                    'F' => (date.day0() % 7 + 1).into(),
                    'Q' | 'q' => quarter as i64 + 1,
                    'H' => hour,
                    'k' => (hour + 23) % 24 + 1,
                    'K' => hour % 12,
                    'h' => (hour + 11) % 12 + 1,
                    'm' => time / MINUTE % 60,
                    _ => time / SECOND % 60,
                };
                write!(out, "{number:0count$}")
            }
        };
    }
}

/// Whether an offset field spells UTC as `Z`, and whether it has a colon.
pub(super) fn offset_style(letter: char, count: usize) -> (bool, bool) {
    match letter {
        'Z' => (count == 5, count >= 4),
        _ => (letter == 'X', count == 3 || count == 5),
    }
}

fn write_offset(out: &mut String, letter: char, count: usize, minutes: i64) -> std::fmt::Result {
    let (takes_z, colon) = offset_style(letter, count);
    let named = (letter, count) == ('Z', 4);
    out.push_str(if named { "GMT" } else { "" });
    if minutes == 0 && (takes_z || named) {
        return out.write_str(if takes_z { "Z" } else { "" });
    }
    let sign = if minutes < 0 { '-' } else { '+' };
    write!(out, "{sign}{:02}", minutes.abs() / 60)?;
    if count == 1 && letter != 'Z' && minutes % 60 == 0 {
        return Ok(());
    }
    write!(
        out,
        "{}{:02}",
        if colon { ":" } else { "" },
        minutes.abs() % 60
    )
}
