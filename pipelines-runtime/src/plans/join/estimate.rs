//! Estimates how many rows a plan gives, from its tables' counts, bounds and distinct values.

use arrow::datatypes::DataType;
use datafusion::common::stats::Precision;
use datafusion::common::{JoinType, ScalarValue};
use datafusion::logical_expr::Operator;
use datafusion::physical_expr::expressions::{
    BinaryExpr, CastExpr, Column, InListExpr, IsNotNullExpr, LikeExpr, Literal, NotExpr,
};
use datafusion::physical_expr::{PhysicalExpr, split_conjunction};
use datafusion::physical_plan::aggregates::{AggregateExec, AggregateMode};
use datafusion::physical_plan::filter::FilterExec;
use datafusion::physical_plan::joins::HashJoinExec;
use datafusion::physical_plan::projection::ProjectionExec;

use super::{Expression, Plan};

/// The share of rows that pass a condition about which nothing is known.
pub(super) const UNKNOWN_SHARE: f64 = 0.3;
/// The same for an equality, or a pattern that a text must match.
const RARE_SHARE: f64 = 0.1;

#[derive(Clone, Debug)]
pub(super) struct Estimate {
    pub rows: f64,
    pub columns: Vec<Domain>,
}

/// A column's values as its table has them, before any filter.
#[derive(Clone, Copy, Debug)]
pub(super) struct Domain {
    table_rows: f64,
    distinct: Option<f64>,
    bounds: Option<(f64, f64)>,
}

fn number(value: &ScalarValue) -> Option<f64> {
    let value = match value.data_type() {
        kind if kind.is_temporal() => value.cast_to(&DataType::Int64).ok()?,
        kind if kind.is_numeric() => value.clone(),
        _ => return None,
    };
    value.cast_to(&DataType::Float64).ok()?.try_into().ok()
}

pub(super) fn place_of(value: &Expression) -> Option<usize> {
    Some(value.downcast_ref::<Column>()?.index())
}

/// The share of all pairs of rows that agree in these pairs of columns, of two tables.
pub(super) fn matching_share(keys: impl Iterator<Item = (Domain, Domain)>) -> f64 {
    let (mut combinations, mut most) = (1.0, 1.0_f64);
    for (a, b) in keys {
        // Most joins are on the key of the smaller table.
        let smaller = a.table_rows.min(b.table_rows);
        let distinct = a
            .distinct
            .zip(b.distinct)
            .map_or(smaller, |(a, b)| a.max(b));
        combinations *= distinct.max(1.0);
        most = most.max(smaller).max(distinct);
    }
    1.0 / combinations.min(most)
}

impl Estimate {
    /// `None` if the size of something below is not known.
    pub fn of(plan: &Plan) -> Option<Self> {
        if let Some(filter) = plan
            .downcast_ref::<FilterExec>()
            .filter(|filter| filter.projection().is_none())
        {
            let input = Self::of(filter.input())?;
            let rows = input.rows * input.passing_share(filter.predicate());
            return Some(Self { rows, ..input });
        }
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>() {
            let input = Self::of(projection.input())?;
            let columns = projection
                .expr()
                .iter()
                .map(|value| input.domain(&value.expr))
                .collect();
            return Some(Self { columns, ..input });
        }
        if let Some(aggregate) = plan.downcast_ref::<AggregateExec>() {
            return Some(
                Self::of(aggregate.input())?.grouped(aggregate, plan.schema().fields().len()),
            );
        }
        if let Some(join) = plan.downcast_ref::<HashJoinExec>() {
            return Some(Self::of(join.left())?.joined(Self::of(join.right())?, join));
        }
        let statistics = plan.partition_statistics(None).ok()?;
        let rows = match (statistics.num_rows.get_value(), &plan.children()[..]) {
            (Some(rows), _) => *rows as f64,
            (None, []) => return None,
            (None, inputs) => inputs
                .iter()
                .map(|input| Some(Self::of(input)?.rows))
                .sum::<Option<_>>()?,
        };
        let bound = |bound: &Precision<ScalarValue>| number(bound.get_value()?);
        let columns = statistics.column_statistics.iter().map(|column| Domain {
            table_rows: rows,
            distinct: column.distinct_count.get_value().map(|count| *count as f64),
            bounds: bound(&column.min_value).zip(bound(&column.max_value)),
        });
        Some(Self {
            rows,
            columns: columns.collect(),
        })
    }

    fn unknown_column(&self) -> Domain {
        Domain {
            table_rows: self.rows,
            distinct: None,
            bounds: None,
        }
    }

    pub fn domain(&self, value: &Expression) -> Domain {
        let value = value
            .downcast_ref::<CastExpr>()
            .map_or(value, CastExpr::expr);
        let known = place_of(value).and_then(|place| self.columns.get(place));
        known.copied().unwrap_or(self.unknown_column())
    }

    fn distinct(&self, value: &Expression) -> f64 {
        self.domain(value)
            .distinct
            .unwrap_or(self.rows)
            .clamp(1.0, self.rows.max(1.0))
    }

    fn grouped(self, aggregate: &AggregateExec, width: usize) -> Self {
        let keys = aggregate.group_expr().input_exprs();
        let groups: f64 = keys.iter().map(|key| self.distinct(key)).product();
        let mut columns: Vec<_> = keys.iter().map(|key| self.domain(key)).collect();
        columns.resize(width, self.unknown_column());
        let rows = if *aggregate.mode() == AggregateMode::Partial {
            groups.min(self.rows)
        } else {
            self.rows
        };
        Self { rows, columns }
    }

    /// The share of these rows whose `keys` are among `other`'s.
    pub fn share_found_in<'a>(
        &self,
        other: &Self,
        keys: impl Iterator<Item = (&'a Expression, &'a Expression)> + Clone,
    ) -> f64 {
        let pairs = keys
            .clone()
            .map(|(own, theirs)| (self.domain(own), other.domain(theirs)));
        let present: f64 = keys.map(|(_, theirs)| other.distinct(theirs)).product();
        (present.min(other.rows) * matching_share(pairs)).min(1.0)
    }

    fn joined(self, right: Self, join: &HashJoinExec) -> Self {
        let (keys, left) = (join.on().iter(), self);
        let passing = if join.filter().is_some() {
            UNKNOWN_SHARE
        } else {
            1.0
        };
        let pairs = keys.clone().map(|(a, b)| (left.domain(a), right.domain(b)));
        let inner = left.rows * right.rows * matching_share(pairs) * passing;
        let rows = match join.join_type() {
            JoinType::Inner => inner,
            JoinType::Left => inner.max(left.rows),
            JoinType::Right => inner.max(right.rows),
            JoinType::Full => inner.max(left.rows).max(right.rows),
            JoinType::LeftSemi => {
                left.rows * left.share_found_in(&right, keys.map(|(a, b)| (a, b)))
            }
            JoinType::RightSemi => {
                right.rows * right.share_found_in(&left, keys.map(|(a, b)| (b, a)))
            }
            JoinType::LeftAnti | JoinType::LeftMark => left.rows,
            JoinType::RightAnti | JoinType::RightMark => right.rows,
        };
        let mut columns = match join.join_type() {
            JoinType::LeftSemi | JoinType::LeftAnti | JoinType::LeftMark => left.columns,
            JoinType::RightSemi | JoinType::RightAnti | JoinType::RightMark => right.columns,
            _ => [left.columns, right.columns].concat(),
        };
        if let Some(places) = &join.projection {
            columns = places
                .iter()
                .map_while(|place| columns.get(*place).copied())
                .collect();
        }
        Self { rows, columns }
    }

    fn passing_share(&self, condition: &Expression) -> f64 {
        // Both ends of a range narrow the same interval.
        let mut intervals = vec![(0.0_f64, 1.0_f64); self.columns.len()];
        let mut share = 1.0;
        for part in split_conjunction(condition) {
            match self.interval(part) {
                Some((place, from, to)) => {
                    intervals[place] = (intervals[place].0.max(from), intervals[place].1.min(to))
                }
                None => share *= self.share_of_part(part),
            }
        }
        share
            * intervals
                .iter()
                .map(|(from, to)| (to - from).max(0.001))
                .product::<f64>()
    }

    /// A column, and the part of the way between its bounds that a comparison with a constant leaves.
    fn interval(&self, condition: &Expression) -> Option<(usize, f64, f64)> {
        let comparison = condition.downcast_ref::<BinaryExpr>()?;
        let place = place_of(comparison.left())?;
        let (low, high) = self
            .columns
            .get(place)?
            .bounds
            .filter(|(low, high)| low < high)?;
        let constant = number(comparison.right().downcast_ref::<Literal>()?.value())?;
        let at = ((constant - low) / (high - low)).clamp(0.0, 1.0);
        match comparison.op() {
            Operator::Lt | Operator::LtEq => Some((place, 0.0, at)),
            Operator::Gt | Operator::GtEq => Some((place, at, 1.0)),
            _ => None,
        }
    }

    fn share_of_part(&self, condition: &Expression) -> f64 {
        let one_value = |value| {
            self.domain(value)
                .distinct
                .map_or(RARE_SHARE, |count| 1.0 / count.max(1.0))
        };
        let unless = |negated: bool, share: f64| {
            if negated {
                (1.0 - share).max(RARE_SHARE)
            } else {
                share
            }
        };
        let condition: &dyn PhysicalExpr = &**condition;
        if let Some(binary) = condition.downcast_ref::<BinaryExpr>() {
            return match binary.op() {
                Operator::Or => (self.passing_share(binary.left())
                    + self.passing_share(binary.right()))
                .min(1.0),
                Operator::Eq | Operator::IsNotDistinctFrom => one_value(binary.left()),
                Operator::NotEq | Operator::IsDistinctFrom => {
                    unless(true, one_value(binary.left()))
                }
                _ => UNKNOWN_SHARE,
            };
        }
        if let Some(list) = condition.downcast_ref::<InListExpr>() {
            return unless(
                list.negated(),
                (list.len() as f64 * one_value(list.expr())).min(1.0),
            );
        }
        if let Some(like) = condition.downcast_ref::<LikeExpr>() {
            return unless(like.negated(), RARE_SHARE);
        }
        match condition.downcast_ref::<NotExpr>() {
            Some(not) => unless(true, self.passing_share(not.arg())),
            None if condition.is::<IsNotNullExpr>() => 1.0,
            None => UNKNOWN_SHARE,
        }
    }
}
