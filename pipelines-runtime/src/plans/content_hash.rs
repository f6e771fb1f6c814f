//! A hash of a row's values that CDC state stores, so it must never change. It is the same after
//! columns are reordered or widened, and after columns that are NULL in the row are added.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use arrow::buffer::NullBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type, Int64Type};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, Volatility, lit,
};
use twox_hash::XxHash3_64;

pub(crate) fn content_hash(columns: impl IntoIterator<Item = (String, Expr)>) -> Expr {
    let (names, values): (Vec<_>, Vec<_>) = columns.into_iter().unzip();
    if values.is_empty() {
        return lit(0_i64);
    }
    ContentHash::function(names).call(values)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ContentHash {
    pub names: Vec<String>,
    signature: Signature,
}

impl ContentHash {
    pub fn function(names: Vec<String>) -> ScalarUDF {
        let signature = Signature::variadic_any(Volatility::Immutable);
        Self { names, signature }.into()
    }
}

impl ScalarUDFImpl for ContentHash {
    fn name(&self) -> &str {
        "__content_hash"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Int64)
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let mut sums = vec![0; call.number_rows];
        for (name, column) in self.names.iter().zip(&call.args) {
            add_column(
                &column.to_array(call.number_rows)?,
                None,
                salt(0, name),
                &mut sums,
            )?;
        }
        Ok(ColumnarValue::Array(Arc::new(
            Int64Array::from_iter_values(sums.into_iter().map(|sum| sum as i64)),
        )))
    }
}

fn salt(outer: u64, name: &str) -> u64 {
    XxHash3_64::oneshot(&[&outer.to_le_bytes(), name.to_lowercase().as_bytes()].concat())
}

fn salted(value: u64, salt: u64) -> u64 {
    XxHash3_64::oneshot(&(u128::from(salt) << 64 | u128::from(value)).to_le_bytes())
}

/// Adds the hash of each value that is not NULL, itself or through a struct around it.
fn add_column(
    column: &ArrayRef,
    outer_nulls: Option<&NullBuffer>,
    salt: u64,
    sums: &mut [u64],
) -> Result<()> {
    let nulls = NullBuffer::union(outer_nulls, column.logical_nulls().as_ref());
    let mut add = |value: &dyn Fn(usize) -> u64| {
        for (row, sum) in sums
            .iter_mut()
            .enumerate()
            .filter(|(row, _)| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            *sum = sum.wrapping_add(salted(value(row), salt));
        }
    };
    match column.data_type() {
        DataType::Boolean
        | DataType::Int32
        | DataType::Int64
        | DataType::Date32
        | DataType::Timestamp(..) => {
            let values = cast(column, &DataType::Int64)?
                .as_primitive::<Int64Type>()
                .values()
                .clone();
            add(&|row| values[row] as u64);
        }
        DataType::Float32 | DataType::Float64 => {
            let values = cast(column, &DataType::Float64)?
                .as_primitive::<Float64Type>()
                .values()
                .clone();
            add(&|row| values[row].to_bits());
        }
        DataType::Decimal128(..) => {
            let values = column.as_primitive::<Decimal128Type>().values();
            add(&|row| XxHash3_64::oneshot(&values[row].to_le_bytes()));
        }
        DataType::Utf8View => {
            let values = column.as_string_view();
            add(&|row| XxHash3_64::oneshot(values.value(row).as_bytes()));
        }
        DataType::Binary => {
            let values = column.as_binary::<i32>();
            add(&|row| XxHash3_64::oneshot(values.value(row)));
        }
        DataType::List(_) => add(&sequence_hashes(
            column.as_list::<i32>().values(),
            column.as_list::<i32>().value_offsets(),
        )?),
        DataType::Map(..) => add(&sequence_hashes(
            &(Arc::new(column.as_map().entries().clone()) as ArrayRef),
            column.as_map().value_offsets(),
        )?),
        DataType::Struct(fields) => {
            add(&|_| 0);
            for (field, values) in fields.iter().zip(column.as_struct().columns()) {
                add_column(values, nulls.as_ref(), self::salt(salt, field.name()), sums)?;
            }
        }
        _ => {
            let formatter = ArrayFormatter::try_new(column, &FormatOptions::new())?;
            add(&|row| XxHash3_64::oneshot(formatter.value(row).to_string().as_bytes()));
        }
    }
    Ok(())
}

fn sequence_hashes<'a>(
    items: &ArrayRef,
    offsets: &'a [i32],
) -> Result<impl Fn(usize) -> u64 + use<'a>> {
    let mut hashes = vec![0; items.len()];
    add_column(items, None, 0, &mut hashes)?;
    Ok(move |row: usize| {
        hashes[offsets[row] as usize..offsets[row + 1] as usize]
            .iter()
            .fold(0, |before, item| salted(*item, before))
    })
}
