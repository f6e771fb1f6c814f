//! Small operations on Arrow's list, map and struct arrays.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, ListArray, MutableArrayData, StructArray, UInt32Array,
    make_array,
};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::compute::nullif;
use arrow::datatypes::DataType;
use datafusion::common::Result;

use crate::types::item;

fn offsets(array: &ArrayRef) -> Option<(&OffsetBuffer<i32>, usize)> {
    match array.data_type() {
        DataType::List(_) => Some((
            array.as_list().offsets(),
            array.as_list::<i32>().values().len(),
        )),
        DataType::Map(..) => Some((array.as_map().offsets(), array.as_map().entries().len())),
        _ => None,
    }
}

/// Where one row's elements, or entries, are among those of all rows.
pub(crate) fn elements_at(array: &ArrayRef, at: usize) -> Range<usize> {
    offsets(array).map_or(0..0, |(offsets, _)| {
        offsets[at] as usize..offsets[at + 1] as usize
    })
}

/// Drops the elements that belong to no row, or to a NULL one, so that they cannot fail a function.
pub(crate) fn compact(array: &ArrayRef) -> Result<ArrayRef> {
    let Some((_, stored)) = offsets(array) else {
        return Ok(Arc::clone(array));
    };
    let valid = (0..array.len()).filter(|at| array.is_valid(*at));
    if valid.map(|at| elements_at(array, at).len()).sum::<usize>() == stored {
        return Ok(Arc::clone(array));
    }
    let data = array.to_data();
    let mut copy = MutableArrayData::new(vec![&data], true, array.len());
    for at in 0..array.len() {
        if array.is_valid(at) {
            copy.extend(0, at, at + 1);
        } else {
            copy.extend_nulls(1);
        }
    }
    Ok(make_array(copy.freeze()))
}

/// A field, NULL wherever the struct is.
pub(crate) fn struct_field(array: &ArrayRef, index: usize) -> Result<ArrayRef> {
    let column = array.as_struct().column(index);
    match array.nulls() {
        Some(nulls) if !column.data_type().is_null() => {
            Ok(nullif(column, &BooleanArray::new(!nulls.inner(), None))?)
        }
        _ => Ok(Arc::clone(column)),
    }
}

pub(crate) fn new_struct(
    data_type: &DataType,
    columns: Vec<ArrayRef>,
    rows: usize,
) -> Result<ArrayRef> {
    let DataType::Struct(fields) = data_type else {
        return datafusion::common::internal_err!("{data_type} is not a struct");
    };
    Ok(Arc::new(StructArray::try_new_with_length(
        fields.clone(),
        columns,
        None,
        rows,
    )?))
}

pub(crate) fn new_list(
    offsets: OffsetBuffer<i32>,
    values: ArrayRef,
    nulls: Option<NullBuffer>,
) -> Result<ArrayRef> {
    Ok(Arc::new(ListArray::try_new(
        item(values.data_type().clone()),
        offsets,
        values,
        nulls,
    )?))
}

/// Lists of the same lengths as those of `shape`, a list or a map, with other elements.
pub(crate) fn with_elements(shape: &ArrayRef, values: ArrayRef) -> Result<ArrayRef> {
    let offsets =
        offsets(shape).map_or_else(OffsetBuffer::new_empty, |(offsets, _)| offsets.clone());
    new_list(offsets, values, shape.nulls().cloned())
}

/// For each element of a compact list, its row and its place in that row.
pub(crate) fn element_places(list: &ArrayRef) -> (UInt32Array, arrow::array::Int32Array) {
    let places = (0..list.len())
        .flat_map(|row| (0..elements_at(list, row).len()).map(move |at| (row as u32, at as i32)));
    let (rows, positions): (Vec<_>, Vec<_>) = places.unzip();
    (rows.into(), positions.into())
}
