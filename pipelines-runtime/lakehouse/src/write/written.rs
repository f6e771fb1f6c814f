//! A finished file as plain data, which a task hands to the driver for its commit.

use std::cmp::Ordering;
use std::collections::HashMap;

use iceberg::spec::{
    DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Literal, PrimitiveType,
    Schema, Struct,
};
use parquet::file::metadata::{ColumnChunkMetaData, ParquetMetaData};
use parquet::file::statistics::Statistics;
use serde::{Deserialize, Serialize};

use crate::distinct::Sketch;
use crate::{LakehouseError, Result, Table};

/// A value for each partition field, in Iceberg's binary form.
pub(crate) type PartitionValues = Vec<Option<Vec<u8>>>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct WrittenFile {
    pub(crate) name: String,
    size: u64,
    pub rows: u64,
    pub(crate) spec_id: i32,
    partition: PartitionValues,
    row_group_offsets: Vec<i64>,
    columns: Vec<ColumnMetrics>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct ColumnMetrics {
    id: i32,
    size: u64,
    nulls: Option<u64>,
    nans: Option<u64>,
    distinct: Sketch,
    bounds: Option<(Vec<u8>, Vec<u8>)>,
}

impl WrittenFile {
    pub(crate) fn new(
        name: String,
        size: u64,
        footer: &ParquetMetaData,
        spec_id: i32,
        partition: PartitionValues,
    ) -> Self {
        let row_group_offsets = footer
            .row_groups()
            .iter()
            .map(|group| group.column(0).byte_range().0 as i64)
            .collect();
        let rows = footer.file_metadata().num_rows() as u64;
        Self {
            name,
            size,
            rows,
            spec_id,
            partition,
            row_group_offsets,
            columns: Vec::new(),
        }
    }

    /// Takes the counts and bounds of the columns that are not nested from the file's footer.
    pub(crate) fn measure_columns(
        &mut self,
        footer: &ParquetMetaData,
        schema: &Schema,
        nans: &[u64],
        distinct: &[Sketch],
    ) {
        let leaves = footer.file_metadata().schema_descr();
        for leaf in 0..leaves.num_columns() {
            let position = leaves.get_column_root_idx(leaf);
            let field = &schema.as_struct().fields()[position];
            let Some(column_type) = field.field_type.as_primitive_type() else {
                continue;
            };
            let chunks: Vec<_> = footer
                .row_groups()
                .iter()
                .map(|group| group.column(leaf))
                .collect();
            self.columns.push(ColumnMetrics {
                id: field.id,
                size: chunks
                    .iter()
                    .map(|chunk| chunk.compressed_size() as u64)
                    .sum(),
                nulls: chunks
                    .iter()
                    .map(|chunk| chunk.statistics()?.null_count_opt())
                    .sum(),
                nans: field
                    .field_type
                    .is_floating_type()
                    .then_some(nans[position]),
                distinct: distinct[position].clone(),
                bounds: bounds(&chunks, column_type),
            });
        }
    }

    pub(crate) fn sketches(&self) -> impl Iterator<Item = (i32, &Sketch)> {
        self.columns
            .iter()
            .map(|column| (column.id, &column.distinct))
    }

    pub(crate) fn to_data_file(&self, table: &Table) -> Result<DataFile> {
        let schema = table.metadata.current_schema();
        let (mut lower, mut upper) = (HashMap::new(), HashMap::new());
        for column in &self.columns {
            let column_type = schema
                .field_by_id(column.id)
                .and_then(|field| field.field_type.as_primitive_type());
            if let (Some((low, high)), Some(column_type)) = (&column.bounds, column_type) {
                lower.insert(column.id, Datum::try_from_bytes(low, column_type.clone())?);
                upper.insert(column.id, Datum::try_from_bytes(high, column_type.clone())?);
            }
        }
        let counts = |count: &dyn Fn(&ColumnMetrics) -> Option<u64>| {
            self.columns
                .iter()
                .filter_map(|column| Some((column.id, count(column)?)))
                .collect()
        };
        DataFileBuilder::default()
            .content(DataContentType::Data)
            .file_path(table.folder.location_of(&self.name))
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(self.spec_id)
            .partition(self.partition_tuple(table)?)
            .record_count(self.rows)
            .file_size_in_bytes(self.size)
            .split_offsets(Some(self.row_group_offsets.clone()))
            .column_sizes(counts(&|column| Some(column.size)))
            .value_counts(counts(&|_| Some(self.rows)))
            .null_value_counts(counts(&|column| column.nulls))
            .nan_value_counts(counts(&|column| column.nans))
            .lower_bounds(lower)
            .upper_bounds(upper)
            .build()
            .map_err(|error| LakehouseError::damaged(&self.name, error))
    }

    fn partition_tuple(&self, table: &Table) -> Result<Struct> {
        let fields = table.metadata.default_partition_type().fields().iter();
        let literal = |(field, value): (&iceberg::spec::NestedFieldRef, &Option<Vec<u8>>)| {
            let typed = value.as_ref().zip(field.field_type.as_primitive_type());
            typed
                .map(|(bytes, value_type)| {
                    Ok(Literal::from(Datum::try_from_bytes(
                        bytes,
                        value_type.clone(),
                    )?))
                })
                .transpose()
        };
        fields.zip(&self.partition).map(literal).collect()
    }
}

/// Parquet rounds the maximum of long text up when it cuts it, so these stay true bounds.
fn bounds(
    chunks: &[&ColumnChunkMetaData],
    column_type: &PrimitiveType,
) -> Option<(Vec<u8>, Vec<u8>)> {
    let (mut lows, mut highs) = (Vec::new(), Vec::new());
    for chunk in chunks {
        let statistics = chunk.statistics()?;
        if statistics.null_count_opt() == Some(chunk.num_values() as u64) {
            continue;
        }
        let datum = |bytes: Option<&[u8]>| {
            let mut bytes = bytes?.to_vec();
            // Small decimals are little-endian integers in Parquet; Iceberg's are all big-endian.
            let is_integer = matches!(statistics, Statistics::Int32(_) | Statistics::Int64(_));
            if is_integer && matches!(column_type, PrimitiveType::Decimal { .. }) {
                bytes.reverse();
            }
            Datum::try_from_bytes(&bytes, column_type.clone())
                .ok()
                .filter(|datum| !datum.is_nan())
        };
        lows.push(datum(statistics.min_bytes_opt())?);
        highs.push(datum(statistics.max_bytes_opt())?);
    }
    let order = |a: &Datum, b: &Datum| a.partial_cmp(b).unwrap_or(Ordering::Equal);
    let bytes = |datum: Option<Datum>| Some(datum?.to_bytes().ok()?.into_vec());
    bytes(lows.into_iter().min_by(order)).zip(bytes(highs.into_iter().max_by(order)))
}

/// A builder that starts as a copy of `file`.
pub(crate) fn copy_of(file: &DataFile, spec_id: i32) -> DataFileBuilder {
    let mut copy = DataFileBuilder::default();
    copy.content(file.content_type())
        .file_path(file.file_path().to_owned())
        .file_format(file.file_format())
        .partition_spec_id(spec_id)
        .partition(file.partition().clone())
        .record_count(file.record_count())
        .file_size_in_bytes(file.file_size_in_bytes())
        .split_offsets(file.split_offsets().map(<[i64]>::to_vec))
        .column_sizes(file.column_sizes().clone())
        .value_counts(file.value_counts().clone())
        .null_value_counts(file.null_value_counts().clone())
        .nan_value_counts(file.nan_value_counts().clone())
        .lower_bounds(file.lower_bounds().clone())
        .upper_bounds(file.upper_bounds().clone())
        .referenced_data_file(file.referenced_data_file());
    copy
}
