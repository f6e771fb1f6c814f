//! `REPLACE WHERE` and `INSERT OVERWRITE`.

use datafusion::logical_expr::{Expr, LogicalPlan};

use super::addressed;
use crate::error::Result;
use crate::plans::filter;
use crate::refresh::FlowRun;

impl FlowRun<'_> {
    pub async fn replace(&mut self, rows: LogicalPlan, range: &Expr) -> Result<()> {
        let written = self.write_rows(rows).await?;
        let (stored, files) = addressed("stored", &self.transaction.change).await?;
        let in_range = filter(stored, range.clone())?;
        self.tally.rows_deleted += self
            .executor
            .delete(in_range, &mut self.transaction.change, &files)
            .await?;
        self.transaction.change.add(&written)?;
        Ok(())
    }

    pub async fn overwrite_partitions(&mut self, rows: LogicalPlan) -> Result<()> {
        let written = self.write_rows(rows).await?;
        self.tally.rows_deleted += self
            .transaction
            .change
            .overwrite_partitions(&written)
            .await?;
        Ok(())
    }
}
