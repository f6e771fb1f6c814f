//! A leaf that gives some partitions of another plan, which no rule can see.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion::common::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::{StreamExt, TryStreamExt};

use super::Plan;
use super::job::lost;
use crate::plans::plain_properties;

#[derive(Debug)]
pub(super) struct Inlet {
    rows: Plan,
    first: usize,
    /// If the rows are a shuffle's: its place among the fragment's, and the task's context.
    pub shuffle: Option<(usize, Option<Arc<TaskContext>>)>,
    properties: Arc<PlanProperties>,
}

impl Inlet {
    pub fn of(rows: Plan, partitions: Range<usize>) -> Plan {
        Arc::new(Self {
            properties: plain_properties(rows.schema(), partitions.len()),
            first: partitions.start,
            shuffle: None,
            rows,
        })
    }

    /// Ballista's reader needs the `context` that Ballista made.
    pub fn of_shuffle(
        place: usize,
        rows: Plan,
        schema: SchemaRef,
        context: Option<Arc<TaskContext>>,
    ) -> Plan {
        Arc::new(Self {
            properties: plain_properties(schema, rows.properties().partitioning.partition_count()),
            first: 0,
            shuffle: Some((place, context)),
            rows,
        })
    }
}

/// The first columns of `batch`, under the names of `schema`.
pub(super) fn relabelled(batch: &RecordBatch, schema: &SchemaRef) -> Result<RecordBatch> {
    let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
    let columns = batch.columns()[..schema.fields().len()].to_vec();
    Ok(RecordBatch::try_new_with_options(
        schema.clone(),
        columns,
        &options,
    )?)
}

impl DisplayAs for Inlet {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for Inlet {
    fn name(&self) -> &str {
        "Inlet"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Plan> {
        Vec::new()
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Plan>) -> Result<Plan> {
        Ok(self)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let Some((_, Some(ballistas))) = &self.shuffle else {
            return self.rows.execute(self.first + partition, context);
        };
        let (rows, schema) = (
            self.rows
                .execute(partition, ballistas.clone())
                .map_err(lost)?,
            self.schema(),
        );
        let rows = rows
            .map_err(lost)
            .map(move |batch| relabelled(&batch?, &schema));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }
}
