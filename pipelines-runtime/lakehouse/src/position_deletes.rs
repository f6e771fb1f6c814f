//! Position delete files. Each that is written here lists deleted rows of one data file.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, DictionaryArray, Int8Array, Int64Array, RecordBatch, StringArray};
use arrow::compute::kernels::cmp::eq;
use arrow::compute::{cast, filter_record_batch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema};
use iceberg::spec::{DataContentType, DataFile, DataFileBuilder, DataFileFormat, Datum, Struct};
use parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;
use parquet::arrow::arrow_writer::ArrowWriterOptions;
use parquet::arrow::{ArrowWriter, PARQUET_FIELD_ID_META_KEY, ProjectionMask};
use parquet::basic::Compression;
use parquet::file::properties::{EnabledStatistics, WriterProperties};

use crate::folder::Folder;
use crate::{LakehouseError, Result, Table};

/// The names and ids that the specification reserves.
const FILE_PATH: (&str, i32) = ("file_path", 2147483546);
const POSITION: (&str, i32) = ("pos", 2147483545);

/// With `data_file`, only the positions that are listed for it.
pub(crate) async fn read(
    folder: &Folder,
    files: &[String],
    data_file: Option<&str>,
) -> Result<Vec<i64>> {
    let mut positions = Vec::new();
    for file in files {
        let damaged = |cause: &dyn std::fmt::Display| {
            LakehouseError::damaged(folder.location_of(file), cause)
        };
        let reader = ParquetRecordBatchReaderBuilder::try_new(folder.read(file).await?)
            .map_err(|error| damaged(&error))?;
        let wanted = data_file
            .map(|_| FILE_PATH.0)
            .into_iter()
            .chain([POSITION.0]);
        let mask = ProjectionMask::columns(reader.parquet_schema(), wanted);
        for batch in reader
            .with_projection(mask)
            .with_batch_size(1 << 16)
            .build()?
        {
            let mut batch = batch.map_err(|error| damaged(&error))?;
            if let Some(data_file) = data_file {
                let paths = batch
                    .column_by_name(FILE_PATH.0)
                    .ok_or_else(|| damaged(&"it has no paths"))?;
                let is_listed = eq(
                    &cast(paths, &DataType::Utf8)?,
                    &StringArray::new_scalar(data_file),
                )?;
                batch = filter_record_batch(&batch, &is_listed)?;
            }
            let column = batch
                .column_by_name(POSITION.0)
                .and_then(|column| column.as_primitive_opt::<Int64Type>());
            positions.extend(
                column
                    .ok_or_else(|| damaged(&"it has no positions"))?
                    .values(),
            );
        }
    }
    Ok(positions)
}

pub(crate) async fn write(
    table: &Table,
    data_file: &str,
    partition: &Struct,
    spec_id: i32,
    mut positions: Vec<i64>,
) -> Result<DataFile> {
    positions.sort();
    positions.dedup();
    let count = positions.len();
    let field = |(name, id): (&str, i32), data_type| {
        Field::new(name, data_type, false).with_metadata(HashMap::from([(
            PARQUET_FIELD_ID_META_KEY.to_owned(),
            id.to_string(),
        )]))
    };
    let path_type = DataType::Dictionary(DataType::Int8.into(), DataType::Utf8.into());
    let schema = Arc::new(Schema::new(vec![
        field(FILE_PATH, path_type),
        field(POSITION, DataType::Int64),
    ]));
    let paths = DictionaryArray::new(
        Int8Array::from_value(0, count),
        Arc::new(StringArray::from(vec![data_file])),
    );
    let batch = RecordBatch::try_new(
        schema.clone(),
        vec![Arc::new(paths), Arc::new(Int64Array::from(positions))],
    )?;

    let properties = WriterProperties::builder()
        .set_compression(Compression::SNAPPY)
        .set_statistics_enabled(EnabledStatistics::None)
        .set_column_dictionary_enabled(POSITION.0.into(), false);
    let options = ArrowWriterOptions::new()
        .with_properties(properties.build())
        .with_skip_arrow_metadata(true);
    let mut writer = ArrowWriter::try_new_with_options(Vec::new(), schema, options)?;
    writer.write(&batch)?;
    let (content, name) = (
        writer.into_inner()?,
        format!("data/{}-deletes.parquet", table.new_file_id()),
    );
    let size = content.len() as u64;
    table.folder.write(&name, content.into()).await?;

    // Readers that do not know `referenced_data_file` find the data file by these bounds.
    let bounds = HashMap::from([(FILE_PATH.1, Datum::string(data_file))]);
    DataFileBuilder::default()
        .content(DataContentType::PositionDeletes)
        .file_path(table.folder.location_of(&name))
        .file_format(DataFileFormat::Parquet)
        .partition_spec_id(spec_id)
        .partition(partition.clone())
        .record_count(count as u64)
        .file_size_in_bytes(size)
        .lower_bounds(bounds.clone())
        .upper_bounds(bounds)
        .referenced_data_file(Some(data_file.to_owned()))
        .build()
        .map_err(|error| LakehouseError::damaged(name, error))
}
