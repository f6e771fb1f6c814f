//! Datasets and the flows that write them. `Q` is whatever stands for a flow's query.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use crate::{Conf, DatasetName, Location, Namespace, PartitionField};

/// A piece of SQL, and where it starts.
#[derive(Clone, Debug)]
pub struct Sql {
    pub text: String,
    pub location: Location,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DatasetKind {
    MaterializedView,
    StreamingTable,
    /// Not stored: its query becomes part of each query that reads it.
    View,
}

impl fmt::Display for DatasetKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::MaterializedView => "materialized view",
            Self::StreamingTable => "streaming table",
            Self::View => "view",
        })
    }
}

/// What happens to a row that fails an expectation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Action {
    Warn,
    Drop,
    Fail,
}

impl fmt::Display for Action {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

/// A quality rule. A row passes only when the condition is TRUE.
#[derive(Clone, Debug)]
pub struct Expectation {
    pub name: String,
    pub condition: Sql,
    pub action: Action,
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
}

impl TableOptions {
    /// The property that, when false, protects a table from every full refresh.
    pub const RESET_ALLOWED: &str = "pipelines.reset.allowed";

    pub fn allows_reset(&self) -> bool {
        self.properties.get(Self::RESET_ALLOWED).is_none_or(|value| value.eq_ignore_ascii_case("true"))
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FlowMode {
    /// The dataset equals the query.
    Complete,
    /// Adds the rows that are new in the query's streams.
    Append,
    /// Adds the rows of a batch query one time, and again after a full refresh.
    AppendOnce,
}

impl FlowMode {
    /// The mode of the query that a dataset is declared with.
    pub fn of(kind: DatasetKind) -> Self {
        match kind {
            DatasetKind::StreamingTable => Self::Append,
            DatasetKind::MaterializedView | DatasetKind::View => Self::Complete,
        }
    }
}

#[derive(Clone, Debug)]
pub struct Flow<Q> {
    /// A dataset's own query is a flow with the dataset's name.
    pub name: String,
    pub mode: FlowMode,
    pub query: Q,
    /// Rules for this flow's rows, beside those of its target.
    pub expectations: Vec<Expectation>,
    pub namespace: Namespace,
    pub conf: Arc<Conf>,
    pub location: Location,
}

/// Definitions as they were found, before flows are matched with their targets.
#[derive(Debug)]
pub struct Declarations<Q> {
    pub datasets: Vec<Dataset<Q>>,
    pub flows: Vec<(DatasetName, Flow<Q>)>,
    /// Datasets whose definitions have errors. Reading one of them is no further error.
    pub broken: Vec<DatasetName>,
}

impl<Q> Default for Declarations<Q> {
    fn default() -> Self {
        Self { datasets: Vec::new(), flows: Vec::new(), broken: Vec::new() }
    }
}
