//! Spark's types, and the one Arrow type that stands for each.

pub(crate) mod coercion;
pub(crate) mod parse;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields, IntervalUnit, TimeUnit};
use itertools::Itertools;

pub(crate) const STRING: DataType = DataType::Utf8View;
pub(crate) const TIMESTAMP_NTZ: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);
pub(crate) const DAY_TIME: DataType = DataType::Duration(TimeUnit::Microsecond);
pub(crate) const YEAR_MONTH: DataType = DataType::Interval(IntervalUnit::YearMonth);
pub(crate) const MAX_PRECISION: i32 = 38;

pub(crate) fn timestamp() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into()))
}

pub(crate) fn decimal(precision: i32, scale: i32) -> DataType {
    DataType::Decimal128(
        precision.min(MAX_PRECISION) as u8,
        scale.min(MAX_PRECISION) as i8,
    )
}

pub(crate) fn item(element: DataType) -> FieldRef {
    Arc::new(Field::new("item", element, true))
}

pub(crate) fn array_of(element: DataType) -> DataType {
    DataType::List(item(element))
}

pub(crate) fn fields_of<N: Into<String>>(
    fields: impl IntoIterator<Item = (N, DataType)>,
) -> Fields {
    let field = |(name, data_type)| Field::new(name, data_type, true);
    fields.into_iter().map(field).collect()
}

pub(crate) fn entry_fields(key: DataType, value: DataType) -> Fields {
    Fields::from(vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ])
}

pub(crate) fn entries(fields: Fields) -> FieldRef {
    Arc::new(Field::new("entries", DataType::Struct(fields), false))
}

pub(crate) fn map_of(key: DataType, value: DataType) -> DataType {
    DataType::Map(entries(entry_fields(key, value)), false)
}

/// The types one level down: an array's element, a map's key and value, a struct's fields.
pub(crate) fn children(data_type: &DataType) -> Vec<&DataType> {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) | DataType::FixedSizeList(item, _) => {
            vec![item.data_type()]
        }
        DataType::Map(entries, _) => children(entries.data_type()),
        DataType::Struct(fields) => fields.iter().map(|field| field.data_type()).collect(),
        _ => Vec::new(),
    }
}

/// A nested type of the same kind as `shape`, with other children.
fn with_children(shape: &DataType, children: Vec<DataType>) -> DataType {
    match (shape, children.as_slice()) {
        (DataType::Struct(fields), _) => DataType::Struct(fields_of(
            fields.iter().map(|field| field.name()).zip(children),
        )),
        (_, [key, value]) => map_of(key.clone(), value.clone()),
        (_, [element]) => array_of(element.clone()),
        _ => shape.clone(),
    }
}

/// The children of two nested types side by side, if the types are of one kind and size.
pub(crate) fn paired<'a>(
    left: &'a DataType,
    right: &'a DataType,
) -> Option<Vec<(&'a DataType, &'a DataType)>> {
    let same_kind =
        left.is_nested() && std::mem::discriminant(left) == std::mem::discriminant(right);
    let (left, right) = (children(left), children(right));
    (same_kind && left.len() == right.len()).then(|| left.into_iter().zip(right).collect())
}

pub(crate) fn contains(data_type: &DataType, wanted: fn(&DataType) -> bool) -> bool {
    wanted(data_type) || (children(data_type).into_iter()).any(|child| contains(child, wanted))
}

pub(crate) fn is_interval(data_type: &DataType) -> bool {
    matches!(*data_type, DAY_TIME | YEAR_MONTH)
}

pub(crate) fn is_datetime(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Date32 | DataType::Timestamp(..))
}

/// The type that SQL works in for values that arrive as any of Arrow's variants of it.
pub(crate) fn canonical(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Utf8 | LargeUtf8 => STRING,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal256(precision, scale) => decimal((*precision).into(), (*scale).into()),
        Date64 => Date32,
        Timestamp(_, Some(_)) => timestamp(),
        Timestamp(_, None) => TIMESTAMP_NTZ,
        Duration(_) => DAY_TIME,
        Dictionary(_, values) => canonical(values),
        other => with_children(other, children(other).into_iter().map(canonical).collect()),
    }
}

/// Spark's spelling of a type, such as `ARRAY<DECIMAL(10,2)>`.
pub fn type_name(data_type: &DataType) -> String {
    spell(&canonical(data_type), str::to_owned, " ")
}

/// The spelling that `typeof` gives.
pub(crate) fn catalog_name(data_type: &DataType) -> String {
    spell(data_type, str::to_lowercase, "")
}

fn spell(data_type: &DataType, case: fn(&str) -> String, space: &str) -> String {
    use DataType::*;
    let nested =
        |kind, parts: Vec<String>| format!("{}<{}>", case(kind), parts.join(&format!(",{space}")));
    let inner = (children(data_type).into_iter()).map(|child| spell(child, case, space));
    case(match data_type {
        Null => "VOID",
        Boolean => "BOOLEAN",
        Int8 => "TINYINT",
        Int16 => "SMALLINT",
        Int32 => "INT",
        Int64 => "BIGINT",
        Float32 => "FLOAT",
        Float64 => "DOUBLE",
        Utf8View => "STRING",
        Binary => "BINARY",
        Date32 => "DATE",
        Timestamp(_, Some(_)) => "TIMESTAMP",
        Timestamp(_, None) => "TIMESTAMP_NTZ",
        Duration(_) => "INTERVAL DAY TO SECOND",
        Interval(IntervalUnit::YearMonth) => "INTERVAL YEAR TO MONTH",
        Interval(_) => "INTERVAL",
        Decimal128(precision, scale) => return case(&format!("DECIMAL({precision},{scale})")),
        List(_) => return nested("ARRAY", inner.collect()),
        Map(..) => return nested("MAP", inner.collect()),
        Struct(fields) => {
            let named = fields.iter().zip(inner);
            let parts = named.map(|(field, inner)| format!("{}:{space}{inner}", field.name()));
            return nested("STRUCT", parts.collect_vec());
        }
        other => return other.to_string(),
    })
}

/// Names match in any letter case.
pub(crate) fn same_name(left: &str, right: &str) -> bool {
    left.eq_ignore_ascii_case(right)
        || !left.is_ascii() && left.to_lowercase() == right.to_lowercase()
}
