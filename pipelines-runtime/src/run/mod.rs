//! A run: refreshes each selected table once its inputs are done, and independent ones side by side.

mod report;
mod schedule;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::Instant;

use pipelines_core::{DatasetId, Diagnostic, Diagnostics};
pub use report::{DatasetReport, ExpectationCount, RefreshKind, RunReport, Status};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::schedule::Schedule;
use crate::Project;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::execute::Writes;
use crate::refresh::{Job, Readers, Refreshed, Tally, check_history, refresh_table};
use crate::resolve::Validated;

/// Each refresh uses every core, so more at once only helps to fill the waits for storage.
const TABLES_AT_ONCE: usize = 8;

pub enum RunEvent {
    /// `rows` counts up as they are written.
    Started {
        name: String,
        rows: Arc<AtomicU64>,
    },
    Finished(DatasetReport),
    /// Something went wrong that is tried again, or that leaves the tables right.
    Warning(Diagnostic),
}

pub type Observer = Arc<dyn Fn(RunEvent) + Send + Sync>;

#[derive(Clone, Default)]
pub struct RunOptions {
    /// Lets a full refresh go ahead though its sources no longer hold all that the table took in.
    pub allow_data_loss: bool,
    /// Stops the run. A commit that has begun is finished.
    pub cancel: CancellationToken,
}

impl Validated {
    /// An error means that the run was refused before it changed anything.
    pub async fn run(self, options: RunOptions) -> Result<RunReport, Error> {
        let (project, started_at, start) = (&self.project, self.project.now(), Instant::now());
        self.check_full_refreshes(&options).await?;
        let mut reports = self.refresh_all(&options).await;
        let datasets: Vec<_> = self
            .graph
            .in_order()
            .iter()
            .filter_map(|id| reports.remove(id))
            .collect();
        let interrupted = options.cancel.is_cancelled()
            && datasets
                .iter()
                .any(|dataset| dataset.status == Status::Skipped);
        let failed = interrupted
            || datasets
                .iter()
                .any(|dataset| dataset.status == Status::Failed);
        let warn = |what: &str, fault: Fault| project.warn(fault.first().about(what));
        let removed = project
            .removed_tables()
            .await
            .map_err(|fault| warn("cannot look for removed datasets", fault));
        let report = RunReport {
            run_id: project.run_id.clone(),
            status: if failed {
                Status::Failed
            } else {
                Status::Succeeded
            },
            started_at,
            duration_ms: start.elapsed().as_millis() as u64,
            datasets,
            removed: removed.unwrap_or_default(),
            interrupted,
        };
        if let Err(fault) = crate::events::record_run(project, &report).await {
            warn("the run is missing from the event log", fault);
        }
        Ok(report)
    }

    /// All of them, before any: a refused one must not leave its source refreshed without it.
    async fn check_full_refreshes(&self, options: &RunOptions) -> Result<(), Error> {
        let mut refusals = Diagnostics::default();
        for resolved in self.asked_full_refreshes() {
            let dataset = &self.project.pipeline[resolved.id];
            let checked = check_history(&self.project, resolved, options.allow_data_loss).await;
            refusals.keep(
                checked.map_err(|fault| fault.first().at(&dataset.location).about(&dataset.name)),
            );
        }
        refusals.or_ok(()).map_err(Error::Failed)
    }

    fn readers_of(&self, id: DatasetId) -> Readers {
        match self.graph.readers(id).next() {
            None => Readers::None,
            Some(_) if self.graph.streaming_from(id) == [id] => Readers::Batches,
            Some(_) => Readers::Streams,
        }
    }

    async fn refresh_all(&self, options: &RunOptions) -> HashMap<DatasetId, DatasetReport> {
        let mut schedule = Schedule::new(self);
        let at_once = TABLES_AT_ONCE.min(self.project.sessions.memory.plans_at_once());
        let (mut running, mut reports) = (JoinSet::new(), HashMap::new());
        loop {
            let (id, report) = match schedule
                .ready
                .first()
                .copied()
                .filter(|_| running.len() < at_once)
            {
                Some(id) => {
                    schedule.ready.remove(&id);
                    let name = &self.project.pipeline[id].name;
                    match (
                        self.selection
                            .get(id)
                            .zip(self.datasets[id.index()].clone()),
                        schedule.blocked.get(&id),
                    ) {
                        (None, _) => {
                            schedule.pass_through(id);
                            continue;
                        }
                        _ if options.cancel.is_cancelled() => {
                            (id, DatasetReport::new(name, Status::Skipped, INTERRUPTED))
                        }
                        (_, Some(reason)) => {
                            (id, DatasetReport::new(name, Status::Skipped, reason))
                        }
                        (Some((refresh, resolved)), None) => {
                            let job = Job {
                                id,
                                refresh,
                                resolved,
                                readers: self.readers_of(id),
                                writes: Writes::default(),
                            };
                            running.spawn(refresh_and_report(
                                self.project.clone(),
                                job,
                                options.clone(),
                            ));
                            continue;
                        }
                    }
                }
                None => match running.join_next().await {
                    Some(finished) => finished
                        .unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic())),
                    None => return reports,
                },
            };
            schedule.finish(id, &report);
            self.project.tell(RunEvent::Finished(report.clone()));
            reports.insert(id, report);
        }
    }
}

const INTERRUPTED: &str = "the run was interrupted";

async fn refresh_and_report(
    project: Arc<Project>,
    job: Job,
    options: RunOptions,
) -> (DatasetId, DatasetReport) {
    let (id, name, start) = (job.id, &project.pipeline[job.id].name, Instant::now());
    project.tell(RunEvent::Started {
        name: name.to_string(),
        rows: job.writes.rows_so_far.clone(),
    });
    let refreshed = crate::panic::catch(refresh_table(&project, job, &options)).await;
    let mut report =
        match refreshed.unwrap_or_else(|panic| Some(Err(Fault::data(panic.about(name))))) {
            None => DatasetReport::new(name, Status::Skipped, INTERRUPTED),
            Some(Err(fault)) if fault.kind == FaultKind::Waiting => {
                DatasetReport::new(name, Status::Skipped, fault.first().message)
            }
            Some(Err(fault)) => DatasetReport {
                error: Some(fault.first()),
                ..DatasetReport::new(name, Status::Failed, "")
            },
            Some(Ok(Refreshed {
                kind,
                reason,
                tally,
                fault,
            })) => {
                let Tally {
                    rows_written,
                    rows_deleted,
                    rows_quarantined,
                    misfits,
                    expectations,
                } = tally;
                let report = DatasetReport::new(
                    name,
                    if fault.is_some() {
                        Status::Failed
                    } else {
                        Status::Succeeded
                    },
                    reason,
                );
                let (refresh, error) = (Some(kind), fault.map(Fault::first));
                DatasetReport {
                    refresh,
                    rows_written,
                    rows_deleted,
                    rows_quarantined,
                    misfits,
                    expectations,
                    error,
                    ..report
                }
            }
        };
    report.duration_ms = start.elapsed().as_millis() as u64;
    (id, report)
}
