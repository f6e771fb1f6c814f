//! The files of a scan and how to read them, as plain data.

use std::sync::Arc;

use datafusion::common::Statistics;
use datafusion::execution::SessionState;
use datafusion::physical_expr::expressions::col;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::exec::TableScanExec;
use super::read::FileReader;
use super::split::Split;
use crate::Result;
use crate::write::Rows;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Reading {
    pub(super) reader: FileReader,
    pub(super) partitions: Vec<Vec<Split>>,
}

impl Reading {
    pub fn rows(self) -> Rows {
        Arc::new(self.reader).read(self.partitions.concat(), 8192)
    }

    pub(crate) fn sorted(self, columns: &[String], session: &SessionState) -> Result<Rows> {
        let key = |name: &String| {
            Ok(PhysicalSortExpr::new_default(col(
                name,
                &self.reader.output,
            )?))
        };
        let Some(order) = LexOrdering::new(columns.iter().map(key).collect::<Result<Vec<_>>>()?)
        else {
            return Ok(self.rows());
        };
        let statistics = Statistics::new_unknown(&self.reader.output);
        let scan = TableScanExec::new(self.reader, self.partitions, statistics);
        let mut plan: Arc<dyn ExecutionPlan> = Arc::new(SortExec::new(order, Arc::new(scan)));
        for rule in session.physical_optimizers() {
            plan = rule.optimize(plan, session.config_options())?;
        }
        Ok(execute_stream(plan, session.task_ctx())?.err_into().boxed())
    }
}
