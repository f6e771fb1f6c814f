//! The plan node that ends every flow. Each partition judges and writes its own rows, and returns
//! its files and counts as one row of data. It commits nothing.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::filter_record_batch;
use arrow::datatypes::Int64Type;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, ExecutionPlan, ExecutionPlanProperties, PlanProperties,
};
use futures::future::try_join_all;
use futures::{TryFutureExt, TryStreamExt, stream};
use pipelines_lakehouse::{
    DeletedRows, LiveFile, TableChange, TableWriter, WriteTarget, WrittenFile,
};
use serde::{Deserialize, Serialize};

use super::{result_row, result_schema};
use crate::error::Result;
use crate::memory::task_share;
use crate::plans::{for_writing, plain_properties};
use crate::quality::{Judge, Judged};
use datafusion::execution::SessionState;

/// Which rows a table takes.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Takes {
    Kept,
    /// The kept rows for which this column is true.
    Where(String),
    Quarantined,
    Nothing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Destination {
    pub target: WriteTarget,
    pub takes: Takes,
    /// The column with the addresses of the table's rows that are to go.
    pub deletes_at: Option<String>,
    #[serde(skip)]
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

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Write {
    pub judge: Judge,
    pub destinations: Vec<Destination>,
    pub sort_by: Vec<String>,
}

impl Write {
    pub fn of(
        self,
        rows: Arc<dyn ExecutionPlan>,
        session: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let main = (self.destinations.iter())
            .find(|to| !matches!(to.takes, Takes::Quarantined | Takes::Nothing));
        let partitioner = main.map(|main| main.target.partitioner()).transpose()?;
        let rows = for_writing(rows, partitioner, &self.sort_by, session)?;
        Ok(Arc::new(WriteExec::new(
            rows,
            self.judge,
            self.destinations,
        )))
    }
}

#[derive(Debug)]
struct WriteExec {
    rows: Arc<dyn ExecutionPlan>,
    judge: Judge,
    destinations: Vec<Destination>,
    properties: Arc<PlanProperties>,
}

impl WriteExec {
    fn new(rows: Arc<dyn ExecutionPlan>, judge: Judge, destinations: Vec<Destination>) -> Self {
        let properties = plain_properties(
            result_schema(),
            rows.output_partitioning().partition_count(),
        );
        Self {
            rows,
            judge,
            destinations,
            properties,
        }
    }
}

impl Destination {
    fn rows_of(&self, judged: &Judged) -> Result<Option<RecordBatch>> {
        let kept = &judged.kept;
        Ok(match &self.takes {
            Takes::Kept => Some(kept.clone()),
            Takes::Where(column) => Some(filter_record_batch(
                kept,
                kept[column.as_str()].as_boolean(),
            )?),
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
            if let Some(column) = destination.deletes_at.as_deref() {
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
    result_row(&TaskResult {
        outputs: try_join_all(writers.into_iter().map(finish)).await?,
        judge,
    })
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
