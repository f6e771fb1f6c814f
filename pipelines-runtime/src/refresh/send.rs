//! Sends a flow's rows to its sink. Progress is committed afterwards, so a crash in between sends
//! them again.

use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::execute_stream;
use futures::TryStreamExt;
use pipelines_kafka::{Sender, Sink};
use pipelines_lakehouse::ScanOptions;

use super::FlowRun;
use crate::error::{Result, blocking};

impl FlowRun<'_> {
    /// The rows wait in files until all are judged, so that a batch that fails sends none.
    pub(super) async fn send(&mut self, rows: LogicalPlan, sink: &Sink) -> Result<()> {
        let (cluster, sink) = (
            self.attempt.project.brokers.cluster(&sink.connection)?,
            sink.clone(),
        );
        let mut sender = blocking(move || Ok(Sender::new(cluster, &sink)?)).await?;
        let (table, session) = (&self.attempt.resolved.table, self.executor.session.clone());
        let written = self.write_rows(rows).await?;
        let files = table.change().add(&written)?;
        let sent = async {
            let scan = table.scan(files, ScanOptions::default());
            let mut batches = execute_stream(
                scan.scan(&session, None, &[], None).await?,
                session.task_ctx(),
            )?;
            while let Some(batch) = batches.try_next().await? {
                sender = blocking(move || Ok(sender.send(&batch).map(|()| sender)?)).await?;
            }
            blocking(move || Ok(sender.finish()?)).await
        };
        let sent = sent.await;
        self.executor.writes.discard_last().await;
        sent
    }
}
