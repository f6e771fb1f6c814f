//! `to_json`.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::DataType::*;
use arrow::datatypes::{Date32Type, Decimal128Type, TimestampMicrosecondType};
use base64::Engine;
use datafusion::common::{Result, ScalarValue, plan_err};

use super::{Call, Definition, def};
use crate::cast::display::{self, enclosed};
use crate::nested::elements_at;
use crate::text::calendar::DAY;
use crate::text::{DatePattern, Zone};
use crate::types::{STRING, contains, is_interval, map_of};

pub(super) const FUNCTIONS: &[Definition] = &[def("to_json", "any map?", |c| {
    if !c.type_of(0).is_nested() || contains(&c.type_of(0), is_interval) {
        return c.mismatch();
    }
    let style = Style::of(&c)?;
    Ok(c.kernel().infallible().arrays(STRING, move |batch| {
        batch.write(false, |r, out| {
            style.write(
                out,
                r.array(0),
                r.position(0),
                style.zone.unwrap_or(r.zone()),
            )
        })
    }))
})];

struct Style {
    date: DatePattern,
    timestamp: DatePattern,
    timestamp_ntz: DatePattern,
    zone: Option<Zone>,
    null_fields: bool,
}

impl Style {
    fn of(c: &Call) -> Result<Self> {
        let pattern = DatePattern::compile_for_writing;
        let mut style = Style {
            date: pattern("yyyy-MM-dd")?,
            timestamp: pattern("yyyy-MM-dd'T'HH:mm:ss.SSSXXX")?,
            timestamp_ntz: pattern("yyyy-MM-dd'T'HH:mm:ss.SSS")?,
            zone: None,
            null_fields: false,
        };
        let options = match c.args.len() {
            1 => return Ok(style),
            _ => match c.constant(1)? {
                ScalarValue::Map(options) if c.type_of(1) == map_of(STRING, STRING) => options,
                _ => return c.mismatch(),
            },
        };
        for (name, value) in options
            .keys()
            .as_string_view()
            .iter()
            .zip(options.values().as_string_view())
        {
            let (name, value) = (name.unwrap_or_default(), value.unwrap_or_default());
            match name.to_lowercase().as_str() {
                "dateformat" => style.date = pattern(value)?,
                "timestampformat" => style.timestamp = pattern(value)?,
                "timestampntzformat" => style.timestamp_ntz = pattern(value)?,
                "timezone" => style.zone = Some(Zone::parse(value)?),
                "ignorenullfields" => style.null_fields = value.eq_ignore_ascii_case("false"),
                _ => return plan_err!("`to_json` does not support the option `{name}`"),
            }
        }
        Ok(style)
    }

    fn write(&self, out: &mut String, array: &ArrayRef, at: usize, zone: Zone) -> Result<()> {
        let is_null = |array: &ArrayRef| array.data_type().is_null() || array.is_null(at);
        let mut text = String::new();
        match array.data_type() {
            _ if is_null(array) => return Ok(out.write_str("null")?),
            List(_) => {
                let values = array.as_list::<i32>().values();
                return enclosed(out, ["[", ",", "]"], elements_at(array, at), |out, at| {
                    self.write(out, values, at, zone)
                });
            }
            Map(..) => {
                return enclosed(out, ["{", ",", "}"], elements_at(array, at), |out, at| {
                    text.clear();
                    match array.as_map().keys() {
                        keys if keys.data_type().is_temporal() => display::write(
                            &mut text,
                            &arrow::compute::cast(&keys.slice(at, 1), &Int64)?,
                            0,
                            zone,
                        )?,
                        keys => display::write(&mut text, keys, at, zone)?,
                    }
                    self.write_member(out, &text, array.as_map().values(), at, zone)
                });
            }
            Struct(fields) => {
                let members = fields
                    .iter()
                    .zip(array.as_struct().columns())
                    .filter(|(_, column)| self.null_fields || !is_null(column));
                return enclosed(out, ["{", ",", "}"], members, |out, (field, column)| {
                    self.write_member(out, field.name(), column, at, zone)
                });
            }
            Utf8View => {
                write_string(out, array.as_string_view().value(at));
                return Ok(());
            }
            Binary => base64::engine::general_purpose::STANDARD
                .encode_string(array.as_binary::<i32>().value(at), &mut text),
            Date32 => self.date.write(
                &mut text,
                i64::from(array.as_primitive::<Date32Type>().value(at)).saturating_mul(DAY),
                Zone::UTC,
            ),
            Timestamp(_, zoned) => {
                let (pattern, zone) = if zoned.is_some() {
                    (&self.timestamp, zone)
                } else {
                    (&self.timestamp_ntz, Zone::UTC)
                };
                pattern.write(
                    &mut text,
                    array.as_primitive::<TimestampMicrosecondType>().value(at),
                    zone,
                );
            }
            Decimal128(_, scale)
                if let Some(text) =
                    tiny_decimal(array.as_primitive::<Decimal128Type>().value(at), *scale) =>
            {
                return Ok(out.write_str(&text)?);
            }
            other => {
                display::write(&mut text, array, at, zone)?;
                if !other.is_floating() || text.ends_with(|ch: char| ch.is_ascii_digit()) {
                    return Ok(out.write_str(&text)?);
                }
            }
        }
        write_string(out, &text);
        Ok(())
    }

    fn write_member(
        &self,
        out: &mut String,
        name: &str,
        values: &ArrayRef,
        at: usize,
        zone: Zone,
    ) -> Result<()> {
        write_string(out, name);
        out.push(':');
        self.write(out, values, at, zone)
    }
}

/// Java's BigDecimal writes what is below a millionth with an exponent, as in `0E-10`.
fn tiny_decimal(unscaled: i128, scale: i8) -> Option<String> {
    let extra_digits = unscaled.unsigned_abs().checked_ilog10().unwrap_or(0) as i32;
    let exponent = extra_digits - i32::from(scale);
    (exponent < -6).then(|| {
        format!(
            "{}E{exponent}",
            crate::decimal::to_text(unscaled, extra_digits)
        )
    })
}

/// Escapes as Jackson does, which differs from `serde_json` in the case of its hexadecimal digits.
pub(super) fn write_string(out: &mut String, text: &str) {
    out.push('"');
    for ch in text.chars() {
        match ch {
            '"' | '\\' => out.extend(['\\', ch]),
            '\n' | '\r' | '\t' => out.extend(ch.escape_default()),
            '\u{8}' => out.push_str("\\b"),
            '\u{c}' => out.push_str("\\f"),
            '\0'..' ' => out.push_str(&format!("\\u{:04X}", ch as u32)),
            _ => out.push(ch),
        }
    }
    out.push('"');
}
