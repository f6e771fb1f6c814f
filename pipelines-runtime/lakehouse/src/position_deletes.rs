//! Position delete files. Each that is written here lists deleted rows of one data file.

use std::collections::HashMap;
use std::ops::Range;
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

use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::folder::Folder;
use crate::{LakehouseError, Result, Table};
use iceberg::spec::ManifestEntryRef;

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

/// One delete file holds all of a data file's deleted rows, so a scan never reads more than one.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Marking {
    folder: Folder,
    id: Uuid,
    data_file: String,
    earlier: Vec<String>,
    more: Vec<Range<u64>>,
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct DeleteFile {
    pub name: String,
    data_file: String,
    size: u64,
    rows: u64,
}

impl Marking {
    pub fn new(
        table: &Table,
        data_file: String,
        earlier: &[ManifestEntryRef],
        more: Vec<Range<u64>>,
    ) -> Result<Self> {
        let earlier = earlier
            .iter()
            .map(|entry| Ok(table.relative(entry.file_path())?.to_owned()));
        Ok(Self {
            folder: table.folder.clone(),
            id: table.new_file_id(),
            data_file,
            earlier: earlier.collect::<Result<_>>()?,
            more,
        })
    }

    pub async fn write(self) -> Result<DeleteFile> {
        let mut positions = read(&self.folder, &self.earlier, None).await?;
        positions.extend(
            self.more
                .into_iter()
                .flatten()
                .map(|position| position as i64),
        );
        let (rows, content) = encode(&self.data_file, positions)?;
        // A second try must not write to the file of the first.
        let attempt = (self.folder.services.ids)().as_u64_pair().1 as u32;
        let (name, size) = (
            format!("data/{}-{attempt:08x}-deletes.parquet", self.id),
            content.len() as u64,
        );
        self.folder.write(&name, content.into()).await?;
        Ok(DeleteFile {
            name,
            data_file: self.data_file,
            size,
            rows,
        })
    }
}

/// How many different positions there are, and the file that lists them.
fn encode(data_file: &str, mut positions: Vec<i64>) -> Result<(u64, Vec<u8>)> {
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
    Ok((count as u64, writer.into_inner()?))
}

impl DeleteFile {
    pub fn to_data_file(
        &self,
        table: &Table,
        partition: &Struct,
        spec_id: i32,
    ) -> Result<DataFile> {
        let (data_file, name) = (&self.data_file, &self.name);
        // Readers that do not know `referenced_data_file` find the data file by these bounds.
        let bounds = HashMap::from([(FILE_PATH.1, Datum::string(data_file))]);
        DataFileBuilder::default()
            .content(DataContentType::PositionDeletes)
            .file_path(table.folder.location_of(name))
            .file_format(DataFileFormat::Parquet)
            .partition_spec_id(spec_id)
            .partition(partition.clone())
            .record_count(self.rows)
            .file_size_in_bytes(self.size)
            .lower_bounds(bounds.clone())
            .upper_bounds(bounds)
            .referenced_data_file(Some(data_file.to_owned()))
            .build()
            .map_err(|error| LakehouseError::damaged(name, error))
    }
}
