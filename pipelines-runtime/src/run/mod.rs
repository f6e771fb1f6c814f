//! A run: refreshes each selected table once its inputs are done, and independent ones side by side.

mod continuous;
mod report;
mod schedule;
mod watch;

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::time::{Duration, Instant};

use chrono::{DateTime, Utc};
use pipelines_core::{DatasetId, Diagnostic, Diagnostics};
pub use report::{DatasetReport, RefreshKind, RunReport, Status};
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use self::schedule::Schedule;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::execute::Writes;
use crate::refresh::{Job, Readers, Refreshed, check_history, refresh_table};
use crate::resolve::Validated;
use crate::{Project, events};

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
    /// Lets a full refresh go ahead though it may bring back rows that were deleted.
    pub allow_deleted_rows: bool,
    /// Stops the run. A commit that has begun is finished.
    pub cancel: CancellationToken,
}

impl Project {
    async fn report(
        &self,
        datasets: Vec<DatasetReport>,
        has_failed: bool,
        started_at: DateTime<Utc>,
        duration: Duration,
    ) -> RunReport {
        let warn =
            |fault: Fault| self.warn(fault.first().about("cannot look for removed datasets"));
        RunReport {
            run_id: self.run_id.clone(),
            status: if has_failed {
                Status::Failed
            } else {
                Status::Succeeded
            },
            started_at,
            duration_ms: duration.as_millis() as u64,
            datasets,
            removed: self
                .removed_tables()
                .await
                .map_err(warn)
                .unwrap_or_default(),
            interrupted: false,
        }
    }

    /// Moves `events` to the event log, or leaves them if that fails.
    async fn log(&self, events: &mut Vec<serde_json::Value>) {
        if events.is_empty() {
            return;
        }
        match events::record(self, events.clone()).await {
            Ok(()) => events.clear(),
            Err(fault) => self.warn(fault.first().about("the run is missing from the event log")),
        }
    }
}

impl Validated {
    /// An error means that the run was refused before it changed anything.
    pub async fn run(self, options: RunOptions) -> Result<RunReport, Error> {
        let (project, started_at, start) = (&self.project, self.project.now(), Instant::now());
        self.check_full_refreshes(&options).await?;
        self.check_repairs()?;
        let datasets = self.refresh_all(&options).await;
        project.repairs().warn_of_unused(project, &datasets);
        let has = |status| datasets.iter().any(|dataset| dataset.status == status);
        let interrupted = options.cancel.is_cancelled() && has(Status::Skipped);
        let has_failed = interrupted || has(Status::Failed);
        let mut events: Vec<_> = datasets
            .iter()
            .flat_map(|dataset| events::of_refresh(project, dataset))
            .collect();
        let report = RunReport {
            interrupted,
            ..project
                .report(datasets, has_failed, started_at, start.elapsed())
                .await
        };
        events.push(events::of_run(&report));
        project.log(&mut events).await;
        Ok(report)
    }

    /// All of them, before any: a refused one must not leave its source refreshed without it.
    async fn check_full_refreshes(&self, options: &RunOptions) -> Result<(), Error> {
        let mut refusals = Diagnostics::default();
        for resolved in self.asked_full_refreshes() {
            let dataset = &self.project.pipeline[resolved.id];
            let checked = check_history(&self.project, resolved, options).await;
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

    /// The reports are in the order of the graph.
    async fn refresh_all(&self, options: &RunOptions) -> Vec<DatasetReport> {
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
                    None => break,
                },
            };
            schedule.finish(id, &report);
            self.project.tell(RunEvent::Finished(report.clone()));
            reports.insert(id, report);
        }
        let in_order = self.graph.in_order().into_iter();
        in_order.filter_map(|id| reports.remove(&id)).collect()
    }
}

const INTERRUPTED: &str = "the run was interrupted";

async fn refresh_and_report(
    project: Arc<Project>,
    job: Job,
    options: RunOptions,
) -> (DatasetId, DatasetReport) {
    let (id, name, start) = (job.id, &project.pipeline[job.id].name, Instant::now());
    let started_at = project.now();
    project.tell(RunEvent::Started {
        name: name.to_string(),
        rows: job.writes.rows_so_far.clone(),
    });
    let refreshed = crate::panic::catch(refresh_table(&project, job, &options)).await;
    let explained = |fault| project.repairs().offer_skip(fault).first();
    let mut report =
        match refreshed.unwrap_or_else(|panic| Some(Err(Fault::data(panic.about(name))))) {
            None => DatasetReport::new(name, Status::Skipped, INTERRUPTED),
            Some(Ok(done)) if done.is_cut_short => DatasetReport {
                refresh: Some(done.kind),
                tally: done.tally,
                ..DatasetReport::new(name, Status::Skipped, INTERRUPTED)
            },
            Some(Err(fault)) if fault.kind == FaultKind::Waiting => {
                DatasetReport::new(name, Status::Skipped, fault.first().message)
            }
            Some(Err(fault)) => DatasetReport {
                may_pass: fault.may_pass(),
                error: Some(explained(fault)),
                ..DatasetReport::new(name, Status::Failed, "")
            },
            Some(Ok(Refreshed {
                kind,
                reason,
                tally,
                fault,
                ..
            })) => {
                let report = DatasetReport::new(
                    name,
                    if fault.is_some() {
                        Status::Failed
                    } else {
                        Status::Succeeded
                    },
                    reason,
                );
                let may_pass = fault.as_ref().is_some_and(Fault::may_pass);
                let (refresh, error) = (Some(kind), fault.map(explained));
                DatasetReport {
                    refresh,
                    tally,
                    error,
                    may_pass,
                    ..report
                }
            }
        };
    report.started_at = Some(started_at);
    report.duration_ms = start.elapsed().as_millis() as u64;
    (id, report)
}
