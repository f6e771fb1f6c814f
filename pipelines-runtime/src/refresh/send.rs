//! Sends a flow's rows to its sink. Progress is committed afterwards, so a crash in between sends
//! them again.

use datafusion::logical_expr::LogicalPlan;
use pipelines_kafka::Sink;

use super::FlowRun;
use crate::error::Result;
use crate::execute::SendRows;

impl FlowRun<'_> {
    /// The rows wait in files until all are judged, so that a batch that fails sends none.
    pub(super) async fn send(&mut self, rows: LogicalPlan, sink: &Sink) -> Result<()> {
        let (table, written) = (&self.attempt.resolved.table, self.write_rows(rows).await?);
        let mut unsent = table.change();
        let files = unsent.add(&written)?;
        let readings = files
            .chunks(1)
            .map(|file| table.reading(file))
            .collect::<Result<_, _>>()?;
        let send = |rows| SendRows {
            rows,
            sink: sink.clone(),
        };
        let sent = self.attempt.project.workers.share(readings, send).await;
        unsent.discard().await;
        sent.map(drop)
    }
}
