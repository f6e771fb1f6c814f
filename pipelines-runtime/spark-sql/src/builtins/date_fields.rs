//! The parts of dates, timestamps and intervals, and cutting them off at one.

use arrow::datatypes::DataType::*;
use chrono::{Datelike, Days, NaiveDate, Weekday};
use datafusion::common::{Result, exec_datafusion_err, plan_err};

use super::{Call, Definition, call, def};
use crate::kernel::{Row, kernel};
use crate::text::calendar::{DAY, HOUR, MINUTE, SECOND, date_of};
use crate::types::{is_interval, timestamp};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def(
        "year quarter month day|dayofmonth dayofweek weekday dayofyear weekofyear",
        "date",
        |c| date_field(c.name, c.arg(0)),
    ),
    def("hour minute second", "time", |c| {
        let (length, count) = match c.name {
            "hour" => (HOUR, 24),
            "minute" => (MINUTE, 60),
            _ => (SECOND, 60),
        };
        c.rows(move |r| (r.local(0).rem_euclid(DAY) / length % count) as i32)
    }),
    def("date_part|datepart", "string any", date_part),
    def("dayname", "date", |c| {
        c.rows(|r| r.date(0).weekday().to_string())
    }),
    def("monthname", "date", |c| {
        call("date_format", [c.arg(0), Value::literal("MMM")])
    }),
    def("last_day", "date", |c| {
        c.rows_as(Date32, |r| {
            r.date(0)
                .with_day(r.date(0).num_days_in_month().into())
                .map(days)
        })
    }),
    def("next_day", "date string", |c| {
        c.rows_as(Date32, |r| {
            let name = r.text(1).to_uppercase();
            let mut week =
                std::iter::successors(Some(Weekday::Mon), |day| Some(day.succ())).take(7);
            let wanted = (name
                .parse()
                .ok()
                .or_else(|| week.find(|day| day.to_string()[..2].to_uppercase() == name)))
            .ok_or_else(|| exec_datafusion_err!("'{}' is not a day of the week", r.text(1)))?;
            Ok(r.int(0) as i32 + 7 - r.date(0).weekday().days_since(wanted) as i32)
        })
    }),
    def("trunc", "date string", |c| {
        c.rows_as(Date32, |r| start_of(r.text(1), r.date(0)).map(days))
    }),
    def("date_trunc", "string timestamp", |c| {
        c.rows_as(timestamp(), truncate)
    }),
];

fn days(date: NaiveDate) -> i32 {
    date.to_epoch_days()
}

fn date_field(name: &str, date: Value) -> Result<Value> {
    let field: fn(NaiveDate) -> u32 = match name {
        "year" => |date| date.year() as u32,
        "yearofweek" => |date| date.iso_week().year() as u32,
        "quarter" => |date| date.quarter(),
        "month" => |date| date.month(),
        "day" => |date| date.day(),
        "dayofweek" => |date| date.weekday().number_from_sunday(),
        "dayofweek_iso" => |date| date.weekday().number_from_monday(),
        "weekday" => |date| date.weekday().num_days_from_monday(),
        "dayofyear" => |date| date.ordinal(),
        _ => |date| date.iso_week().week(),
    };
    Ok(
        kernel(name, super::signature::apply(name, "date", vec![date])?)
            .rows(move |r| field(r.date(0)) as i32),
    )
}

fn date_part(c: Call) -> Result<Value> {
    let written = c.constant_text(0)?;
    let name = match written.to_lowercase().as_str() {
        "year" | "y" | "years" | "yr" | "yrs" => "year",
        "yearofweek" => "yearofweek",
        "quarter" | "qtr" => "quarter",
        "month" | "mon" | "mons" | "months" => "month",
        "week" | "w" | "weeks" => "weekofyear",
        "day" | "d" | "days" => "day",
        "dayofweek" | "dow" => "dayofweek",
        "dayofweek_iso" | "dow_iso" => "dayofweek_iso",
        "doy" => "dayofyear",
        "hour" | "h" | "hours" | "hr" | "hrs" => "hour",
        "minute" | "m" | "min" | "mins" | "minutes" => "minute",
        "second" | "s" | "sec" | "seconds" | "secs" => "second",
        _ => return plan_err!("`{written}` is not a part of a date or a time"),
    };
    if is_interval(&c.type_of(1)) {
        let (length, count, returns) = match (name, c.type_of(1)) {
            _ if c.args[1].units.is_some_and(|units| !units.has(name)) => {
                return plan_err!("this interval has no `{written}`");
            }
            ("year", Interval(_)) => (12, i64::MAX, Int32),
            ("month", Interval(_)) => (1, 12, Int8),
            ("day", Duration(_)) => (DAY, i64::MAX, Int32),
            ("hour", Duration(_)) => (HOUR, 24, Int8),
            ("minute", Duration(_)) => (MINUTE, 60, Int8),
            ("second", Duration(_)) => {
                return c.rows_as(Decimal128(8, 6), |r| i128::from(r.int(1) % MINUTE));
            }
            _ => return plan_err!("this interval has no `{written}`"),
        };
        return c.rows_as(returns, move |r| r.int(1) / length % count);
    }
    match name {
        "hour" | "minute" => call(name, [c.arg(1)]),
        "second" => {
            let args = super::signature::apply(c.name, "string time", c.args.clone())?;
            c.with_args(args).rows_as(Decimal128(8, 6), |r| {
                i128::from(r.local(1).rem_euclid(MINUTE))
            })
        }
        _ => date_field(name, c.arg(1)),
    }
}

fn is_among(unit: &str, names: &[&str]) -> bool {
    names.iter().any(|name| name.eq_ignore_ascii_case(unit))
}

fn start_of(unit: &str, date: NaiveDate) -> Option<NaiveDate> {
    let month = match unit {
        _ if is_among(unit, &["month", "mm", "mon"]) => date.month(),
        _ if is_among(unit, &["year", "yyyy", "yy"]) => 1,
        _ if is_among(unit, &["quarter"]) => date.month0() / 3 * 3 + 1,
        _ if is_among(unit, &["week"]) => {
            return date.checked_sub_days(Days::new(date.weekday() as u64));
        }
        _ => return None,
    };
    NaiveDate::from_ymd_opt(date.year(), month, 1)
}

fn truncate(r: Row) -> Option<i64> {
    let (unit, local) = (r.text(0), r.local(1));
    let clock = [
        ("hour", HOUR),
        ("minute", MINUTE),
        ("second", SECOND),
        ("millisecond", 1000),
        ("microsecond", 1),
    ];
    if let Some((_, length)) = clock
        .iter()
        .find(|(name, _)| name.eq_ignore_ascii_case(unit))
    {
        return Some(r.int(1) - local.rem_euclid(*length));
    }
    let date = if is_among(unit, &["day", "dd"]) {
        date_of(local)
    } else {
        start_of(unit, date_of(local))?
    };
    Some(r.zone().instant(i64::from(days(date)) * DAY))
}
