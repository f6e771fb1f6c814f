//! Runs plans: into memory, or through expectations and into files.

mod write_exec;

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, collect, execute_stream};
use futures::TryStreamExt;
use pipelines_core::Diagnostic;
use pipelines_lakehouse::{Table, WriteTarget};
pub(crate) use write_exec::{Destination, Output, Takes};

use self::write_exec::{TaskResult, WriteExec};
use crate::error::{Fault, FaultKind, Result};
use crate::memory::task_share;
use crate::plans::{bytes_in, compact, for_writing, in_memory};
use crate::quality::Judge;

/// The writes of one try at a refresh.
#[derive(Clone, Default)]
pub(crate) struct Writes {
    targets: Arc<Mutex<Vec<WriteTarget>>>,
    /// For a live display.
    pub rows_so_far: Arc<AtomicU64>,
}

impl Writes {
    /// Forgets the writes of an earlier try, which may have been committed after all.
    pub fn start_over(&self) {
        self.forget_targets();
        self.rows_so_far.store(0, Ordering::Relaxed);
    }

    pub fn forget_targets(&self) {
        self.take_targets();
    }

    /// Removes the files of the table that was written last, which are never offered for commit.
    pub async fn discard_last(&self) {
        let last = self
            .targets
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .pop();
        if let Some(target) = last {
            target.discard().await.ok();
        }
    }

    fn take_targets(&self) -> Vec<WriteTarget> {
        std::mem::take(
            &mut *self
                .targets
                .lock()
                .unwrap_or_else(|poisoned| poisoned.into_inner()),
        )
    }

    /// Removes their files. None of them may have been offered for commit.
    pub async fn discard(&self) {
        for target in self.take_targets() {
            // Upkeep removes whatever stays.
            target.discard().await.ok();
        }
    }
}

pub(crate) struct Executor {
    pub session: SessionState,
    pub writes: Writes,
    /// The most that one plan may bring into memory.
    pub allowance: Allowance,
}

#[derive(Clone, Copy)]
pub(crate) struct Allowance {
    pub rows: usize,
    pub bytes: usize,
}

impl Allowance {
    pub const ANY: Self = Self {
        rows: usize::MAX,
        bytes: usize::MAX,
    };
}

pub(crate) struct Written {
    /// One for each destination.
    pub outputs: Vec<Output>,
    pub judge: Judge,
    /// Values that did not fit their column and were read as NULL.
    pub misfits: u64,
}

impl Executor {
    pub fn new(session: SessionState, writes: Writes) -> Self {
        Self {
            session,
            writes,
            allowance: Allowance::ANY,
        }
    }

    pub async fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        let physical = self.session.create_physical_plan(plan).await?;
        self.collect_within(physical, self.allowance).await
    }

    async fn collect_within(
        &self,
        plan: Arc<dyn ExecutionPlan>,
        most: Allowance,
    ) -> Result<Vec<RecordBatch>> {
        let mut stream = execute_stream(plan, self.session.task_ctx())?;
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(batch) = stream.try_next().await? {
            (rows, bytes) = (rows + batch.num_rows(), bytes + bytes_in(&batch));
            if rows > most.rows || bytes > most.bytes {
                let what = if rows > most.rows {
                    "so many rows that recomputing is cheaper"
                } else {
                    "more rows than fit in memory"
                };
                return Err(Fault::new(FaultKind::TooLarge, Diagnostic::new(what)));
            }
            if batch.num_rows() > 0 {
                batches.push(compact(batch)?);
            }
        }
        Ok(batches)
    }

    /// `plan`, with its rows computed once and for all.
    pub async fn materialize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        in_memory(&self.collect(plan).await?, plan.schema())
    }

    /// As [`Self::materialize`], with the misfits that were met. `None` if the rows are too many.
    pub async fn cache(&self, plan: &LogicalPlan) -> Result<Option<(LogicalPlan, u64)>> {
        let physical = self.session.create_physical_plan(plan).await?;
        let most = Allowance {
            bytes: task_share(&self.session.task_ctx()),
            ..Allowance::ANY
        };
        match self.collect_within(physical.clone(), most).await {
            Err(fault) if fault.kind == FaultKind::TooLarge => Ok(None),
            batches => Ok(Some((
                in_memory(&batches?, plan.schema())?,
                misfits(&physical),
            ))),
        }
    }

    pub fn destination(&self, table: &Table, takes: Takes) -> Result<Destination> {
        let target = table.write_target()?;
        self.writes
            .targets
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
            .push(target.clone());
        Ok(Destination {
            target,
            takes,
            deletes_at: None,
            rows_so_far: None,
        })
    }

    /// `rows` ends with the verdicts that `judge` expects. Each task puts its own in the order of
    /// `sort_by`, so every file is in order.
    pub async fn write(
        &self,
        rows: &LogicalPlan,
        mut judge: Judge,
        destinations: Vec<Destination>,
        sort_by: &[&str],
    ) -> Result<Written> {
        let rows = self.session.create_physical_plan(rows).await?;
        let main = destinations
            .iter()
            .find(|to| !matches!(to.takes, Takes::Quarantined | Takes::Nothing));
        let partitioner = main.map(|main| main.target.partitioner()).transpose()?;
        let rows = for_writing(rows, partitioner, sort_by, &self.session)?;
        let mut outputs: Vec<_> = destinations.iter().map(|_| Output::default()).collect();
        let writer = Arc::new(WriteExec::new(rows.clone(), judge.clone(), destinations));
        for result in TaskResult::decode(&collect(writer, self.session.task_ctx()).await?)? {
            judge.absorb(&result.judge);
            for (all, one) in outputs.iter_mut().zip(result.outputs) {
                all.files.extend(one.files);
                all.deleted.append(one.deleted);
            }
        }
        Ok(Written {
            outputs,
            judge,
            misfits: misfits(&rows),
        })
    }

    /// For rows that have no expectations, and go to one table in no particular order.
    pub async fn write_one(&self, rows: &LogicalPlan, destination: Destination) -> Result<Output> {
        Ok(self
            .write(rows, Judge::default(), vec![destination], &[])
            .await?
            .outputs
            .remove(0))
    }
}

fn misfits(plan: &Arc<dyn ExecutionPlan>) -> u64 {
    let own = plan
        .metrics()
        .and_then(|metrics| metrics.sum_by_name(pipelines_files::MISFITS_METRIC));
    own.map_or(0, |count| count.as_usize() as u64)
        + plan.children().into_iter().map(misfits).sum::<u64>()
}
