//! Spark's `from_json(text, schema [, options])`.

use std::sync::Arc;

use arrow::array::{Array, AsArray};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, exec_err, internal_err, plan_err};
use datafusion::logical_expr::{
    ColumnarValue, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use pipelines_spark_sql::{parse_schema, parse_type, type_name};

use super::decode::Decoder;
use crate::columns::{Column, Values, is_readable};
use crate::error::{FileError, excerpt};
use crate::options::{Mode, Options};
use crate::syntax::json::{Cursor, Expected, Fault};
use crate::values::{Fit, Token};

/// Spark's `from_json`, reading times without a zone in `time_zone`.
pub fn from_json_udf(time_zone: &str) -> Result<ScalarUDF, FileError> {
    Options::parse(&[], time_zone)?;
    let signature = Signature::variadic_any(Volatility::Immutable);
    Ok(FromJson {
        time_zone: time_zone.to_owned(),
        signature,
    }
    .into())
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct FromJson {
    time_zone: String,
    signature: Signature,
}

impl ScalarUDFImpl for FromJson {
    fn name(&self) -> &str {
        "from_json"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        internal_err!("the type of from_json depends on the value of its schema")
    }

    fn return_field_from_args(&self, args: ReturnFieldArgs) -> Result<FieldRef> {
        let schema = args
            .scalar_arguments
            .get(1)
            .and_then(|schema| (*schema)?.try_as_str()?);
        let (Some(schema), [text, _] | [text, _, _]) = (schema, args.arg_fields) else {
            return plan_err!(
                "from_json takes JSON text, a schema as a constant string, and optionally a map of options"
            );
        };
        if !text.data_type().is_string() && !text.data_type().is_null() {
            let found = type_name(text.data_type());
            return plan_err!("from_json reads STRING, not {found}\nhint: use CAST(... AS STRING)");
        }
        let data_type = parse_type(schema)
            .or_else(|_| parse_schema(schema).map(|schema| DataType::Struct(schema.fields)))?;
        if !data_type.is_nested() || !is_readable(&data_type) {
            return plan_err!(
                "from_json cannot give {}: it gives a STRUCT, ARRAY or MAP",
                type_name(&data_type)
            );
        }
        if has_other_keys(&data_type) {
            return plan_err!(
                "from_json cannot give {}: the keys of its maps are STRING",
                type_name(&data_type)
            );
        }
        Ok(Arc::new(Field::new(
            self.name(),
            nullable(&data_type),
            true,
        )))
    }

    fn invoke_with_args(&self, args: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let pairs = args
            .args
            .get(2)
            .map(option_pairs)
            .transpose()?
            .unwrap_or_default();
        let mut options = Options::parse(&pairs, &self.time_zone)?;
        options.case_sensitive = true;
        if options.mode == Some(Mode::DropMalformed) {
            return exec_err!(
                "from_json has no mode DROPMALFORMED\nhint: use PERMISSIVE or FAILFAST"
            );
        }
        let fails = options.mode == Some(Mode::FailFast);
        let mut parser = Parser::new(args.return_type(), options);
        let texts = cast(
            &args.args[0].to_array(args.number_rows)?,
            &DataType::Utf8View,
        )?;
        for text in texts.as_string_view() {
            let text = text.unwrap_or_default();
            if !parser.push(text) && fails {
                let wanted = type_name(args.return_type());
                return exec_err!(
                    "from_json cannot read {} as {wanted}\nhint: without mode FAILFAST, what does not fit is NULL",
                    excerpt(text)
                );
            }
        }
        Ok(ColumnarValue::Array(parser.column.finish()?))
    }
}

fn has_other_keys(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| has_other_keys(field.data_type())),
        DataType::List(item) => has_other_keys(item.data_type()),
        DataType::Map(entry, _) => match entry.data_type() {
            DataType::Struct(pair) => {
                !pair[0].data_type().is_string() || has_other_keys(pair[1].data_type())
            }
            _ => true,
        },
        _ => false,
    }
}

fn nullable(data_type: &DataType) -> DataType {
    let relaxed = |field: &FieldRef| Field::new(field.name(), nullable(field.data_type()), true);
    match data_type {
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(relaxed).collect()),
        DataType::List(item) => DataType::List(Arc::new(relaxed(item))),
        other => other.clone(),
    }
}

fn option_pairs(options: &ColumnarValue) -> Result<Vec<(String, String)>> {
    let ColumnarValue::Scalar(ScalarValue::Map(map)) = options else {
        return exec_err!(
            "the options of from_json must be a constant map, such as map('mode', 'FAILFAST')"
        );
    };
    let entries = map.value(0);
    let (names, values) = (
        cast(entries.column(0), &DataType::Utf8)?,
        cast(entries.column(1), &DataType::Utf8)?,
    );
    let (names, values) = (names.as_string::<i32>(), values.as_string::<i32>());
    Ok((0..entries.len())
        .map(|at| (names.value(at).to_owned(), values.value(at).to_owned()))
        .collect())
}

struct Parser {
    column: Column,
    decoder: Decoder,
    /// The field that gets the text of a record that does not fit.
    corrupt_field: Option<usize>,
}

impl Parser {
    fn new(data_type: &DataType, mut options: Options) -> Self {
        options.mode = Some(Mode::Permissive);
        let column = Column::new(data_type, Fit::Spark, &options);
        let corrupt_field = match &column.values {
            Values::Struct(members) => members
                .names
                .iter()
                .position(|name| options.is_corrupt_column(name)),
            _ => None,
        };
        let mut decoder = Decoder::default();
        decoder.as_spark = true;
        Self {
            column,
            decoder,
            corrupt_field,
        }
    }

    /// Adds a row, and tells whether all of `text` fitted.
    fn push(&mut self, text: &str) -> bool {
        let row = self.column.len();
        let mut outcome = self.decode(text);
        if outcome.is_err() && text.contains(['\'', 'I']) {
            outcome = self.decode(&pipelines_spark_sql::standard_json(text, false));
        }
        let fits = outcome.is_ok() && self.decoder.issues.is_empty();
        if !fits {
            self.keep_what_fits(row, text);
        }
        fits
    }

    /// Adds a row, or nothing if the text is not JSON. Spark reads no further than the first value.
    fn decode(&mut self, text: &str) -> Result<(), Fault> {
        let row = self.column.len();
        let mut cursor = Cursor { text, at: 0 };
        self.decoder.issues.clear();
        let opening = cursor.peek();
        let outcome = match &mut self.column.values {
            _ if cursor.rest().is_empty() => {
                self.column.push_null();
                Ok(())
            }
            _ if !matches!(opening, b'{' | b'[') => Err(Fault {
                at: 0,
                expected: Expected::Object,
            }),
            // One object stands for an array of one struct.
            Values::List(items)
                if opening == b'{' && matches!(items.column.values, Values::Struct(_)) =>
            {
                self.decoder
                    .value(&mut cursor, &mut items.column, 0)
                    .map(|()| {
                        items.close();
                        self.column.nulls.append_non_null();
                    })
            }
            _ => self.decoder.value(&mut cursor, &mut self.column, 0),
        };
        outcome.inspect_err(|_| self.column.truncate(row))
    }

    /// A struct that does not fit is never NULL itself: its fields are.
    fn keep_what_fits(&mut self, row: usize, text: &str) {
        let Values::Struct(members) = &mut self.column.values else {
            if self.column.len() == row {
                self.column.push_null();
            }
            return;
        };
        members.fill(row);
        if let Some(index) = self.corrupt_field {
            members.columns[index].truncate(row);
            // If the field is not a string, it is left NULL.
            let _ = members.columns[index].push(text, Token::Text);
        }
        self.column.nulls.truncate(row);
        self.column.nulls.append_non_null();
    }
}
