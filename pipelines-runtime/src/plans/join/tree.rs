//! A tree of inner joins, taken apart into its inputs and conditions and put together in another order.

use std::sync::Arc;

use arrow::datatypes::Schema;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{JoinSide, JoinType, NullEquality};
use datafusion::error::Result;
use datafusion::physical_expr::expressions::{CastExpr, Column};
use datafusion::physical_expr::{ScalarFunctionExpr, conjunction_opt};
use datafusion::physical_plan::joins::utils::{ColumnIndex, JoinFilter};
use datafusion::physical_plan::joins::{HashJoinExec, HashJoinExecBuilder, PartitionMode};
use datafusion::physical_plan::projection::ProjectionExec;
use itertools::Itertools;

use super::estimate::{Estimate, UNKNOWN_SHARE, matching_share, place_of};
use super::{Expression, Plan};

/// The search takes time with the cube of this.
const MOST_INPUTS: usize = 24;

/// An input, and a place among its columns.
pub(super) type ColumnId = (usize, usize);

pub(super) struct JoinTree {
    pub inputs: Vec<Plan>,
    keys: Vec<(ColumnId, ColumnId)>,
    /// Each with the columns that it reads.
    filters: Vec<(JoinFilter, Vec<ColumnId>)>,
    pub output: Vec<ColumnId>,
}

/// Some of the inputs, joined.
struct Part {
    plan: Plan,
    inputs: Vec<usize>,
    columns: Vec<ColumnId>,
    rows: f64,
}

/// In another order, a condition sees other rows. So it must be one that fails on none.
pub(super) fn is_movable(join: &HashJoinExec) -> bool {
    let may_fail = |part: &Expression| Ok(part.is::<ScalarFunctionExpr>() || part.is::<CastExpr>());
    join.null_equality() == NullEquality::NullEqualsNothing
        && !join.contains_projection()
        && (join.on().iter()).all(|(a, b)| place_of(a).and(place_of(b)).is_some())
        && (join.filter())
            .is_none_or(|filter| !filter.expression().exists(may_fail).unwrap_or(true))
}

pub(super) fn column(plan: &Plan, place: usize) -> Expression {
    Arc::new(Column::new(plan.schema().field(place).name(), place))
}

impl JoinTree {
    /// `None` if `plan` is no join that can be taken apart.
    pub fn of(plan: &Plan) -> Option<Self> {
        let mut tree = Self {
            inputs: Vec::new(),
            keys: Vec::new(),
            filters: Vec::new(),
            output: Vec::new(),
        };
        tree.output = tree.add(plan);
        (2..=MOST_INPUTS)
            .contains(&tree.inputs.len())
            .then_some(tree)
    }

    /// Returns the columns of `plan`.
    fn add(&mut self, plan: &Plan) -> Vec<ColumnId> {
        if let Some(projection) = plan.downcast_ref::<ProjectionExec>()
            && let Some(places) = projection
                .expr()
                .iter()
                .map(|value| place_of(&value.expr))
                .collect::<Option<Vec<_>>>()
        {
            let below = self.add(projection.input());
            return places.into_iter().map(|place| below[place]).collect();
        }
        let join = plan.downcast_ref::<HashJoinExec>();
        let Some(join) =
            join.filter(|join| *join.join_type() == JoinType::Inner && is_movable(join))
        else {
            self.inputs.push(plan.clone());
            return (0..plan.schema().fields().len())
                .map(|place| (self.inputs.len() - 1, place))
                .collect();
        };
        let (left, right) = (self.add(join.left()), self.add(join.right()));
        let keys = join
            .on()
            .iter()
            .filter_map(|(a, b)| Some((left[place_of(a)?], right[place_of(b)?])));
        self.keys.extend(keys);
        if let Some(filter) = join.filter() {
            let read = |column: &ColumnIndex| {
                if column.side == JoinSide::Left {
                    left[column.index]
                } else {
                    right[column.index]
                }
            };
            self.filters.push((
                filter.clone(),
                filter.column_indices().iter().map(read).collect(),
            ));
        }
        [left, right].concat()
    }

    /// The keys between two parts, each with the first part's column first.
    fn keys_between(&self, a: &Part, b: &Part) -> Vec<(ColumnId, ColumnId)> {
        let both_ways = self.keys.iter().flat_map(|&(x, y)| [(x, y), (y, x)]);
        both_ways
            .filter(|(x, y)| a.inputs.contains(&x.0) && b.inputs.contains(&y.0))
            .collect()
    }

    /// The filters that can first be applied when these parts are joined.
    fn filters_at(&self, a: &Part, b: &Part) -> Vec<usize> {
        let is_due = |(_, read): &(JoinFilter, Vec<ColumnId>)| {
            read.iter()
                .all(|column| a.inputs.contains(&column.0) || b.inputs.contains(&column.0))
        };
        self.filters.iter().positions(is_due).collect()
    }

    fn joined_rows(&self, a: &Part, b: &Part, estimates: &[Estimate]) -> Option<f64> {
        let domain =
            |(input, place): ColumnId| estimates[input].domain(&column(&self.inputs[input], place));
        let by_inputs = self
            .keys_between(a, b)
            .into_iter()
            .sorted_by_key(|(x, y)| (x.0, y.0))
            .chunk_by(|(x, y)| (x.0, y.0));
        let shares = by_inputs
            .into_iter()
            .map(|(_, keys)| matching_share(keys.map(|(x, y)| (domain(x), domain(y)))));
        let passing = if self.filters_at(a, b).is_empty() {
            1.0
        } else {
            UNKNOWN_SHARE
        };
        Some(a.rows * b.rows * shares.reduce(|a, b| a * b)? * passing)
    }

    /// Always joins the two parts that give the fewest rows, and builds the table from the smaller.
    /// The result has the columns of `original`.
    pub fn reordered(mut self, estimates: &[Estimate], original: &Plan) -> Result<Option<Plan>> {
        let part = |(input, plan): (usize, &Plan)| Part {
            plan: plan.clone(),
            inputs: vec![input],
            columns: (0..plan.schema().fields().len())
                .map(|place| (input, place))
                .collect(),
            rows: estimates[input].rows.max(1.0),
        };
        let parts = self.inputs.iter().enumerate().map(part);
        let mut parts: Vec<_> = parts.map(|part| self.pruned(part)).try_collect()?;
        while parts.len() > 1 {
            let pairs = (0..parts.len()).tuple_combinations();
            let sizes = pairs.filter_map(|(a, b)| {
                Some((self.joined_rows(&parts[a], &parts[b], estimates)?, a, b))
            });
            let Some((rows, a, b)) = sizes.min_by(|x, y| x.0.total_cmp(&y.0)) else {
                return Ok(None);
            };
            let mut pair = [parts.remove(b), parts.remove(a)];
            pair.sort_by(|a, b| a.rows.total_cmp(&b.rows));
            parts.push(self.join(pair, rows.max(1.0))?);
        }
        let (all, schema) = (parts.remove(0), original.schema());
        let named = (self.output.iter().zip(schema.fields())).filter_map(|(id, field)| {
            Some((column(&all.plan, all.place_of(id)?), field.name().clone()))
        });
        let plan: Plan = Arc::new(ProjectionExec::try_new(
            named.collect_vec(),
            all.plan.clone(),
        )?);
        Ok((plan.schema() == schema).then_some(plan))
    }

    /// All that are due, as one.
    fn take_filters(&mut self, build: &Part, probe: &Part) -> Result<Option<JoinFilter>> {
        let (mut conditions, mut places, mut fields) = (Vec::new(), Vec::new(), Vec::new());
        for due in self.filters_at(build, probe).into_iter().rev() {
            let (filter, read) = self.filters.remove(due);
            let moved = |part: Expression| {
                Ok(match part.downcast_ref::<Column>() {
                    Some(old) => Transformed::yes(Arc::new(Column::new(
                        old.name(),
                        places.len() + old.index(),
                    )) as _),
                    None => Transformed::no(part),
                })
            };
            conditions.push(filter.expression().clone().transform_up(moved)?.data);
            fields.extend(filter.schema().fields().iter().cloned());
            places.extend(read.iter().filter_map(|id| {
                let mut sides = [(JoinSide::Left, build), (JoinSide::Right, probe)].into_iter();
                sides.find_map(|(side, part)| {
                    Some(ColumnIndex {
                        index: part.place_of(id)?,
                        side,
                    })
                })
            }));
        }
        Ok(conjunction_opt(conditions)
            .map(|all| JoinFilter::new(all, places, Schema::new(fields).into())))
    }

    fn join(&mut self, [build, probe]: [Part; 2], rows: f64) -> Result<Part> {
        let keys = self
            .keys_between(&build, &probe)
            .into_iter()
            .filter_map(|(a, b)| {
                Some((
                    column(&build.plan, build.place_of(&a)?),
                    column(&probe.plan, probe.place_of(&b)?),
                ))
            });
        let join = HashJoinExecBuilder::new(
            build.plan.clone(),
            probe.plan.clone(),
            keys.collect(),
            JoinType::Inner,
        )
        .with_filter(self.take_filters(&build, &probe)?)
        .with_partition_mode(PartitionMode::CollectLeft)
        .build_exec()?;
        let (inputs, columns) = (
            [build.inputs, probe.inputs].concat(),
            [build.columns, probe.columns].concat(),
        );

        self.keys
            .retain(|(a, b)| !inputs.contains(&a.0) || !inputs.contains(&b.0));
        self.pruned(Part {
            plan: join,
            inputs,
            columns,
            rows,
        })
    }

    /// With just the columns that the output and the conditions still to come need.
    fn pruned(&self, part: Part) -> Result<Part> {
        let is_needed = |id: &ColumnId| {
            self.output.contains(id)
                || self.keys.iter().any(|(a, b)| a == id || b == id)
                || self.filters.iter().any(|(_, read)| read.contains(id))
        };
        let (kept, columns): (Vec<_>, Vec<_>) = (part.columns.iter().enumerate())
            .filter(|(_, id)| is_needed(id))
            .unzip();
        let kept = (kept.into_iter()).map(|place| {
            (
                column(&part.plan, place),
                part.plan.schema().field(place).name().clone(),
            )
        });
        Ok(Part {
            plan: Arc::new(ProjectionExec::try_new(
                kept.collect_vec(),
                part.plan.clone(),
            )?),
            columns,
            ..part
        })
    }
}

impl Part {
    fn place_of(&self, id: &ColumnId) -> Option<usize> {
        self.columns.iter().position(|known| known == id)
    }
}
