//! Reading and writing dates and timestamps by a pattern.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, exec_err};

use super::patterns::with_compiled;
use super::{Call, Definition, call, def};
use crate::cast::display::quoted;
use crate::text::DatePattern;
use crate::text::calendar::SECOND;
use crate::types::{STRING, TIMESTAMP_NTZ, timestamp};
use crate::value::Value;

const USUAL_PATTERN: &str = "yyyy-MM-dd HH:mm:ss";

pub(super) const FUNCTIONS: &[Definition] = &[
    def(
        "to_timestamp|to_timestamp_ltz try_to_timestamp",
        "any string?",
        |c| read(c, timestamp()),
    ),
    def("to_timestamp_ntz", "any string?", |c| {
        read(c, TIMESTAMP_NTZ)
    }),
    def("to_date try_to_date", "any string?", |c| {
        match c.args.len() {
            1 => c.arg(0).cast_as(c.cast_name(), &Date32),
            _ => read(c, timestamp())?.cast(&Date32),
        }
    }),
    def(
        "unix_timestamp|to_unix_timestamp",
        "any? string?",
        |mut c| {
            if c.args.is_empty() {
                c.args.push(call("now", [])?);
            }
            if c.args.len() == 1 {
                c.args.push(Value::literal(USUAL_PATTERN));
            }
            let to = if c.type_of(0) == TIMESTAMP_NTZ {
                TIMESTAMP_NTZ
            } else {
                timestamp()
            };
            let instant = read(c.clone(), to)?;
            c.with_args([instant]).rows(|r| r.int(0) / SECOND)
        },
    ),
    def("date_format", "timestamp string", |c| {
        with_compiled(c, STRING, DatePattern::compile_for_writing, |r, pattern| {
            let mut text = String::new();
            pattern.write(&mut text, r.int(0), r.zone());
            Ok(text)
        })
    }),
    def("to_char|to_varchar", "any string", |c| match c.type_of(0) {
        Date32 | Timestamp(..) => call("date_format", c.args),
        number if number.is_numeric() => super::number_formats::to_char(c),
        _ => c.mismatch(),
    }),
    def("from_unixtime", "bigint string?", |c| {
        let pattern = c
            .args
            .get(1)
            .cloned()
            .unwrap_or(Value::literal(USUAL_PATTERN));
        call(
            "date_format",
            [call("timestamp_seconds", [c.arg(0)])?, pattern],
        )
    }),
];

fn read(mut c: Call, to: DataType) -> Result<Value> {
    if c.args.len() == 1 || crate::types::is_datetime(&c.type_of(0)) {
        return c.arg(0).cast_as(c.cast_name(), &to);
    }
    c.args = super::signature::apply(c.name, "string string", c.args)?;
    let (lenient, zoned) = (c.name.starts_with("try_"), to != TIMESTAMP_NTZ);
    with_compiled(c, to, DatePattern::compile, move |r, pattern| match pattern
        .parse_local(r.text(0))
    {
        Some((local, zone)) if zoned => Ok(Some(zone.unwrap_or(r.zone()).instant(local))),
        Some((local, _)) => Ok(Some(local)),
        None if lenient => Ok(None),
        None => exec_err!(
            "{} is not a date or time of the form {}\nhint: use try_to_timestamp to get NULL for such values",
            quoted(r, 0),
            quoted(r, 1)
        ),
    })
}
