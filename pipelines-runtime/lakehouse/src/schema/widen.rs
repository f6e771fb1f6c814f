//! The columns that hold the rows of two schemas, by the changes that Iceberg allows in place.

use arrow::datatypes::{DataType, Field, Fields};

use super::{find, key_and_value, list_of, map_of};

/// A column that has two types, neither of which widens to the other.
#[derive(Debug)]
pub struct Clash {
    /// With dots, for a field of a struct.
    pub column: String,
    pub first: DataType,
    pub second: DataType,
}

/// The columns of `first`, widened where `second` needs it, and then the new ones of `second`.
pub fn widen(first: &Fields, second: &Fields) -> Result<Fields, Clash> {
    let mut fields: Vec<Field> = first.iter().map(|field| Field::clone(field)).collect();
    for other in second {
        let Some((index, field)) = find(first, other.name()) else {
            fields.push(Field::clone(other).with_nullable(true));
            continue;
        };
        let data_type = widen_type(field.data_type(), other.data_type()).map_err(|clash| {
            let path = [field.name().as_str(), &clash.column].join(".");
            Clash {
                column: path.trim_end_matches('.').to_owned(),
                ..clash
            }
        })?;
        fields[index].set_data_type(data_type);
    }
    Ok(fields.into())
}

pub(super) fn widen_type(first: &DataType, second: &DataType) -> Result<DataType, Clash> {
    use DataType::*;
    let clash = || Clash {
        column: String::new(),
        first: first.clone(),
        second: second.clone(),
    };
    Ok(match (first, second) {
        _ if first == second => first.clone(),
        (Null, known) | (known, Null) => known.clone(),
        (Int32, Int64) | (Int64, Int32) => Int64,
        (Float32, Float64) | (Float64, Float32) => Float64,
        (Decimal128(a, scale), Decimal128(b, other)) if scale == other => {
            Decimal128(*a.max(b), *scale)
        }
        (Struct(a), Struct(b)) => Struct(widen(a, b)?),
        (List(a), List(b)) => list_of(widen_type(a.data_type(), b.data_type())?),
        (Map(a, _), Map(b, _)) => {
            let ((key, value), (other_key, other_value)) = (key_and_value(a), key_and_value(b));
            map_of(widen_type(key, other_key)?, widen_type(value, other_value)?)
        }
        _ => return Err(clash()),
    })
}
