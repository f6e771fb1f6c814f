//! What manifests and Parquet footers say of the values in files and row groups.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, UInt64Array};
use arrow::compute::cast;
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::stats::Precision;
use datafusion::common::{Column, ColumnStatistics, ScalarValue, Statistics};
use iceberg::spec::{DataFile, Datum, PrimitiveLiteral};
use parquet::arrow::arrow_reader::ArrowReaderMetadata;
use parquet::arrow::arrow_reader::statistics::StatisticsConverter;

use crate::distinct::DistinctCounts;
use crate::schema::Matching;
use crate::{LiveFile, Table};

/// Bounds leave out NaN, which SQL puts above every number, so those of floats prove nothing.
pub(super) fn has_usable_bounds(data_type: &DataType) -> bool {
    !data_type.is_floating() && !data_type.is_nested()
}

pub(super) struct FileBounds<'a> {
    table: &'a Table,
    files: &'a [&'a LiveFile],
}

impl<'a> FileBounds<'a> {
    pub fn new(table: &'a Table, files: &'a [&'a LiveFile]) -> Self {
        Self { table, files }
    }

    fn data_files(&self) -> impl Iterator<Item = &DataFile> {
        self.files.iter().map(|file| file.entry.data_file())
    }

    fn id_and_type(&self, column: &str) -> Option<(i32, &DataType)> {
        let (index, field) = self.table.columns.column_with_name(column)?;
        Some((
            self.table.schema.as_struct().fields()[index].id,
            field.data_type(),
        ))
    }

    /// One bound for each file, NULL where it has none.
    fn bounds(&self, column: &str, upper: bool) -> Option<Vec<ScalarValue>> {
        let (id, data_type) = self
            .id_and_type(column)
            .filter(|(_, data_type)| has_usable_bounds(data_type))?;
        let unknown = ScalarValue::try_new_null(data_type).ok()?;
        let bound = |file: &DataFile| {
            let bounds = if upper {
                file.upper_bounds()
            } else {
                file.lower_bounds()
            };
            bounds
                .get(&id)
                .and_then(|datum| scalar(datum, data_type))
                .unwrap_or_else(|| unknown.clone())
        };
        Some(self.data_files().map(bound).collect())
    }

    /// For the planner. With `is_whole`, no file or row group will be pruned.
    pub fn statistics(&self, schema: &Schema, is_whole: bool) -> Statistics {
        let rows = self.files.iter().map(|file| file.rows() as usize).sum();
        let is_whole = is_whole && self.files.iter().all(|file| file.is_counted());
        let distinct = DistinctCounts::of(self.table);
        let columns: Vec<_> = schema
            .fields()
            .iter()
            .map(|field| self.column_statistics(field, &distinct, rows))
            .collect();
        let row_bytes: usize = schema
            .fields()
            .iter()
            .map(|field| field.data_type().primitive_width().unwrap_or(24))
            .sum();
        Statistics {
            num_rows: if is_whole {
                Precision::Exact(rows)
            } else {
                Precision::Inexact(rows)
            },
            total_byte_size: Precision::Inexact(rows * row_bytes),
            column_statistics: columns,
        }
    }

    fn column_statistics(
        &self,
        field: &Field,
        distinct: &DistinctCounts,
        rows: usize,
    ) -> ColumnStatistics {
        let extreme = |upper: bool| {
            let known = self
                .bounds(field.name(), upper)?
                .into_iter()
                .filter(|bound| !bound.is_null());
            known.reduce(|a, b| if (b > a) == upper { b } else { a })
        };
        let nulls = self.id_and_type(field.name()).and_then(|(id, _)| {
            self.data_files()
                .map(|file| Some(*file.null_value_counts().get(&id)? as usize))
                .sum::<Option<usize>>()
        });
        let distinct = self
            .id_and_type(field.name())
            .and_then(|(id, _)| distinct.estimate(id));
        ColumnStatistics::new_unknown()
            .with_distinct_count(distinct.map_or(Precision::Absent, |count| {
                Precision::Inexact(count.min(rows))
            }))
            .with_min_value(extreme(false).map_or(Precision::Absent, Precision::Inexact))
            .with_max_value(extreme(true).map_or(Precision::Absent, Precision::Inexact))
            .with_null_count(nulls.map_or(Precision::Absent, Precision::Inexact))
    }
}

fn scalar(datum: &Datum, data_type: &DataType) -> Option<ScalarValue> {
    let plain = match (datum.literal(), data_type) {
        (PrimitiveLiteral::Boolean(value), _) => ScalarValue::from(*value),
        (PrimitiveLiteral::Int(value), _) => ScalarValue::from(*value),
        (PrimitiveLiteral::Long(value), _) => ScalarValue::from(*value),
        (PrimitiveLiteral::String(value), _) => ScalarValue::Utf8View(Some(value.clone())),
        (PrimitiveLiteral::Binary(value), _) => ScalarValue::Binary(Some(value.clone())),
        (PrimitiveLiteral::Int128(value), DataType::Decimal128(precision, scale)) => {
            ScalarValue::Decimal128(Some(*value), *precision, *scale)
        }
        _ => return None,
    };
    if plain.data_type() == *data_type {
        Some(plain)
    } else {
        plain.cast_to(data_type).ok()
    }
}

impl PruningStatistics for FileBounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        ScalarValue::iter_to_array(self.bounds(&column.name, false)?).ok()
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        ScalarValue::iter_to_array(self.bounds(&column.name, true)?).ok()
    }

    fn num_containers(&self) -> usize {
        self.files.len()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        let (id, _) = self.id_and_type(&column.name)?;
        Some(Arc::new(UInt64Array::from_iter(
            self.data_files()
                .map(|file| file.null_value_counts().get(&id).copied()),
        )))
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(
            self.data_files().map(DataFile::record_count),
        )))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}

pub(super) struct RowGroupBounds<'a> {
    pub footer: &'a ArrowReaderMetadata,
    /// The table's columns, with their ids.
    pub columns: &'a Schema,
}

impl RowGroupBounds<'_> {
    fn read(
        &self,
        column: &Column,
        read: impl Fn(StatisticsConverter, &DataType) -> Option<ArrayRef>,
    ) -> Option<ArrayRef> {
        let wanted = self
            .columns
            .field_with_name(&column.name)
            .ok()
            .filter(|field| has_usable_bounds(field.data_type()))?;
        let stored = self.footer.schema();
        let name = stored
            .field(Matching::ById.position(stored.fields(), wanted)?)
            .name();
        let converter =
            StatisticsConverter::try_new(name, stored, self.footer.parquet_schema()).ok()?;
        read(
            converter.with_missing_null_counts_as_zero(false),
            &crate::schema::storable(wanted.data_type()),
        )
    }

    fn groups(&self) -> impl Iterator<Item = &parquet::file::metadata::RowGroupMetaData> {
        self.footer.metadata().row_groups().iter()
    }
}

impl PruningStatistics for RowGroupBounds<'_> {
    fn min_values(&self, column: &Column) -> Option<ArrayRef> {
        self.read(column, |bounds, to| {
            cast(&bounds.row_group_mins(self.groups()).ok()?, to).ok()
        })
    }

    fn max_values(&self, column: &Column) -> Option<ArrayRef> {
        self.read(column, |bounds, to| {
            cast(&bounds.row_group_maxes(self.groups()).ok()?, to).ok()
        })
    }

    fn num_containers(&self) -> usize {
        self.footer.metadata().num_row_groups()
    }

    fn null_counts(&self, column: &Column) -> Option<ArrayRef> {
        self.read(column, |bounds, _| {
            Some(Arc::new(bounds.row_group_null_counts(self.groups()).ok()?))
        })
    }

    fn row_counts(&self) -> Option<ArrayRef> {
        Some(Arc::new(UInt64Array::from_iter_values(
            self.groups().map(|group| group.num_rows() as u64),
        )))
    }

    fn contained(&self, _: &Column, _: &HashSet<ScalarValue>) -> Option<BooleanArray> {
        None
    }
}
