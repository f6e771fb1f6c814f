//! Finds the snapshot that `VERSION AS OF` or `TIMESTAMP AS OF` means.

use arrow::array::AsArray;
use arrow::datatypes::TimestampMicrosecondType;
use chrono::DateTime;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use pipelines_core::Diagnostic;
use pipelines_spark_sql::{AsOf, Query};

use crate::error::{Fault, Result};
use crate::tables::Stored;

pub(crate) async fn snapshot_at(
    stored: &Stored,
    point: &AsOf,
    session: &SessionState,
) -> Result<i64> {
    let missing = |what: String| {
        let diagnostic = Diagnostic::new(format!("`{}` has no snapshot {what}", stored.name));
        Fault::data(diagnostic.hint(format!(
            "`pipelines history {}` lists those that are kept",
            stored.name
        )))
    };
    match point {
        AsOf::Version(id) => stored
            .table
            .as_of(*id)?
            .map(|_| *id)
            .ok_or_else(|| missing(id.to_string())),
        AsOf::Timestamp(expression) => {
            let plan = Query::parse(&format!("SELECT CAST(({expression}) AS TIMESTAMP)"))
                .and_then(|query| query.plan(session, Vec::new()));
            let batches = DataFrame::new(
                session.clone(),
                plan.map_err(|error| Fault::planning(&error, None))?,
            )
            .collect()
            .await?;
            let micros = batches
                .iter()
                .flat_map(|batch| batch.column(0).as_primitive::<TimestampMicrosecondType>())
                .flatten()
                .next();
            let time = micros
                .and_then(DateTime::from_timestamp_micros)
                .ok_or_else(|| missing("at NULL".to_owned()))?;
            let snapshot = stored
                .table
                .history()
                .find(|snapshot| snapshot.committed_at <= time);
            snapshot
                .map(|snapshot| snapshot.id)
                .ok_or_else(|| missing(format!("from {time} or earlier")))
        }
    }
}
