//! Converts arrays from one type to another.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, MapArray, StructArray, new_null_array};
use arrow::compute::CastOptions;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType, i256};
use datafusion::common::{DataFusionError, Result, exec_datafusion_err};

use super::display;
use crate::decimal::{self, Rounding, range_of, scale_of};
use crate::kernel::{Batch, Plain, Row};
use crate::nested::{compact, struct_field};
use crate::text::calendar::{self, DAY, SECOND};
use crate::text::number::{parse_boolean, parse_float, parse_integer};
use crate::text::{Zone, parse_date, parse_decimal, parse_timestamp};
use crate::types::type_name;

/// Spark's cast of the batch's one argument.
pub(super) fn convert(batch: &Batch) -> Result<ArrayRef> {
    let (array, to) = (&batch.arrays[0], batch.returns);
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(array)),
        (Null, _) => Ok(new_null_array(to, array.len())),
        (Binary, Utf8View) => each(batch, |row| String::from_utf8(row.bytes(0).to_vec()).ok()),
        (Int8 | Int16 | Int32 | Int64, Utf8View) | (Utf8View, Binary) => conform(array, to),
        (_, Utf8View) => batch.write(false, |row, out| {
            display::write(out, array, row.position(0), row.zone())
        }),
        (Utf8View, _) => from_text(batch),
        (_, List(_) | Map(..) | Struct(_)) => {
            map_children(array, to, &|child, to| convert(&batch.over(child, to)))
        }
        (Timestamp(..), Date32) if batch.zone == Zone::UTC => {
            let instants = array.as_primitive::<TimestampMicrosecondType>();
            Ok(Arc::new(instants.unary::<_, Date32Type>(|instant| {
                instant.div_euclid(DAY) as i32
            })))
        }
        (Date32 | Timestamp(..), Date32) => {
            each(batch, |row| Some(row.local(0).div_euclid(DAY) as i32))
        }
        (Date32 | Timestamp(..), Timestamp(_, None)) => each(batch, |row| Some(row.local(0))),
        (Date32 | Timestamp(..), Timestamp(..)) => {
            each(batch, |row| Some(row.zone().instant(row.local(0))))
        }
        (Float32 | Float64, _) => from_float(batch),
        _ => from_exact(batch),
    }
}

/// `body` gives nothing for a value that does not fit.
#[inline]
fn each<T: Plain>(batch: &Batch, body: impl Fn(Row) -> Option<T>) -> Result<ArrayRef> {
    batch.map(false, |row| match body(row) {
        None if !batch.lenient => Err(misfit(row, batch.returns)),
        value => Ok(value),
    })
}

#[cold]
pub(super) fn misfit(row: Row, to: &DataType) -> DataFusionError {
    exec_datafusion_err!(
        "the value {} cannot be cast to {}\nhint: use try_cast to get NULL for such values",
        display::quoted(row, 0),
        type_name(to)
    )
}

fn from_text(batch: &Batch) -> Result<ArrayRef> {
    match *batch.returns {
        Boolean => each(batch, |row| parse_boolean(row.text(0))),
        Float32 => each(batch, |row| parse_float::<f32>(row.text(0)).map(f64::from)),
        Float64 => each(batch, |row| parse_float::<f64>(row.text(0))),
        Decimal128(precision, scale) => each(batch, |row| {
            Some(parse_decimal(row.text(0), precision, scale)?.0)
        }),
        Date32 => each(batch, |row| parse_date(row.text(0))),
        Timestamp(_, None) => each(batch, |row| Some(calendar::parse_local(row.text(0))?.0)),
        Timestamp(..) => each(batch, |row| parse_timestamp(row.text(0), &row.zone())),
        _ => to_integer(batch, |row| parse_integer(row.text(0)).map(i128::from)),
    }
}

#[inline]
fn to_integer(batch: &Batch, body: impl Fn(Row) -> Option<i128>) -> Result<ArrayRef> {
    let range = range_of(batch.returns);
    each(batch, |row| {
        body(row)
            .filter(|value| range.contains(value))
            .map(|value| value as i64)
    })
}

fn from_float(batch: &Batch) -> Result<ArrayRef> {
    // The largest BIGINT rounds up to a double that is one too large, which Spark lets pass.
    let whole = |value: f64| (value.abs() <= i64::MAX as f64).then_some(i128::from(value as i64));
    match *batch.returns {
        Boolean => each(batch, |row| Some(row.float(0) != 0.0)),
        Float32 | Float64 => each(batch, |row| Some(row.float(0))),
        Decimal128(precision, scale) => batch.map(false, |row| {
            let convert = |value| {
                decimal::from_float(value, precision, scale)
                    .ok_or_else(|| misfit(row, batch.returns))
            };
            Some(row.float(0))
                .filter(|value| value.is_finite())
                .map(convert)
                .transpose()
        }),
        Timestamp(..) => to_integer(batch, |row| whole(row.float(0) * SECOND as f64)),
        _ => to_integer(batch, |row| whole(row.float(0))),
    }
}

/// From a boolean, an integer, a decimal, or a timestamp as a number of seconds.
fn from_exact(batch: &Batch) -> Result<ArrayRef> {
    let is_timestamp = matches!(batch.arrays[0].data_type(), Timestamp(..));
    let scale = if is_timestamp {
        6
    } else {
        scale_of(batch.arrays[0].data_type())
    };
    let rescaled = |row: Row, to: i32, rounding| {
        decimal::rescale(i256::from_i128(row.unscaled(0)), to - scale, rounding)
    };
    match batch.returns {
        Boolean => each(batch, |row| Some(row.unscaled(0) != 0)),
        Float32 | Float64 => each(batch, |row| Some(decimal::to_float(row.unscaled(0), scale))),
        to @ Decimal128(..) => {
            let (to_scale, range) = (scale_of(to), range_of(to));
            each(batch, |row| {
                shift(row.unscaled(0), to_scale - scale).filter(|value| range.contains(value))
            })
        }
        Timestamp(..) => to_integer(batch, |row| rescaled(row, 6, Rounding::Down)),
        _ if is_timestamp => to_integer(batch, |row| rescaled(row, 0, Rounding::Floor)),
        _ => to_integer(batch, |row| rescaled(row, 0, Rounding::Down)),
    }
}

pub(super) fn shift(unscaled: i128, digits: i32) -> Option<i128> {
    decimal::rescale(i256::from_i128(unscaled), digits, Rounding::HalfUp)
}

/// Changes only how values are stored, as from `Utf8` to `Utf8View`, at any depth.
pub(crate) fn conform(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    match (array.data_type(), to) {
        (from, _) if from == to => Ok(Arc::clone(array)),
        (List(_) | Map(..) | Struct(_), List(_) | Map(..) | Struct(_)) => {
            map_children(array, to, &conform)
        }
        _ => {
            let options = CastOptions {
                safe: false,
                ..CastOptions::default()
            };
            Ok(arrow::compute::cast_with_options(array, to, &options)?)
        }
    }
}

/// Rebuilds a nested array from its converted children, which match by position.
fn map_children(
    array: &ArrayRef,
    to: &DataType,
    convert: &dyn Fn(&ArrayRef, &DataType) -> Result<ArrayRef>,
) -> Result<ArrayRef> {
    let array = compact(array)?;
    let nulls = array.nulls().cloned();
    Ok(match to {
        List(item) => {
            let list = array.as_list::<i32>();
            let values = convert(list.values(), item.data_type())?;
            Arc::new(ListArray::try_new(
                Arc::clone(item),
                list.offsets().clone(),
                values,
                nulls,
            )?)
        }
        Map(field, _) => {
            let map = array.as_map();
            let entries = convert(
                &(Arc::new(map.entries().clone()) as ArrayRef),
                field.data_type(),
            )?;
            Arc::new(MapArray::try_new(
                Arc::clone(field),
                map.offsets().clone(),
                entries.as_struct().clone(),
                nulls,
                false,
            )?)
        }
        Struct(fields) => {
            let columns = (fields.iter().enumerate())
                .map(|(index, field)| convert(&struct_field(&array, index)?, field.data_type()))
                .collect::<Result<_>>()?;
            Arc::new(StructArray::try_new_with_length(
                fields.clone(),
                columns,
                nulls,
                array.len(),
            )?)
        }
        _ => array,
    })
}
