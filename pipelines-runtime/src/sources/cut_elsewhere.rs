//! Files that an executor shares out among tasks, since finding where to cut one may mean reading it.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use pipelines_files::{FileScanExec, FileTable};

use crate::execute::{CutFiles, Workers};

#[derive(Debug)]
pub(super) struct CutElsewhere(pub Arc<FileTable>, pub Workers);

#[async_trait]
impl TableProvider for CutElsewhere {
    fn schema(&self) -> SchemaRef {
        self.0.schema()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all = || (0..self.schema().fields().len()).collect();
        let cut = CutFiles {
            table: FileTable::clone(&self.0),
            projection: projection.cloned().unwrap_or_else(all),
            partitions: session.config().target_partitions(),
        };
        Ok(Arc::new(FileScanExec::try_new(
            self.1.one(cut).await?,
            self.schema(),
        )?))
    }
}
