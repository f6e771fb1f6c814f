//! The plan node. Given the keys alone beforehand, it passes on each row whose key occurs once, and
//! holds only the others.

use std::fmt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::{filter_record_batch, not};
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    Partitioning, PlanProperties,
};
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryFutureExt, TryStreamExt};

use super::contest::{Contest, Ranking, without_unused_text};
use super::repeated::RepeatedKeys;

#[derive(Clone, Debug)]
pub(super) struct FirstPerKeyExec {
    input: Arc<dyn ExecutionPlan>,
    keys_alone: Option<Arc<dyn ExecutionPlan>>,
    ranking: Arc<Ranking>,
    properties: Arc<PlanProperties>,
}

impl FirstPerKeyExec {
    pub fn new(
        input: Arc<dyn ExecutionPlan>,
        keys_alone: Option<Arc<dyn ExecutionPlan>>,
        ranking: Arc<Ranking>,
    ) -> Self {
        let (equivalences, partitioning) = (
            EquivalenceProperties::new(input.schema()),
            input.output_partitioning().clone(),
        );
        let properties = PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Both,
            Boundedness::Bounded,
        )
        .into();
        Self {
            input,
            keys_alone,
            ranking,
            properties,
        }
    }

    /// Whether each partition of the keys has those of the same partition of the rows.
    fn is_partitioned_alike(&self, keys: &Arc<dyn ExecutionPlan>) -> bool {
        match (self.input.output_partitioning(), keys.output_partitioning()) {
            (Partitioning::Hash(a, count), Partitioning::Hash(b, other)) => {
                count == other && a.len() == self.ranking.keys.len() && a.len() == b.len()
            }
            (a, b) => a.partition_count() == 1 && b.partition_count() == 1,
        }
    }

    async fn first_rows(
        self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<BoxStream<'static, Result<RecordBatch>>> {
        let repeated = match self
            .keys_alone
            .as_ref()
            .filter(|keys| self.is_partitioned_alike(keys))
        {
            Some(keys) => {
                Some(RepeatedKeys::among(keys.execute(partition, context.clone())?).await?)
            }
            None => None,
        };
        let contest = Contest::new(self.ranking.clone(), &self.input.schema())?;
        let sieve = Sieve {
            input: self.input.execute(partition, context)?,
            ranking: self.ranking,
            repeated,
            contest,
        };
        Ok(stream::try_unfold(Some(sieve), Sieve::next)
            .try_flatten()
            .boxed())
    }
}

struct Sieve {
    input: SendableRecordBatchStream,
    ranking: Arc<Ranking>,
    repeated: Option<RepeatedKeys>,
    contest: Contest,
}

impl Sieve {
    async fn next(
        sieve: Option<Self>,
    ) -> Result<Option<(BoxStream<'static, Result<RecordBatch>>, Option<Self>)>> {
        let Some(mut sieve) = sieve else {
            return Ok(None);
        };
        while let Some(batch) = sieve.input.try_next().await? {
            let Some(repeated) = &sieve.repeated else {
                sieve.contest.enter(batch)?;
                continue;
            };
            let may_repeat = repeated.may_repeat(&evaluate_expressions_to_arrays(
                &sieve.ranking.keys,
                &batch,
            )?)?;
            sieve
                .contest
                .enter(without_unused_text(filter_record_batch(
                    &batch,
                    &may_repeat,
                )?)?)?;
            let single = filter_record_batch(&batch, &not(&may_repeat)?)?;
            return Ok(Some((stream::iter([Ok(single)]).boxed(), Some(sieve))));
        }
        Ok(Some((
            stream::iter(sieve.contest.into_winners()).boxed(),
            None,
        )))
    }
}

impl DisplayAs for FirstPerKeyExec {
    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name())
    }
}

impl ExecutionPlan for FirstPerKeyExec {
    fn name(&self) -> &str {
        "FirstPerKeyExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        [&self.input].into_iter().chain(&self.keys_alone).collect()
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        let all_columns = |keys: &Arc<dyn ExecutionPlan>| {
            let column = |(index, field): (usize, &arrow::datatypes::FieldRef)| {
                Arc::new(Column::new(field.name(), index)) as Arc<dyn PhysicalExpr>
            };
            keys.schema()
                .fields()
                .iter()
                .enumerate()
                .map(column)
                .collect()
        };
        [self.ranking.keys.clone()]
            .into_iter()
            .chain(self.keys_alone.as_ref().map(all_columns))
            .map(Distribution::HashPartitioned)
            .collect()
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            children[0].clone(),
            children.get(1).cloned(),
            self.ranking.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let rows = self
            .clone()
            .first_rows(partition, context)
            .try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            Statistics::clone(&*self.input.partition_statistics(partition)?).to_inexact(),
        ))
    }
}
