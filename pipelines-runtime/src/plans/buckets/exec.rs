//! The plan node. It takes its inputs however they are partitioned.

use std::fmt;
use std::sync::{Arc, OnceLock};

use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, PlanProperties};
use futures::TryStreamExt;

use super::shuffle::Shuffle;
use super::{Keys, Work, in_slices};
use crate::plans::{Keyed, plain_properties};

pub(crate) struct BucketedExec {
    work: Arc<dyn Work>,
    inputs: Vec<(Arc<dyn ExecutionPlan>, Keys)>,
    properties: Arc<PlanProperties>,
    running: OnceLock<Arc<Shuffle>>,
}

impl BucketedExec {
    /// What it does, and the keys whose rows it needs together.
    pub fn described(&self) -> Option<(Keyed, &Keys)> {
        Some((self.work.described()?, &self.inputs[0].1))
    }

    /// The same work on other rows.
    pub fn over(&self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        let partitions = input.properties().partitioning.partition_count();
        let inputs = vec![(input, self.inputs[0].1.clone())];
        Self::plan(self.work.clone(), inputs, self.schema(), partitions)
    }

    pub(in crate::plans) fn plan(
        work: Arc<dyn Work>,
        inputs: Vec<(Arc<dyn ExecutionPlan>, Keys)>,
        output: SchemaRef,
        partitions: usize,
    ) -> Arc<dyn ExecutionPlan> {
        Arc::new(Self {
            work,
            inputs,
            properties: plain_properties(output, partitions),
            running: OnceLock::new(),
        })
    }
}

impl fmt::Debug for BucketedExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for BucketedExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}: {}", self.name(), self.work.name())
    }
}

impl ExecutionPlan for BucketedExec {
    fn name(&self) -> &str {
        "BucketedExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        self.inputs.iter().map(|(plan, _)| plan).collect()
    }

    fn benefits_from_input_partitioning(&self) -> Vec<bool> {
        vec![false; self.inputs.len()]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let keys = self.inputs.iter().map(|(_, keys)| keys.clone());
        Ok(Self::plan(
            self.work.clone(),
            children.into_iter().zip(keys).collect(),
            self.schema(),
            self.properties.partitioning.partition_count(),
        ))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let start = || Shuffle::start(self.work.clone(), &self.inputs, context).into();
        let rows = in_slices(self.running.get_or_init(start).clone().partition(partition));
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.err_into(),
        )))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if partition.is_some() {
            return Ok(statistics.into());
        }
        if let Some(known) = self.work.statistics() {
            return Ok(known);
        }
        let input = self.inputs[0].0.partition_statistics(None)?;
        statistics.num_rows = input.num_rows.to_inexact();
        statistics.total_byte_size = input.total_byte_size.to_inexact();
        Ok(statistics.into())
    }
}
