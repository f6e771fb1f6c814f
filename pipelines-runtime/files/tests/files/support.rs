//! A scratch project folder, and rows as text.

use std::fs;
use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaBuilder, SchemaRef};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::error::Result;
use datafusion::physical_plan::ExecutionPlan;
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::TryStreamExt;
use itertools::Itertools;
use pipelines_files::{FileSource, metadata_field};
use pipelines_spark_sql::type_name;
use tempfile::TempDir;

pub type Options<'a> = &'a [(&'a str, &'a str)];

pub const RESCUE: (&str, &str) = ("rescuedDataColumn", "_rescued_data");
pub const PERMISSIVE: (&str, &str) = ("mode", "PERMISSIVE");

pub struct Project {
    pub folder: TempDir,
    pub path: String,
    pub partitions: usize,
    pub with_metadata: bool,
    /// What earlier runs inferred.
    pub known: Option<SchemaRef>,
}

impl Project {
    pub fn empty() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir(folder.path().join("in")).unwrap();
        Self {
            folder,
            path: "in".to_owned(),
            partitions: 1,
            with_metadata: false,
            known: None,
        }
    }

    /// A project with one file in the folder `in`.
    pub fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        Self::empty().and(name, content)
    }

    pub fn and(self, name: &str, content: impl AsRef<[u8]>) -> Self {
        let path = self.folder.path().join("in").join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
        self
    }

    pub fn knowing(self, schema: &str) -> Self {
        Self {
            known: Some(Arc::new(pipelines_spark_sql::parse_schema(schema).unwrap())),
            ..self
        }
    }

    pub fn source(&self, options: Options) -> Result<FileSource> {
        let options = options
            .iter()
            .map(|(name, value)| (name.to_string(), value.to_string()));
        Ok(FileSource::new(
            self.folder.path(),
            &self.path,
            &options.collect_vec(),
            "UTC",
        )?)
    }

    pub fn plan(
        &self,
        options: Options,
        projection: Option<Vec<usize>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let source = self.source(options)?;
        let listing = source.list()?;
        let schema = source.infer_schema(&listing.root, &listing.files, self.known.as_deref())?;
        let mut schema = SchemaBuilder::from(schema.as_deref().unwrap_or(&Schema::empty()));
        if self.with_metadata {
            schema.push(metadata_field());
        }
        let table = source.provider(&listing.root, listing.files, Arc::new(schema.finish()));
        let config = SessionConfig::new().with_target_partitions(self.partitions);
        let state = SessionContext::new_with_config(config).state();
        block_on(datafusion::catalog::TableProvider::scan(
            &*table,
            &state,
            projection.as_ref(),
            &[],
            None,
        ))
    }

    pub fn batches(&self, options: Options) -> Result<Vec<RecordBatch>> {
        run(&self.plan(options, None)?)
    }

    #[track_caller]
    pub fn rows(&self, options: Options) -> Vec<String> {
        show(
            &self
                .batches(options)
                .unwrap_or_else(|error| panic!("{error}")),
        )
    }

    #[track_caller]
    pub fn columns(&self, options: Options) -> String {
        let schema = self.plan(options, None).unwrap().schema();
        schema
            .fields()
            .iter()
            .map(|field| format!("{} {}", field.name(), type_name(field.data_type())))
            .join(", ")
    }

    #[track_caller]
    pub fn refuses(&self, options: Options, saying: &[&str]) {
        let message = match self.batches(options) {
            Ok(batches) => panic!("it was read as {:?}", show(&batches)),
            Err(error) => error.to_string(),
        };
        for words in saying {
            assert!(message.contains(words), "{words:?} is not in: {message}");
        }
    }
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    tokio::runtime::Builder::new_current_thread()
        .build()
        .unwrap()
        .block_on(future)
}

/// The batches of each partition in turn.
pub fn run(plan: &Arc<dyn ExecutionPlan>) -> Result<Vec<RecordBatch>> {
    let mut batches = Vec::new();
    for partition in 0..plan.properties().partitioning.partition_count() {
        batches.extend(block_on(
            plan.execute(partition, Arc::default())?
                .try_collect::<Vec<_>>(),
        )?);
    }
    Ok(batches)
}

/// Each row's values, with `|` between them.
pub fn show(batches: &[RecordBatch]) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in batches {
        batch
            .columns()
            .iter()
            .for_each(|column| column.to_data().validate_full().unwrap());
        let columns = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap());
        let columns = columns.collect_vec();
        rows.extend(
            (0..batch.num_rows())
                .map(|row| columns.iter().map(|column| column.value(row)).join("|")),
        );
    }
    rows
}

pub fn gzip(content: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(content.as_ref()).unwrap();
    encoder.finish().unwrap()
}
