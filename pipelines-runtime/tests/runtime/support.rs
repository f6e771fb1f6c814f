use std::path::PathBuf;
use std::sync::Arc;

use arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::prelude::DataFrame;
use pipelines_core::{RefreshRequest, Spec};
use pipelines_runtime::{Error, Project, RunOptions, RunReport, Status};
use serde_json::Value;

use crate::faulty_store::{Fault, FaultyStore};

pub fn depth() -> u64 {
    std::env::var("PIPELINES_TEST_DEPTH").map_or(1, |depth| depth.parse().unwrap())
}

pub fn block_on<T: Send + 'static>(test: impl Future<Output = T> + Send + 'static) -> T {
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .enable_all()
        .thread_stack_size(64 << 20)
        .build()
        .unwrap();
    runtime
        .block_on(runtime.spawn(test))
        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()))
}

pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn with_sql(sql: &str) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        folder.write("pipeline.yml", "name: test\n");
        folder.write("transformations/pipeline.sql", sql);
        folder
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.0.path().join(file)
    }

    pub fn write(&self, file: &str, content: &str) {
        std::fs::create_dir_all(self.path(file).parent().unwrap()).unwrap();
        std::fs::write(self.path(file), content).unwrap();
    }

    pub fn write_rows(&self, file: &str, rows: impl IntoIterator<Item = Value>) {
        self.write(
            file,
            &String::from_iter(rows.into_iter().map(|row| format!("{row}\n"))),
        );
    }

    fn spec(&self) -> Spec {
        Spec::load(&self.path("pipeline.yml"), None).unwrap()
    }

    pub fn project(&self) -> Arc<Project> {
        Project::load(self.spec()).unwrap()
    }

    pub fn faulty_project(&self, fault: Fault) -> (Arc<Project>, Arc<FaultyStore>) {
        let mut faulty = None;
        let project = Project::load_with(self.spec(), |services| {
            services.store = faulty
                .insert(Arc::new(FaultyStore::new(services.store.clone(), fault)))
                .clone()
        });
        (project.unwrap(), faulty.unwrap())
    }

    pub async fn run(&self) -> RunReport {
        self.run_some(&RefreshRequest::default()).await
    }

    pub async fn run_some(&self, request: &RefreshRequest) -> RunReport {
        let report = try_run(&self.project(), request, RunOptions::default())
            .await
            .unwrap_or_else(|error| panic!("{error}"));
        let errors: Vec<_> = report
            .datasets
            .iter()
            .filter_map(|dataset| Some(dataset.error.as_ref()?.to_string()))
            .collect();
        assert_eq!(report.status, Status::Succeeded, "{}", errors.join("\n"));
        report
    }
}

pub async fn try_run(
    project: &Arc<Project>,
    request: &RefreshRequest,
    options: RunOptions,
) -> Result<RunReport, Error> {
    project.validate(request).await?.run(options).await
}

/// The rows of a query as a multiset.
pub async fn rows(project: &Arc<Project>, sql: &str) -> Vec<String> {
    let frame = project
        .query(sql)
        .await
        .unwrap_or_else(|error| panic!("{sql}: {error}"));
    rows_of(frame, sql).await
}

pub async fn rows_of(frame: DataFrame, sql: &str) -> Vec<String> {
    let options = FormatOptions::new().with_null("NULL");
    let mut rows = Vec::new();
    for batch in frame
        .collect()
        .await
        .unwrap_or_else(|error| panic!("{sql}: {error}"))
    {
        let columns: Vec<_> = batch
            .columns()
            .iter()
            .map(|column| ArrayFormatter::try_new(column, &options).unwrap())
            .collect();
        rows.extend((0..batch.num_rows()).map(|row| {
            columns
                .iter()
                .map(|column| column.value(row).to_string())
                .collect::<Vec<_>>()
                .join("|")
        }));
    }
    rows.sort();
    rows
}
