//! Array builders that check each value as it is added, and can take back part of a record.

mod members;
mod nulls;
mod text;

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryArray, BooleanArray, ListArray, MapArray, PrimitiveArray, StructArray,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::cast;
use arrow::datatypes::{self as types, ArrowPrimitiveType, DataType, FieldRef, Fields};
use arrow::error::ArrowError;

use crate::error::Misfit;
use crate::options::Options;
use crate::values::{Fit, Kind, Token, ValueReader};
pub use members::{Lookup, Members, Target};
use nulls::Nulls;
pub use text::TextBuilder;

pub struct Column {
    pub data_type: DataType,
    pub nulls: Nulls,
    pub values: Values,
}

#[repr(u8)]
pub enum Values {
    Text(TextBuilder),
    /// Every fixed-width type but decimals, in the form that the reader gives.
    Words(Vec<i64>, ValueReader),
    Decimals(Vec<i128>, ValueReader),
    Binary(Vec<Vec<u8>>),
    Struct(Box<Members>),
    List(Box<Items>),
    /// Its items are structs of a key and a value.
    Map(Box<Items>),
    /// A type that no text can be read as.
    Unreadable,
}

pub struct Items {
    /// Where each list ends in `column`.
    pub ends: Vec<i32>,
    pub column: Column,
    field: FieldRef,
}

/// Whether files can hold values of this type.
pub fn is_readable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View | DataType::Binary => true,
        DataType::Struct(fields) => fields.iter().all(|field| is_readable(field.data_type())),
        DataType::List(item) | DataType::Map(item, _) => is_readable(item.data_type()),
        other => Kind::of(other).is_some(),
    }
}

impl Column {
    pub fn new(data_type: &DataType, fit: Fit, options: &Options) -> Self {
        let items = |field: &FieldRef| {
            let column = Self::new(field.data_type(), fit, options);
            Box::new(Items {
                ends: Vec::new(),
                column,
                field: field.clone(),
            })
        };
        let reader = |kind| ValueReader::new(kind, fit, options.spellings.clone());
        let values = match (data_type, Kind::of(data_type)) {
            (DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View, _) => {
                Values::Text(TextBuilder::default())
            }
            (DataType::Binary, _) => Values::Binary(Vec::new()),
            (DataType::Struct(fields), _) => {
                let mut members = Members::new(options.case_sensitive);
                for field in fields {
                    members.add(
                        field.name(),
                        Some(Self::new(field.data_type(), fit, options)),
                    );
                }
                Values::Struct(Box::new(members))
            }
            (DataType::List(item), _) => Values::List(items(item)),
            (DataType::Map(entry, _), _) => Values::Map(items(entry)),
            (_, Some(kind @ Kind::Decimal { .. })) => Values::Decimals(Vec::new(), reader(kind)),
            (_, Some(kind)) => Values::Words(Vec::new(), reader(kind)),
            (_, None) => Values::Unreadable,
        };
        Self {
            data_type: data_type.clone(),
            nulls: Nulls::default(),
            values,
        }
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.nulls.len()
    }

    /// Adds the value spelled `text[start..end]`. If it does not fit, NULL is added instead.
    #[inline(always)]
    pub fn push_part(
        &mut self,
        text: &str,
        start: usize,
        end: usize,
        token: Token,
    ) -> Result<(), Misfit> {
        let pushed = match &mut self.values {
            Values::Text(builder) => {
                builder.push(text, start, end);
                Ok(Some(()))
            }
            Values::Words(words, reader) => reader
                .read(&text[start..end], token)
                .map(|value| value.map(|value| words.push(value as i64))),
            Values::Decimals(decimals, reader) => reader
                .read(&text[start..end], token)
                .map(|value| value.map(|value| decimals.push(value))),
            Values::Binary(values) => {
                values.push(text[start..end].into());
                Ok(Some(()))
            }
            _ => Err(Misfit::Type),
        };
        match pushed {
            Ok(Some(())) => self.nulls.append_non_null(),
            _ => self.push_null(),
        }
        pushed.map(drop)
    }

    pub fn push(&mut self, text: &str, token: Token) -> Result<(), Misfit> {
        self.push_part(text, 0, text.len(), token)
    }

    pub fn push_option(&mut self, text: Option<&str>) -> Result<(), Misfit> {
        if text.is_none() {
            self.push_null();
        }
        text.map_or(Ok(()), |text| self.push(text, Token::Text))
    }

    pub fn push_null(&mut self) {
        self.nulls.append_null();
        match &mut self.values {
            Values::Text(builder) => builder.push_empty(),
            Values::Words(words, _) => words.push(0),
            Values::Decimals(decimals, _) => decimals.push(0),
            Values::Binary(values) => values.push(Vec::new()),
            Values::Struct(members) => members.columns.iter_mut().for_each(Self::push_null),
            Values::List(items) | Values::Map(items) => items.close(),
            Values::Unreadable => {}
        }
    }

    /// Keeps the first `length` values, and drops any part of a further one.
    pub fn truncate(&mut self, length: usize) {
        self.nulls.truncate(length);
        match &mut self.values {
            Values::Text(builder) => builder.truncate(length),
            Values::Words(words, _) => words.truncate(length),
            Values::Decimals(decimals, _) => decimals.truncate(length),
            Values::Binary(values) => values.truncate(length),
            Values::Struct(members) => members.truncate(length),
            Values::List(items) | Values::Map(items) => {
                items.ends.truncate(length);
                items
                    .column
                    .truncate(items.ends.last().map_or(0, |&end| end as usize));
            }
            Values::Unreadable => {}
        }
    }

    /// Forgets what the previous file showed of its spellings.
    pub fn start_file(&mut self) {
        match &mut self.values {
            Values::Words(_, reader) | Values::Decimals(_, reader) => reader.start_file(),
            Values::Struct(members) => members.columns.iter_mut().for_each(Self::start_file),
            Values::List(items) | Values::Map(items) => items.column.start_file(),
            _ => {}
        }
    }

    /// Takes the values, and leaves the column empty.
    pub fn finish(&mut self) -> Result<ArrayRef, ArrowError> {
        let length = self.len();
        let nulls = self.nulls.finish();
        Ok(match &mut self.values {
            Values::Text(builder) => cast(&builder.finish(nulls), &self.data_type)?,
            Values::Words(words, _) => narrow(take_snug(words), nulls, &self.data_type),
            Values::Decimals(decimals, _) => {
                primitive::<types::Decimal128Type>(take_snug(decimals), nulls, &self.data_type)
            }
            Values::Binary(values) => {
                let (offsets, bytes, _) =
                    BinaryArray::from_iter_values(values.drain(..)).into_parts();
                Arc::new(BinaryArray::try_new(offsets, bytes, nulls)?)
            }
            Values::Struct(members) => {
                let fields = struct_fields(&self.data_type);
                Arc::new(StructArray::try_new_with_length(
                    fields,
                    members.finish()?,
                    nulls,
                    length,
                )?)
            }
            Values::List(items) => Arc::new(ListArray::try_new(
                items.field.clone(),
                items.offsets(),
                items.column.finish()?,
                nulls,
            )?),
            Values::Map(items) => {
                let entries = StructArray::from(items.column.finish()?.to_data());
                Arc::new(MapArray::try_new(
                    items.field.clone(),
                    items.offsets(),
                    entries,
                    nulls,
                    false,
                )?)
            }
            Values::Unreadable => arrow::array::new_null_array(&self.data_type, length),
        })
    }
}

impl Items {
    /// Ends a list after the items added so far.
    pub fn close(&mut self) {
        self.ends.push(self.column.len() as i32);
    }

    fn offsets(&mut self) -> OffsetBuffer<i32> {
        OffsetBuffer::new([0].into_iter().chain(self.ends.drain(..)).collect())
    }
}

fn struct_fields(data_type: &DataType) -> Fields {
    match data_type {
        DataType::Struct(fields) => fields.clone(),
        _ => Fields::empty(),
    }
}

/// Takes the values with little spare room, and leaves room for about as many again.
fn take_snug<T>(values: &mut Vec<T>) -> Vec<T> {
    let room = values.len() + values.len() / 16 + 1;
    let mut taken = std::mem::replace(values, Vec::with_capacity(room));
    if taken.capacity() > room + room / 8 {
        taken.shrink_to_fit();
    }
    taken
}

fn primitive<T: ArrowPrimitiveType>(
    values: Vec<T::Native>,
    nulls: Option<NullBuffer>,
    data_type: &DataType,
) -> ArrayRef {
    Arc::new(PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(data_type.clone()))
}

fn narrow(words: Vec<i64>, nulls: Option<NullBuffer>, data_type: &DataType) -> ArrayRef {
    let each = words.iter().copied();
    let floats = each.clone().map(|word| f64::from_bits(word as u64));
    match data_type {
        DataType::Boolean => Arc::new(BooleanArray::new(
            each.map(|word| word != 0).collect(),
            nulls,
        )),
        DataType::Int8 => {
            primitive::<types::Int8Type>(each.map(|word| word as i8).collect(), nulls, data_type)
        }
        DataType::Int16 => {
            primitive::<types::Int16Type>(each.map(|word| word as i16).collect(), nulls, data_type)
        }
        DataType::Int32 => {
            primitive::<types::Int32Type>(each.map(|word| word as i32).collect(), nulls, data_type)
        }
        DataType::Date32 => {
            primitive::<types::Date32Type>(each.map(|word| word as i32).collect(), nulls, data_type)
        }
        DataType::Float32 => primitive::<types::Float32Type>(
            floats.map(|float| float as f32).collect(),
            nulls,
            data_type,
        ),
        DataType::Float64 => primitive::<types::Float64Type>(floats.collect(), nulls, data_type),
        DataType::Int64 => primitive::<types::Int64Type>(words, nulls, data_type),
        _ => primitive::<types::TimestampMicrosecondType>(words, nulls, data_type),
    }
}
