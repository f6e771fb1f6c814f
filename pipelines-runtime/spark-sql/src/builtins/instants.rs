//! The clock, time zones, and making dates and timestamps from numbers.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::functions::datetime::now;
use datafusion::logical_expr::cast;

use super::date_arithmetic::{checked_days, overflow};
use super::patterns::with_compiled;
use super::{Call, Definition, call, def};
use crate::kernel::Row;
use crate::text::Zone;
use crate::text::calendar::{DAY, MINUTE, SECOND, days_of, time_of};
use crate::types::{TIMESTAMP_NTZ, timestamp};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("now|current_timestamp", "", |_| {
        Ok(Value::new(
            cast(now(&Default::default()).call(Vec::new()), timestamp()),
            timestamp(),
        ))
    }),
    def("current_date|curdate", "", |_| {
        call("now", [])?.cast(&Date32)
    }),
    def("localtimestamp", "", |_| {
        call("now", [])?.cast(&TIMESTAMP_NTZ)
    }),
    def("current_timezone", "", |c| {
        let any_instant = Value::literal(0).cast(&timestamp())?;
        c.with_args([any_instant]).rows(|r| r.zone().to_string())
    }),
    def("from_utc_timestamp", "timestamp string", |c| {
        with_compiled(c, timestamp(), Zone::parse, |r, zone| {
            Ok(zone.local(r.int(0)))
        })
    }),
    def("to_utc_timestamp", "timestamp string", |c| {
        with_compiled(c, timestamp(), Zone::parse, |r, zone| {
            Ok(zone.instant(r.int(0)))
        })
    }),
    def("convert_timezone", "string any any?", |mut c| {
        if c.args.len() == 2 {
            c.args.insert(0, call("current_timezone", [])?);
        }
        c.args = super::signature::apply(c.name, "string string timestamp_ntz", c.args)?;
        with_compiled(c, TIMESTAMP_NTZ, Zone::parse, |r, to| {
            Ok(to.local(Zone::parse(r.text(0))?.instant(r.int(2))))
        })
    }),
    def("timestamp_seconds", "number", |c| {
        c.arg(0).cast(&timestamp())
    }),
    def("timestamp_millis timestamp_micros", "bigint", |c| {
        let length = length_of(&c);
        c.rows_as(timestamp(), move |r| {
            r.int(0).checked_mul(length).ok_or_else(overflow)
        })
    }),
    def("unix_seconds unix_millis unix_micros", "timestamp", |c| {
        let length = length_of(&c);
        c.rows(move |r| r.int(0).div_euclid(length))
    }),
    def("unix_date", "date", |c| c.rows(|r| r.int(0) as i32)),
    def("date_from_unix_date", "int", |c| {
        c.rows_as(Date32, |r| checked_days(r.int(0)))
    }),
    def("make_date", "int int int", |c| c.rows_as(Date32, make_date)),
    def(
        "make_timestamp|make_timestamp_ltz try_make_timestamp",
        "int int int int int number string?",
        |mut c| {
            c.cast_arg(5, &Decimal128(16, 6))?;
            c.rows_as(timestamp(), |r| {
                let zone = if r.arity() > 6 {
                    Zone::parse(r.text(6))?
                } else {
                    r.zone()
                };
                make_local(r).map(|local| zone.instant(local))
            })
        },
    ),
    def(
        "make_timestamp_ntz try_make_timestamp_ntz",
        "int int int int int number",
        |mut c| {
            c.cast_arg(5, &Decimal128(16, 6))?;
            c.rows_as(TIMESTAMP_NTZ, make_local)
        },
    ),
];

fn length_of(c: &Call) -> i64 {
    match c.name.rsplit('_').next() {
        Some("seconds") => SECOND,
        Some("millis") => 1000,
        _ => 1,
    }
}

fn make_date(r: Row) -> Result<i32> {
    let (year, month, day) = (r.int(0), r.int(1), r.int(2));
    days_of(year, month, day)
        .ok_or_else(|| exec_datafusion_err!("there is no date {year}-{month}-{day}"))
}

fn make_local(r: Row) -> Result<i64> {
    let (hour, minute, micros) = (r.int(3), r.int(4), r.unscaled(5) as i64);
    let time =
        (time_of(hour, minute, 0).filter(|_| (0..=MINUTE).contains(&micros))).ok_or_else(|| {
            exec_datafusion_err!("there is no time {hour}:{minute}:{}", micros / SECOND)
        })?;
    Ok(i64::from(make_date(r)?) * DAY + time + micros)
}
