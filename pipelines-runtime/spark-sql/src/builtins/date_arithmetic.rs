//! Adding to dates and timestamps, the distances between them, and arithmetic on intervals.

use arrow::datatypes::DataType::*;
use chrono::{Datelike, Months, NaiveDate};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err, plan_err};

use super::arithmetic::Operator::{self, *};
use super::{Call, Definition, call, checked_as, def};
use crate::decimal::{self, Rounding, range_of, scale_of, widen};
use crate::kernel::Row;
use crate::text::calendar::{DAY, HOUR, MINUTE, SECOND, date_of};
use crate::text::interval::Units;
use crate::types::coercion::wider;
use crate::types::{DAY_TIME, YEAR_MONTH, is_datetime, timestamp};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("date_add|dateadd date_sub", "date integer", |c| {
        if c.type_of(1) == Int64 {
            return plan_err!(
                "`{}` takes an INT number of days, not a BIGINT\nhint: CAST it to INT",
                c.name
            );
        }
        let sign = if c.name == "date_sub" { -1 } else { 1 };
        c.rows_as(Date32, move |r| checked_days(r.int(0) + sign * r.int(1)))
    }),
    def("datediff|date_diff", "date date", |c| {
        c.rows(|r| (r.int(0) - r.int(1)) as i32)
    }),
    def("add_months", "date int", |c| {
        c.rows_as(Date32, |r| add(r, 0, Step::Months, r.int(1)))
    }),
    def("months_between", "timestamp timestamp boolean=true", |c| {
        c.rows(months_between)
    }),
    def("timestampadd", "string bigint time", |c| {
        let ((step, size), returns) = (unit(&c)?, c.type_of(2));
        c.rows_as(returns, move |r| {
            add(r, 2, step, r.int(1).checked_mul(size).ok_or_else(overflow)?)
        })
    }),
    def("timestampdiff", "string timestamp timestamp", |c| {
        let (step, size) = unit(&c)?;
        c.rows(move |r| match step {
            Step::Months => whole_months(r.local(1), r.local(2)) / size,
            _ => r.local(2).saturating_sub(r.local(1)) / size,
        })
    }),
    // `time ± make_interval(…)`, with the sign as its second argument.
    def(
        "add-interval",
        "any int int=0 int=0 int=0 int=0 int=0 int=0 number=0",
        |c| {
            let [
                time,
                sign,
                years,
                months,
                weeks,
                days,
                hours,
                minutes,
                seconds,
            ] = std::array::from_fn(|index| c.arg(index));
            let operator = if sign == Value::literal(1) { "+" } else { "-" };
            let days = call("+", [call("*", [weeks, Value::literal(7)])?, days])?;
            let parts = [
                call("make_ym_interval", [years, months])?,
                days.cast_to_interval("cast", Units::DAY)?,
            ];
            let moved = parts
                .into_iter()
                .try_fold(time, |time, part| call(operator, [time, part]))?;
            let rest = call(
                "make_dt_interval",
                [Value::literal(0), hours, minutes, seconds],
            )?;
            let returns = moved.data_type.clone();
            c.with_args([moved, rest, sign])
                .rows_as(returns.clone(), move |r| match returns {
                    Date32 if r.int(1) != 0 => datafusion::common::exec_err!(
                        "hours, minutes and seconds cannot be added to a DATE"
                    ),
                    _ => add(r, 0, Step::Clock, r.int(1).saturating_mul(r.int(2)))
                        .map(|moved| if returns == Date32 { r.int(0) } else { moved }),
                })
        },
    ),
    def("make_ym_interval", "int=0 int=0", |c| {
        let months = c.rows_as(YEAR_MONTH, |r| {
            i32::try_from(r.int(0) * 12 + r.int(1)).map_err(|_| overflow())
        })?;
        Ok(months.with_units(Some(Units::YEAR_TO_MONTH)))
    }),
    def("make_dt_interval", "int=0 int=0 int=0 number=0", |mut c| {
        c.cast_arg(3, &Decimal128(18, 6))?;
        let micros = c.rows_as(DAY_TIME, |r| {
            let parts = [DAY, HOUR, MINUTE, 1].into_iter().enumerate();
            i64::try_from(
                parts
                    .map(|(arg, length)| r.unscaled(arg) * i128::from(length))
                    .sum::<i128>(),
            )
            .map_err(|_| overflow())
        })?;
        Ok(micros.with_units(Some(Units::DAY_TO_SECOND)))
    }),
];

#[derive(Clone, Copy)]
pub(super) enum Step {
    Months,
    /// Microseconds, of which whole days follow the calendar, and the rest the clock.
    Time,
    /// Microseconds that really pass, whatever the clocks do.
    Clock,
}

pub(super) fn overflow() -> DataFusionError {
    exec_datafusion_err!("a date, timestamp or interval is out of range")
}

pub(super) fn checked_days(days: i64) -> Result<i32> {
    i32::try_from(days)
        .ok()
        .filter(|days| NaiveDate::from_epoch_days(*days).is_some())
        .ok_or_else(overflow)
}

fn unit(c: &Call) -> Result<(Step, i64)> {
    Ok(match c.constant_text(0)?.to_lowercase().as_str() {
        "year" => (Step::Months, 12),
        "quarter" => (Step::Months, 3),
        "month" => (Step::Months, 1),
        "week" => (Step::Time, 7 * DAY),
        "day" | "dayofyear" => (Step::Time, DAY),
        "hour" => (Step::Clock, HOUR),
        "minute" => (Step::Clock, MINUTE),
        "second" => (Step::Clock, SECOND),
        "millisecond" => (Step::Clock, 1000),
        "microsecond" => (Step::Clock, 1),
        other => {
            return plan_err!(
                "`{other}` is not a unit of time\nhint: write it in the singular, as in DAY"
            );
        }
    })
}

/// The date or timestamp in `arg`, moved by `amount`.
pub(super) fn add(r: Row, arg: usize, step: Step, amount: i64) -> Result<i64> {
    let (local, zone) = (r.local(arg), r.zone_of(arg));
    let moved = match step {
        Step::Months => add_months(local, amount).map(|local| zone.instant(local)),
        Step::Clock => r.int(arg).checked_add(amount),
        Step::Time if amount.unsigned_abs() < DAY as u64 && *r.array(arg).data_type() != Date32 => {
            r.int(arg).checked_add(amount)
        }
        Step::Time => local
            .checked_add(amount / DAY * DAY)
            .and_then(|local| zone.instant(local).checked_add(amount % DAY)),
    };
    let moved = moved.ok_or_else(overflow)?;
    Ok(if *r.array(arg).data_type() == Date32 {
        moved.div_euclid(DAY)
    } else {
        moved
    })
}

fn add_months(local: i64, months: i64) -> Option<i64> {
    let (date, distance) = (
        date_of(local),
        Months::new(months.unsigned_abs().try_into().ok()?),
    );
    let moved = if months < 0 {
        date.checked_sub_months(distance)
    } else {
        date.checked_add_months(distance)
    };
    Some(i64::from(moved?.to_epoch_days()) * DAY + local.rem_euclid(DAY))
}

/// The months from the year 0 to a local time, and the microseconds since that month began.
fn month_and_rest(local: i64) -> (i64, i64) {
    let date = date_of(local);
    (
        i64::from(date.year()) * 12 + i64::from(date.month0()),
        i64::from(date.day0()) * DAY + local.rem_euclid(DAY),
    )
}

/// As Java counts: a last day that is not complete is taken off the end first.
fn whole_months(start: i64, end: i64) -> i64 {
    let sign = (end.div_euclid(DAY) - start.div_euclid(DAY)).signum();
    let incomplete = (end.rem_euclid(DAY) - start.rem_euclid(DAY)) * sign < 0;
    let packed = |local| {
        let (month, rest) = month_and_rest(local);
        month * 32 + rest / DAY
    };
    (packed(end - i64::from(incomplete) * sign * DAY) - packed(start)) / 32
}

fn months_between(r: Row) -> f64 {
    let ((month1, rest1), (month2, rest2)) =
        (month_and_rest(r.local(0)), month_and_rest(r.local(1)));
    let is_last = |arg| r.date(arg).day() == u32::from(r.date(arg).num_days_in_month());
    let whole = (month1 - month2) as f64;
    if rest1 / DAY == rest2 / DAY || is_last(0) && is_last(1) {
        return whole;
    }
    let months = whole + (rest1 / SECOND - rest2 / SECOND) as f64 / (31 * DAY / SECOND) as f64;
    if r.flag(2) {
        (months * 1e8 + 0.5).floor() / 1e8
    } else {
        months
    }
}

/// An arithmetic operator with a date, timestamp or interval on either side.
pub(super) fn operate(mut c: Call, operator: Operator) -> Result<Value> {
    let rank = |index| match c.type_of(index) {
        Date32 | Timestamp(..) => 0,
        Utf8View if operator == Add => 1,
        DAY_TIME | YEAR_MONTH => 2,
        _ => 3,
    };
    if matches!(operator, Add | Multiply) && rank(0) > rank(1) {
        c.args.reverse();
    }
    let sign = if operator == Subtract { -1 } else { 1 };
    match (operator, c.type_of(0), c.type_of(1)) {
        (Add | Subtract, Date32, Int8 | Int16 | Int32) => {
            call(if sign < 0 { "date_sub" } else { "date_add" }, c.args)
        }
        (Add, Date32, Null) => Value::null().cast(&timestamp()),
        (Add, time @ Timestamp(..), Null) => Value::null().cast(&time),
        (Add | Subtract, Utf8View, DAY_TIME) => {
            c.cast_arg(0, &timestamp())?;
            operate(c, operator)?.cast(&Utf8View)
        }
        (Add | Subtract, moment, interval @ (DAY_TIME | YEAR_MONTH)) if is_datetime(&moment) => {
            if moment == Date32 && interval == DAY_TIME && c.args[1].known_units()? != Units::DAY {
                c.cast_arg(0, &timestamp())?;
            }
            let (step, returns) = (
                if interval == DAY_TIME {
                    Step::Time
                } else {
                    Step::Months
                },
                c.type_of(0),
            );
            c.rows_as(returns, move |r| {
                add(r, 0, step, r.int(1).saturating_mul(sign))
            })
        }
        (Subtract, left, right) if let Some(common) = wider(&left, &right).filter(is_datetime) => {
            (0..2).try_for_each(|index| c.cast_arg(index, &common))?;
            let units = if common == Date32 {
                Units::DAY
            } else {
                Units::DAY_TO_SECOND
            };
            Ok(c.rows_as(DAY_TIME, |r| {
                r.local(0).checked_sub(r.local(1)).ok_or_else(overflow)
            })?
            .with_units(Some(units)))
        }
        (Add | Subtract, left @ (DAY_TIME | YEAR_MONTH), right) if left == right => {
            checked_as(c, left)
        }
        (Quotient, left @ (DAY_TIME | YEAR_MONTH), right) if left == right => checked_as(c, Int64),
        (Multiply | Divide, DAY_TIME | YEAR_MONTH, factor) if factor.is_numeric() => {
            scale_interval(c, operator)
        }
        _ => c.mismatch(),
    }
}

fn scale_interval(mut c: Call, operator: Operator) -> Result<Value> {
    if c.type_of(1).is_floating() {
        c.cast_arg(1, &Decimal128(38, 18))?;
    }
    let (returns, scale) = (c.type_of(0), scale_of(&c.type_of(1)));
    let (range, units) = (
        range_of(&returns),
        if returns == DAY_TIME {
            Units::DAY_TO_SECOND
        } else {
            Units::YEAR_TO_MONTH
        },
    );
    let scaled = move |amount: i128, factor: i128| match operator {
        Divide => decimal::divide(widen(amount, scale)?, widen(factor, 0)?, Rounding::HalfUp),
        _ => decimal::rescale(
            widen(amount, 0)? * widen(factor, 0)?,
            -scale,
            Rounding::HalfUp,
        ),
    };
    let result = c.rows_as(returns, move |r| {
        let amount = scaled(r.unscaled(0), r.unscaled(1)).filter(|amount| range.contains(amount));
        amount.map(|amount| amount as i64).ok_or_else(overflow)
    })?;
    Ok(result.with_units(Some(units)))
}
