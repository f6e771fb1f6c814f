//! What a pipeline is, apart from running one: this crate knows neither DataFusion nor storage.

mod conf;
mod definition;
mod diagnostic;
mod flow_mode;
mod folder;
mod graph;
mod name;
mod partitioning;
mod pipeline;
mod quality;
pub mod secret;
mod selection;
mod selector;
mod spec;
pub mod sql;
mod suggest;
pub mod syntax;
mod test_file;
mod yaml;

pub use conf::Conf;
pub use definition::{
    Dataset, DatasetKind, Declarations, ExternalTable, Flow, RefreshPolicy, Sql, TableOptions,
};
pub use diagnostic::{Diagnostic, Diagnostics, Location};
pub use flow_mode::{Cdc, ColumnList, FlowMode, Merge, MergeAction, MergeCase, MergeClause};
pub use graph::Graph;
pub use name::{DatasetName, Namespace, same_name, split_name};
pub use partitioning::{PartitionField, Transform, parse_column_names, parse_partitioning};
pub use pipeline::{DatasetId, Pipeline};
pub use quality::{Action, Check, Demand, Expectation, Percent, compared_values};
pub use selection::{Refresh, RefreshRequest, Selection};
pub use selector::find_table;
pub use spec::{RestCatalogSpec, Spec};
pub use suggest::did_you_mean;
pub use test_file::{Counts, Rows, TestCase, TestStep, read_tests};
