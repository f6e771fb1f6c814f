//! Keeps a query that reads its input whole from quarantining the same rows again.

use datafusion::logical_expr::{Expr, col};
use pipelines_lakehouse::{ROW_ADDRESS, ScanOptions};

use super::FlowRun;
use crate::changes::{addresses_in, partners};
use crate::error::Result;
use crate::plans::{columns_of, project, scan_of};
use crate::quality::QUARANTINED_AT;
use crate::transaction::QUARANTINE;

impl FlowRun<'_> {
    /// Looks at the files that the flow has quarantined, but for the first `skipped`.
    pub(super) async fn forget_repeated_rejections(&mut self, skipped: usize) -> Result<()> {
        let latest = self.quarantined.split_off(skipped);
        let Some(change) = self
            .transaction
            .companions
            .get_mut(QUARANTINE)
            .filter(|_| !latest.is_empty())
        else {
            return Ok(());
        };
        let mut earlier = change.files().await?;
        earlier.retain(|file| !latest.contains(file));
        let without_time = |files, with_addresses| {
            let rows = scan_of(
                QUARANTINE,
                change.table().scan(
                    files,
                    ScanOptions {
                        with_addresses,
                        keys: None,
                    },
                ),
            )?;
            let columns = columns_of(&rows).into_iter().filter(
                |column| !matches!(column, Expr::Column(column) if column.name == QUARANTINED_AT),
            );
            project(rows, columns)
        };
        let repeats = partners(
            without_time(earlier, false)?,
            without_time(latest.clone(), true)?,
        )?;
        let repeats = self
            .executor
            .collect(&project(repeats, [col(ROW_ADDRESS)])?)
            .await?;
        self.tally.rows_quarantined -= change.delete_rows(&latest, addresses_in(&repeats)).await?;
        Ok(())
    }
}
