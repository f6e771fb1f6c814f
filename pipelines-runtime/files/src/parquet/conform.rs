//! Brings a Parquet file's arrays to the types of the schema, and notes what does not fit.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, StringViewArray, StructArray, new_null_array,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Fields, Int64Type, TimeUnit};
use arrow::error::ArrowError;
use arrow::json::writer::{EncoderOptions, make_encoder};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use crate::columns::Column;
use crate::error::Misfit;
use crate::infer::shape::wider;
use crate::issue::{Issue, json_string};
use crate::options::{Options, fold};
use crate::values::{Fit, Token};

type Result<T> = std::result::Result<T, ArrowError>;

pub struct Conformer<'a> {
    pub options: &'a Options,
    pub fit: Fit,
    /// Fields that the schema lacks are issues too.
    pub rescues: bool,
    /// Each is at an index of the array.
    pub issues: Vec<Issue>,
}

impl Conformer<'_> {
    /// `array` as the type `to`, with NULL for each misfit.
    pub fn conform(&mut self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        use DataType::*;
        let from = array.data_type();
        Ok(match (from, to) {
            (Null, _) => new_null_array(to, array.len()),
            (Struct(_), Struct(fields)) => Arc::new(self.members(array.as_struct(), fields)?),
            (List(_), List(item)) => {
                let lists = array.as_list::<i32>();
                let items = self.items(lists.values(), lists.offsets(), item.data_type())?;
                Arc::new(ListArray::try_new(
                    item.clone(),
                    lists.offsets().clone(),
                    items,
                    lists.nulls().cloned(),
                )?)
            }
            (Map(..), Map(entry, _)) if let Struct(pair) = entry.data_type() => {
                let maps = array.as_map();
                let keys = self.items(maps.keys(), maps.offsets(), pair[0].data_type())?;
                let values = self.items(maps.values(), maps.offsets(), pair[1].data_type())?;
                let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                Arc::new(MapArray::try_new(
                    entry.clone(),
                    maps.offsets().clone(),
                    entries,
                    maps.nulls().cloned(),
                    false,
                )?)
            }
            (Utf8View, Utf8View) => {
                // Views keep whole pages alive, however little of them they use.
                let text = array.as_string_view();
                let held: usize = text
                    .data_buffers()
                    .iter()
                    .map(|buffer| buffer.capacity())
                    .sum();
                if held > 2 * text.total_buffer_bytes_used() {
                    Arc::new(text.gc())
                } else {
                    array.clone()
                }
            }
            _ if from == to => array.clone(),
            (&Timestamp(unit, ref zone), Timestamp(_, wanted))
                if zone.is_some() == wanted.is_some() =>
            {
                self.microseconds(array, unit, to)?
            }
            (
                &Timestamp(unit @ (TimeUnit::Nanosecond | TimeUnit::Millisecond), ref zone),
                Timestamp(..),
            ) => {
                let microseconds = self.microseconds(
                    array,
                    unit,
                    &Timestamp(TimeUnit::Microsecond, zone.clone()),
                )?;
                self.conform(&microseconds, to)?
            }
            _ if casts_exactly(from, to) => {
                self.noting_losses(array, cast(array, to)?, Misfit::Type)?
            }
            _ if from.is_nested() && to.is_string() => {
                let texts = json_texts(array, 0..array.len())?;
                let present = texts
                    .iter()
                    .enumerate()
                    .map(|(at, text)| array.is_valid(at).then_some(text));
                cast(&present.collect::<StringViewArray>(), to)?
            }
            _ if from.is_nested() || to.is_nested() || is_bytes(from) => {
                self.noting_losses(array, new_null_array(to, array.len()), Misfit::Type)?
            }
            _ => self.through_text(array, to)?,
        })
    }

    /// Notes each value of an array that the schema has no place for.
    pub fn note_undeclared(&mut self, array: &ArrayRef) -> Result<()> {
        let nulls = array.logical_nulls();
        let present =
            (0..array.len()).filter(|&at| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(at)));
        let texts = json_texts(array, present.clone())?;
        self.issues.extend(
            present
                .zip(texts)
                .map(|(at, json)| Issue::undeclared(at, json)),
        );
        Ok(())
    }

    fn members(&mut self, array: &StructArray, fields: &Fields) -> Result<StructArray> {
        let mut columns: Vec<Option<ArrayRef>> = vec![None; fields.len()];
        for (stored, values) in array.fields().iter().zip(array.columns()) {
            let known_issues = self.issues.len();
            // A required field has some value even where its struct is NULL.
            let values = &match array.nulls() {
                Some(nulls) if !stored.is_nullable() => arrow::compute::nullif(
                    values,
                    &arrow::array::BooleanArray::new(!nulls.inner(), None),
                )?,
                _ => values.clone(),
            };
            match fields
                .iter()
                .position(|field| fold(field.name()) == fold(stored.name()))
            {
                Some(index) if columns[index].is_none() => {
                    columns[index] = Some(self.conform(values, fields[index].data_type())?)
                }
                Some(index) => drop(self.noting_losses(
                    values,
                    new_null_array(fields[index].data_type(), array.len()),
                    Misfit::Repeated,
                )?),
                None if self.rescues => self.note_undeclared(values)?,
                None => {}
            }
            self.issues[known_issues..]
                .iter_mut()
                .for_each(|issue| issue.prefix(stored.name()));
        }
        let columns = columns.into_iter().zip(fields).map(|(column, field)| {
            column.unwrap_or_else(|| new_null_array(field.data_type(), array.len()))
        });
        StructArray::try_new_with_length(
            fields.clone(),
            columns.collect(),
            array.nulls().cloned(),
            array.len(),
        )
    }

    /// Conforms the items of lists, and places their issues at the lists.
    fn items(
        &mut self,
        items: &ArrayRef,
        offsets: &OffsetBuffer<i32>,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let known_issues = self.issues.len();
        let conformed = self.conform(items, to)?;
        for issue in &mut self.issues[known_issues..] {
            let list = offsets
                .partition_point(|&start| start as usize <= issue.at)
                .saturating_sub(1);
            issue.prefix(&format!("[{}]", issue.at - offsets[list] as usize));
            issue.at = list;
        }
        Ok(conformed)
    }

    /// A declared TIMESTAMP drops nanoseconds, as a cast does. An inferred one may not.
    fn microseconds(
        &mut self,
        array: &ArrayRef,
        unit: TimeUnit,
        to: &DataType,
    ) -> Result<ArrayRef> {
        let counts = cast(array, &DataType::Int64)?;
        let may_drop = self.fit == Fit::Declared;
        let microseconds = counts
            .as_primitive::<Int64Type>()
            .unary_opt::<_, Int64Type>(|count| match unit {
                TimeUnit::Second => count.checked_mul(1_000_000),
                TimeUnit::Millisecond => count.checked_mul(1000),
                TimeUnit::Microsecond => Some(count),
                TimeUnit::Nanosecond => {
                    (may_drop || count % 1000 == 0).then(|| count.div_euclid(1000))
                }
            });
        let misfit = if unit == TimeUnit::Nanosecond {
            Misfit::Nanoseconds
        } else {
            Misfit::Type
        };
        self.noting_losses(array, cast(&microseconds, to)?, misfit)
    }

    /// Reads each value from its text, so the rules are those of the other formats.
    fn through_text(&mut self, array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
        let is_number = array.data_type().is_numeric() || *array.data_type() == DataType::Boolean;
        let token = if is_number {
            Token::Literal
        } else {
            Token::Text
        };
        let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
        let (mut column, mut text, mut misfits) = (
            Column::new(to, self.fit, self.options),
            String::new(),
            Vec::new(),
        );
        for at in 0..array.len() {
            if array.is_null(at) {
                column.push_null();
                continue;
            }
            text.clear();
            formatter.value(at).write(&mut text)?;
            if is_number && text.ends_with("inf") {
                text = text.replace("inf", "Infinity");
            }
            misfits.extend(column.push(&text, token).err().map(|misfit| (at, misfit)));
        }
        self.note(array, &misfits, to)?;
        column.finish()
    }

    /// Notes the values of `before` that are NULL in `after`.
    fn noting_losses(
        &mut self,
        before: &ArrayRef,
        after: ArrayRef,
        misfit: Misfit,
    ) -> Result<ArrayRef> {
        if after.null_count() > before.logical_null_count() {
            let lost = (0..before.len()).filter(|&at| before.is_valid(at) && after.is_null(at));
            self.note(
                before,
                &lost.map(|at| (at, misfit)).collect::<Vec<_>>(),
                after.data_type(),
            )?;
        }
        Ok(after)
    }

    fn note(&mut self, array: &ArrayRef, misfits: &[(usize, Misfit)], to: &DataType) -> Result<()> {
        let texts = json_texts(array, misfits.iter().map(|(at, _)| *at))?;
        self.issues.extend(
            misfits
                .iter()
                .zip(texts)
                .map(|(&(at, misfit), json)| Issue::misfit(at, json, misfit, to)),
        );
        Ok(())
    }
}

fn is_bytes(data_type: &DataType) -> bool {
    matches!(data_type, DataType::Binary | DataType::FixedSizeBinary(_))
}

/// Whether Arrow's cast gives each value unchanged, or else NULL.
fn casts_exactly(from: &DataType, to: &DataType) -> bool {
    use DataType::*;
    match (from, to) {
        (Float16, Float32) | (Float16 | Float32 | Int8 | Int16 | Int32, Float64) => true,
        (Decimal128(..), Decimal128(..)) => wider(from.clone(), to.clone()) == *to,
        (Decimal256(_, scale), Decimal128(_, wanted)) => scale == wanted,
        (_, Decimal128(_, 0..)) => from.is_integer(),
        (FixedSizeBinary(_), Binary) | (Binary | Utf8 | Utf8View, Binary | Utf8 | Utf8View) => true,
        _ => from.is_integer() && to.is_integer(),
    }
}

/// Values as JSON. What JSON has no form for, such as NaN or a map with numbers for keys, is a
/// string.
fn json_texts(array: &ArrayRef, indexes: impl Iterator<Item = usize>) -> Result<Vec<String>> {
    let field = Arc::new(Field::new("", array.data_type().clone(), true));
    let options = EncoderOptions::default();
    let mut encoder = make_encoder(&field, array, &options).ok();
    let formatter = ArrayFormatter::try_new(array, &FormatOptions::new())?;
    let text = |at| {
        let mut json = Vec::new();
        if let Some(encoder) = encoder.as_mut().filter(|encoder| !encoder.is_null(at)) {
            encoder.encode(at, &mut json);
        }
        Ok(match &json[..] {
            b"" | b"null" => json_string(&formatter.value(at).try_to_string()?),
            json => String::from_utf8_lossy(json).into_owned(),
        })
    };
    indexes.map(text).collect()
}
