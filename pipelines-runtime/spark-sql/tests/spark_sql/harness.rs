//! Runs SQL over the fixture tables.

use std::collections::HashMap;
use std::path::PathBuf;

use arrow::array::AsArray;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, LogicalPlan};
use datafusion::prelude::DataFrame;
use pipelines_core::Spec;
use pipelines_runtime::Project;
use pipelines_spark_sql::{Query, Target, cast, parse_type};

pub type Rows = Vec<Vec<Option<String>>>;

pub fn path(relative: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).join(relative)
}

pub fn session(time_zone: &str) -> SessionState {
    let folder = tempfile::tempdir().unwrap();
    let spec = folder.path().join("pipeline.yml");
    let text = format!("name: test\nconfiguration:\n  spark.sql.session.timeZone: {time_zone:?}\n");
    std::fs::write(&spec, text).unwrap();
    let project = Project::load(Spec::load(&spec, None).unwrap()).unwrap();
    project.session().unwrap()
}

/// Runs `test` with the stack that the product gives its threads.
pub fn run<F: Future>(test: impl FnOnce() -> F + Send + 'static) {
    let block = || {
        drop(
            tokio::runtime::Builder::new_current_thread()
                .build()
                .unwrap()
                .block_on(test()),
        )
    };
    std::thread::Builder::new()
        .stack_size(64 << 20)
        .spawn(block)
        .unwrap()
        .join()
        .unwrap();
}

/// Plans `sql`. The tables that it may read are the queries in `tables.sql`.
pub fn plan(state: &SessionState, sql: &str) -> Result<LogicalPlan> {
    static TABLES: std::sync::LazyLock<HashMap<String, String>> = std::sync::LazyLock::new(|| {
        let text = std::fs::read_to_string(path("tests/answers/tables.sql")).unwrap();
        let views = text
            .split("CREATE TEMPORARY VIEW ")
            .filter_map(|view| view.split_once(" AS"));
        views
            .map(|(name, query)| (name.to_owned(), query.to_owned()))
            .collect()
    });
    let query = Query::parse(sql)?;
    let inputs = query
        .relations()
        .iter()
        .map(|relation| match &relation.target {
            Target::Table(name) if let Some(table) = TABLES.get(&name.join(".").to_lowercase()) => {
                plan(state, table)
            }
            other => datafusion::common::plan_err!("there is no {other:?}"),
        });
    query.plan(state, inputs.collect::<Result<_>>()?)
}

/// The rows, with each value cast to a string.
pub async fn texts(frame: DataFrame) -> Result<Rows> {
    let string = parse_type("STRING")?;
    let columns = frame.schema().columns().into_iter().enumerate();
    let as_text: Vec<_> = columns
        .map(|(index, column)| cast(Expr::Column(column), &string).alias(format!("#{index}")))
        .collect();
    let mut rows = Vec::new();
    for batch in frame.select(as_text)?.collect().await? {
        let value = |row, column: &arrow::array::ArrayRef| {
            column
                .as_string_view()
                .iter()
                .nth(row)
                .flatten()
                .map(str::to_owned)
        };
        rows.extend((0..batch.num_rows()).map(|row| {
            batch
                .columns()
                .iter()
                .map(|column| value(row, column))
                .collect()
        }));
    }
    Ok(rows)
}

/// The rows as lines, with `|` between values.
pub async fn table(frame: DataFrame) -> String {
    let line = |row: Vec<Option<String>>| {
        row.into_iter()
            .map(|value| value.unwrap_or("NULL".into()))
            .collect::<Vec<_>>()
            .join("|")
    };
    texts(frame)
        .await
        .unwrap()
        .into_iter()
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}
