//! Fits rows to a schema: absent columns become NULL and narrow types widen, at any depth.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, ListArray, MapArray, RecordBatch, RecordBatchOptions, StructArray,
    new_null_array,
};
use arrow::compute::{CastOptions, cast_with_options};
use arrow::datatypes::{DataType, Field, Fields, SchemaRef};

use super::{field_id, find};
use crate::{LakehouseError, Result};

#[derive(Clone, Copy)]
pub(crate) enum Matching {
    ByName,
    ById,
}

impl Matching {
    pub fn position(self, fields: &Fields, wanted: &Field) -> Option<usize> {
        match self {
            Self::ByName => find(fields, wanted.name()).map(|(index, _)| index),
            Self::ById => {
                let id = field_id(wanted);
                fields.iter().position(|field| field_id(field) == id)
            }
        }
    }
}

pub(crate) fn conform_batch(
    batch: &RecordBatch,
    to: &SchemaRef,
    matching: Matching,
) -> Result<RecordBatch> {
    let rows = batch.num_rows();
    let columns = conform_fields(
        batch.schema_ref().fields(),
        batch.columns(),
        rows,
        to.fields(),
        matching,
    )?;
    let mut pairs = to.fields().iter().zip(&columns);
    if let Some((field, _)) =
        pairs.find(|(field, column)| !field.is_nullable() && column.null_count() > 0)
    {
        return Err(LakehouseError::NullInRequiredColumn(field.name().clone()));
    }
    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    Ok(RecordBatch::try_new_with_options(
        to.clone(),
        columns,
        &options,
    )?)
}

/// `array` as a table would store it in a column of the type `to`.
pub fn conform_column(array: &ArrayRef, to: &DataType) -> Result<ArrayRef> {
    conform(array, to, Matching::ByName)
}

fn conform_fields(
    from: &Fields,
    columns: &[ArrayRef],
    rows: usize,
    to: &Fields,
    matching: Matching,
) -> Result<Vec<ArrayRef>> {
    let column = |(index, field): (usize, &Arc<Field>)| {
        // Columns mostly stand where they are wanted, which spares a search on wide tables.
        let in_place = from.get(index).is_some_and(|source| match matching {
            Matching::ByName => source.name() == field.name(),
            Matching::ById => field_id(source) == field_id(field),
        });
        match if in_place {
            Some(index)
        } else {
            matching.position(from, field)
        } {
            Some(source) => conform(&columns[source], field.data_type(), matching),
            None => Ok(new_null_array(field.data_type(), rows)),
        }
    };
    to.iter().enumerate().map(column).collect()
}

fn conform(array: &ArrayRef, to: &DataType, matching: Matching) -> Result<ArrayRef> {
    let checked = CastOptions {
        safe: false,
        ..CastOptions::default()
    };
    Ok(match (array.data_type(), to) {
        (from, _) if from == to => array.clone(),
        (DataType::Null, _) => new_null_array(to, array.len()),
        (DataType::Struct(from), DataType::Struct(fields)) => {
            let columns = conform_fields(
                from,
                array.as_struct().columns(),
                array.len(),
                fields,
                matching,
            )?;
            Arc::new(StructArray::try_new(
                fields.clone(),
                columns,
                array.nulls().cloned(),
            )?)
        }
        (DataType::List(_), DataType::List(item)) => {
            let (_, offsets, values, nulls) = array.as_list::<i32>().clone().into_parts();
            Arc::new(ListArray::try_new(
                item.clone(),
                offsets,
                conform(&values, item.data_type(), matching)?,
                nulls,
            )?)
        }
        (DataType::LargeList(item) | DataType::FixedSizeList(item, _), DataType::List(_)) => {
            conform(
                &cast_with_options(array, &DataType::List(item.clone()), &checked)?,
                to,
                matching,
            )?
        }
        (DataType::Map(..), DataType::Map(field, sorted))
            if let DataType::Struct(pair) = field.data_type() =>
        {
            let (_, offsets, entries, nulls, _) = array.as_map().clone().into_parts();
            let part =
                |index: usize| conform(entries.column(index), pair[index].data_type(), matching);
            let entries = StructArray::try_new(pair.clone(), vec![part(0)?, part(1)?], None)?;
            Arc::new(MapArray::try_new(
                field.clone(),
                offsets,
                entries,
                nulls,
                *sorted,
            )?)
        }
        _ => cast_with_options(array, to, &checked)?,
    })
}
