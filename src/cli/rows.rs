//! Prints the result of a query.

use datafusion::arrow::array::{AsArray, RecordBatch};
use datafusion::arrow::datatypes::{DataType, FieldRef, Float64Type};
use datafusion::arrow::error::ArrowError;
use datafusion::arrow::json::writer::{
    Encoder, EncoderFactory, EncoderOptions, LineDelimited, NullableEncoder,
};
use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::arrow::{array::Array, compute, json};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use pipelines_runtime::{Error, spark_sql};

use super::args::RowFormat;
use super::output::{counted, note, print, table, write_out};

/// A table is for reading, and has to be held whole to be laid out.
const MAX_TABLE_ROWS: usize = 10_000;

pub async fn print_rows(frame: DataFrame, format: RowFormat) -> Result<(), Error> {
    let columns = frame.schema().fields().clone();
    let names: Vec<_> = columns
        .iter()
        .map(|column| column.name().as_str())
        .collect();
    let frame = with_sparks_text(frame, format)?;
    if format == RowFormat::Table {
        let mut rows = Vec::new();
        for batch in frame.limit(0, Some(MAX_TABLE_ROWS + 1))?.collect().await? {
            rows.extend(cells(&batch)?.into_iter().map(|row| {
                row.into_iter()
                    .map(|cell| cell.unwrap_or("NULL".to_owned()))
                    .collect()
            }));
        }
        let is_cut = rows.len() > MAX_TABLE_ROWS;
        print(table(
            &names,
            |column| columns[column].data_type().is_numeric(),
            rows.into_iter().take(MAX_TABLE_ROWS),
        ))?;
        if is_cut {
            note(format!(
                "These are the first {}. --format csv or json gives them all.",
                counted(MAX_TABLE_ROWS as u64, "row")
            ));
        }
        return Ok(());
    }

    let mut batches = frame.execute_stream().await?;
    // The header waits for the first rows, so that a query that fails at once prints nothing.
    let mut pending = if format == RowFormat::Csv {
        csv_line(names.into_iter().map(Some)).into_bytes()
    } else {
        Vec::new()
    };
    while let Some(batch) = batches.try_next().await? {
        match format {
            RowFormat::Json => write_json(&batch, &mut pending)?,
            _ => pending.extend(
                cells(&batch)?
                    .iter()
                    .flat_map(|row| csv_line(row.iter().map(Option::as_deref)).into_bytes()),
            ),
        }
        if !write_out(&std::mem::take(&mut pending))? {
            break;
        }
    }
    write_out(&pending).map(drop)
}

/// Values are shown as Spark's CAST spells them, except where JSON has a form of its own.
fn with_sparks_text(frame: DataFrame, format: RowFormat) -> Result<DataFrame> {
    let shown = |(column, field): (datafusion::common::Column, &FieldRef)| {
        let is_kept = match format {
            RowFormat::Json => has_json_form(field.data_type()),
            _ => matches!(
                field.data_type(),
                DataType::Binary | DataType::BinaryView | DataType::LargeBinary
            ),
        };
        let value = Expr::Column(column.clone());
        (if is_kept {
            value
        } else {
            spark_sql::cast(value, &DataType::Utf8View)
        })
        .alias_qualified(column.relation, field.name())
    };
    let columns: Vec<_> = frame
        .schema()
        .columns()
        .into_iter()
        .zip(frame.schema().fields())
        .map(shown)
        .collect();
    frame.select(columns)
}

fn has_json_form(data_type: &DataType) -> bool {
    match data_type {
        DataType::List(item) | DataType::LargeList(item) => has_json_form(item.data_type()),
        DataType::Struct(fields) => fields.iter().all(|field| has_json_form(field.data_type())),
        DataType::Map(entries, _) => {
            matches!(entries.data_type(), DataType::Struct(pair) if pair[0].data_type().is_string() && has_json_form(pair[1].data_type()))
        }
        _ => true,
    }
}

fn cells(batch: &RecordBatch) -> Result<Vec<Vec<Option<String>>>> {
    let mut rows = vec![Vec::with_capacity(batch.num_columns()); batch.num_rows()];
    for column in batch.columns() {
        let (formatter, nulls) = (
            ArrayFormatter::try_new(column, &FormatOptions::new())?,
            column.logical_nulls(),
        );
        for (index, row) in rows.iter_mut().enumerate() {
            row.push(
                nulls
                    .as_ref()
                    .is_none_or(|nulls| nulls.is_valid(index))
                    .then(|| formatter.value(index).to_string()),
            );
        }
    }
    Ok(rows)
}

/// NULL is an empty cell and empty text is `""`, as `read_files` takes them. CSV libraries write
/// both alike.
fn csv_line<'a>(cells: impl Iterator<Item = Option<&'a str>>) -> String {
    let quoted = |text: &str| match text.is_empty() || text.contains([',', '"', '\n', '\r']) {
        true => format!("\"{}\"", text.replace('"', "\"\"")),
        false => text.to_owned(),
    };
    cells
        .map(|cell| cell.map(quoted).unwrap_or_default())
        .collect::<Vec<_>>()
        .join(",")
        + "\n"
}

fn write_json(batch: &RecordBatch, out: &mut Vec<u8>) -> Result<()> {
    let builder = json::WriterBuilder::new()
        .with_explicit_nulls(true)
        .with_encoder_factory(std::sync::Arc::new(NonFiniteFloats));
    Ok(builder.build::<_, LineDelimited>(out).write(batch)?)
}

/// JSON has no NaN or infinity, and Arrow would print them as null. They are printed as text.
#[derive(Debug)]
struct NonFiniteFloats;

impl EncoderFactory for NonFiniteFloats {
    fn make_default_encoder<'a>(
        &self,
        _: &'a FieldRef,
        array: &'a dyn Array,
        _: &'a EncoderOptions,
    ) -> Result<Option<NullableEncoder<'a>>, ArrowError> {
        if !array.data_type().is_floating() {
            return Ok(None);
        }
        let values = compute::cast(array, &DataType::Float64)?
            .as_primitive::<Float64Type>()
            .values()
            .to_vec();
        let needs_text = values.iter().any(|value| !value.is_finite());
        let encoder = Floats {
            values,
            finite: ArrayFormatter::try_new(array, &FormatOptions::new())?,
        };
        Ok(needs_text.then(|| NullableEncoder::new(Box::new(encoder), array.nulls().cloned())))
    }
}

struct Floats<'a> {
    values: Vec<f64>,
    finite: ArrayFormatter<'a>,
}

impl Encoder for Floats<'_> {
    fn encode(&mut self, row: usize, out: &mut Vec<u8>) {
        match self.values[row] {
            f64::INFINITY => out.extend(b"\"Infinity\""),
            f64::NEG_INFINITY => out.extend(b"\"-Infinity\""),
            value if value.is_nan() => out.extend(b"\"NaN\""),
            _ => out.extend(self.finite.value(row).to_string().bytes()),
        }
    }
}
