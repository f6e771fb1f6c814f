//! Cuts a plan wherever a partition needs the rows of others. What is left between the cuts can be
//! run one partition at a time, by processes that share nothing.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::common::{JoinType, Result, exec_err};
use datafusion::datasource::memory::MemorySourceConfig;
use datafusion::execution::SessionState;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_expr::expressions::{Column, col};
use datafusion::physical_plan::aggregates::AggregateExec;
use datafusion::physical_plan::coalesce_partitions::CoalescePartitionsExec;
use datafusion::physical_plan::empty::EmptyExec;
use datafusion::physical_plan::joins::{
    CrossJoinExec, HashJoinExec, NestedLoopJoinExec, PartitionMode,
};
use datafusion::physical_plan::limit::GlobalLimitExec;
use datafusion::physical_plan::memory::LazyMemoryExec;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::sorts::sort::SortExec;
use datafusion::physical_plan::sorts::sort_preserving_merge::SortPreservingMergeExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties, Partitioning};
use pipelines_files::FileScanExec;

use super::Plan;
use super::inlet::Inlet;
use super::task::{Origin, Work};
use super::wire::Wire;
use crate::execute::{Ending, result_schema};
use crate::plans::{BucketedExec, numbered};

type Expression = Arc<dyn PhysicalExpr>;

pub(super) struct Stager<'a> {
    pub origin: Origin,
    pub session: &'a SessionState,
}

pub(super) fn partitions(plan: &Plan) -> usize {
    plan.output_partitioning().partition_count()
}

pub(super) fn reads_files(plan: &Plan) -> bool {
    plan.is::<FileScanExec>() || plan.children().into_iter().any(reads_files)
}

impl Stager<'_> {
    /// Fragments and shuffles that do what `plan` and then `ending` do.
    pub fn stages(&self, plan: Plan, ending: Ending) -> Result<Plan> {
        let mut stage = Stage {
            stager: self,
            shuffles: Vec::new(),
        };
        let plan = stage.cut(plan)?;
        let schema = match ending {
            Ending::Rows => loosened(&plan.schema()),
            _ => result_schema(),
        };
        stage.finish(plan, ending, schema)
    }
}

/// Decoding may come to another view of which columns can be NULL.
fn loosened(schema: &Schema) -> SchemaRef {
    let fields = schema
        .fields()
        .iter()
        .map(|field| Field::clone(field).with_nullable(true));
    Schema::new(Vec::from_iter(fields)).into()
}

struct Stage<'a> {
    stager: &'a Stager<'a>,
    shuffles: Vec<Plan>,
}

impl Stage<'_> {
    fn finish(self, plan: Plan, ending: Ending, schema: SchemaRef) -> Result<Plan> {
        let (wire, count) = (Wire::packing(self.stager.session), partitions(&plan));
        let work = Work::Plan {
            plan: wire.pack_plan(plan)?,
            recipes: wire.into_recipes(),
            ending,
        };
        self.stager
            .origin
            .fragment(&work, schema, count, self.shuffles)
    }

    fn cut(&mut self, node: Plan) -> Result<Plan> {
        self.cut_below(node).and_then(with_no_columns_said)
    }

    fn cut_below(&mut self, node: Plan) -> Result<Plan> {
        let children: Vec<_> = node.children().into_iter().cloned().collect();
        if node.is::<CoalescePartitionsExec>() || node.is::<SortPreservingMergeExec>() {
            let rows = self.gathered(&children[0])?;
            return as_promised(rows, &node);
        }
        if let Some(exchange) = node.downcast_ref::<RepartitionExec>() {
            let rows = match exchange.partitioning() {
                other if other.partition_count() == 1 => self.gathered(&children[0])?,
                Partitioning::Hash(keys, count) => {
                    self.shuffled(&children[0], Some((keys, *count)))?
                }
                _ => self.cut(children[0].clone())?,
            };
            return as_promised(rows, &node);
        }
        if let Some(keyed) = node.downcast_ref::<BucketedExec>()
            && let Some((_, keys)) = keyed.described()
        {
            return Ok(keyed.over(match partitions(&children[0]) {
                1 => self.cut(children[0].clone())?,
                _ => self.shuffled(&children[0], Some((keys, partitions(&node))))?,
            }));
        }
        if node.is::<RecursiveQueryExec>() {
            return with_whole_work_tables(node);
        }
        if node.is::<EmptyExec>() {
            // Its own encoding leaves out how many partitions it has.
            return Ok(MemorySourceConfig::try_new_exec(
                &vec![Vec::new(); partitions(&node)],
                node.schema(),
                None,
            )?);
        }
        if let Some(join) = self.join_with_shared_side(&node, &children)? {
            return Ok(join);
        }
        check_portable(&node)?;
        node.map_children(|child| self.cut(child).map(Transformed::yes))
            .data()
    }

    /// In one process, the partitions of such a join share its first side and what they have matched.
    fn join_with_shared_side(&mut self, node: &Plan, sides: &[Plan]) -> Result<Option<Plan>> {
        let hash_join = node.downcast_ref::<HashJoinExec>();
        let join_type = match (hash_join, node.downcast_ref::<NestedLoopJoinExec>()) {
            (Some(join), _) if *join.partition_mode() == PartitionMode::CollectLeft => {
                *join.join_type()
            }
            (_, Some(join)) => *join.join_type(),
            _ if node.is::<CrossJoinExec>() => JoinType::Inner,
            _ => return Ok(None),
        };
        if partitions(&sides[1]) == 1 {
            return Ok(None);
        }
        let shared = match sides[0].downcast_ref::<CoalescePartitionsExec>() {
            Some(gathering) if gathering.fetch().is_none() => gathering.input(),
            _ => &sides[0],
        };
        use JoinType::{Inner, Right, RightAnti, RightMark, RightSemi};
        let sides = match (join_type, hash_join) {
            (Inner | Right | RightSemi | RightAnti | RightMark, _) => {
                vec![self.shuffled(shared, None)?, self.cut(sides[1].clone())?]
            }
            (_, Some(join)) if !join.null_aware => {
                let ((left, right), count): ((Vec<_>, Vec<_>), _) =
                    (join.on().iter().cloned().unzip(), partitions(&sides[1]));
                let sides = vec![
                    self.shuffled(shared, Some((&left, count)))?,
                    self.shuffled(&sides[1], Some((&right, count)))?,
                ];
                let join = join
                    .builder()
                    .with_partition_mode(PartitionMode::Partitioned);
                return join.with_new_children(sides)?.build_exec().map(Some);
            }
            _ => vec![self.gathered(shared)?, self.gathered(&sides[1])?],
        };
        node.clone().with_new_children(sides).map(Some)
    }

    /// All of `rows`, in one partition.
    fn gathered(&mut self, rows: &Plan) -> Result<Plan> {
        match partitions(rows) {
            1 => self.cut(rows.clone()),
            _ => self.shuffled(rows, None),
        }
    }

    /// `rows` from a stage of their own: by the hash of some keys, or all of them for whoever asks.
    fn shuffled(&mut self, rows: &Plan, by: Option<(&Vec<Expression>, usize)>) -> Result<Plan> {
        let mut before = Stage {
            stager: self.stager,
            shuffles: Vec::new(),
        };
        let (mut plan, schema) = (before.cut(rows.clone())?, rows.schema());
        let column =
            |place: usize| Arc::new(Column::new(schema.field(place).name(), place)) as Expression;
        // Ballista cannot compute a key, so one that is no column is sent as one.
        let (mut columns, mut places): (Vec<_>, _) =
            ((0..schema.fields().len()).map(column).collect(), Vec::new());
        for key in by.iter().flat_map(|(keys, _)| *keys) {
            places.push(key.downcast_ref().map_or(columns.len(), Column::index));
            columns.extend((!key.is::<Column>()).then(|| key.clone()));
        }
        if columns.len() > schema.fields().len() {
            let named = columns
                .into_iter()
                .enumerate()
                .map(|(place, value)| (value, format!("c{place}")));
            plan = Arc::new(ProjectionExec::try_new(named, plan)?);
        }
        let sent = SchemaRef::new(numbered(plan.schema().fields()));
        let fragment = before.finish(plan, Ending::Rows, sent.clone())?;
        let shuffle: Plan = match by {
            Some((_, count)) => {
                let keys = places
                    .iter()
                    .map(|place| col(sent.field(*place).name(), &sent));
                Arc::new(RepartitionExec::try_new(
                    fragment,
                    Partitioning::Hash(keys.collect::<Result<_>>()?, count),
                )?)
            }
            None => Arc::new(CoalescePartitionsExec::new(fragment)),
        };
        self.shuffles.push(shuffle.clone());
        Ok(Inlet::of_shuffle(
            self.shuffles.len() - 1,
            shuffle,
            schema,
            None,
        ))
    }
}

/// A shuffle keeps no order and has no limit, but the nodes above `exchange` count on its own.
fn as_promised(rows: Plan, exchange: &Plan) -> Result<Plan> {
    Ok(match (exchange.output_ordering(), exchange.fetch()) {
        (Some(order), fetch) => Arc::new(
            SortExec::new(order.clone(), rows)
                .with_preserve_partitioning(true)
                .with_fetch(fetch),
        ),
        (None, Some(fetch)) => Arc::new(GlobalLimitExec::new(rows, 0, Some(fetch))),
        (None, None) => rows,
    })
}

/// DataFusion's encoding takes a node that keeps no columns for one that keeps them all.
fn with_no_columns_said(mut node: Plan) -> Result<Plan> {
    if !node.schema().fields().is_empty() || node.is::<ProjectionExec>() {
        return Ok(node);
    }
    if let Some(series) = node.downcast_ref::<LazyMemoryExec>() {
        let schema = Schema::new(vec![Field::new("value", DataType::Int64, false)]);
        node = Arc::new(LazyMemoryExec::try_new(
            schema.into(),
            series.generators().clone(),
        )?);
    }
    Ok(Arc::new(ProjectionExec::try_new(
        Vec::<(Expression, String)>::new(),
        node,
    )?))
}

/// A recursive query runs whole, in one task. Its work table does not tell which columns it leaves out.
fn with_whole_work_tables(query: Plan) -> Result<Plan> {
    let all = query.schema();
    let whole = |node: Plan| {
        check_portable(&node)?;
        let Some(table) = node
            .downcast_ref::<WorkTableExec>()
            .filter(|table| table.schema().fields().len() < all.fields().len())
        else {
            return with_no_columns_said(node).map(Transformed::yes);
        };
        let (schema, whole) = (
            table.schema(),
            WorkTableExec::new(table.name().to_owned(), all.clone(), None)?,
        );
        let columns = schema
            .fields()
            .iter()
            .map(|field| Ok((col(field.name(), &all)?, field.name().clone())));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        Ok(Transformed::yes(
            Arc::new(ProjectionExec::try_new(columns, Arc::new(whole))?) as Plan,
        ))
    };
    query.transform_up(whole).data()
}

/// Refuses what would be decoded as something else.
fn check_portable(node: &Plan) -> Result<()> {
    let aggregates = node
        .downcast_ref::<AggregateExec>()
        .map_or(&[][..], AggregateExec::aggr_expr);
    match aggregates
        .iter()
        .any(|call| call.is_reversed() && !call.fun().name().ends_with("_value"))
    {
        true => exec_err!(
            "on a cluster, aggregates of one query cannot take their rows in opposite orders\nhint: give them one order, and reverse an array afterwards"
        ),
        false => Ok(()),
    }
}
