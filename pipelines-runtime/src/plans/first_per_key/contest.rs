//! Holds rows, and marks those that lose to another of their key.

use std::cmp::Ordering;
use std::collections::HashMap;
use std::collections::hash_map::Entry;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, BooleanBufferBuilder, RecordBatch};
use arrow::compute::{SortOptions, filter_record_batch};
use arrow::datatypes::{Field, Schema};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::error::Result;
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::plans::RowComparer;

/// Losers are let go once they are this many, and most of what is held.
const SHED_AT_ROWS: usize = 1 << 20;

#[derive(Debug)]
pub(super) struct Ranking {
    pub keys: Vec<Arc<dyn PhysicalExpr>>,
    pub order: Vec<PhysicalSortExpr>,
    pub ties: Vec<Arc<dyn PhysicalExpr>>,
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
pub(super) fn without_unused_text(batch: RecordBatch) -> Result<RecordBatch> {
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

pub(super) struct Contest {
    ranking: Arc<Ranking>,
    keys: Box<dyn GroupValues>,
    ranker: RowConverter,
    held: Vec<Held>,
    /// For each key, the batch and row of its first so far.
    winners: Vec<(u32, u32)>,
    losers: usize,
}

impl Contest {
    pub fn new(ranking: Arc<Ranking>, schema: &Schema) -> Result<Self> {
        let key = |key: &Arc<dyn PhysicalExpr>| Ok(Field::new("", key.data_type(schema)?, true));
        let keys = Schema::new(ranking.keys.iter().map(key).collect::<Result<Vec<_>>>()?);
        let rank = |sort: &PhysicalSortExpr| {
            Ok(SortField::new_with_options(
                sort.expr.data_type(schema)?,
                sort.options,
            ))
        };
        let ranker = RowConverter::new(ranking.order.iter().map(rank).collect::<Result<_>>()?)?;
        Ok(Self {
            ranking,
            keys: new_group_values(keys.into(), &GroupOrdering::None)?,
            ranker,
            held: Vec::new(),
            winners: Vec::new(),
            losers: 0,
        })
    }

    pub fn enter(&mut self, batch: RecordBatch) -> Result<()> {
        let schema = batch.schema();
        self.compete(batch)?;
        if self.losers > SHED_AT_ROWS.max(self.winners.len()) {
            let so_far = std::mem::replace(self, Self::new(self.ranking.clone(), &schema)?);
            so_far
                .into_winners()
                .try_for_each(|winners| self.compete(without_unused_text(winners?)?))?;
        }
        Ok(())
    }

    pub fn into_winners(self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.held.into_iter().map(Held::into_winners)
    }

    fn compete(&mut self, batch: RecordBatch) -> Result<()> {
        let mut keys = Vec::new();
        self.keys.intern(
            &evaluate_expressions_to_arrays(&self.ranking.keys, &batch)?,
            &mut keys,
        )?;
        let ranks = self
            .ranker
            .convert_columns(&evaluate_expressions_to_arrays(
                self.ranking.order.iter().map(|sort| &sort.expr),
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
        let mut tie_breakers = HashMap::new();
        for (row, key) in keys.into_iter().enumerate() {
            let (entrant, holder) = ((number, row as u32), self.winners[key]);
            if holder == NONE {
                self.winners[key] = entrant;
                continue;
            }
            let (new, old) = (&self.held[number as usize], &self.held[holder.0 as usize]);
            let mut order = if self.ranking.order.is_empty() {
                Ordering::Equal
            } else {
                new.ranks.row(row).cmp(&old.ranks.row(holder.1 as usize))
            };
            if order.is_eq() {
                let comparer = match tie_breakers.entry(holder.0) {
                    Entry::Occupied(known) => known.into_mut(),
                    Entry::Vacant(place) => {
                        let ties = |held: &Held| {
                            evaluate_expressions_to_arrays(&self.ranking.ties, &held.batch)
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
