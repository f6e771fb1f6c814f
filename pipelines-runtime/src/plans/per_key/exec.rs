//! Cuts a sorted stream between keys, and applies the rule to each piece.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{concat_batches, partition};
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{
    EquivalenceProperties, LexOrdering, OrderingRequirements, PhysicalExpr, PhysicalSortExpr,
};
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    Partitioning, PlanProperties,
};
use futures::{TryStreamExt, stream};

use super::Grouping;
use crate::error::Result;

#[derive(Debug)]
pub(super) struct PerKeyExec {
    input: Arc<dyn ExecutionPlan>,
    grouping: Grouping,
    properties: Arc<PlanProperties>,
}

impl PerKeyExec {
    pub fn new(input: Arc<dyn ExecutionPlan>, grouping: Grouping, schema: SchemaRef) -> Self {
        let partitioning =
            Partitioning::UnknownPartitioning(input.output_partitioning().partition_count());
        let properties = PlanProperties::new(
            EquivalenceProperties::new(schema),
            partitioning,
            EmissionType::Incremental,
            Boundedness::Bounded,
        );
        Self {
            input,
            grouping,
            properties: properties.into(),
        }
    }

    fn column(&self, index: &usize) -> Arc<dyn PhysicalExpr> {
        Arc::new(Column::new(
            self.input.schema().field(*index).name(),
            *index,
        ))
    }
}

struct Cutter {
    input: SendableRecordBatchStream,
    grouping: Grouping,
    output: SchemaRef,
    /// The rows so far of the last key, which the next batch may go on with.
    unfinished: Vec<RecordBatch>,
}

impl Cutter {
    fn groups(&self, rows: &RecordBatch) -> Result<Vec<Range<usize>>> {
        Ok(partition(rows.project(&self.grouping.keys)?.columns())?.ranges())
    }

    fn continues(&self, batch: &RecordBatch) -> Result<bool> {
        let Some(before) = self.unfinished.last() else {
            return Ok(true);
        };
        Ok(self
            .groups(&concat_batches(
                batch.schema_ref(),
                &[before.slice(0, 1), batch.slice(0, 1)],
            )?)?
            .len()
            == 1)
    }

    async fn next(mut self) -> Result<Option<(RecordBatch, Self)>> {
        let finished = loop {
            let Some(batch) = self.input.try_next().await? else {
                break std::mem::take(&mut self.unfinished);
            };
            let Some(last) = self.groups(&batch)?.pop() else {
                continue;
            };
            if last.start == 0 && self.continues(&batch)? {
                self.unfinished.push(batch);
                continue;
            }
            let mut finished = std::mem::replace(
                &mut self.unfinished,
                vec![batch.slice(last.start, last.len())],
            );
            finished.push(batch.slice(0, last.start));
            break finished;
        };
        let Some(first) = finished.first() else {
            return Ok(None);
        };
        let rows = concat_batches(first.schema_ref(), &finished)?;
        let columns = self.grouping.apply(&rows, &self.groups(&rows)?)?;
        Ok(Some((
            RecordBatch::try_new(self.output.clone(), columns)?,
            self,
        )))
    }
}

impl DisplayAs for PerKeyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PerKeyExec: {:?}", self.grouping)
    }
}

impl ExecutionPlan for PerKeyExec {
    fn name(&self) -> &str {
        "PerKeyExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        vec![&self.input]
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::HashPartitioned(
            self.grouping
                .keys
                .iter()
                .map(|key| self.column(key))
                .collect(),
        )]
    }

    fn required_input_ordering(&self) -> Vec<Option<OrderingRequirements>> {
        let order = self
            .grouping
            .keys
            .iter()
            .chain(&self.grouping.order)
            .map(|key| PhysicalSortExpr::new_default(self.column(key)));
        vec![LexOrdering::new(order).map(Into::into)]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            children[0].clone(),
            self.grouping.clone(),
            self.schema(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let input = self.input.execute(partition, context)?;
        let cutter = Cutter {
            input,
            grouping: self.grouping.clone(),
            output: self.schema(),
            unfinished: Vec::new(),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            stream::try_unfold(cutter, Cutter::next).err_into(),
        )))
    }

    fn partition_statistics(
        &self,
        partition: Option<usize>,
    ) -> datafusion::error::Result<Arc<Statistics>> {
        let input = self.input.partition_statistics(partition)?;
        let (num_rows, total_byte_size) = (
            input.num_rows.to_inexact(),
            input.total_byte_size.to_inexact(),
        );
        Ok(Arc::new(Statistics {
            num_rows,
            total_byte_size,
            ..Statistics::new_unknown(&self.schema())
        }))
    }
}
