//! What the partitions of a bucketed node share while it runs.
//!
//! Each partition first reads any input that no other is reading, and then takes buckets until none
//! is left. So none waits for another to be polled.

use std::collections::VecDeque;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::RecordBatch;
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use datafusion::execution::memory_pool::MemoryReservation;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::{ExecutionPlan, ExecutionPlanProperties};
use futures::future::{BoxFuture, Shared};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};

use super::scatter::{BUCKETS, Scatterer};
use super::{Batches, Bucket, Keys, Sieve, Work, compact};
use crate::error::{Fault, Result};
use crate::memory::task_share;

/// Neighbouring buckets are worked on together up to this many rows.
const JOB_ROWS: usize = 16 << 10;

pub(super) struct Shuffle {
    work: Arc<dyn Work>,
    inputs: Vec<(SchemaRef, Keys)>,
    context: Arc<TaskContext>,
    sieve: Shared<BoxFuture<'static, Result<Option<Sieve>>>>,
    feeds: Vec<tokio::sync::Mutex<Feed>>,
    /// `None` until the feeds' rows have been made into jobs.
    jobs: tokio::sync::OnceCell<Result<Mutex<VecDeque<Job>>>>,
}

/// One partition of one input.
struct Feed {
    input: usize,
    /// `None` once they have all been read.
    rows: Result<Option<SendableRecordBatchStream>>,
    scatterer: Option<Scatterer>,
}

struct Job {
    /// One for each input.
    buckets: Vec<Bucket>,
    /// The depth to scatter it at if it is too large. `None` when that cannot part its rows.
    next_depth: Option<u64>,
    _memory: Arc<Vec<MemoryReservation>>,
}

impl Feed {
    /// Reads up to the next rows that need no bucket, or to the end.
    async fn advance(&mut self, sieve: Option<&Sieve>) -> Result<Option<RecordBatch>> {
        while let (Some(rows), Some(scatterer)) = (
            self.rows.as_mut().map_err(|fault| fault.clone())?,
            &mut self.scatterer,
        ) {
            match (rows.try_next().await?, sieve) {
                (None, _) => self.rows = Ok(None),
                (Some(batch), None) => scatterer.push(batch)?,
                (Some(batch), Some(sieve)) => {
                    let needs_bucket = sieve(&batch)?;
                    scatterer.push(compact(filter_record_batch(&batch, &needs_bucket)?)?)?;
                    return Ok(Some(filter_record_batch(&batch, &not(&needs_bucket)?)?));
                }
            }
        }
        Ok(None)
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Shuffle {
    pub fn start(
        work: Arc<dyn Work>,
        inputs: &[(Arc<dyn ExecutionPlan>, Keys)],
        context: Arc<TaskContext>,
    ) -> Self {
        let mut feeds = Vec::new();
        for (input, (plan, keys)) in inputs.iter().enumerate() {
            for partition in 0..plan.output_partitioning().partition_count() {
                let rows = plan.execute(partition, context.clone());
                let scatterer =
                    Scatterer::new(work.clone(), keys.clone(), plan.schema(), 0, &context);
                feeds.push(tokio::sync::Mutex::new(Feed {
                    input,
                    rows: rows.map(Some).map_err(Fault::from),
                    scatterer: Some(scatterer),
                }));
            }
        }
        Self {
            sieve: work.sieve(&context).shared(),
            work,
            inputs: (inputs.iter())
                .map(|(plan, keys)| (plan.schema(), keys.clone()))
                .collect(),
            context,
            feeds,
            jobs: Default::default(),
        }
    }

    pub fn partition(self: Arc<Self>, number: usize) -> Batches {
        let passed = stream::try_unfold(self.clone(), move |shuffle| async move {
            Ok(shuffle.read_on(number).await?.map(|batch| (batch, shuffle)))
        });
        let worked = stream::try_unfold(self, |shuffle| async move {
            Result::<_>::Ok(shuffle.next_job().await?.map(|rows| (rows, shuffle)))
        });
        passed.chain(worked.try_flatten()).boxed()
    }

    /// `None` when every feed has been read to its end.
    async fn read_on(&self, first_choice: usize) -> Result<Option<RecordBatch>> {
        let sieve = self.sieve.clone().await?;
        let (before, after) = self.feeds.split_at(first_choice.min(self.feeds.len()));
        for waits in [false, true] {
            for feed in after.iter().chain(before) {
                let mut feed = match feed.try_lock() {
                    Ok(feed) => feed,
                    Err(_) if waits => feed.lock().await,
                    Err(_) => continue,
                };
                let advanced = AssertUnwindSafe(feed.advance(sieve.as_ref())).catch_unwind();
                let panicked = |panic: Box<_>| Err(Fault::data(crate::panic::describe(&*panic)));
                match advanced.await.unwrap_or_else(panicked) {
                    Ok(None) => {}
                    // The other partitions must not go on with a part of the rows.
                    Err(fault) => {
                        feed.rows = Err(fault.clone());
                        return Err(fault);
                    }
                    passed => return passed,
                }
            }
        }
        Ok(None)
    }

    async fn first_jobs(&self) -> Result<Mutex<VecDeque<Job>>> {
        let mut feeds = Vec::new();
        for feed in &self.feeds {
            feeds.push(feed.lock().await);
        }
        let mut scatterers = Vec::new();
        for feed in &mut feeds {
            feed.rows.as_ref().map_err(Fault::clone)?;
            scatterers.extend(feed.scatterer.take().map(|rows| (feed.input, rows)));
        }
        let is_small = scatterers.iter().all(|(_, rows)| rows.is_all_pending());
        let count = if is_small { 1 } else { BUCKETS };
        Ok(Mutex::new(self.jobs_of(scatterers, count, 1)?.into()))
    }

    /// There is always one, since an operator may give rows for no input.
    fn jobs_of(
        &self,
        scatterers: Vec<(usize, Scatterer)>,
        count: usize,
        next_depth: u64,
    ) -> Result<Vec<Job>> {
        let empty = |(schema, _): &(SchemaRef, _)| {
            (0..count).map(|_| Bucket::new(schema.clone())).collect()
        };
        let mut sides: Vec<Vec<_>> = self.inputs.iter().map(empty).collect();
        let finish = |(input, rows): (usize, Scatterer)| rows.finish(&mut sides[input]);
        let memory = Arc::new(scatterers.into_iter().map(finish).collect::<Result<_>>()?);
        let rows_in = |buckets: &[Bucket]| buckets.iter().map(|bucket| bucket.rows).sum::<usize>();
        let go_together = |a: &[Bucket], b: &[Bucket]| {
            let are_small = rows_in(a) + rows_in(b) <= JOB_ROWS
                && a[0].bytes + b[0].bytes <= task_share(&self.context);
            are_small || rows_in(a) == 0 || rows_in(b) == 0
        };
        let mut jobs: Vec<Job> = Vec::new();
        for number in 0..count {
            let buckets: Vec<_> = sides.iter_mut().map(|side| side[number].take()).collect();
            match jobs.last_mut() {
                Some(last) if go_together(&last.buckets, &buckets) => {
                    last.buckets
                        .iter_mut()
                        .zip(buckets)
                        .for_each(|(all, one)| all.append(one));
                }
                _ => jobs.push(Job {
                    buckets,
                    next_depth: Some(next_depth),
                    _memory: Arc::clone(&memory),
                }),
            }
        }
        Ok(jobs)
    }

    async fn next_job(&self) -> Result<Option<Batches>> {
        let jobs = self.jobs.get_or_init(|| self.first_jobs()).await;
        let jobs = jobs.as_ref().map_err(Fault::clone)?;
        loop {
            // Nothing here waits, so without this a failed or interrupted run could not stop it.
            tokio::task::yield_now().await;
            let Some(job) = lock(jobs).pop_front() else {
                return Ok(None);
            };
            match job.next_depth {
                Some(depth) if job.buckets[0].bytes > task_share(&self.context) => {
                    let parts = self.split(job.buckets, depth)?;
                    parts
                        .into_iter()
                        .for_each(|part| lock(jobs).push_front(part));
                }
                _ => return self.work.run(job.buckets, &self.context).map(Some),
            }
        }
    }

    fn split(&self, buckets: Vec<Bucket>, depth: u64) -> Result<Vec<Job>> {
        let (rows, mut scatterers) = (buckets[0].rows, Vec::new());
        for (input, (bucket, (schema, keys))) in buckets.into_iter().zip(&self.inputs).enumerate() {
            let mut scatterer = Scatterer::new(
                self.work.clone(),
                keys.clone(),
                schema.clone(),
                depth,
                &self.context,
            );
            bucket
                .into_batches()
                .try_for_each(|batch| scatterer.push(batch?))?;
            scatterers.push((input, scatterer));
        }
        let mut jobs = self.jobs_of(scatterers, BUCKETS, depth + 1)?;
        for job in jobs.iter_mut().filter(|job| job.buckets[0].rows == rows) {
            job.next_depth = None;
        }
        Ok(jobs)
    }
}
