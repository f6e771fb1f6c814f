//! Gives columns their Iceberg ids. A column keeps its id while old files can still be read as it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Fields};
use iceberg::spec::{ListType, MapType, NestedField, NestedFieldRef, Schema, StructType, Type};

use super::widen::widen_type;
use super::{COMMENT, arrow_type, key_and_value, same_name};
use crate::{LakehouseError, Result};

pub(crate) fn with_field_ids(columns: &Fields, previous: &Schema, last_id: i32) -> Result<Schema> {
    let fields = Ids { last: last_id }.fields(columns, previous.as_struct().fields(), "")?;
    Ok(Schema::builder()
        .with_schema_id(previous.schema_id())
        .with_fields(fields)
        .build()?)
}

struct Ids {
    last: i32,
}

impl Ids {
    fn fields(
        &mut self,
        columns: &Fields,
        previous: &[NestedFieldRef],
        parent: &str,
    ) -> Result<Vec<NestedFieldRef>> {
        let convert = |column: &Arc<arrow::datatypes::Field>| {
            let earlier = previous
                .iter()
                .find(|field| same_name(&field.name, column.name()));
            let path = format!("{parent}{}", column.name());
            let mut field = self.field(column.name(), column.data_type(), earlier, &path)?;
            field.required = !column.is_nullable();
            field.doc = column.metadata().get(COMMENT).cloned();
            Ok(Arc::new(field))
        };
        columns.iter().map(convert).collect()
    }

    fn field(
        &mut self,
        name: &str,
        data_type: &DataType,
        earlier: Option<&NestedFieldRef>,
        path: &str,
    ) -> Result<NestedField> {
        let earlier = earlier.filter(|field| continues(&field.field_type, data_type));
        let id = earlier.map(|field| field.id).unwrap_or_else(|| {
            self.last += 1;
            self.last
        });
        let field_type =
            self.iceberg_type(data_type, earlier.map(|field| &*field.field_type), path)?;
        Ok(NestedField::optional(id, name, field_type))
    }

    fn iceberg_type(
        &mut self,
        data_type: &DataType,
        earlier: Option<&Type>,
        path: &str,
    ) -> Result<Type> {
        let parts = match earlier {
            Some(Type::Struct(fields)) => fields.fields().to_vec(),
            Some(Type::List(list)) => vec![list.element_field.clone()],
            Some(Type::Map(map)) => vec![map.key_field.clone(), map.value_field.clone()],
            _ => Vec::new(),
        };
        Ok(match data_type {
            DataType::Struct(fields) if !fields.is_empty() => Type::Struct(StructType::new(
                self.fields(fields, &parts, &format!("{path}."))?,
            )),
            DataType::List(item) => Type::List(ListType::new(
                self.field("element", item.data_type(), parts.first(), path)?
                    .into(),
            )),
            DataType::Map(entries, _) => {
                let (key, value) = key_and_value(entries);
                let key = NestedField {
                    required: true,
                    ..self.field("key", key, parts.first(), path)?
                };
                Type::Map(MapType::new(
                    key.into(),
                    self.field("value", value, parts.get(1), path)?.into(),
                ))
            }
            DataType::Timestamp(_, Some(_)) => {
                Type::Primitive(iceberg::spec::PrimitiveType::Timestamptz)
            }
            other => iceberg::arrow::arrow_type_to_type(other)
                .ok()
                .filter(Type::is_primitive)
                .ok_or_else(|| LakehouseError::UnstorableType {
                    column: path.to_owned(),
                    data_type: other.to_string(),
                })?,
        })
    }
}

fn continues(earlier: &Type, now: &DataType) -> bool {
    match (earlier, now) {
        (Type::Struct(_), DataType::Struct(_))
        | (Type::List(_), DataType::List(_))
        | (Type::Map(_), DataType::Map(..)) => true,
        _ => arrow_type(earlier)
            .is_ok_and(|earlier| widen_type(&earlier, now).is_ok_and(|wide| wide == *now)),
    }
}
