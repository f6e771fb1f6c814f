//! `history`.

use chrono::{DateTime, Utc};
use serde::Serialize;

use crate::Project;
use crate::error::Error;
use crate::transaction::RUN_ID_KEY;

pub(super) const RESTORED_KEY: &str = "pipelines.restored-snapshot-id";

/// One snapshot of a table.
#[derive(Clone, Debug, Serialize)]
pub struct HistoryEntry {
    /// The snapshot's id, as `VERSION AS OF` takes it.
    pub version: i64,
    pub committed_at: DateTime<Utc>,
    /// `append`, `overwrite`, `delete`, `compact` or `restore`.
    pub operation: String,
    /// How many the table had afterwards.
    pub rows: u64,
    pub run_id: Option<String>,
}

impl Project {
    /// The newest first.
    pub async fn history(&self, table: &str) -> Result<Vec<HistoryEntry>, Error> {
        let stored = self.existing_table(table).await?;
        let entries = stored.table.history().map(|snapshot| HistoryEntry {
            version: snapshot.id,
            committed_at: snapshot.committed_at,
            operation: match snapshot.operation {
                _ if snapshot.summary.contains_key(RESTORED_KEY) => "restore",
                _ if snapshot
                    .summary
                    .contains_key(crate::transaction::PASSED_BY_STREAMS_KEY) =>
                {
                    "delete"
                }
                "replace" => "compact",
                other => other,
            }
            .to_owned(),
            rows: snapshot.rows,
            run_id: snapshot.summary.get(RUN_ID_KEY).cloned(),
        });
        Ok(entries.collect())
    }
}
