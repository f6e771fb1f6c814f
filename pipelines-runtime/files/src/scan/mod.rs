//! Files as a DataFusion table.

mod exec;
mod metadata;
pub mod plan;
pub mod rows;

use std::path::PathBuf;
use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::{DataFusionError, Result, Statistics};
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;

use crate::source::FileSource;
use crate::store::SourceFile;
pub use exec::{FileScanExec, MISFITS_METRIC};
pub use metadata::{file_url, metadata_field};
pub use plan::ScanPlan;

#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub struct FileTable {
    pub source: FileSource,
    pub root: PathBuf,
    pub files: Arc<[SourceFile]>,
    pub schema: SchemaRef,
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn statistics(&self) -> Option<Statistics> {
        let bytes = self.files.iter().map(plan::unpacked_size).sum();
        Some(exec::estimate(
            bytes,
            self.schema.fields().len(),
            &self.schema,
        ))
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let projection = projection
            .cloned()
            .unwrap_or_else(|| (0..self.schema.fields().len()).collect());
        let (table, partitions) = (self.clone(), state.config().target_partitions());
        let planning =
            SpawnedTask::spawn_blocking(move || ScanPlan::new(&table, projection, partitions));
        let plan = planning
            .join_unwind()
            .await
            .map_err(|error| DataFusionError::ExecutionJoin(Box::new(error)))?;
        Ok(Arc::new(FileScanExec::try_new(plan, self.schema.clone())?))
    }
}
