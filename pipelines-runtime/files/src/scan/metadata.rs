//! The `_metadata` column: where each row came from.

use std::iter::repeat_n;
use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, StringViewArray, StructArray, TimestampMicrosecondArray};
use arrow::datatypes::{DataType, Field, Fields, Schema, TimeUnit};

use crate::columns::TextBuilder;
use crate::listing::file_name;
use crate::store::SourceFile;

const NAME: &str = "_metadata";

/// The struct that tells each row's file, and its index there.
pub fn metadata_field() -> Field {
    Field::new_struct(NAME, fields(), false)
}

/// The place of [`metadata_field`] in `schema`, if it was added.
pub fn metadata_index(schema: &Schema) -> Option<usize> {
    let last = schema.fields().last()?;
    (last.name() == NAME && *last.data_type() == DataType::Struct(fields()))
        .then(|| schema.fields().len() - 1)
}

/// As `file_path` has it.
pub fn file_url(root: &Path, file: &str) -> String {
    let scheme = if root.is_absolute() { "file://" } else { "" };
    format!("{scheme}{}", root.join(file).display())
}

fn fields() -> Fields {
    let types = [
        ("file_path", DataType::Utf8View),
        ("file_name", DataType::Utf8View),
        ("file_size", DataType::Int64),
        (
            "file_modification_time",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ),
        ("row_index", DataType::Int64),
    ];
    types
        .into_iter()
        .map(|(name, data_type)| Field::new(name, data_type, true))
        .collect()
}

/// The origins of a batch's rows.
#[derive(Default)]
pub struct Origins {
    runs: Vec<Run>,
}

/// Rows that follow one another in one file.
struct Run {
    url: Arc<str>,
    size: i64,
    modified_micros: i64,
    /// The index of the first of them in the file, and in the batch.
    first_index: i64,
    first_row: usize,
}

impl Origins {
    /// The batch's rows from `row` on are those of `file` from `index` on.
    pub fn start_file(&mut self, root: &Path, file: &SourceFile, index: u64, row: usize) {
        let url = file_url(root, &file.path).into();
        let (size, modified_micros) = (file.size as i64, file.modified_micros);
        self.start(Run {
            url,
            size,
            modified_micros,
            first_index: index as i64,
            first_row: row,
        });
    }

    /// `count` records of the file are left out before the batch's `row`.
    pub fn skip(&mut self, count: u64, row: usize) {
        if let Some(run) = self.continued(row, row) {
            self.start(Run {
                first_index: run.first_index + count as i64,
                ..run
            });
        }
    }

    /// The column for a batch of `rows`. The next batch goes on in the same file.
    pub fn finish(&mut self, rows: usize) -> ArrayRef {
        let next = self.continued(rows, 0);
        let runs = std::mem::replace(&mut self.runs, Vec::from_iter(next));
        let ends = runs.iter().skip(1).map(|run| run.first_row).chain([rows]);
        let (mut paths, mut names) = (TextBuilder::default(), TextBuilder::default());
        let [mut sizes, mut times, mut indexes] = [(); 3].map(|()| Vec::with_capacity(rows));
        for (run, end) in runs.iter().zip(ends) {
            let count = end - run.first_row;
            paths.push_repeated(&run.url, count);
            names.push_repeated(file_name(&run.url), count);
            sizes.extend(repeat_n(run.size, count));
            times.extend(repeat_n(run.modified_micros, count));
            indexes.extend(run.first_index..run.first_index + count as i64);
        }
        let text = |mut builder: TextBuilder| Arc::<StringViewArray>::new(builder.finish(None));
        let columns: Vec<ArrayRef> = vec![
            text(paths),
            text(names),
            Arc::new(Int64Array::from(sizes)),
            Arc::new(TimestampMicrosecondArray::from(times).with_timezone("UTC")),
            Arc::new(Int64Array::from(indexes)),
        ];
        Arc::new(StructArray::new(fields(), columns, None))
    }

    fn start(&mut self, run: Run) {
        self.runs.pop_if(|empty| empty.first_row == run.first_row);
        self.runs.push(run);
    }

    /// The rest of the last run from `row` on, placed at `first_row`.
    fn continued(&self, row: usize, first_row: usize) -> Option<Run> {
        let run = self.runs.last()?;
        let first_index = run.first_index + (row - run.first_row) as i64;
        Some(Run {
            url: run.url.clone(),
            first_index,
            first_row,
            ..*run
        })
    }
}
