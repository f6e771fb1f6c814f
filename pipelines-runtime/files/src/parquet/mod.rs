//! Parquet files, from any writer.

mod conform;

use std::io::Read;
use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use datafusion::datasource::physical_plan::parquet::Int96Coercer;
use itertools::Itertools;
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;

use crate::columns::Target;
use crate::error::{Problem, Stop};
use crate::infer::shape::{Fields, Shape};
use crate::options::{Options, fold};
use crate::scan::rows::{Rows, fit};
use crate::split::Span;
use crate::store::Opened;
use crate::window::{unpack, unpacking_fault};
use conform::Conformer;

/// Batches of large values have fewer rows, to stay near this size.
const BATCH_BYTES: u64 = 16 << 20;

/// Adds the file's columns to `fields`.
pub fn observe(file: &Opened, fields: &mut Fields) -> Result<(), Stop> {
    let (_, metadata) = open(file)?;
    let columns = metadata.schema().fields();
    if let Some(name) = columns
        .iter()
        .map(|field| fold(field.name()))
        .duplicates()
        .next()
    {
        return Err(Problem::RepeatedColumn(name).into());
    }
    for column in columns {
        fields.add(column.name(), Shape::of(column.data_type(), false));
    }
    fields.check_size()
}

/// Adds the row groups whose middles lie in `span` to `rows`.
pub fn scan(file: &Opened, span: Span, options: &Options, rows: &mut Rows) -> Result<(), Stop> {
    let (file, metadata) = open(file)?;
    let columns = metadata.schema().fields().clone();
    let targets = columns
        .iter()
        .map(|field| rows.members.lookup.target(field.name()))
        .collect_vec();
    if targets.iter().all(|target| *target == Target::Undeclared) {
        rows.refuse_strangers(columns.iter().map(|field| field.name().as_str()))?;
    }
    let is_read = |target: &Target| {
        matches!(target, Target::Column(_)) || (rows.rescues() && *target == Target::Undeclared)
    };
    let read = targets.iter().positions(is_read).collect_vec();
    // The Parquet library would drop an interval's months without a word.
    let has_interval = |column: &&FieldRef| {
        let alone = Schema::new([Arc::clone(column)]);
        alone
            .flattened_fields()
            .iter()
            .any(|field| matches!(field.data_type(), DataType::Interval(_)))
    };
    if let Some(column) = read.iter().map(|&index| &columns[index]).find(has_interval) {
        return Err(Problem::Interval(column.name().clone()).into());
    }
    let groups = Groups::of(&metadata, span);
    let mut row = groups.rows_before;
    rows.skip(row);
    let mask = ProjectionMask::roots(metadata.parquet_schema(), read.iter().copied());
    let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
        .with_projection(mask)
        .with_row_groups(groups.indexes)
        .with_batch_size(
            rows.capacity
                .min((BATCH_BYTES / groups.bytes_per_row).max(1) as usize),
        );
    let mut reader = reader.build().map_err(unreadable)?;
    while let Some(batch) = guarded(|| {
        reader
            .next()
            .transpose()
            .map_err(|error| ParquetError::General(error.to_string()))
    })? {
        let (mut arrays, mut issues) = (vec![None; rows.members.columns.len()], Vec::new());
        for (&index, array) in read.iter().zip(batch.columns()) {
            let name = columns[index].name();
            let mut conformer = Conformer {
                options,
                fit: fit(options, name),
                rescues: rows.rescues(),
                issues: Vec::new(),
            };
            match targets[index] {
                Target::Column(member) if arrays[member].is_some() => {
                    return Err(Problem::RepeatedColumn(name.clone()).into());
                }
                Target::Column(member) => {
                    arrays[member] =
                        Some(conformer.conform(array, &rows.members.columns[member].data_type)?)
                }
                _ => conformer.note_undeclared(array)?,
            }
            issues.extend(conformer.issues.into_iter().map(|issue| issue.within(name)));
        }
        rows.push_arrays(arrays, batch.num_rows(), issues)
            .map_err(|stop| stop.shifted(row))?;
        row += batch.num_rows() as u64;
    }
    Ok(())
}

/// The row groups of a span.
struct Groups {
    indexes: Vec<usize>,
    rows_before: u64,
    /// In the group whose rows are largest.
    bytes_per_row: u64,
}

impl Groups {
    fn of(metadata: &ArrowReaderMetadata, span: Span) -> Self {
        let mut groups = Self {
            indexes: Vec::new(),
            rows_before: 0,
            bytes_per_row: 1,
        };
        let mut offset = 0u64;
        for (index, group) in metadata.metadata().row_groups().iter().enumerate() {
            let (size, rows) = (
                group.compressed_size().max(0) as u64,
                group.num_rows().max(0) as u64,
            );
            let middle = offset.saturating_add(size / 2).min(u64::MAX - 1);
            offset = offset.saturating_add(size);
            if span.from.is_some_and(|from| middle < from.offset) {
                groups.rows_before += rows;
            } else if middle < span.until {
                groups.indexes.push(index);
                groups.bytes_per_row = groups
                    .bytes_per_row
                    .max(group.total_byte_size().max(0) as u64 / rows.max(1));
            }
        }
        groups
    }
}

/// The file, unpacked if it was compressed as a whole, and its footer.
fn open(file: &Opened) -> Result<(Opened, ArrowReaderMetadata), Stop> {
    let mut head = Vec::new();
    file.at(0).take(4).read_to_end(&mut head)?;
    let file = match unpack(&head, file)? {
        Some(content) => Opened::spool(content).map_err(unpacking_fault)?,
        None => file.clone(),
    };
    let metadata = guarded(|| {
        // The Arrow schema that some writers embed only brings types that tables do not have.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let stored = ArrowReaderMetadata::load(&file, options.clone())?;
        // As nanoseconds, INT96 would wrap outside the years 1677 to 2262.
        let coercer = Int96Coercer::new(
            stored.parquet_schema(),
            stored.schema(),
            &TimeUnit::Microsecond,
        );
        let schema = coercer
            .with_timezone(Some("UTC".into()))
            .coerce()
            .unwrap_or_else(|| stored.schema().as_ref().clone());
        let schema = Schema::new(schema.fields().iter().map(with_views).collect_vec());
        ArrowReaderMetadata::try_new(
            stored.metadata().clone(),
            options.with_schema(Arc::new(schema)),
        )
    })?;
    Ok((file, metadata))
}

/// Has text decoded straight into views.
fn with_views(field: &FieldRef) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::Utf8 => DataType::Utf8View,
        DataType::Struct(fields) => DataType::Struct(fields.iter().map(with_views).collect()),
        DataType::List(item) => DataType::List(with_views(item)),
        _ => return field.clone(),
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// The Parquet library panics on some kinds of damage.
fn guarded<T>(read: impl FnOnce() -> Result<T, ParquetError>) -> Result<T, Stop> {
    match std::panic::catch_unwind(std::panic::AssertUnwindSafe(read)) {
        Ok(outcome) => outcome.map_err(unreadable),
        Err(_) => Err(Problem::Parquet("its data is damaged".to_owned()).into()),
    }
}

fn unreadable(error: ParquetError) -> Stop {
    let reason = match error {
        ParquetError::External(cause) => match cause.downcast::<std::io::Error>() {
            Ok(cause) if cause.raw_os_error().is_some() => return Stop::Io(*cause),
            Ok(cause) => cause.to_string(),
            Err(cause) => cause.to_string(),
        },
        ParquetError::General(reason) | ParquetError::EOF(reason) => reason,
        other => other.to_string(),
    };
    Problem::Parquet(reason).into()
}
