//! Types and schemas from the way they are written.

use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{Result, plan_err};
use pipelines_core::syntax;
use sqlparser::ast::{self, ArrayElemTypeDef, Spanned, SqlOption, StructField};

use super::{STRING, TIMESTAMP_NTZ, array_of, fields_of, map_of, same_name, timestamp};
use crate::error::{Locate, suggestion, syntax_error};
use crate::text::interval::Units;

/// Reads a type, such as `ARRAY<DECIMAL(10, 2)>`.
pub fn parse_type(text: &str) -> Result<DataType> {
    convert(&syntax::parse_type(text).map_err(syntax_error)?)
}

/// Reads columns, such as `id BIGINT NOT NULL COMMENT 'key', who STRUCT<name: STRING>`.
/// A comment becomes the field's metadata entry `comment`.
pub fn parse_schema(text: &str) -> Result<Schema> {
    let columns = match syntax::parse_type(text) {
        Ok(ast::DataType::Struct(columns, _)) => columns,
        _ => syntax::parse_columns(text).map_err(syntax_error)?,
    };
    Ok(Schema::new(fields(&columns)?))
}

fn fields(written: &[StructField]) -> Result<Vec<Field>> {
    let mut fields: Vec<Field> = Vec::new();
    for column in written {
        let name = column.field_name.clone().unwrap_or_else(|| "".into());
        if fields
            .iter()
            .any(|field| same_name(field.name(), &name.value))
        {
            return plan_err!("`{}` is declared twice", name.value).at(name.span);
        }
        let mut field = Field::new(name.value, convert(&column.field_type)?, true);
        for option in column.options.iter().flatten() {
            match option {
                SqlOption::KeyValue {
                    key,
                    value: ast::Expr::Value(text),
                } => {
                    let text = text.clone().into_string().unwrap_or_default();
                    field.metadata_mut().insert(key.value.clone(), text);
                }
                _ => field.set_nullable(false),
            }
        }
        fields.push(field);
    }
    Ok(fields)
}

pub(crate) fn convert(written: &ast::DataType) -> Result<DataType> {
    match written {
        ast::DataType::Array(ArrayElemTypeDef::AngleBracket(element)) => {
            Ok(array_of(convert(element)?))
        }
        ast::DataType::Map(key, value) => Ok(map_of(convert(key)?, convert(value)?)),
        ast::DataType::Struct(written, _) => {
            let fields = fields(written)?;
            let named = fields
                .iter()
                .map(|field| (field.name(), field.data_type().clone()));
            Ok(DataType::Struct(fields_of(named)))
        }
        ast::DataType::Custom(name, parameters) => match units(written) {
            Some(units) => Ok(units.data_type()),
            None => simple(&name.to_string().to_uppercase(), parameters).at(name.span()),
        },
        other => plan_err!("the type {other} is not supported"),
    }
}

/// The units, if this is an interval type.
pub(crate) fn units(written: &ast::DataType) -> Option<Units> {
    match written {
        ast::DataType::Custom(_, parameters) => {
            Units::between(parameters.first()?, parameters.last()?)
        }
        _ => None,
    }
}

fn simple(name: &str, parameters: &[String]) -> Result<DataType> {
    let known = [
        ("BOOLEAN", DataType::Boolean),
        ("TINYINT BYTE", DataType::Int8),
        ("SMALLINT SHORT", DataType::Int16),
        ("INT INTEGER", DataType::Int32),
        ("BIGINT LONG", DataType::Int64),
        ("FLOAT REAL", DataType::Float32),
        ("DOUBLE", DataType::Float64),
        ("DECIMAL DEC NUMERIC", DataType::Decimal128(10, 0)),
        ("STRING VARCHAR CHAR CHARACTER", STRING),
        ("BINARY", DataType::Binary),
        ("DATE", DataType::Date32),
        ("TIMESTAMP TIMESTAMP_LTZ", timestamp()),
        ("TIMESTAMP_NTZ", TIMESTAMP_NTZ),
        ("VOID", DataType::Null),
    ];
    let Some((_, found)) = known
        .iter()
        .find(|(names, _)| names.split(' ').any(|known| known == name))
    else {
        let hint = suggestion(name, known.iter().flat_map(|(names, _)| names.split(' ')));
        return plan_err!("`{name}` is not a supported type{hint}");
    };
    let number = |index: usize| {
        parameters
            .get(index)
            .map_or(Ok(0), |text| text.parse::<u8>())
    };
    match (found, parameters.len(), number(0), number(1)) {
        (_, 0, ..) | (DataType::Utf8View, 1, ..) => Ok(found.clone()),
        (DataType::Decimal128(..), 1 | 2, Ok(precision @ 1..=38), Ok(scale))
            if scale <= precision =>
        {
            Ok(DataType::Decimal128(precision, scale as i8))
        }
        (DataType::Decimal128(..), ..) => {
            plan_err!("a DECIMAL has a precision from 1 to 38, and a scale no greater than that")
        }
        _ => plan_err!("{name} takes no parameters"),
    }
}
