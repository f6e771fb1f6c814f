//! Runs plans: into memory, or through expectations and into files.

mod errand;
mod held;
mod workers;
mod write_exec;
mod writes;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::array::{AsArray, BinaryArray, RecordBatch};
use arrow::datatypes::{DataType, Field, Int64Type, Schema, SchemaRef};
use datafusion::execution::SessionState;
use datafusion::functions_aggregate::count::count_all;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
pub(crate) use errand::{AnyErrand, CutFiles, Errand, HashFiles, InferColumns, SendRows};
use futures::{Stream, TryStreamExt};
pub(crate) use held::{Held, Sides};
use pipelines_core::{Conf, Diagnostic};
use pipelines_lakehouse::{LiveFile, ROW_ADDRESS, Table, TableChange, WriteTarget};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
pub(crate) use workers::{Cluster, Ran, Workers};
pub(crate) use write_exec::{Destination, Output, Takes};
pub(crate) use writes::Writes;

use self::held::Hold;
use self::write_exec::{TaskResult, Write};
use crate::Project;
use crate::error::{Fault, FaultKind, Result};
use crate::memory::task_share;
use crate::plans::{bytes_in, compact};
use crate::progress::to_json;
use crate::quality::Judge;

pub(crate) struct Executor {
    pub session: SessionState,
    pub writes: Writes,
    /// The most that one plan may bring into memory.
    pub allowance: Allowance,
    workers: Workers,
    /// Where a cluster holds rows.
    scratch: Option<WriteTarget>,
    scratch_files: Mutex<Vec<String>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Allowance {
    pub rows: usize,
    pub bytes: usize,
}

impl Allowance {
    pub const ANY: Self = Self {
        rows: usize::MAX,
        bytes: usize::MAX,
    };

    fn check(&self, rows: usize, bytes: usize) -> Result<()> {
        let what = match (rows > self.rows, bytes > self.bytes) {
            (true, _) => "so many rows that recomputing is cheaper",
            (_, true) => "more rows than fit in memory",
            _ => return Ok(()),
        };
        Err(Fault::new(FaultKind::TooLarge, Diagnostic::new(what)))
    }

    pub async fn collect(
        self,
        mut stream: impl Stream<Item = Result<RecordBatch>> + Unpin,
    ) -> Result<Vec<RecordBatch>> {
        let (mut batches, mut rows, mut bytes) = (Vec::new(), 0, 0);
        while let Some(batch) = stream.try_next().await? {
            (rows, bytes) = (rows + batch.num_rows(), bytes + bytes_in(&batch));
            self.check(rows, bytes)?;
            if batch.num_rows() > 0 {
                batches.push(compact(batch)?);
            }
        }
        Ok(batches)
    }
}

/// What each task does with its rows. Unless it gives them, it gives a [`result_row`].
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Ending {
    Rows,
    Write(Write),
    Hold(Hold),
}

pub(crate) struct Written {
    /// One for each destination.
    pub outputs: Vec<Output>,
    pub judge: Judge,
    /// Values that did not fit their column and were read as NULL.
    pub misfits: u64,
}

impl Executor {
    /// For plans that only read.
    pub fn new(project: &Project, conf: &Conf) -> Result<Self> {
        Ok(Self {
            session: project.sessions.start(conf)?,
            writes: Writes::default(),
            allowance: Allowance::ANY,
            workers: project.workers.clone(),
            scratch: None,
            scratch_files: Mutex::default(),
        })
    }

    /// For plans that end in `table`, or in its companions.
    pub fn writing(mut self, table: &Table, writes: &Writes) -> Result<Self> {
        if self.workers.cluster.is_some() {
            writes.add(self.scratch.insert(table.write_target()?));
        }
        self.writes = writes.clone();
        Ok(self)
    }

    fn scratch_files(&self) -> MutexGuard<'_, Vec<String>> {
        self.scratch_files
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
    }

    async fn run(&self, plan: &LogicalPlan, ending: Ending, most: Allowance) -> Result<Ran> {
        if let Some(cluster) = &self.workers.cluster {
            return cluster
                .run(&self.workers.run_id, plan, &self.session, ending, most)
                .await;
        }
        let mut physical = self.session.create_physical_plan(plan).await?;
        if let Ending::Write(write) = ending {
            physical = write.of(physical, &self.session)?;
        }
        let rows = execute_stream(physical.clone(), self.session.task_ctx())?;
        Ok(Ran {
            batches: most.collect(rows.err_into()).await?,
            misfits: misfits(&physical),
        })
    }

    /// For keys, addresses and samples. Rows that are only needed by later plans are held.
    pub async fn collect(&self, plan: &LogicalPlan) -> Result<Vec<RecordBatch>> {
        Ok(self.run(plan, Ending::Rows, self.allowance).await?.batches)
    }

    /// `plan`, with its rows computed once and for all.
    pub async fn materialize(&self, plan: &LogicalPlan) -> Result<LogicalPlan> {
        self.hold(plan).await?.plan(plan.schema())
    }

    /// As [`Self::materialize`], with the misfits that were met. `None` if the rows are too many.
    pub async fn cache(&self, plan: &LogicalPlan) -> Result<Option<(LogicalPlan, u64)>> {
        let most = Allowance {
            bytes: task_share(&self.session.task_ctx()),
            ..Allowance::ANY
        };
        match self.hold_within(plan, Sides::One, most).await {
            Ok(([rows, _], misfits)) => Ok(Some((rows.plan(plan.schema())?, misfits))),
            Err(fault) if fault.kind == FaultKind::TooLarge => Ok(None),
            Err(fault) => Err(fault),
        }
    }

    pub fn destination(&self, table: &Table, takes: Takes) -> Result<Destination> {
        let target = table.write_target()?;
        self.writes.add(&target);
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
        let mut outputs: Vec<_> = destinations.iter().map(|_| Output::default()).collect();
        let write = Write {
            judge: judge.clone(),
            destinations: destinations.clone(),
            sort_by: sort_by.iter().map(ToString::to_string).collect(),
        };
        let ran = self.run(rows, Ending::Write(write), Allowance::ANY).await?;
        for result in results_in::<TaskResult>(&ran.batches)? {
            judge.absorb(&result.judge);
            for ((all, one), to) in outputs.iter_mut().zip(result.outputs).zip(&destinations) {
                if let Some(file) = one.files.first().filter(|_| self.workers.cluster.is_some()) {
                    to.target.confirm(file).await?;
                }
                all.files.extend(one.files);
                all.deleted.append(one.deleted);
            }
        }
        Ok(Written {
            outputs,
            judge,
            misfits: ran.misfits,
        })
    }

    /// Takes `rows` out of a table, by their addresses in the files that were `scanned`. Returns how many.
    pub async fn delete(
        &self,
        rows: LogicalPlan,
        change: &mut TableChange,
        scanned: &[LiveFile],
    ) -> Result<u64> {
        let deletes = Destination {
            deletes_at: Some(ROW_ADDRESS.into()),
            ..self.destination(change.table(), Takes::Nothing)?
        };
        let addresses = crate::plans::project(rows, [ident(ROW_ADDRESS)])?;
        self.write_one(&addresses, deletes)
            .await?
            .apply_to(change, scanned)
            .await
    }

    pub async fn count(&self, rows: LogicalPlan) -> Result<u64> {
        let count = LogicalPlanBuilder::new(rows).aggregate(Vec::<Expr>::new(), [count_all()])?;
        let counts = self.collect(&count.build()?).await?;
        Ok(counts
            .iter()
            .map(|count| count.column(0).as_primitive::<Int64Type>().value(0) as u64)
            .sum())
    }

    /// For rows that have no expectations, and go to one table in no particular order.
    pub async fn write_one(&self, rows: &LogicalPlan, destination: Destination) -> Result<Output> {
        let written = self.write(rows, Judge::default(), vec![destination], &[]);
        Ok(written.await?.outputs.remove(0))
    }
}

pub(crate) fn misfits(plan: &Arc<dyn ExecutionPlan>) -> u64 {
    let own = plan
        .metrics()
        .and_then(|metrics| metrics.sum_by_name(pipelines_files::MISFITS_METRIC));
    own.map_or(0, |count| count.as_usize() as u64)
        + plan.children().into_iter().map(misfits).sum::<u64>()
}

pub(crate) fn result_schema() -> SchemaRef {
    Schema::new(vec![Field::new("result", DataType::Binary, false)]).into()
}

/// What a task has to tell. It is a row, so it counts once however often the task was tried.
fn result_row(result: &impl Serialize) -> Result<RecordBatch> {
    let column = Arc::new(BinaryArray::from_iter_values([to_json(result)]));
    Ok(RecordBatch::try_new(result_schema(), vec![column])?)
}

fn results_in<T: DeserializeOwned>(batches: &[RecordBatch]) -> Result<Vec<T>> {
    let unreadable = |error| {
        Fault::data(Diagnostic::new(format!(
            "a task's result is unreadable: {error}"
        )))
    };
    let results = batches
        .iter()
        .flat_map(|batch| batch.column(0).as_binary::<i32>());
    results
        .flatten()
        .map(|result| serde_json::from_slice(result).map_err(unreadable))
        .collect()
}
