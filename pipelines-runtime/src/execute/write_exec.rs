//! The plan node that ends every flow. Each partition judges and writes its own rows, and returns
//! its files and counts as one row of data. It commits nothing.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, Partitioning,
    PlanProperties,
};
use futures::future::try_join_all;
use futures::{TryFutureExt, TryStreamExt, stream};
use pipelines_core::Diagnostic;
use pipelines_lakehouse::{
    DeletedRows, LiveFile, TableChange, TableWriter, WriteTarget, WrittenFile,
};
use serde::{Deserialize, Serialize};

use crate::error::{Fault, Result};
use crate::memory::task_share;
use crate::progress::to_json;
use crate::quality::{Judge, Judged};

/// Which rows a table takes.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Takes {
    Kept,
    /// The kept rows for which this column is true.
    Where(&'static str),
    Quarantined,
    Nothing,
}

#[derive(Clone, Debug)]
pub(crate) struct Destination {
    pub target: WriteTarget,
    pub takes: Takes,
    /// The column with the addresses of the table's rows that are to go.
    pub deletes_at: Option<&'static str>,
    pub rows_so_far: Option<Arc<AtomicU64>>,
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Output {
    pub files: Vec<WrittenFile>,
    pub deleted: DeletedRows,
}

impl Output {
    pub fn rows(&self) -> u64 {
        self.files.iter().map(|file| file.rows).sum()
    }

    /// `scanned` are the files that the addresses are in. Returns how many rows were deleted.
    pub async fn apply_to(self, change: &mut TableChange, scanned: &[LiveFile]) -> Result<u64> {
        let deleted = change.delete_rows(scanned, self.deleted).await?;
        change.add(&self.files)?;
        Ok(deleted)
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct TaskResult {
    pub outputs: Vec<Output>,
    pub judge: Judge,
}

impl TaskResult {
    fn schema() -> SchemaRef {
        Arc::new(Schema::new(vec![Field::new(
            "result",
            DataType::Binary,
            false,
        )]))
    }

    fn encode(&self) -> Result<RecordBatch> {
        Ok(RecordBatch::try_new(
            Self::schema(),
            vec![Arc::new(BinaryArray::from_iter_values([to_json(self)]))],
        )?)
    }

    pub fn decode(batches: &[RecordBatch]) -> Result<Vec<Self>> {
        let results = batches
            .iter()
            .flat_map(|batch| batch.column(0).as_binary::<i32>())
            .flatten();
        let unreadable = |error| {
            Fault::data(Diagnostic::new(format!(
                "a writer's result is unreadable: {error}"
            )))
        };
        results
            .map(|result| serde_json::from_slice(result).map_err(unreadable))
            .collect()
    }
}

#[derive(Debug)]
pub(super) struct WriteExec {
    rows: Arc<dyn ExecutionPlan>,
    judge: Judge,
    destinations: Vec<Destination>,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    pub fn new(rows: Arc<dyn ExecutionPlan>, judge: Judge, destinations: Vec<Destination>) -> Self {
        let properties = PlanProperties::new(
            EquivalenceProperties::new(TaskResult::schema()),
            Partitioning::UnknownPartitioning(rows.output_partitioning().partition_count()),
            EmissionType::Final,
            Boundedness::Bounded,
        );
        Self {
            rows,
            judge,
            destinations,
            properties: properties.into(),
        }
    }
}

impl Destination {
    fn rows_of(&self, judged: &Judged) -> Result<Option<RecordBatch>> {
        let kept = &judged.kept;
        Ok(match self.takes {
            Takes::Kept => Some(kept.clone()),
            Takes::Where(column) => Some(filter_record_batch(kept, kept[column].as_boolean())?),
            Takes::Quarantined => judged.quarantined.clone(),
            Takes::Nothing => None,
        })
    }
}

async fn write(
    mut rows: SendableRecordBatchStream,
    mut judge: Judge,
    destinations: Vec<Destination>,
    memory: usize,
) -> Result<RecordBatch> {
    let open = |destination: &Destination| {
        Ok((destination.target.writer(memory)?, DeletedRows::default()))
    };
    let mut writers = destinations.iter().map(open).collect::<Result<Vec<_>>>()?;
    while let Some(batch) = rows.try_next().await? {
        let judged = judge.apply(&batch)?;
        for (destination, (writer, deleted)) in destinations.iter().zip(&mut writers) {
            if let Some(rows) = destination.rows_of(&judged)? {
                writer.write(&rows).await?;
                destination
                    .rows_so_far
                    .as_ref()
                    .map(|count| count.fetch_add(rows.num_rows() as u64, Ordering::Relaxed));
            }
            if let Some(column) = destination.deletes_at {
                deleted.extend(
                    judged.kept[column]
                        .as_primitive::<Int64Type>()
                        .iter()
                        .flatten(),
                );
            }
        }
        // Encoding never waits, so without this a failed or interrupted run could not stop it.
        tokio::task::yield_now().await;
    }
    let finish = |(writer, deleted): (TableWriter, _)| {
        writer.finish().map_ok(|files| Output { files, deleted })
    };
    TaskResult {
        outputs: try_join_all(writers.into_iter().map(finish)).await?,
        judge,
    }
    .encode()
}

impl DisplayAs for WriteExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for WriteExec {
    fn name(&self) -> &str {
        "WriteExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.rows]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            children[0].clone(),
            self.judge.clone(),
            self.destinations.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let result = write(
            self.rows.execute(partition, context.clone())?,
            self.judge.clone(),
            self.destinations.clone(),
            task_share(&context),
        );
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::once(result.err_into()),
        )))
    }
}
