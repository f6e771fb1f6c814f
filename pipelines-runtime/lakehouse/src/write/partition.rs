//! Finds the partition of each row.

use std::collections::HashMap;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::compute::{cast, min};
use arrow::datatypes::{DataType, Decimal128Type, Int32Type, Int64Type};
use arrow::row::{RowConverter, SortField};
use iceberg::spec::{PartitionSpec, Schema, Transform};
use iceberg::transform::{BoxedTransformFunction, create_transform_function};

use super::PartitionValues;
use crate::{LakehouseError, Result};

pub(super) struct Partitioner {
    /// Each partition field's column, and its transform.
    fields: Vec<(usize, Transform, BoxedTransformFunction)>,
}

impl Partitioner {
    pub fn new(spec: &PartitionSpec, schema: &Schema) -> Result<Self> {
        let field = |field: &iceberg::spec::PartitionField| {
            let column = schema
                .as_struct()
                .fields()
                .iter()
                .position(|column| column.id == field.source_id);
            let column = column.ok_or_else(|| {
                LakehouseError::Unsupported("a nested partition column".to_owned())
            })?;
            Ok((
                column,
                field.transform,
                create_transform_function(&field.transform)?,
            ))
        };
        Ok(Self {
            fields: spec.fields().iter().map(field).collect::<Result<_>>()?,
        })
    }

    pub fn is_unpartitioned(&self) -> bool {
        self.fields.is_empty()
    }

    /// The partitions that `batch` has rows for, each with the numbers of those rows.
    pub fn split(&self, batch: &RecordBatch) -> Result<Vec<(PartitionValues, Vec<usize>)>> {
        let transformed =
            |(column, transform, function): &(usize, Transform, BoxedTransformFunction)| {
                let column = batch.column(*column);
                if let Transform::Truncate(width) = transform {
                    check_truncation(column, *width)?;
                }
                Ok(function.transform(match column.data_type() {
                    DataType::Utf8View => cast(column, &DataType::Utf8)?,
                    DataType::LargeBinary => cast(column, &DataType::Binary)?,
                    _ => column.clone(),
                })?)
            };
        let columns: Vec<ArrayRef> = self.fields.iter().map(transformed).collect::<Result<_>>()?;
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
