//! One window function. The common ones are worked out for all partitions at once, and any other by
//! DataFusion, a partition at a time.

use std::cmp::Ordering;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, UInt32Array, UInt64Array};
use arrow::compute::{concat, filter, not, nullif, prep_null_mask_filter, take};
use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::functions_aggregate::{count, min_max};
use datafusion::functions_window::{lead_lag, nth_value, rank, row_number};
use datafusion::logical_expr::{WindowFrameUnits, WindowFunctionDefinition};
use datafusion::physical_expr::aggregate::AggregateFunctionExpr;
use datafusion::physical_expr::utils::collect_columns;
use datafusion::physical_expr::window::SlidingAggregateWindowExpr;
use datafusion::physical_plan::WindowExpr;
use itertools::Itertools;

use super::WindowCall;
use super::aggregates;
use super::frames::{Partitions, may_empty};
use crate::error::Result;
use datafusion::physical_expr::expressions::Literal;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Kind {
    RowNumber,
    Rank,
    DenseRank,
    /// The value this many rows on.
    Shift(i64),
    First,
    Last,
    Count,
    Sum,
    Extreme(Ordering),
}

impl Kind {
    fn of(call: &WindowCall, returns: &DataType) -> Option<Self> {
        if call.is_distinct || call.ignores_nulls || returns.is_null() {
            return None;
        }
        let offset = match &call.args[..] {
            [_, rows] => match rows.downcast_ref().map(Literal::value) {
                Some(ScalarValue::Int64(Some(rows @ 0..=0xffff_ffff))) => Some(*rows),
                _ => None,
            },
            _ => None,
        };
        match &call.function {
            WindowFunctionDefinition::WindowUDF(function) => [
                (row_number::row_number_udwf(), Some(Self::RowNumber)),
                (rank::rank_udwf(), Some(Self::Rank)),
                (rank::dense_rank_udwf(), Some(Self::DenseRank)),
                (lead_lag::lead_udwf(), offset.map(Self::Shift)),
                (lead_lag::lag_udwf(), offset.map(|rows| Self::Shift(-rows))),
                (nth_value::first_value_udwf(), Some(Self::First)),
                (nth_value::last_value_udwf(), Some(Self::Last)),
            ]
            .into_iter()
            .find_map(|(known, kind)| kind.filter(|_| known == *function)),
            WindowFunctionDefinition::AggregateUDF(_) if call.args.len() != 1 => None,
            WindowFunctionDefinition::AggregateUDF(function) => match function.name() {
                "spark.sum" | "spark.sliding_sum" => Some(Self::Sum),
                _ if *function == count::count_udaf() => Some(Self::Count),
                _ if returns.is_floating() || returns.is_nested() => None,
                _ if *function == min_max::min_udaf() => Some(Self::Extreme(Ordering::Less)),
                _ if *function == min_max::max_udaf() => Some(Self::Extreme(Ordering::Greater)),
                _ => None,
            },
        }
    }
}

#[derive(Debug)]
pub(super) struct Function {
    pub stock: Arc<dyn WindowExpr>,
    kind: Option<Kind>,
    pub call: WindowCall,
    returns: DataType,
}

impl Function {
    pub fn new(call: WindowCall, schema: &SchemaRef) -> Result<Self> {
        let stock = call.to_stock(schema)?;
        let returns = stock.field()?.data_type().clone();
        Ok(Self {
            kind: Kind::of(&call, &returns),
            call,
            stock,
            returns,
        })
    }

    /// Whether it reads a column at `place` or after it.
    pub fn reads_from(&self, place: usize) -> bool {
        let values = self
            .stock
            .expressions()
            .into_iter()
            .chain(self.call.filter.clone());
        values
            .flat_map(|value| collect_columns(&value))
            .any(|column| column.index() >= place)
    }

    /// Whether its result may depend on the order of rows that tie.
    pub fn minds_ties(&self) -> bool {
        let frame = self.stock.get_window_frame();
        let parts_ties = frame.units == WindowFrameUnits::Rows
            && !(frame.start_bound.is_unbounded() && frame.end_bound.is_unbounded());
        match self.kind {
            Some(Kind::Rank | Kind::DenseRank) => false,
            Some(Kind::Count | Kind::Sum | Kind::Extreme(_)) => {
                parts_ties || self.returns.is_floating()
            }
            _ => true,
        }
    }

    pub fn evaluate(&self, rows: &RecordBatch, partitions: &Partitions) -> Result<ArrayRef> {
        if let Some(kind) = self.kind
            && let Some(results) = self.all_at_once(kind, rows, partitions)?
            && *results.data_type() == self.returns
        {
            return Ok(results);
        }
        if let Some(sliding) = self
            .stock
            .as_any()
            .downcast_ref::<SlidingAggregateWindowExpr>()
            && may_empty(self.stock.get_window_frame())
        {
            return self.frame_by_frame(sliding.get_aggregate_expr(), rows, partitions);
        }
        let evaluate = |partition: &Range<usize>| {
            self.stock
                .evaluate(&rows.slice(partition.start, partition.len()))
        };
        let results: Vec<_> = partitions.ranges.iter().map(evaluate).try_collect()?;
        Ok(concat(&results.iter().map(AsRef::as_ref).collect_vec())?)
    }

    fn frame_by_frame(
        &self,
        aggregate: &AggregateFunctionExpr,
        rows: &RecordBatch,
        partitions: &Partitions,
    ) -> Result<ArrayRef> {
        let (arguments, passes) = (self.stock.evaluate_args(rows)?, self.passes(rows)?);
        let result = |frame: Range<usize>| {
            let within =
                |argument: &ArrayRef| match (argument.slice(frame.start, frame.len()), &passes) {
                    (values, Some(passes)) => {
                        filter(&values, &passes.slice(frame.start, frame.len()))
                    }
                    (values, None) => Ok(values),
                };
            let mut accumulator = aggregate.create_accumulator()?;
            accumulator
                .update_batch(&arguments.iter().map(within).try_collect::<_, Vec<_>, _>()?)?;
            accumulator.evaluate()
        };
        let frames = partitions.frames(self.stock.get_window_frame())?;
        let results: Vec<_> = frames.into_iter().map(result).try_collect()?;
        Ok(ScalarValue::iter_to_array(results)?)
    }

    /// Which rows its FILTER keeps, if it has one.
    fn passes(&self, rows: &RecordBatch) -> Result<Option<BooleanArray>> {
        let Some(filter) = &self.call.filter else {
            return Ok(None);
        };
        let passes = filter.evaluate(rows)?.into_array(rows.num_rows())?;
        Ok(Some(match passes.null_count() {
            0 => passes.as_boolean().clone(),
            _ => prep_null_mask_filter(passes.as_boolean()),
        }))
    }

    /// The first argument, NULL where the filter leaves the row out.
    fn values(&self, rows: &RecordBatch) -> Result<ArrayRef> {
        let values = self.stock.evaluate_args(rows)?.remove(0);
        Ok(match self.passes(rows)? {
            Some(passes) => nullif(&values, &not(&passes)?)?,
            None => values,
        })
    }

    /// `None` leaves it to DataFusion, which also words the error of a sum that overflows.
    fn all_at_once(
        &self,
        kind: Kind,
        rows: &RecordBatch,
        partitions: &Partitions,
    ) -> Result<Option<ArrayRef>> {
        let frames = || partitions.frames(self.stock.get_window_frame());
        let pick = |places: &mut dyn Iterator<Item = Option<usize>>| {
            let places = UInt32Array::from_iter(places.map(|place| Some(place? as u32)));
            Result::<_>::Ok(take(&self.values(rows)?, &places, None)?)
        };
        Ok(Some(match kind {
            Kind::RowNumber => {
                let numbers = partitions
                    .rows()
                    .map(|(row, partition)| (row - partition.start + 1) as u64);
                Arc::new(UInt64Array::from(Vec::from_iter(numbers)))
            }
            Kind::Rank | Kind::DenseRank => {
                let mut ranks = Vec::with_capacity(rows.num_rows());
                for partition in &partitions.ranges {
                    for (place, peers) in partitions.peers(partition).enumerate() {
                        let before = if kind == Kind::Rank {
                            peers.start - partition.start
                        } else {
                            place
                        };
                        ranks.resize(peers.end, before as u64 + 1);
                    }
                }
                Arc::new(UInt64Array::from(ranks))
            }
            Kind::Shift(offset) => {
                let places = partitions.rows().map(|(row, partition)| {
                    (row.checked_add_signed(offset as isize))
                        .filter(|place| partition.contains(place))
                });
                pick(&mut places.collect_vec().into_iter())?
            }
            Kind::First => pick(&mut frames()?.into_iter().map(|mut frame| frame.next()))?,
            Kind::Last => pick(&mut frames()?.into_iter().map(|mut frame| frame.next_back()))?,
            Kind::Count => Arc::new(aggregates::counts(&self.values(rows)?, &frames()?)),
            Kind::Sum => {
                return Ok(aggregates::sums(
                    &self.values(rows)?,
                    &frames()?,
                    &self.returns,
                ));
            }
            Kind::Extreme(best) => aggregates::extremes(&self.values(rows)?, &frames()?, best)?,
        }))
    }
}
