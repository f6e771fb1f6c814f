//! Dates and times in the spellings that have only one meaning.

use std::borrow::Cow;

use chrono::{Month, Weekday};
use pipelines_spark_sql::text::{Zone, parse_date, parse_timestamp};

use super::Kind;
use crate::error::Misfit;

/// The length of `yyyy-MM-dd`.
const DATE_LENGTH: usize = 10;

/// Reads a value of a declared column: days for a date, microseconds for a timestamp.
pub fn read(text: &str, kind: Kind, zone: &Zone) -> Result<i64, Misfit> {
    if starts_with_iso_date(text)
        && let Some(value) = read_iso(text, kind, zone)
    {
        return Ok(value);
    }
    read_iso(&respell(text)?, kind, zone).ok_or(Misfit::Date)
}

/// Reads ISO 8601 text that is of exactly this kind.
pub fn read_unchanged(text: &str, kind: Kind, zone: &Zone) -> Option<i64> {
    if !starts_with_iso_date(text) {
        return None;
    }
    let time = &text[DATE_LENGTH..];
    let unchanged = match (kind, time.as_bytes()) {
        (Kind::Date, time) => time.is_empty(),
        (_, [b'T' | b' ', _, _, b':', _, b'0'..=b'9', ..]) => {
            let fraction = time.split_once('.').map_or("", |(_, fraction)| fraction);
            fraction
                .bytes()
                .take_while(u8::is_ascii_digit)
                .skip(6)
                .all(|digit| digit == b'0')
        }
        _ => false,
    };
    unchanged.then(|| read_iso(text, kind, zone))?
}

/// Whether ISO 8601 text has a zone or an offset after its time.
pub fn names_zone(text: &str) -> bool {
    let time = text.trim().split_once(':').map_or("", |(_, time)| time);
    !time
        .bytes()
        .all(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.'))
}

pub fn starts_with_iso_date(text: &str) -> bool {
    match text.as_bytes().first_chunk::<DATE_LENGTH>() {
        Some(&[a, b, c, d, b'-', e, f, b'-', g, h]) => {
            [a, b, c, d, e, f, g, h].iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}

/// Unlike a cast, this drops neither a time of day nor an offset.
fn read_iso(text: &str, kind: Kind, zone: &Zone) -> Option<i64> {
    match kind {
        Kind::Date => {
            let is_midnight = text[DATE_LENGTH..]
                .bytes()
                .all(|byte| b"0:.TZ +".contains(&byte));
            parse_date(text).filter(|_| is_midnight).map(i64::from)
        }
        Kind::Timestamp => parse_timestamp(text, zone),
        _ => parse_timestamp(text, &Zone::UTC).filter(|_| !names_zone(text)),
    }
}

/// Rewrites `31/01/2024 6:30 PM`, `Jan 31st, 2024`, `20240131` and the like in ISO 8601.
fn respell(text: &str) -> Result<String, Misfit> {
    let mut rest = text;
    let mut first = next_part(&mut rest);
    if first.parse::<Weekday>().is_ok() {
        first = next_part(&mut rest);
    }
    let (year, month, day) = match number(first, 8) {
        Some(compact) if first.len() == 8 && first.starts_with(['1', '2']) => {
            (compact / 10_000, compact / 100 % 100, compact % 100)
        }
        _ => year_month_day([first, next_part(&mut rest), next_part(&mut rest)])?,
    };
    let time = respell_time(rest.trim_start_matches([' ', ',', 'T'])).ok_or(Misfit::Date)?;
    Ok(format!("{year:04}-{month:02}-{day:02}{time}"))
}

/// Takes the next run of digits or of letters, and leaves out the `st` of `1st`.
fn next_part<'a>(rest: &mut &'a str) -> &'a str {
    let text = rest.trim_start_matches([' ', ',', '.', '/', '-']);
    let after = match text.starts_with(|c: char| c.is_ascii_digit()) {
        true => text.trim_start_matches(|c: char| c.is_ascii_digit()),
        false => text.trim_start_matches(|c: char| c.is_ascii_alphabetic()),
    };
    *rest = ["st", "nd", "rd", "th"]
        .iter()
        .find_map(|suffix| after.strip_prefix(suffix))
        .unwrap_or(after);
    &text[..text.len() - after.len()]
}

fn number(part: &str, most_digits: usize) -> Option<u32> {
    (part.len() <= most_digits).then(|| part.parse().ok())?
}

fn year_month_day([a, b, c]: [&str; 3]) -> Result<(u32, u32, u32), Misfit> {
    let year = |part: &str| number(part, 4).filter(|_| part.len() == 4);
    let named = |part: &str| match part.eq_ignore_ascii_case("sept") {
        true => Some(9),
        false => part
            .parse::<Month>()
            .ok()
            .map(|month| month.number_from_month()),
    };
    let small = |part: &str| number(part, 2).ok_or(Misfit::Date);
    let month = |part: &str| named(part).map_or_else(|| small(part), Ok);
    match (year(a), year(c), named(a), named(b)) {
        (Some(year), ..) => Ok((year, month(b)?, small(c)?)),
        (_, Some(year), Some(month), _) => Ok((year, month, small(b)?)),
        (_, Some(year), _, Some(month)) => Ok((year, month, small(a)?)),
        (_, Some(year), ..) => match (small(a)?, small(b)?) {
            (day @ 13.., month) | (month, day @ 13..) => Ok((year, month, day)),
            (month, day) if month == day => Ok((year, month, day)),
            _ => Err(Misfit::AmbiguousDate),
        },
        // A year of two digits could stand anywhere, and in any century.
        _ => month(a)
            .and(month(b))
            .and(small(c))
            .and(Err(Misfit::AmbiguousDate)),
    }
}

/// A time with seconds on the 24-hour clock, after a space. Any zone is passed on as it is.
fn respell_time(text: &str) -> Option<Cow<'_, str>> {
    if text.is_empty() {
        return Some(text.into());
    }
    let rest = text.trim_start_matches(|c| matches!(c, '0'..='9' | ':' | '.' | ','));
    let (hour, clock) = text[..text.len() - rest.len()].split_once(':')?;
    let (hour, rest) = (number(hour, 2)?, rest.trim_start());
    let (hour, zone) = match rest.split_at_checked(2) {
        Some((half, zone)) if half.eq_ignore_ascii_case("am") && (1..=12).contains(&hour) => {
            (hour % 12, zone)
        }
        Some((half, zone)) if half.eq_ignore_ascii_case("pm") && (1..=12).contains(&hour) => {
            (hour % 12 + 12, zone)
        }
        _ => (hour, rest),
    };
    let seconds = if clock.contains(':') { "" } else { ":00" };
    Some(
        format!(
            " {hour:02}:{}{seconds}{}",
            clock.replace(',', "."),
            zone.trim_start()
        )
        .into(),
    )
}
