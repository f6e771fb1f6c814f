//! Datasets and the flows that write them. `Q` is whatever stands for a flow's query.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Check, Expectation};
use crate::{Conf, DatasetName, Diagnostic, FlowMode, Location, Namespace, PartitionField};

/// A piece of SQL, and where it starts.
#[derive(Clone, Debug)]
pub struct Sql {
    pub text: String,
    pub location: Location,
}

impl Sql {
    /// This inside other SQL, with its own part still where it was in its file.
    pub(crate) fn prefixed(mut self, before: &str, after: &str) -> Self {
        self.location.column = self.location.column.saturating_sub(before.len()).max(1);
        Self {
            text: format!("{before}{}{after}", self.text),
            ..self
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DatasetKind {
    MaterializedView,
    StreamingTable,
    /// Not stored: its query becomes part of each query that reads it.
    View,
    /// Its rows are sent to Kafka. Its table holds only the progress of its flows.
    Sink,
}

impl fmt::Display for DatasetKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MaterializedView => "materialized view",
            Self::StreamingTable => "streaming table",
            Self::View => "view",
            Self::Sink => "sink",
        })
    }
}

/// How a materialized view follows its inputs.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum RefreshPolicy {
    /// From the change when that is cheaper.
    #[default]
    Auto,
    /// From the change whenever it can.
    Incremental,
    /// As `Incremental`, and a query that cannot is an error.
    IncrementalStrict,
    Full,
}

impl RefreshPolicy {
    pub fn parse(text: &str) -> Result<Self, Diagnostic> {
        match text
            .to_lowercase()
            .split([' ', '_', '\n', '\r', '\t'])
            .filter(|word| !word.is_empty())
            .collect::<Vec<_>>()[..]
        {
            ["auto"] => Ok(Self::Auto),
            ["incremental"] => Ok(Self::Incremental),
            ["incremental", "strict"] => Ok(Self::IncrementalStrict),
            ["full"] => Ok(Self::Full),
            _ => Err(Diagnostic::new(format!("unknown refresh policy `{text}`"))
                .hint("use AUTO, INCREMENTAL, INCREMENTAL STRICT or FULL")),
        }
    }
}

/// How a dataset's table is described and laid out.
#[derive(Clone, Debug, Default)]
pub struct TableOptions {
    pub comment: Option<String>,
    /// The declared columns, as in `id BIGINT, name STRING`.
    pub schema: Option<Sql>,
    pub partition_by: Vec<PartitionField>,
    pub cluster_by: Vec<String>,
    pub properties: BTreeMap<String, String>,
    /// Stored, but not readable by other pipelines.
    pub private: bool,
    pub refresh_policy: RefreshPolicy,
    /// Where a sink sends its rows.
    pub sink: Vec<(String, String)>,
    pub checks: Vec<Check>,
    /// The table whose rows and progress it takes over.
    pub renamed_from: Option<DatasetName>,
}

impl TableOptions {
    /// The property that, when false, protects a table from every full refresh.
    pub const RESET_ALLOWED: &str = "pipelines.reset.allowed";

    pub fn allows_reset(&self) -> bool {
        self.properties
            .get(Self::RESET_ALLOWED)
            .is_none_or(|value| value.eq_ignore_ascii_case("true"))
    }
}

#[derive(Clone, Debug)]
pub struct Dataset<Q> {
    pub name: DatasetName,
    pub kind: DatasetKind,
    pub options: TableOptions,
    pub expectations: Vec<Expectation>,
    pub flows: Vec<Flow<Q>>,
    pub location: Location,
}

impl<Q> Dataset<Q> {
    pub fn is_stored(&self) -> bool {
        self.kind != DatasetKind::View
    }
}

#[derive(Clone, Debug)]
pub struct Flow<Q> {
    /// A dataset's own query is a flow with the dataset's name.
    pub name: String,
    pub mode: FlowMode,
    /// A batch query that runs one time, and again after a full refresh.
    pub once: bool,
    pub query: Q,
    /// The flow whose progress it takes over.
    pub renamed_from: Option<String>,
    /// Rules for this flow's rows, beside those of its target.
    pub expectations: Vec<Expectation>,
    pub namespace: Namespace,
    pub conf: Arc<Conf>,
    pub location: Location,
}

/// The columns that the pipeline counts on in a table that it only reads.
#[derive(Clone, Debug)]
pub struct ExternalTable {
    pub name: DatasetName,
    pub columns: Sql,
}

/// Definitions as they were found, before flows are matched with their targets.
#[derive(Debug)]
pub struct Declarations<Q> {
    pub datasets: Vec<Dataset<Q>>,
    pub flows: Vec<(DatasetName, Flow<Q>)>,
    pub externals: Vec<ExternalTable>,
    /// Each statement or function as it was written, by where it starts.
    pub texts: BTreeMap<Location, String>,
    /// Datasets whose definitions have errors. Reading one of them is no further error.
    pub broken: Vec<DatasetName>,
}

impl<Q> Default for Declarations<Q> {
    fn default() -> Self {
        Self {
            datasets: Vec::new(),
            flows: Vec::new(),
            externals: Vec::new(),
            texts: BTreeMap::new(),
            broken: Vec::new(),
        }
    }
}
