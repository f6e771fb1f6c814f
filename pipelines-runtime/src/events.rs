//! The event log: a file of JSON lines for each run or repair, which `event_log()` reads.

use std::sync::Arc;

use arrow::datatypes::Schema;
use bytes::Bytes;
use chrono::{DateTime, Utc};
use datafusion::catalog::TableProvider;
use datafusion::datasource::MemTable;
use futures::{Stream, StreamExt, TryStreamExt};
use object_store::ObjectStoreExt;
use pipelines_core::Diagnostic;
use pipelines_lakehouse::LakehouseError;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::Project;
use crate::error::{Error, Result};
use crate::refresh::ExpectationCount;
use crate::repair::Repair;
use crate::run::{DatasetReport, RunReport, Status};

const FOLDER: &str = ".events";
const COLUMNS: &str = "timestamp TIMESTAMP, pipeline STRING, run_id STRING, event STRING, dataset STRING, \
    status STRING, refresh STRING, reason STRING, rows_written BIGINT, rows_deleted BIGINT, rows_quarantined BIGINT, \
    started_at TIMESTAMP, duration_ms BIGINT, misfits BIGINT, \
    expectations ARRAY<STRUCT<name: STRING, action: STRING, passed: BIGINT, failed: BIGINT, `view`: STRING>>, \
    unmatched ARRAY<STRUCT<`table`: STRING, `rows`: BIGINT>>, error STRING";

pub(crate) fn of_repair(dataset: impl ToString, repair: &Repair) -> Value {
    json!({"event": repair.kind, "dataset": dataset.to_string(), "status": "succeeded", "reason": repair.subject})
}

/// One for each of its repairs, and one for itself.
pub(crate) fn of_refresh(project: &Project, dataset: &DatasetReport) -> Vec<Value> {
    let mut event = json!(dataset);
    event["timestamp"] = json!(project.now());
    event["event"] = "refresh".into();
    event["dataset"] = dataset.name.clone().into();
    // The lines after the first show rows, which must not outlive their tables here.
    let error = dataset.error.as_ref();
    event["error"] = error.and_then(|error| error.message.lines().next()).into();
    let repairs = dataset.tally.repairs.iter();
    repairs
        .map(|repair| of_repair(&dataset.name, repair))
        .chain([event])
        .collect()
}

pub(crate) fn of_run(report: &RunReport) -> Value {
    let rows_written: u64 = report
        .datasets
        .iter()
        .map(|dataset| dataset.tally.rows_written)
        .sum();
    json!({"event": "run", "status": report.status, "rows_written": rows_written, "started_at": report.started_at, "duration_ms": report.duration_ms})
}

pub(crate) async fn record(project: &Project, events: Vec<Value>) -> Result<()> {
    let (warehouse, now) = (&project.tables.warehouse, project.now());
    let mut lines = String::new();
    for mut event in events {
        if event["timestamp"].is_null() {
            event["timestamp"] = json!(now);
        }
        event["pipeline"] = project.spec.name.clone().into();
        event["run_id"] = project.run_id.clone().into();
        lines += &format!("{event}\n");
    }
    let file = warehouse.side_path(FOLDER).join(format!(
        "{}-{}.jsonl",
        now.format("%Y%m%dT%H%M%S%.6f"),
        project.run_id
    ));
    warehouse
        .services
        .store
        .put(&file, lines.into())
        .await
        .map_err(LakehouseError::from)?;
    Ok(())
}

/// The content of each file of the log, the newest first.
async fn files(project: &Project) -> Result<impl Stream<Item = Result<Bytes>>> {
    let (warehouse, store) = (
        &project.tables.warehouse,
        &project.tables.warehouse.services.store,
    );
    let listed = store
        .list(Some(&warehouse.side_path(FOLDER)))
        .map_ok(|file| file.location)
        .try_collect();
    let mut files: Vec<_> = listed.await.map_err(LakehouseError::from)?;
    files.retain(|file: &object_store::path::Path| file.extension() == Some("jsonl"));
    files.sort_by(|a, b| b.cmp(a));
    let contents = futures::stream::iter(files)
        .map(move |file| async move { store.get(&file).await?.bytes().await });
    Ok(contents
        .buffered(16)
        .map_err(|error| LakehouseError::from(error).into()))
}

/// A line of the log.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct Event {
    pub timestamp: DateTime<Utc>,
    pub started_at: Option<DateTime<Utc>>,
    pipeline: String,
    pub run_id: String,
    pub event: String,
    pub dataset: Option<String>,
    pub status: Option<Status>,
    pub refresh: Option<String>,
    pub reason: String,
    pub rows_written: u64,
    pub duration_ms: u64,
    pub expectations: Vec<ExpectationCount>,
    pub error: Option<String>,
}

impl Project {
    /// This pipeline's events in its last `runs` runs and repairs, the oldest first.
    pub async fn recent_events(&self, runs: usize) -> Result<Vec<Event>, Error> {
        let (mut files, mut found) = (files(self).await?.boxed(), Vec::new());
        while found.len() < runs
            && let Some(content) = files.try_next().await?
        {
            let events = serde_json::Deserializer::from_slice(&content)
                .into_iter::<Event>()
                .collect::<Result<Vec<_>, _>>();
            let events = events.map_err(|error| {
                Error::failed(Diagnostic::new(format!(
                    "cannot read the event log: {error}"
                )))
            })?;
            found.extend(
                events
                    .first()
                    .is_some_and(|event| event.pipeline == self.spec.name)
                    .then_some(events),
            );
        }
        Ok(found.into_iter().rev().flatten().collect())
    }
}

/// The events of every pipeline in the warehouse, the oldest first.
pub(crate) async fn read(project: &Project) -> Result<Arc<dyn TableProvider>> {
    let mut contents: Vec<_> = files(project).await?.boxed().try_collect().await?;
    contents.reverse();
    let schema: Arc<Schema> = pipelines_spark_sql::parse_schema(COLUMNS)?.into();
    let reader = arrow::json::ReaderBuilder::new(schema.clone())
        .build(std::io::Cursor::new(contents.concat()))?;
    Ok(Arc::new(MemTable::try_new(
        schema,
        vec![reader.collect::<Result<_, _>>()?],
    )?))
}
