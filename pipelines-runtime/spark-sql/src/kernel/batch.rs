//! A kernel's arguments, as whole arrays or row by row.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BinaryArray, BooleanArray, StringViewArray, StringViewBuilder,
    UInt32Array,
};
use arrow::buffer::{NullBuffer, ScalarBuffer};
use arrow::datatypes::{ArrowNativeType, DataType};
use chrono::NaiveDate;
use datafusion::common::Result;

use super::{Outcome, Plain, retype};
use crate::text::Zone;
use crate::text::calendar::{DAY, date_of};

#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    /// A constant is an array of one.
    pub arrays: &'a [ArrayRef],
    pub rows: usize,
    pub returns: &'a DataType,
    /// Whether a row that fails gives NULL.
    pub lenient: bool,
    /// The session's.
    pub zone: Zone,
}

impl<'a> Batch<'a> {
    /// The same settings, for another array and type.
    pub fn over(&self, array: &'a ArrayRef, returns: &'a DataType) -> Self {
        Self {
            arrays: std::slice::from_ref(array),
            rows: array.len(),
            returns,
            ..*self
        }
    }

    /// An argument with one value for each row.
    pub fn array(&self, index: usize) -> Result<ArrayRef> {
        let array = &self.arrays[index];
        if array.len() == self.rows {
            return Ok(Arc::clone(array));
        }
        Ok(arrow::compute::take(
            array,
            &UInt32Array::from_value(0, self.rows),
            None,
        )?)
    }

    pub fn all_arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arrays.len())
            .map(|index| self.array(index))
            .collect()
    }

    pub fn reader(&self) -> Result<Reader<'a>> {
        Ok(Reader {
            columns: self.arrays.iter().map(Column::new).collect(),
            zone: self.zone,
        })
    }

    /// The rows in which no argument is NULL, unless `all` are wanted.
    pub fn wanted_rows(&self, all: bool) -> Option<NullBuffer> {
        let nulls = self
            .arrays
            .iter()
            .filter(|_| !all)
            .filter_map(|array| array.logical_nulls());
        nulls
            .filter(|nulls| nulls.null_count() > 0)
            .fold(None, |so_far, nulls| {
                let nulls = if nulls.len() == self.rows {
                    nulls
                } else {
                    NullBuffer::new_null(self.rows)
                };
                NullBuffer::union(so_far.as_ref(), Some(&nulls))
            })
    }

    #[inline]
    pub fn map<O: Outcome>(
        &self,
        sees_nulls: bool,
        mut body: impl FnMut(Row) -> O,
    ) -> Result<ArrayRef> {
        let (reader, wanted) = (self.reader()?, self.wanted_rows(sees_nulls));
        let array = O::Plain::collect(self.rows, |index| {
            if wanted.as_ref().is_some_and(|wanted| wanted.is_null(index)) {
                return Ok(None);
            }
            match body(reader.row(index)).settle() {
                Err(_) if self.lenient => Ok(None),
                outcome => outcome,
            }
        })?;
        retype(array, self.returns)
    }

    #[inline]
    pub fn write(
        &self,
        sees_nulls: bool,
        body: impl Fn(Row, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let (reader, wanted) = (self.reader()?, self.wanted_rows(sees_nulls));
        let (mut texts, mut buffer) = (StringViewBuilder::with_capacity(self.rows), String::new());
        for index in 0..self.rows {
            if wanted.as_ref().is_some_and(|wanted| wanted.is_null(index)) {
                texts.append_null();
            } else {
                buffer.clear();
                body(reader.row(index), &mut buffer)?;
                texts.append_value(&buffer);
            }
        }
        Ok(Arc::new(texts.finish()))
    }
}

pub(crate) struct Reader<'a> {
    columns: Vec<Column<'a>>,
    zone: Zone,
}

impl Reader<'_> {
    #[inline]
    pub fn row(&self, index: usize) -> Row<'_> {
        Row {
            reader: self,
            index,
        }
    }
}

struct Column<'a> {
    array: &'a ArrayRef,
    nulls: Option<NullBuffer>,
    /// Zero for a constant, so that every row reads its first value.
    index_mask: usize,
    values: Values<'a>,
}

enum Values<'a> {
    Flags(&'a BooleanArray),
    I8(ScalarBuffer<i8>),
    I16(ScalarBuffer<i16>),
    I32(ScalarBuffer<i32>),
    I64(ScalarBuffer<i64>),
    I128(ScalarBuffer<i128>),
    F32(ScalarBuffer<f32>),
    F64(ScalarBuffer<f64>),
    Texts(&'a StringViewArray),
    Bytes(&'a BinaryArray),
    Offsets(&'a [i32]),
    Other,
}

impl<'a> Column<'a> {
    fn new(array: &'a ArrayRef) -> Self {
        fn numbers<T: ArrowNativeType>(array: &ArrayRef) -> ScalarBuffer<T> {
            let data = array.to_data();
            ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
        }
        let values = match array.data_type() {
            DataType::Boolean => Values::Flags(array.as_boolean()),
            DataType::Float32 => Values::F32(numbers(array)),
            DataType::Float64 => Values::F64(numbers(array)),
            DataType::Utf8View => Values::Texts(array.as_string_view()),
            DataType::Binary => Values::Bytes(array.as_binary()),
            DataType::List(_) => Values::Offsets(array.as_list::<i32>().value_offsets()),
            DataType::Map(..) => Values::Offsets(array.as_map().value_offsets()),
            DataType::Decimal128(..) => Values::I128(numbers(array)),
            other => match other.primitive_width() {
                Some(1) => Values::I8(numbers(array)),
                Some(2) => Values::I16(numbers(array)),
                Some(4) => Values::I32(numbers(array)),
                Some(8) => Values::I64(numbers(array)),
                _ => Values::Other,
            },
        };
        let index_mask = if array.len() == 1 { 0 } else { usize::MAX };
        Self {
            array,
            nulls: array.logical_nulls(),
            index_mask,
            values,
        }
    }
}

/// One row of the arguments. A function's signature guarantees that each accessor suits its argument.
#[derive(Clone, Copy)]
pub(crate) struct Row<'a> {
    reader: &'a Reader<'a>,
    index: usize,
}

impl<'a> Row<'a> {
    #[inline]
    fn cell(self, arg: usize) -> (&'a Values<'a>, usize) {
        (&self.reader.columns[arg].values, self.position(arg))
    }

    /// Where this row's value is in the argument's array.
    #[inline]
    pub fn position(self, arg: usize) -> usize {
        self.index & self.reader.columns[arg].index_mask
    }

    pub fn arity(self) -> usize {
        self.reader.columns.len()
    }

    #[inline]
    pub fn array(self, arg: usize) -> &'a ArrayRef {
        self.reader.columns[arg].array
    }

    #[inline]
    pub fn is_null(self, arg: usize) -> bool {
        let nulls = self.reader.columns[arg].nulls.as_ref();
        nulls.is_some_and(|nulls| nulls.is_null(self.position(arg)))
    }

    /// An integer, or the number behind a boolean, date, timestamp or interval.
    #[inline]
    pub fn int(self, arg: usize) -> i64 {
        match self.cell(arg) {
            (Values::I64(values), at) => values[at],
            (Values::I32(values), at) => values[at].into(),
            (Values::I16(values), at) => values[at].into(),
            (Values::I8(values), at) => values[at].into(),
            (Values::Flags(values), at) => values.value(at).into(),
            _ => unreachable!("argument {arg} is not an integer"),
        }
    }

    pub fn flag(self, arg: usize) -> bool {
        self.int(arg) != 0
    }

    /// The digits of a decimal or an integer.
    #[inline]
    pub fn unscaled(self, arg: usize) -> i128 {
        match self.cell(arg) {
            (Values::I128(values), at) => values[at],
            _ => self.int(arg).into(),
        }
    }

    #[inline]
    pub fn float(self, arg: usize) -> f64 {
        match self.cell(arg) {
            (Values::F64(values), at) => values[at],
            (Values::F32(values), at) => values[at].into(),
            _ => self.int(arg) as f64,
        }
    }

    #[inline]
    pub fn text(self, arg: usize) -> &'a str {
        match self.cell(arg) {
            (Values::Texts(values), at) => values.value(at),
            _ => unreachable!("argument {arg} is not a string"),
        }
    }

    pub fn bytes(self, arg: usize) -> &'a [u8] {
        match self.cell(arg) {
            (Values::Bytes(values), at) => values.value(at),
            _ => self.text(arg).as_bytes(),
        }
    }

    /// Where the elements of an array, or the entries of a map, are among those of all rows.
    pub fn range(self, arg: usize) -> Range<usize> {
        match self.cell(arg) {
            _ if self.is_null(arg) => 0..0,
            (Values::Offsets(offsets), at) => offsets[at] as usize..offsets[at + 1] as usize,
            _ => unreachable!("argument {arg} is not an array or a map"),
        }
    }

    /// The elements of an array of strings.
    pub fn texts(self, arg: usize) -> impl Iterator<Item = Option<&'a str>> {
        let all = self.array(arg).as_list::<i32>().values().as_string_view();
        (self.range(arg)).map(|at| all.is_valid(at).then(|| all.value(at)))
    }

    /// The session's zone.
    #[inline]
    pub fn zone(self) -> Zone {
        self.reader.zone
    }

    /// The zone that an argument is shown in: none for a DATE or a TIMESTAMP_NTZ.
    #[inline]
    pub fn zone_of(self, arg: usize) -> Zone {
        match self.array(arg).data_type() {
            DataType::Timestamp(_, Some(_)) => self.zone(),
            _ => Zone::UTC,
        }
    }

    /// What the clock shows at a date or timestamp, in microseconds.
    #[inline]
    pub fn local(self, arg: usize) -> i64 {
        match self.array(arg).data_type() {
            DataType::Date32 => self.int(arg).saturating_mul(DAY),
            _ => self.zone_of(arg).local(self.int(arg)),
        }
    }

    pub fn date(self, arg: usize) -> NaiveDate {
        date_of(self.local(arg))
    }
}
