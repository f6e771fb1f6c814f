//! Lets a hash join spill. Its build side is read first: if that fits in memory, DataFusion's join
//! runs as it is, and otherwise it runs on one bucket of both sides at a time.

use std::fmt;
use std::sync::{Arc, OnceLock};

use datafusion::common::Statistics;
use datafusion::common::runtime::SpawnedTask;
use datafusion::common::tree_node::{Transformed, TransformedResult, TreeNode};
use datafusion::config::ConfigOptions;
use datafusion::execution::memory_pool::MemoryConsumer;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_optimizer::PhysicalOptimizerRule;
use datafusion::physical_plan::joins::{HashJoinExec, PartitionMode};
use datafusion::physical_plan::repartition::RepartitionExec;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayAs, DisplayFormatType, Distribution, ExecutionPlan, Partitioning, PlanProperties,
};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryFutureExt, TryStreamExt, stream};

use super::Plan;
use crate::error::{Result, joined};
use crate::memory::may_keep;
use crate::plans::buckets::{
    Batches, Bucket, BucketedExec, Work, bytes_in, compact, given, unlimited,
};
use crate::plans::sort::sorted;

/// What the hash table takes for each row.
const TABLE_BYTES_PER_ROW: usize = 32;
/// One core builds the table, and a larger one than this is far outside the cache. Buckets are quicker.
const MOST_BUILD_ROWS: usize = 6 << 20;

#[derive(Debug)]
pub(in crate::plans) struct SpillJoins;

impl PhysicalOptimizerRule for SpillJoins {
    fn optimize(&self, plan: Plan, _: &ConfigOptions) -> datafusion::error::Result<Plan> {
        let wrap = |node: Plan| match node.downcast_ref::<HashJoinExec>() {
            // One NULL decides a whole NOT IN, so its keys cannot be taken apart.
            Some(join) if !join.null_aware => Ok(Transformed::yes(SpillingJoinExec::of(join)?)),
            _ => Ok(Transformed::no(node)),
        };
        plan.transform_up(wrap).data()
    }

    fn name(&self) -> &str {
        "SpillJoins"
    }

    fn schema_check(&self) -> bool {
        true
    }
}

#[derive(Debug)]
struct JoinBuckets(Arc<HashJoinExec>);

impl Work for JoinBuckets {
    fn name(&self) -> &str {
        "Join"
    }

    fn run(&self, buckets: Vec<Bucket>, context: &Arc<TaskContext>) -> Result<Batches> {
        let sides = buckets
            .into_iter()
            .map(Bucket::into_plan)
            .collect::<Result<_>>()?;
        let join = self.0.builder().reset_state().with_new_children(sides)?;
        unlimited(
            join.with_partition_mode(PartitionMode::CollectLeft)
                .build_exec()?,
            context,
        )
    }
}

struct SpillingJoinExec {
    join: Arc<HashJoinExec>,
    chosen: OnceLock<Shared<BoxFuture<'static, Result<Plan>>>>,
}

impl SpillingJoinExec {
    fn of(join: &HashJoinExec) -> datafusion::error::Result<Plan> {
        Ok(Arc::new(Self {
            join: join.builder().reset_state().build()?.into(),
            chosen: OnceLock::new(),
        }))
    }
}

/// Reads `rows` while they fit. Returns them all again, and whether they did.
async fn hold(
    mut rows: SendableRecordBatchStream,
    context: Arc<TaskContext>,
) -> Result<(Batches, bool)> {
    // Others spill first, since a join would have to spill its other side too.
    let memory = MemoryConsumer::new("Join").register(context.memory_pool());
    let (mut held, mut count, mut fits) = (Vec::new(), 0, true);
    while fits && let Some(batch) = rows.try_next().await? {
        let batch = compact(batch)?;
        // The join copies its build side into one batch.
        let bytes = 2 * bytes_in(&batch) + TABLE_BYTES_PER_ROW * batch.num_rows();
        memory.grow(bytes);
        count += batch.num_rows();
        fits = may_keep(&memory, &context) && count <= MOST_BUILD_ROWS;
        held.push(batch);
    }
    // Whoever takes the rows counts them from then on.
    let held = stream::iter(held).map(move |batch| {
        memory.free();
        Ok(batch)
    });
    Ok(match fits {
        true => (held.boxed(), true),
        false => (held.chain(rows.err_into()).boxed(), false),
    })
}

async fn choose(join: Arc<HashJoinExec>, context: Arc<TaskContext>) -> Result<Plan> {
    let (build, probe) = (join.left(), join.right().clone());
    let mut readers = Vec::new();
    for partition in 0..build.properties().partitioning.partition_count() {
        let rows = build.execute(partition, context.clone())?;
        let reader = SpawnedTask::spawn(hold(rows, context.clone()));
        readers.push(reader);
    }
    let (mut partitions, mut all_fit) = (Vec::new(), true);
    for reader in readers {
        let (rows, fits) = joined(reader.join().await)??;
        partitions.push(rows);
        all_fit &= fits;
    }
    let build = given(build.schema(), partitions)?;
    if all_fit {
        return Ok(join
            .builder()
            .with_new_children(vec![build, probe])?
            .build_exec()?);
    }

    let (build_keys, probe_keys) = join.on().iter().cloned().unzip();
    let promised = join.properties();
    let mut plan = BucketedExec::plan(
        Arc::new(JoinBuckets(join.clone())),
        vec![(build, build_keys), (probe, probe_keys)],
        join.schema(),
        promised.partitioning.partition_count(),
    );
    // The nodes above were planned with the join's own partitioning and order.
    if let Partitioning::Hash(keys, _) = &promised.partitioning
        && keys.iter().all(|key| {
            key.data_type(&plan.schema())
                .is_ok_and(|kind| !kind.is_null())
        })
    {
        plan = Arc::new(RepartitionExec::try_new(
            plan,
            promised.partitioning.clone(),
        )?);
    }
    if let Some(order) = promised.output_ordering() {
        plan = sorted(plan, order.clone())?;
    }
    Ok(plan)
}

impl fmt::Debug for SpillingJoinExec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DisplayAs for SpillingJoinExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        self.join.fmt_as(format, f)
    }
}

impl ExecutionPlan for SpillingJoinExec {
    fn name(&self) -> &str {
        "SpillingJoinExec"
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        self.join.properties()
    }

    fn children(&self) -> Vec<&Plan> {
        self.join.children()
    }

    fn required_input_distribution(&self) -> Vec<Distribution> {
        self.join.required_input_distribution()
    }

    fn maintains_input_order(&self) -> Vec<bool> {
        self.join.maintains_input_order()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Plan>) -> datafusion::error::Result<Plan> {
        Self::of(&self.join.builder().with_new_children(children)?.build()?)
    }

    fn execute(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> datafusion::error::Result<SendableRecordBatchStream> {
        let start = || choose(self.join.clone(), context.clone()).boxed().shared();
        let chosen = self.chosen.get_or_init(start).clone();
        let rows = async move { chosen.await?.execute(partition, context) };
        Ok(Box::pin(RecordBatchStreamAdapter::new(
            self.schema(),
            rows.try_flatten_stream(),
        )))
    }

    fn partition_statistics(
        &self,
        partition: Option<usize>,
    ) -> datafusion::error::Result<Arc<Statistics>> {
        self.join.partition_statistics(partition)
    }
}
