//! `REPLACE WHERE` and `INSERT OVERWRITE`.

use datafusion::logical_expr::{Expr, LogicalPlan, col};
use pipelines_lakehouse::{ROW_ADDRESS, ScanOptions};

use crate::error::Result;
use crate::execute::{Destination, Takes};
use crate::plans::{filter, project, scan_of};
use crate::refresh::FlowRun;

impl FlowRun<'_> {
    pub async fn replace(&mut self, rows: LogicalPlan, range: &Expr) -> Result<()> {
        let written = self.write_rows(rows).await?;
        let (table, files) = (
            &self.attempt.resolved.table,
            self.transaction.change.files().await?,
        );
        let stored = scan_of(
            "stored",
            table.scan(
                files.clone(),
                ScanOptions {
                    with_addresses: true,
                    keys: None,
                },
            ),
        )?;
        let in_range = project(filter(stored, range.clone())?, [col(ROW_ADDRESS)])?;
        let deletes = Destination {
            deletes_at: Some(ROW_ADDRESS.into()),
            ..self.executor.destination(table, Takes::Nothing)?
        };
        self.change_rows(self.executor.write_one(&in_range, deletes).await?, &files)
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
