//! What a table has taken in. Every snapshot points to one of these files, so progress commits with
//! the rows. These types are a stored format, which docs/storage.md describes.

mod ledger;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
pub(crate) use ledger::{FileRecord, Ledger, Records};
use pipelines_core::{DatasetKind, DatasetName, Diagnostic};
use pipelines_kafka::Topics;
use pipelines_lakehouse::{StagedVersion, Table, TableChange};
use serde::{Deserialize, Serialize};
use uuid::Uuid;

use crate::error::{Fault, Result};
use crate::tables::{Stored, property};

const SUMMARY_KEY: &str = "pipelines.progress";
const FORMAT: u32 = 1;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Progress {
    format: u32,
    /// Raised by each full refresh and restore. A stream cannot go on from one epoch into the next.
    pub epoch: u64,
    /// The last epoch that began by giving up rows.
    pub lossy_epoch: u64,
    pub kind: Option<DatasetKind>,
    /// The settings that the CDC state was built under.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub cdc: Option<String>,
    /// How many rows `delete` has taken out, which a full refresh could bring back.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub deleted_rows: u64,
    /// The checks that the table is known to pass.
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub checks: BTreeSet<String>,
    /// The version that each companion is at, once this snapshot is the table's.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub companions: BTreeMap<String, StagedVersion>,
    /// By the flow's name in lower case. Flows that are no longer defined stay.
    pub flows: BTreeMap<String, FlowProgress>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct FlowProgress {
    /// Of the definition that a batch query last ran with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fingerprint: Option<String>,
    /// The same, of a view's optimized plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub optimized: Option<String>,
    /// The layout of a view's stages, while they are up to date.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stages: Option<String>,
    /// Set for a batch flow that changes a streaming table each time it runs.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reruns: Option<Reruns>,
    /// The snapshots that a batch query named with `AS OF`, by their table.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub versions: BTreeMap<String, BTreeSet<i64>>,
    /// The files that were taken in, by their source's root.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub ledgers: BTreeMap<String, Ledger>,
    /// The files that are passed over while they have this content, by their path from their root.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub skipped: Records,
    /// How far each table has been streamed.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub streams: BTreeMap<String, Position>,
    /// The offsets that were taken in. `None` until Kafka is first read, even for no topic.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub topics: Option<Topics>,
    /// The tables that a batch query last read.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub tables: BTreeMap<String, Position>,
    /// A digest of the files or offsets that a batch query last read, by how they were named.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub listings: BTreeMap<String, String>,
    /// Inferred columns, as Arrow IPC in base64, by the path as it was written.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub columns: BTreeMap<String, String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reruns {
    /// The condition that the last run replaced by, if it means the same rows each time.
    pub range: Option<String>,
    /// Whether the table holds rows of more than the last run.
    pub is_accumulated: bool,
}

/// One state of another table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Position {
    pub uuid: Uuid,
    pub epoch: u64,
    pub snapshot: Option<i64>,
    /// The flow no longer reads that table, which need not keep snapshots for it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_idle: bool,
}

impl Position {
    pub fn of(stored: &Stored) -> Self {
        Self {
            uuid: stored.table.uuid(),
            epoch: stored.progress.epoch,
            snapshot: stored.table.snapshot_id(),
            is_idle: false,
        }
    }

    /// Whether `stored` is known to have the same rows as it had here.
    pub fn has_same_rows(&self, stored: &Stored) -> bool {
        let table = &stored.table;
        self.uuid == table.uuid()
            && self.snapshot.map_or(table.snapshot_id().is_none(), |id| {
                // Another engine can give a name to another column, with no new snapshot.
                table.is_unchanged_since(id)
                    && (stored.owner().is_some() || table.with_rows_of(id).is_some())
            })
    }
}

fn is_zero(count: &u64) -> bool {
    *count == 0
}

#[derive(Deserialize)]
struct Header {
    format: u32,
}

impl Progress {
    /// The newest snapshot that a pipeline made, and its progress file. Other engines' snapshots
    /// have none.
    pub fn newest_file(table: &Table) -> Option<(i64, &str)> {
        Self::history(table).next()
    }

    /// Each snapshot that has progress, the newest first, with its file.
    pub fn history(table: &Table) -> impl Iterator<Item = (i64, &str)> {
        table.summary_history(SUMMARY_KEY)
    }

    pub fn files_in_history(table: &Table) -> impl Iterator<Item = &str> {
        Self::history(table).map(|(_, file)| file)
    }

    pub async fn read(table: &Table, name: &DatasetName) -> Result<Self> {
        let Some((_, file)) = Self::newest_file(table) else {
            return Ok(Self::default());
        };
        let document: serde_json::Value = table.read_attachment(file).await?;
        let unreadable = |cause| {
            Fault::data(Diagnostic::new(format!(
                "cannot read the progress of `{name}` in {file}: {cause}"
            )))
        };
        if Header::deserialize(&document).map_err(unreadable)?.format > FORMAT {
            let diagnostic = Diagnostic::new(format!(
                "`{name}` was written by a newer version of pipelines"
            ));
            return Err(Fault::data(diagnostic.hint("upgrade this one")));
        }
        Self::deserialize(document).map_err(unreadable)
    }

    /// True of a pipeline's table when another engine has expired every snapshot with progress.
    pub fn is_lost(table: &Table) -> bool {
        table.property(property::OWNER).is_some()
            && table.exists()
            && Self::newest_file(table).is_none()
    }

    pub fn flow(&self, name: &str) -> Option<&FlowProgress> {
        self.flows.get(&name.to_lowercase())
    }

    /// What a full refresh starts from: nothing has been read, but skipped files stay so.
    pub fn restarted(&self) -> Self {
        let restart = |(name, flow): (&String, &FlowProgress)| {
            let skipped = flow.skipped.clone();
            (
                name.clone(),
                FlowProgress {
                    skipped,
                    ..FlowProgress::default()
                },
            )
        };
        Self {
            flows: self.flows.iter().map(restart).collect(),
            ..Self::default()
        }
    }

    /// Makes this part of `change`, and returns the name of its file.
    pub fn attach(&mut self, change: &mut TableChange) -> String {
        self.format = FORMAT;
        let file = change.table().new_attachment_name("progress");
        change.summary.insert(SUMMARY_KEY.to_owned(), file.clone());
        change.attachments.push((file.clone(), to_json(self)));
        file
    }
}

pub(crate) fn to_json(value: &impl Serialize) -> Bytes {
    serde_json::to_vec(value)
        .expect("maps with text for keys are always valid JSON")
        .into()
}
