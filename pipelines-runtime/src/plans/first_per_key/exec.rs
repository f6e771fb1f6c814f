//! Holds a partition's rows, and marks those that lose to another of their key.

use std::cmp::Ordering;
use std::fmt;
use std::sync::Arc;

use arrow::array::{BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::{Field, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::Statistics;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, ExecutionPlanProperties,
    PlanProperties,
};
use futures::{TryFutureExt, TryStreamExt, stream};

use crate::plans::RowComparer;

/// Losers are let go once they are this many, and most of what is held.
const SHED_AT_ROWS: usize = 1 << 20;

#[derive(Clone, Debug)]
pub(super) struct FirstPerKeyExec {
    input: Arc<dyn ExecutionPlan>,
    keys: Vec<Arc<dyn PhysicalExpr>>,
    order: Vec<PhysicalSortExpr>,
    ties: Vec<Arc<dyn PhysicalExpr>>,
    properties: Arc<PlanProperties>,
}

impl FirstPerKeyExec {
    pub fn new(
        input: Arc<dyn ExecutionPlan>,
        keys: Vec<Arc<dyn PhysicalExpr>>,
        order: Vec<PhysicalSortExpr>,
        ties: Vec<Arc<dyn PhysicalExpr>>,
    ) -> Self {
        let (equivalences, partitioning) = (
            EquivalenceProperties::new(input.schema()),
            input.output_partitioning().clone(),
        );
        let properties = PlanProperties::new(
            equivalences,
            partitioning,
            EmissionType::Final,
            Boundedness::Bounded,
        )
        .into();
        Self {
            input,
            keys,
            order,
            ties,
            properties,
        }
    }

    async fn first_rows(self, mut input: SendableRecordBatchStream) -> Result<Vec<Held>> {
        let mut contest = Contest::new(&self)?;
        while let Some(batch) = input.try_next().await? {
            contest.enter(batch)?;
            if contest.losers > SHED_AT_ROWS.max(contest.winners.len()) {
                let held = std::mem::replace(&mut contest, Contest::new(&self)?).held;
                held.into_iter().try_for_each(|held| {
                    contest.enter(without_unused_text(held.into_winners()?)?)
                })?;
            }
        }
        Ok(contest.held)
    }
}

struct Held {
    batch: RecordBatch,
    ranks: Rows,
    is_winner: BooleanBufferBuilder,
}

impl Held {
    fn into_winners(mut self) -> Result<RecordBatch> {
        Ok(filter_record_batch(
            &self.batch,
            &BooleanArray::from(self.is_winner.finish()),
        )?)
    }
}

/// Filtering keeps the buffers that the text of every row was in.
fn without_unused_text(batch: RecordBatch) -> Result<RecordBatch> {
    use arrow::array::{ArrayRef, AsArray};
    let compact = |column: &ArrayRef| {
        column
            .as_string_view_opt()
            .map_or(column.clone(), |text| Arc::new(text.gc()))
    };
    Ok(RecordBatch::try_new(
        batch.schema(),
        batch.columns().iter().map(compact).collect(),
    )?)
}

struct Contest<'a> {
    node: &'a FirstPerKeyExec,
    keys: Box<dyn GroupValues>,
    ranker: RowConverter,
    held: Vec<Held>,
    /// For each key, the batch and row of its first so far.
    winners: Vec<(u32, u32)>,
    losers: usize,
}

impl<'a> Contest<'a> {
    fn new(node: &'a FirstPerKeyExec) -> Result<Self> {
        let schema = node.input.schema();
        let key = |key: &Arc<dyn PhysicalExpr>| Ok(Field::new("", key.data_type(&schema)?, true));
        let keys = Schema::new(node.keys.iter().map(key).collect::<Result<Vec<_>>>()?);
        let rank = |sort: &PhysicalSortExpr| {
            Ok(SortField::new_with_options(
                sort.expr.data_type(&schema)?,
                sort.options,
            ))
        };
        let ranker = RowConverter::new(node.order.iter().map(rank).collect::<Result<_>>()?)?;
        Ok(Self {
            node,
            keys: new_group_values(keys.into(), &GroupOrdering::None)?,
            ranker,
            held: Vec::new(),
            winners: Vec::new(),
            losers: 0,
        })
    }

    fn enter(&mut self, batch: RecordBatch) -> Result<()> {
        let mut keys = Vec::new();
        self.keys.intern(
            &evaluate_expressions_to_arrays(&self.node.keys, &batch)?,
            &mut keys,
        )?;
        let ranks = self
            .ranker
            .convert_columns(&evaluate_expressions_to_arrays(
                self.node.order.iter().map(|sort| &sort.expr),
                &batch,
            )?)?;
        let mut is_winner = BooleanBufferBuilder::new(batch.num_rows());
        is_winner.append_n(batch.num_rows(), true);
        let number = self.held.len() as u32;
        self.held.push(Held {
            batch,
            ranks,
            is_winner,
        });

        const NONE: (u32, u32) = (u32::MAX, 0);
        self.winners.resize(self.keys.len(), NONE);
        let mut tie_breakers = std::collections::HashMap::new();
        for (row, key) in keys.into_iter().enumerate() {
            let (entrant, holder) = ((number, row as u32), self.winners[key]);
            if holder == NONE {
                self.winners[key] = entrant;
                continue;
            }
            let (new, old) = (&self.held[number as usize], &self.held[holder.0 as usize]);
            let mut order = if self.node.order.is_empty() {
                Ordering::Equal
            } else {
                new.ranks.row(row).cmp(&old.ranks.row(holder.1 as usize))
            };
            if order.is_eq() {
                let comparer = match tie_breakers.entry(holder.0) {
                    std::collections::hash_map::Entry::Occupied(known) => known.into_mut(),
                    std::collections::hash_map::Entry::Vacant(place) => {
                        let ties = |held: &Held| {
                            evaluate_expressions_to_arrays(&self.node.ties, &held.batch)
                        };
                        let (new, old) = (ties(new)?, ties(old)?);
                        place.insert(RowComparer::new(
                            new.iter()
                                .zip(&old)
                                .map(|(new, old)| (new, old, SortOptions::default())),
                        )?)
                    }
                };
                order = comparer.compare(row, holder.1 as usize);
            }
            let loser = if order.is_lt() {
                std::mem::replace(&mut self.winners[key], entrant)
            } else {
                entrant
            };
            self.held[loser.0 as usize]
                .is_winner
                .set_bit(loser.1 as usize, false);
            self.losers += 1;
        }
        Ok(())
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
        vec![&self.input]
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        vec![Distribution::HashPartitioned(self.keys.clone())]
    }

    fn with_new_children(
        self: Arc<Self>,
        children: Vec<Arc<dyn ExecutionPlan>>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Arc::new(Self::new(
            children[0].clone(),
            self.keys.clone(),
            self.order.clone(),
            self.ties.clone(),
        )))
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> Result<SendableRecordBatchStream> {
        let held = self
            .clone()
            .first_rows(self.input.execute(partition, context)?);
        let rows = held
            .map_ok(|held| stream::iter(held.into_iter().map(Held::into_winners)))
            .try_flatten_stream();
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), rows)))
    }

    fn partition_statistics(&self, partition: Option<usize>) -> Result<Arc<Statistics>> {
        Ok(Arc::new(
            Statistics::clone(&*self.input.partition_statistics(partition)?).to_inexact(),
        ))
    }
}
