//! The rows that a test gives. Those of each input are files in a folder, so they arrive as real ones do.

use std::fs;
use std::path::{Path, PathBuf};

use arrow::datatypes::SchemaRef;
use itertools::Itertools;
use pipelines_core::{DatasetName, Diagnostic, Rows, split_name};

use crate::Project;
use crate::error::{Fault, Result};

#[derive(Clone, Debug)]
pub(crate) struct Fixture {
    /// A table, a path or a topic, as the test wrote it.
    pub input: String,
    pub folder: PathBuf,
    /// That of its files, if their names tell it.
    pub format: Option<&'static str>,
    /// As the test or the definitions give them.
    pub columns: Option<SchemaRef>,
    files: usize,
}

impl Fixture {
    pub fn new(input: &str, folder: PathBuf) -> Self {
        Self {
            input: input.to_owned(),
            folder,
            format: None,
            columns: None,
            files: 0,
        }
    }

    /// A file's path starts at `base`.
    pub fn add(&mut self, rows: &Rows, base: &Path) -> Result<()> {
        let (name, content, schema) = match rows {
            Rows::Text(text) => as_file(text, &None),
            Rows::Typed { rows, schema } => as_file(rows, schema),
            Rows::File { file, schema } => {
                let unreadable = |error| {
                    Fault::data(Diagnostic::new(format!(
                        "cannot read {}: {error}",
                        base.join(file).display()
                    )))
                };
                let name = file
                    .file_name()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into_owned();
                (name, fs::read(base.join(file)).map_err(unreadable)?, schema)
            }
        };
        if let Some(schema) = schema {
            let columns = pipelines_spark_sql::parse_schema(schema)
                .map_err(|error| Fault::planning(&error, None))?;
            self.columns = Some(columns.into());
        }
        let mut formats = ["csv", "json", "parquet"].into_iter();
        self.format = formats.find(|format| name.to_lowercase().contains(&format!(".{format}")));
        self.files += 1;
        let file = self.folder.join(format!("{:03}-{name}", self.files));
        let written = fs::create_dir_all(&self.folder).and_then(|()| fs::write(&file, content));
        written.map_err(|error| {
            Fault::data(Diagnostic::new(format!(
                "cannot write {}: {error}",
                file.display()
            )))
        })
    }

    pub fn is_of(&self, input: &str) -> bool {
        let plain = |input: &str| PathBuf::from(input.trim_start_matches("./").to_lowercase());
        plain(&self.input) == plain(input)
    }

    pub fn table_name(&self, project: &Project) -> Option<DatasetName> {
        project
            .pipeline
            .qualify(&split_name(&self.input), &project.spec.namespace)
            .ok()
    }
}

/// Text in source code is indented.
fn as_file<'a>(text: &str, schema: &'a Option<String>) -> (String, Vec<u8>, &'a Option<String>) {
    let text = text.trim_start().lines().map(str::trim_start).join("\n");
    let name = if text.starts_with(['{', '[']) {
        "rows.json"
    } else {
        "rows.csv"
    };
    (name.to_owned(), text.into_bytes(), schema)
}

#[derive(Clone, Debug)]
pub(crate) struct Fixtures {
    pub given: Vec<Fixture>,
    /// Set while the definitions are only asked for their columns. It stands in for files that are not given.
    pub empty_folder: Option<PathBuf>,
}

impl Fixtures {
    pub fn of_table(&self, name: &DatasetName, project: &Project) -> Option<&Fixture> {
        self.given
            .iter()
            .find(|fixture| fixture.table_name(project).as_ref() == Some(name))
    }

    pub fn of_source(&self, path: &str) -> Option<&Fixture> {
        self.given.iter().find(|fixture| fixture.is_of(path))
    }

    pub fn lacking(&self, input: impl std::fmt::Display) -> Fault {
        let mut message = format!("the test gives no rows for `{input}`");
        if !self.given.is_empty() {
            let given = self
                .given
                .iter()
                .map(|fixture| format!("`{}`", fixture.input));
            message += &format!(", only for {}", given.format(", "));
        }
        let hint =
            "a test reads nothing else, so give it rows, or give them to a dataset that reads it";
        Fault::data(Diagnostic::new(message).hint(hint))
    }
}
