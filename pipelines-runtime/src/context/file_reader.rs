//! The builder behind `read_files` and `stream_files`.

use datafusion::error::Result;
use datafusion::prelude::DataFrame;
use futures::future::BoxFuture;
use pipelines_core::Location;

use super::Context;

/// What a source's files hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// With a header, unless an option says otherwise.
    Csv,
    /// Objects, one after another or in an array.
    Json,
    /// Columns are matched by name.
    Parquet,
    /// A row for each line, in the column `value`.
    Text,
}

/// A read of files that is being set up. It ends with [`Self::load`].
#[must_use]
pub struct FileReader<'a> {
    context: &'a Context,
    path: String,
    streaming: bool,
    options: Vec<(String, String)>,
    with_metadata: bool,
    at: Location,
}

impl<'a> FileReader<'a> {
    pub(super) fn new(context: &'a Context, path: &str, streaming: bool, at: Location) -> Self {
        Self {
            context,
            path: path.to_owned(),
            streaming,
            options: Vec::new(),
            with_metadata: false,
            at,
        }
    }

    /// Without it, each file's name tells.
    pub fn format(self, format: Format) -> Self {
        self.option("format", &format!("{format:?}").to_lowercase())
    }

    /// The columns to read, as in `id BIGINT, name STRING`. Without them they are inferred.
    pub fn schema(self, columns: &str) -> Self {
        self.option("schema", columns)
    }

    /// Any option that `read_files` takes in SQL.
    pub fn option(mut self, key: &str, value: &str) -> Self {
        self.options
            .retain(|(other, _)| !other.eq_ignore_ascii_case(key));
        self.options.push((key.to_owned(), value.to_owned()));
        self
    }

    /// Adds the struct `_metadata`, with `file_path`, `file_name`, `file_size`,
    /// `file_modification_time` and `row_index`.
    pub fn with_metadata(self) -> Self {
        Self {
            with_metadata: true,
            ..self
        }
    }

    /// The rows of the files.
    pub fn load(self) -> BoxFuture<'a, Result<DataFrame>> {
        let Self {
            context,
            path,
            streaming,
            options,
            with_metadata,
            at,
        } = self;
        context.frame(at, async move {
            context
                .read_file_source(&path, &options, streaming, with_metadata)
                .await
        })
    }
}
