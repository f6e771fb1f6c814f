//! What a plan reads. A resolved plan holds unbound scans, which know only their columns; each is
//! bound to files, offsets or a snapshot when its flow's turn comes.

mod arrivals;
mod binding;
mod cut_elsewhere;
mod files;
mod kafka;
mod parts;
mod table_stream;
mod time_travel;

use std::sync::Arc;

pub(crate) use arrivals::{Replaced, hash_files};
use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
pub(crate) use binding::{Binding, Purpose};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::DefaultTableSource;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan, TableType};
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use files::{FileInput, Memory, Settling};
pub(crate) use kafka::{Brokers, read_key};
use pipelines_core::{DatasetName, Diagnostic};
use pipelines_kafka::KafkaSource;

pub(crate) use parts::{Parts, PartsExec, PartsTable, Shares};
pub(crate) use time_travel::snapshot_at;

use crate::error::{Fault, Result};
use crate::plans::scan_of;

#[derive(Clone, Debug)]
pub(crate) struct Input {
    pub source: Source,
    pub streaming: bool,
    pub columns: SchemaRef,
}

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Table(TableInput),
    Files(Arc<FileInput>),
    Kafka(Arc<KafkaSource>),
}

#[derive(Clone, Debug)]
pub(crate) struct TableInput {
    pub name: DatasetName,
    pub skip_change_commits: bool,
    /// The snapshot that time travel chose.
    pub as_of: Option<i64>,
}

impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Table(table) => table.name.fmt(f),
            Self::Files(files) => f.write_str(&files.path),
            Self::Kafka(kafka) => kafka.subscription.fmt(f),
        }
    }
}

impl Input {
    pub fn into_plan(self) -> Result<LogicalPlan> {
        let name = match &self.source {
            Source::Table(input) => input.name.table().to_owned(),
            Source::Files(_) => "read_files".to_owned(),
            Source::Kafka(_) => "read_kafka".to_owned(),
        };
        scan_of(&name, Arc::new(self))
    }

    /// `None` for a scan of something that the user's own code made.
    pub fn of(scan: &TableScan) -> Option<&Self> {
        let source: &dyn std::any::Any = scan.source.as_ref();
        let provider: &dyn std::any::Any = source
            .downcast_ref::<DefaultTableSource>()?
            .table_provider
            .as_ref();
        provider.downcast_ref()
    }

    /// Every input of `plan`, those of its subqueries too.
    pub fn all_in(plan: &LogicalPlan) -> Vec<Self> {
        let mut inputs = Vec::new();
        visit(plan, |node| {
            if let LogicalPlan::TableScan(scan) = node {
                inputs.extend(Self::of(scan).cloned());
            }
        });
        inputs
    }

    pub fn any_stream_in(plan: &LogicalPlan) -> bool {
        Self::all_in(plan).iter().any(|input| input.streaming)
    }
}

/// Calls `look` on every node of `plan` and its subqueries.
pub(crate) fn visit(plan: &LogicalPlan, mut look: impl FnMut(&LogicalPlan)) {
    let walked = plan.apply_with_subqueries(|node| {
        look(node);
        Ok(TreeNodeRecursion::Continue)
    });
    debug_assert!(walked.is_ok());
}

#[async_trait]
impl TableProvider for Input {
    fn schema(&self) -> SchemaRef {
        self.columns.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        _: &dyn Session,
        _: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let diagnostic = Diagnostic::new("a function cannot run a query over the pipeline's inputs")
            .hint("it only describes its rows: use a join or a subquery in place of `collect`, `count` or `show`");
        Err(Fault::invalid(diagnostic).into())
    }
}
