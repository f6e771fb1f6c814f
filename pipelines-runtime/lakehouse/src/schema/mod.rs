//! Columns, between Arrow and Iceberg. Outside this crate a table's columns are Arrow fields
//! without ids, of the types that [`storable`] gives.

mod conform;
mod field_ids;
mod partition_values;
mod widen;

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
pub use conform::conform_column;
pub(crate) use conform::{Matching, conform_batch};
pub(crate) use field_ids::with_field_ids;
use iceberg::spec::{self, NestedField, PrimitiveType, Type};
pub(crate) use partition_values::{retyped, widest};
pub use widen::{Clash, widen};

use crate::{LakehouseError, Result};

/// The key of a column's comment in the metadata of a field of a definition.
pub const COMMENT: &str = "comment";

pub(crate) fn same_name(a: &str, b: &str) -> bool {
    a == b || a.to_lowercase() == b.to_lowercase()
}

/// The column of this name, in any letter case.
pub fn find<'a>(fields: &'a Fields, name: &str) -> Option<(usize, &'a Field)> {
    let (index, field) = fields.find(name).or_else(|| {
        fields
            .iter()
            .enumerate()
            .find(|(_, field)| same_name(field.name(), name))
    })?;
    Some((index, field))
}

fn list_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

fn map_of(key: DataType, value: DataType) -> DataType {
    let pair = vec![
        Field::new("key", key, false),
        Field::new("value", value, true),
    ];
    DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
}

/// The key and value types of a map's entries.
fn key_and_value(entries: &Field) -> (&DataType, &DataType) {
    match entries.data_type() {
        DataType::Struct(pair) if pair.len() == 2 => (pair[0].data_type(), pair[1].data_type()),
        _ => (&DataType::Null, &DataType::Null),
    }
}

/// The type that values of `data_type` have once they are in a table. What has no such type is
/// left as it is, and refused when a table is defined with it.
pub fn storable(data_type: &DataType) -> DataType {
    use DataType::*;
    match data_type {
        Int8 | Int16 | UInt8 | UInt16 => Int32,
        UInt32 | UInt64 => Int64,
        Float16 => Float32,
        Decimal32(precision, scale) | Decimal64(precision, scale) => Decimal128(*precision, *scale),
        Decimal256(precision @ ..=38, scale) => Decimal128(*precision, *scale),
        Date64 => Date32,
        Time32(_) | Time64(_) => Time64(TimeUnit::Microsecond),
        Timestamp(_, zone) => Timestamp(TimeUnit::Microsecond, zone.as_ref().map(|_| "UTC".into())),
        Utf8 | LargeUtf8 => Utf8View,
        LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        Dictionary(_, values) => storable(values),
        List(item) | LargeList(item) | FixedSizeList(item, _) => {
            list_of(storable(item.data_type()))
        }
        Map(entries, _) => {
            let (key, value) = key_and_value(entries);
            map_of(storable(key), storable(value))
        }
        Struct(fields) => Struct(
            fields
                .iter()
                .map(|field| Field::new(field.name(), storable(field.data_type()), true))
                .collect(),
        ),
        other => other.clone(),
    }
}

pub(crate) fn to_arrow(schema: &spec::Schema) -> Result<SchemaRef> {
    let mut all = schema.field_id_to_fields().values();
    if let Some(field) = all.find(|field| field.initial_default.is_some()) {
        return Err(LakehouseError::Unsupported(format!(
            "a default value for `{}`",
            field.name
        )));
    }
    let column = |field: &Arc<NestedField>| {
        Ok(Field::new(
            &field.name,
            arrow_type(&field.field_type)?,
            !field.required,
        ))
    };
    Ok(Arc::new(Schema::new(
        schema
            .as_struct()
            .fields()
            .iter()
            .map(column)
            .collect::<Result<Vec<_>>>()?,
    )))
}

pub(crate) fn arrow_type(iceberg_type: &Type) -> Result<DataType> {
    match iceberg_type {
        Type::Variant(_)
        | Type::Primitive(PrimitiveType::TimestampNs | PrimitiveType::TimestamptzNs) => Err(
            LakehouseError::Unsupported(format!("the type {iceberg_type}")),
        ),
        _ => Ok(storable(&iceberg::arrow::type_to_arrow_type(iceberg_type)?)),
    }
}

/// The columns as data files have them: with ids, and Iceberg's names for the parts of lists and
/// maps. Text stays in views, which saves a copy on the way in and out.
pub(crate) fn file_schema(schema: &spec::Schema) -> Result<SchemaRef> {
    Ok(Arc::new(with_string_views(
        &iceberg::arrow::schema_to_arrow_schema(schema)?,
    )))
}

pub(crate) fn with_string_views(schema: &Schema) -> Schema {
    let as_view = |field: &Arc<Field>| match field.data_type() {
        DataType::Utf8 => Arc::new(Field::clone(field).with_data_type(DataType::Utf8View)),
        _ => field.clone(),
    };
    Schema::new(schema.fields().iter().map(as_view).collect::<Fields>())
}

pub(crate) fn field_id(field: &Field) -> Option<i32> {
    field
        .metadata()
        .get(parquet::arrow::PARQUET_FIELD_ID_META_KEY)?
        .parse()
        .ok()
}
