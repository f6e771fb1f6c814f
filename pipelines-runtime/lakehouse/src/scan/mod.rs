//! Reads a table's files as a DataFusion table.

mod bounds;
mod exec;
mod read;
mod split;

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::ExecutionPlan;

use self::bounds::FileBounds;
use self::exec::TableScanExec;
use self::read::FileReader;
use crate::{LiveFile, Table};

impl Table {
    /// The rows of `files`, which are some or all of this table's.
    pub fn scan(&self, files: Vec<LiveFile>) -> Arc<dyn TableProvider> {
        Arc::new(TableScan { table: self.clone(), files })
    }
}

#[derive(Debug)]
struct TableScan {
    table: Table,
    files: Vec<LiveFile>,
}

#[async_trait]
impl TableProvider for TableScan {
    fn schema(&self) -> SchemaRef {
        self.table.columns.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(vec![TableProviderFilterPushDown::Inexact; filters.len()])
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        _limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let pruning = self.pruning(session, filters);
        let mut files: Vec<&LiveFile> = self.files.iter().collect();
        if let Some(pruning) = &pruning
            && let Ok(may_match) = pruning.prune(&FileBounds::new(&self.table, &files))
        {
            files = files.into_iter().zip(may_match).filter_map(|(file, keep)| keep.then_some(file)).collect();
        }
        let projection = projection.cloned().unwrap_or_else(|| (0..self.schema().fields().len()).collect());
        let schema = Arc::new(self.schema().project(&projection)?);
        let statistics = FileBounds::new(&self.table, &files).statistics(&schema, filters.is_empty());
        let partitions = split::into_partitions(&self.table, &files, session.config().target_partitions())?;
        let reader = FileReader::new(&self.table, &projection, schema, pruning)?;
        Ok(Arc::new(TableScanExec::new(reader, partitions, statistics)))
    }
}

impl TableScan {
    /// The filters are applied again above the scan, so one that cannot prune is only left out.
    fn pruning(&self, session: &dyn Session, filters: &[Expr]) -> Option<PruningPredicate> {
        let schema = DFSchema::try_from(self.schema()).ok()?;
        let filter = session.create_physical_expr(conjunction(filters.iter().cloned())?, &schema).ok()?;
        PruningPredicate::try_new(filter, self.schema()).ok().filter(|pruning| !pruning.always_true())
    }
}
