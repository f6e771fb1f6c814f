//! Does an operator's work one bucket of keys at a time.
//!
//! Rows are scattered over buckets by the hash of their key, and go to disk when memory is short. A
//! bucket is small enough for the processor's cache, which makes this the quick way to group many
//! keys as well as the way to spill. Aggregates, windows, joins and per-key rules all stand on it.

mod bucket;
mod exec;
mod scatter;
mod shuffle;
mod spill;

use std::fmt::Debug;
use std::sync::Arc;

use arrow::array::{BooleanArray, RecordBatch};
pub(super) use bucket::{Bucket, detached, given};
pub(crate) use bucket::{bytes_in, compact, trimmed};
use datafusion::common::Statistics;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalExpr;
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use exec::BucketedExec;
use futures::future::{BoxFuture, ready};
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::Keyed;
use crate::error::Result;

pub(crate) type Keys = Vec<Arc<dyn PhysicalExpr>>;
pub(super) type Batches = BoxStream<'static, Result<RecordBatch>>;
/// True for the rows that need a bucket. The others go straight to the output.
pub(super) type Sieve = Arc<dyn Fn(&RecordBatch) -> Result<BooleanArray> + Send + Sync>;

pub(super) trait Work: Debug + Send + Sync {
    fn name(&self) -> &str;

    /// `buckets` has one for each input, with all the rows of some keys. The first is within a task's
    /// share of memory, unless it is a single key.
    fn run(&self, buckets: Vec<Bucket>, context: &Arc<TaskContext>) -> Result<Batches>;

    fn thins(&self) -> bool {
        false
    }

    /// If it [`Self::thins`], leaves out the rows that cannot matter whatever others come.
    fn thin(&self, rows: RecordBatch) -> Result<RecordBatch> {
        Ok(rows)
    }

    fn sieve(&self, _: &Arc<TaskContext>) -> BoxFuture<'static, Result<Option<Sieve>>> {
        ready(Ok(None)).boxed()
    }

    /// `None` for work that is only planned once a task has its own rows.
    fn described(&self) -> Option<Keyed> {
        None
    }

    /// Of the output, unless it has about the rows of the input.
    fn statistics(&self) -> Option<Arc<Statistics>> {
        None
    }
}

pub(super) fn one_batch(batch: RecordBatch) -> Batches {
    stream::iter([Ok(batch)]).boxed()
}

/// DataFusion's operators count on batches of no more than this.
const BATCH_ROWS: usize = 8192;

fn in_slices(batches: Batches) -> Batches {
    let slices = |batch: RecordBatch| {
        let starts = (0..batch.num_rows()).step_by(BATCH_ROWS);
        stream::iter(
            starts
                .map(move |start| Ok(batch.slice(start, BATCH_ROWS.min(batch.num_rows() - start)))),
        )
    };
    batches.map_ok(slices).try_flatten().boxed()
}

/// Runs one of DataFusion's operators over a bucket. That fits in memory, so it is given no limit.
pub(super) fn unlimited(plan: Arc<dyn ExecutionPlan>, context: &TaskContext) -> Result<Batches> {
    let context = TaskContext::default().with_session_config(context.session_config().clone());
    Ok(plan.execute(0, context.into())?.err_into().boxed())
}
