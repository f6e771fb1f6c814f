//! Dates and timestamps in the forms that CAST reads and writes.

use std::fmt::Write;

use chrono::{Datelike, NaiveDate};

use super::Zone;
use super::cursor::Cursor;

// Lengths of time, in microseconds.
pub(crate) const SECOND: i64 = 1_000_000;
pub(crate) const MINUTE: i64 = 60 * SECOND;
pub(crate) const HOUR: i64 = 60 * MINUTE;
pub(crate) const DAY: i64 = 24 * HOUR;

/// Days since 1970, if there is such a date.
#[inline]
pub(crate) fn days_of(year: i64, month: i64, day: i64) -> Option<i32> {
    let (month, day) = (month.try_into().ok()?, day.try_into().ok()?);
    NaiveDate::from_ymd_opt(year.try_into().ok()?, month, day).map(|date| date.to_epoch_days())
}

/// The date of a local time. Years past chrono's 262,000 are clamped.
#[inline]
pub(crate) fn date_of(local: i64) -> NaiveDate {
    let limit = if local < 0 {
        NaiveDate::MIN
    } else {
        NaiveDate::MAX
    };
    NaiveDate::from_epoch_days(local.div_euclid(DAY) as i32).unwrap_or(limit)
}

/// Microseconds since midnight, if there is such a time.
#[inline]
pub(crate) fn time_of(hour: i64, minute: i64, second: i64) -> Option<i64> {
    let valid = (0..24).contains(&hour) && (0..60).contains(&minute) && (0..60).contains(&second);
    valid.then(|| hour * HOUR + minute * MINUTE + second * SECOND)
}

/// Reads `yyyy[-m[-d]]`, and whether it was complete.
fn date_part(text: &mut Cursor) -> Option<(i32, bool)> {
    let year = text.sign() * text.number(4, 7)?;
    let mut part = || text.eat('-').then(|| text.number(1, 2));
    let (month, day) = (part(), part());
    let days = days_of(year, month.unwrap_or(Some(1))?, day.unwrap_or(Some(1))?)?;
    Some((days, day.is_some()))
}

/// Days since 1970, as `CAST(text AS DATE)` gives them.
pub fn parse_date(text: &str) -> Option<i32> {
    let mut text = Cursor(super::trim(text));
    let (days, complete) = date_part(&mut text)?;
    (text.is_empty() || complete && text.0.starts_with([' ', 'T'])).then_some(days)
}

/// Microseconds since 1970, as `CAST(text AS TIMESTAMP)` gives them in `zone`.
pub fn parse_timestamp(text: &str, zone: &Zone) -> Option<i64> {
    let (local, written_zone) = parse_local(text)?;
    Some(written_zone.unwrap_or(*zone).instant(local))
}

/// The time on the clock, and the zone written after it.
pub(crate) fn parse_local(text: &str) -> Option<(i64, Option<Zone>)> {
    let mut text = Cursor(super::trim(text));
    let (days, complete) = date_part(&mut text)?;
    let (mut time, mut zone) = (0, None);
    if complete && (text.eat(' ') || text.eat('T')) {
        let hour = text.number(1, 2)?;
        let mut part = || text.eat(':').then(|| text.number(1, 2));
        let (minute, second) = (part(), part());
        time = time_of(hour, minute.unwrap_or(Some(0))?, second.unwrap_or(Some(0))?)?;
        if second.is_some() && text.eat('.') {
            time += text.fraction(usize::MAX);
        }
        if second.is_some() && !text.is_empty() {
            zone = Some(Zone::find(std::mem::take(&mut text.0).trim())?);
        }
    }
    let local = i64::from(days).checked_mul(DAY)?.checked_add(time)?;
    text.is_empty().then_some((local, zone))
}

pub(crate) fn write_date(out: &mut String, local: i64) {
    let date = date_of(local);
    let _ = match date.year() {
        year @ 0..=9999 => write!(out, "{year:04}"),
        year => write!(out, "{year:+05}"),
    };
    let _ = write!(out, "-{:02}-{:02}", date.month(), date.day());
}

pub(crate) fn write_timestamp(out: &mut String, local: i64) {
    write_date(out, local);
    let time = local.rem_euclid(DAY);
    let (hour, minute, second) = (time / HOUR, time / MINUTE % 60, time / SECOND % 60);
    let _ = write!(out, " {hour:02}:{minute:02}:{second:02}");
    write_fraction(out, time % SECOND);
}

/// Writes `.25` for 250,000 microseconds, and nothing for none.
pub(crate) fn write_fraction(out: &mut String, micros: i64) {
    if micros != 0 {
        let _ = write!(out, ".{micros:06}");
        out.truncate(out.trim_end_matches('0').len());
    }
}
