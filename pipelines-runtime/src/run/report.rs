//! What a run did, as `run --json` prints it.

use std::fmt;

use chrono::{DateTime, Utc};
use pipelines_core::Diagnostic;
use serde::{Deserialize, Serialize, Serializer};

use crate::refresh::Tally;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    Succeeded,
    Failed,
    Skipped,
}

/// From the least work to the most.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RefreshKind {
    Unchanged,
    Append,
    Incremental,
    Full,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl fmt::Display for RefreshKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

#[derive(Clone, Debug, Serialize)]
pub struct DatasetReport {
    pub name: String,
    pub status: Status,
    /// `None` when the table was left as it was by a failure.
    pub refresh: Option<RefreshKind>,
    pub reason: String,
    /// `None` if its turn never came.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub started_at: Option<DateTime<Utc>>,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub tally: Tally,
    #[serde(skip_serializing_if = "Option::is_none", serialize_with = "as_text")]
    pub error: Option<Diagnostic>,
    #[serde(skip)]
    pub(super) may_pass: bool,
}

impl DatasetReport {
    pub(super) fn new(name: impl ToString, status: Status, reason: impl Into<String>) -> Self {
        Self {
            name: name.to_string(),
            status,
            refresh: None,
            reason: reason.into(),
            started_at: None,
            duration_ms: 0,
            tally: Tally::default(),
            error: None,
            may_pass: false,
        }
    }

    /// Adds the counts of a later refresh, and takes its status.
    pub(super) fn add(&mut self, later: Self) {
        if later.refresh != Some(RefreshKind::Unchanged) || self.status != Status::Succeeded {
            (self.refresh, self.reason) = (later.refresh.or(self.refresh), later.reason);
        }
        (self.status, self.error) = (later.status, later.error);
        self.duration_ms += later.duration_ms;
        self.tally.add(later.tally);
    }
}

fn as_text<S: Serializer>(error: &Option<Diagnostic>, serializer: S) -> Result<S::Ok, S::Error> {
    error
        .as_ref()
        .map(Diagnostic::to_string)
        .serialize(serializer)
}

#[derive(Clone, Debug, Serialize)]
pub struct RunReport {
    pub run_id: String,
    pub status: Status,
    pub started_at: DateTime<Utc>,
    pub duration_ms: u64,
    /// The tables that were selected, each after its inputs.
    pub datasets: Vec<DatasetReport>,
    /// Tables of this pipeline that no definition has any more.
    pub removed: Vec<String>,
    pub interrupted: bool,
}
