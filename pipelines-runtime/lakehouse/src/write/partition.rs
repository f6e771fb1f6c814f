//! Finds the partition of each row.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Decimal128Type, Field, Int32Type, Int64Type, SchemaRef};
use arrow::row::{RowConverter, SortField};
use iceberg::spec::{PartitionSpec, Schema, Transform};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};
use itertools::Itertools;

use super::PartitionValues;
use crate::schema::{Matching, conform_batch, field_id, file_schema};
use crate::{LakehouseError, Result};

#[derive(Debug)]
pub struct Partitioner {
    /// The columns that partitions come from.
    sources: SchemaRef,
    /// Each partition field's place among those, and its transform.
    fields: Vec<(usize, Transform, BoxedTransformFunction)>,
}

impl Partitioner {
    pub(super) fn new(spec: &PartitionSpec, schema: &Schema) -> Result<Self> {
        let (all, mut sources, mut fields) = (file_schema(schema)?, Vec::new(), Vec::new());
        for field in spec.fields() {
            let column = (all.fields().iter())
                .find(|column| field_id(column) == Some(field.source_id))
                .ok_or_else(|| {
                    LakehouseError::Unsupported("a nested partition column".to_owned())
                })?;
            let function = create_transform_function(&field.transform)?;
            fields.push((sources.len(), field.transform, function));
            sources.push(Field::clone(column).with_nullable(true));
        }
        Ok(Self {
            sources: arrow::datatypes::Schema::new(sources).into(),
            fields,
        })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.fields.is_empty()
    }

    pub fn source_names(&self) -> impl Iterator<Item = &str> {
        let sources = self.sources.fields().iter();
        sources.map(|field| field.name().as_str()).unique()
    }

    /// A column for each partition field. The columns of `batch` are matched by name.
    pub fn values(&self, batch: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let sources = conform_batch(batch, &self.sources, Matching::ByName)?;
        let transformed =
            |(column, transform, function): &(usize, Transform, BoxedTransformFunction)| {
                let column = sources.column(*column);
                if let Transform::Truncate(width) = transform {
                    check_truncation(column, *width)?;
                }
                Ok(function.transform(match column.data_type() {
                    DataType::Utf8View => cast(column, &DataType::Utf8)?,
                    DataType::LargeBinary => cast(column, &DataType::Binary)?,
                    _ => column.clone(),
                })?)
            };
        self.fields.iter().map(transformed).collect()
    }

    /// The partitions that `batch` has rows for, each with the numbers of those rows.
    pub(super) fn split(&self, batch: &RecordBatch) -> Result<Vec<(PartitionValues, Vec<usize>)>> {
        let columns = self.values(batch)?;
        let types = columns
            .iter()
            .map(|column| SortField::new(column.data_type().clone()));
        let keys = RowConverter::new(types.collect())?.convert_columns(&columns)?;

        let (mut groups, mut known) = (Vec::<(PartitionValues, Vec<usize>)>::new(), HashMap::new());
        let mut group = 0;
        for (row, key) in keys.iter().enumerate() {
            if row == 0 || key != keys.row(row - 1) {
                group = *known.entry(key).or_insert_with(|| {
                    groups.push((
                        columns
                            .iter()
                            .map(|column| value_bytes(column, row))
                            .collect(),
                        Vec::new(),
                    ));
                    groups.len() - 1
                });
            }
            groups[group].1.push(row);
        }
        Ok(groups)
    }
}

/// The transform would wrap round, and other engines would then look for the row in the wrong partition.
fn check_truncation(column: &ArrayRef, width: u32) -> Result<()> {
    let (lowest, limit) = match column.data_type() {
        DataType::Int32 => (
            min(column.as_primitive::<Int32Type>()).map(i64::from),
            i32::MIN.into(),
        ),
        DataType::Int64 => (min(column.as_primitive::<Int64Type>()), i64::MIN),
        _ => return Ok(()),
    };
    match lowest {
        Some(value) if value < limit + value.rem_euclid(width.into()) => {
            Err(LakehouseError::TruncatedOutOfRange(value))
        }
        _ => Ok(()),
    }
}

/// One value in Iceberg's binary form for single values.
fn value_bytes(column: &ArrayRef, row: usize) -> Option<Vec<u8>> {
    column.is_valid(row).then(|| match column.data_type() {
        DataType::Boolean => vec![u8::from(column.as_boolean().value(row))],
        DataType::Utf8 => column.as_string::<i32>().value(row).into(),
        DataType::Binary => column.as_binary::<i32>().value(row).into(),
        DataType::Decimal128(..) => column
            .as_primitive::<Decimal128Type>()
            .value(row)
            .to_be_bytes()
            .into(),
        // Every other type is little-endian, as in Arrow.
        other => {
            let (data, width) = (
                column.to_data(),
                other.primitive_width().unwrap_or_default(),
            );
            data.buffers()[0][(data.offset() + row) * width..][..width].into()
        }
    })
}
