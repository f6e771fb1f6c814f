//! The plan node that reads files.

use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::stats::Precision;
use datafusion::common::{Result, Statistics, internal_err};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{
    Count, ExecutionPlanMetricsSet, MetricBuilder, MetricsSet,
};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::stream;
use tokio::sync::mpsc::{self, Sender};

use super::plan::{Piece, ScanPlan};
use super::rows::Rows;
use crate::error::{FileError, Stop};
use crate::input::Input;
use crate::listing::shown;
use crate::window::Window;

/// The scan's counter of values and records that were made NULL, or dropped, and not rescued.
pub const MISFITS_METRIC: &str = "misfits";

/// Reads each partition's files on a thread of its own, a batch or two ahead of its consumer.
#[derive(Clone, Debug)]
pub struct FileScanExec {
    plan: Arc<ScanPlan>,
    table_schema: SchemaRef,
    properties: Arc<PlanProperties>,
    metrics: ExecutionPlanMetricsSet,
}

impl FileScanExec {
    pub fn try_new(plan: ScanPlan, table_schema: SchemaRef) -> Result<Self> {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(Arc::new(table_schema.project(&plan.projection)?)),
            Partitioning::UnknownPartitioning(plan.partitions.len()),
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        // Receiving from a Tokio channel uses up the task's budget, so the stream yields.
        let properties = Arc::new(properties.with_scheduling_type(SchedulingType::Cooperative));
        Ok(Self {
            plan: Arc::new(plan),
            table_schema,
            properties,
            metrics: ExecutionPlanMetricsSet::new(),
        })
    }

    pub fn plan(&self) -> &ScanPlan {
        &self.plan
    }

    /// The schema before the projection.
    pub fn table_schema(&self) -> &SchemaRef {
        &self.table_schema
    }

    fn read(
        &self,
        partition: usize,
        batch_size: usize,
        sender: &Sender<Result<RecordBatch>>,
    ) -> Result<(), FileError> {
        let ScanPlan {
            source,
            root,
            projection,
            partitions,
        } = &*self.plan;
        let misfits: Count = MetricBuilder::new(&self.metrics).counter(MISFITS_METRIC, partition);
        let output_rows = MetricBuilder::new(&self.metrics).output_rows(partition);
        let mut emit = |batch: RecordBatch| {
            output_rows.add(batch.num_rows());
            sender.blocking_send(Ok(batch)).map_err(|_| Stop::Cancelled)
        };
        let mut rows = Rows::new(
            source.options(),
            &self.table_schema,
            projection,
            batch_size,
            misfits,
            &mut emit,
        );
        let watched = sender.clone();
        let mut window = Window::cancellable(move || watched.is_closed());
        for Piece {
            file,
            span,
            first_row,
        } in &partitions[partition]
        {
            Input::with(source, root, file, |input| {
                rows.start_file(root, file, *first_row);
                input.scan(&mut window, *span, &mut rows)
            })?;
        }
        rows.finish()
            .map_err(|stop| stop.explain(shown(source.base(), root), |_| None))
    }
}

impl ExecutionPlan for FileScanExec {
    fn name(&self) -> &str {
        "FileScanExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn with_new_children(
        self: Arc<Self>,
        _: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let (sender, mut receiver) = mpsc::channel(2);
        let (scan, batch_size) = (self.clone(), context.session_config().batch_size());
        // A thread that ends while it is being detached can crash in glibc (its bug 19951).
        let (detached, once_detached) = std::sync::mpsc::channel::<()>();
        // Readers wait for their consumers. On Tokio's blocking pool, which is bounded, many of
        // them could leave no thread for the writers that they wait for.
        std::thread::Builder::new()
            .name("file-scan".to_owned())
            .spawn(move || {
                let outcome = match catch_unwind(AssertUnwindSafe(|| {
                    scan.read(partition, batch_size, &sender)
                })) {
                    Ok(outcome) => outcome.map_err(Into::into),
                    Err(_) => internal_err!("the reader of {} panicked", scan.plan.source),
                };
                if let Err(error) = outcome {
                    // If this fails, nobody is left to tell.
                    let _ = sender.blocking_send(Err(error));
                }
                once_detached.recv().ok();
            })?;
        drop(detached);
        let batches = stream::poll_fn(move |context| receiver.poll_recv(context));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            batches,
        )))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let partitions = &self.plan.partitions;
        let chosen = partition.map_or(&partitions[..], |index| &partitions[index..=index]);
        let bytes = chosen.iter().flatten().map(Piece::unpacked_size).sum();
        Ok(Arc::new(estimate(
            bytes,
            self.table_schema.fields().len(),
            &self.schema(),
        )))
    }
}

impl DisplayAs for FileScanExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let ScanPlan {
            source, partitions, ..
        } = &*self.plan;
        let files = partitions
            .iter()
            .flatten()
            .filter(|piece| piece.span.from.is_none())
            .count();
        write!(
            f,
            "FileScanExec: path={source}, files={files}, partitions={}",
            partitions.len()
        )
    }
}

/// Statistics for the `schema` part of files that hold `bytes` in `columns`.
pub fn estimate(bytes: u64, columns: usize, schema: &Schema) -> Statistics {
    const BYTES_PER_VALUE: usize = 16;
    let rows = (bytes as usize).div_ceil(BYTES_PER_VALUE * columns.max(1));
    Statistics::new_unknown(schema)
        .with_num_rows(Precision::Inexact(rows))
        .with_total_byte_size(Precision::Inexact(
            rows * BYTES_PER_VALUE * schema.fields().len().max(1),
        ))
}
