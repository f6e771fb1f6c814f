//! The text that `CAST(x AS STRING)` gives.

use std::fmt::Write;

use arrow::array::{Array, ArrayRef, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, TimestampMicrosecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;

use crate::kernel::Row;
use crate::nested::elements_at;
use crate::text::Zone;
use crate::text::calendar::{DAY, write_date, write_timestamp};
use crate::text::number::{write_decimal, write_float};

const MAX_QUOTED_CHARS: usize = 100;

pub(crate) fn write(out: &mut String, array: &ArrayRef, at: usize, zone: Zone) -> Result<()> {
    match array.data_type() {
        data_type if data_type.is_null() || array.is_null(at) => out.push_str("null"),
        DataType::Utf8View => out.push_str(array.as_string_view().value(at)),
        DataType::Binary => {
            out.push_str(&String::from_utf8_lossy(array.as_binary::<i32>().value(at)))
        }
        DataType::Float32 => write_float(out, array.as_primitive::<Float32Type>().value(at)),
        DataType::Float64 => write_float(out, array.as_primitive::<Float64Type>().value(at)),
        DataType::Decimal128(_, scale) => write_decimal(
            out,
            array.as_primitive::<Decimal128Type>().value(at),
            *scale,
        ),
        DataType::Date32 => write_date(
            out,
            i64::from(array.as_primitive::<Date32Type>().value(at)).saturating_mul(DAY),
        ),
        DataType::Timestamp(_, zoned) => {
            let zone = if zoned.is_some() { zone } else { Zone::UTC };
            write_timestamp(
                out,
                zone.local(array.as_primitive::<TimestampMicrosecondType>().value(at)),
            );
        }
        DataType::List(_) => {
            let values = array.as_list::<i32>().values();
            enclosed(out, ["[", ", ", "]"], elements_at(array, at), |out, at| {
                write(out, values, at, zone)
            })?;
        }
        DataType::Map(..) => enclosed(out, ["{", ", ", "}"], elements_at(array, at), |out, at| {
            write(out, array.as_map().keys(), at, zone)?;
            out.push_str(" -> ");
            write(out, array.as_map().values(), at, zone)
        })?,
        DataType::Struct(_) => {
            let columns = array.as_struct().columns();
            enclosed(out, ["{", ", ", "}"], columns, |out, column| {
                write(out, column, at, zone)
            })?;
        }
        _ => write!(
            out,
            "{}",
            ArrayFormatter::try_new(array, &FormatOptions::new())?.value(at)
        )?,
    }
    Ok(())
}

/// Writes `items` with an opening, a separator and a closing.
pub(crate) fn enclosed<T>(
    out: &mut String,
    [open, separator, close]: [&str; 3],
    items: impl IntoIterator<Item = T>,
    mut write_item: impl FnMut(&mut String, T) -> Result<()>,
) -> Result<()> {
    out.push_str(open);
    for (index, item) in items.into_iter().enumerate() {
        out.push_str(if index > 0 { separator } else { "" });
        write_item(out, item)?;
    }
    out.push_str(close);
    Ok(())
}

/// An argument as an error message shows it.
pub(crate) fn quoted(row: Row, arg: usize) -> String {
    let mut text = String::new();
    let _ = write(&mut text, row.array(arg), row.position(arg), row.zone());
    if let Some((end, _)) = text.char_indices().nth(MAX_QUOTED_CHARS) {
        text.replace_range(end.., "…");
    }
    if row.array(arg).data_type().is_numeric() {
        text
    } else {
        format!("'{text}'")
    }
}
