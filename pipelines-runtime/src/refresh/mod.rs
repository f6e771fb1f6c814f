//! Refreshes one table: runs its flows in turn, and commits all that they did as one change.

mod attempt;
mod fingerprint;
mod flow;
mod forecast;
mod full_refresh;
mod moved_source;
mod quarantine;
mod send;
mod tally;
mod unmatched;
mod view;
mod write;

use std::sync::Arc;

pub(crate) use fingerprint::Fingerprint;
pub(crate) use flow::FlowRun;
pub use forecast::Forecast;
pub(crate) use full_refresh::check_history;
use pipelines_core::{DatasetId, Refresh};
pub use tally::{ExpectationCount, Tally, Unmatched};
pub(crate) use view::check_strict;

use crate::Project;
use crate::error::{Fault, Result};
use crate::execute::Writes;
use crate::project::Dataset;
use crate::resolve::{Mode, ResolvedDataset, Resolver, resolve_dataset};
use crate::retry::Retries;
use crate::run::{RefreshKind, RunOptions};

/// What a refresh did. If one of several flows failed, the others still count.
#[derive(Debug)]
pub(crate) struct Refreshed {
    pub kind: RefreshKind,
    pub reason: String,
    pub tally: Tally,
    pub fault: Option<Fault>,
    /// The flows that a cap on their batch has left behind their input.
    behind: Vec<String>,
    /// The run was interrupted after some batches were committed.
    pub is_cut_short: bool,
}

impl Refreshed {
    /// This batch and the next as one.
    fn then(mut self, next: Result<Self>) -> Self {
        let (fault, behind) = match next {
            Ok(next) => {
                self.tally.add(next.tally);
                if self.kind == RefreshKind::Unchanged && next.kind != RefreshKind::Unchanged {
                    (self.kind, self.reason) = (next.kind, next.reason);
                }
                (next.fault, next.behind)
            }
            Err(fault) => (Some(fault), Vec::new()),
        };
        Self {
            fault: self.fault.or(fault),
            behind,
            ..self
        }
    }
}

/// How the pipeline reads a table.
#[derive(Clone, Copy)]
pub(crate) enum Readers {
    None,
    Batches,
    Streams,
}

/// A table to refresh.
pub(crate) struct Job {
    pub id: DatasetId,
    pub refresh: Refresh,
    pub resolved: Result<Arc<ResolvedDataset>>,
    pub readers: Readers,
    pub writes: Writes,
}

/// One try at a job.
pub(crate) struct Attempt<'a> {
    pub project: &'a Project,
    pub dataset: &'a Dataset,
    pub resolved: &'a ResolvedDataset,
    readers: Readers,
    writes: Writes,
    task: Task<'a>,
}

/// What one commit is for.
#[derive(Clone, Copy)]
enum Task<'a> {
    AllFlows,
    Flows(&'a [String]),
    RetryQuarantine,
}

/// `None` if the run was interrupted first.
pub(crate) async fn refresh_table(
    project: &Arc<Project>,
    job: Job,
    options: &RunOptions,
) -> Option<Result<Refreshed>> {
    let mut done =
        match commit_batch(project, &job, job.resolved.clone(), Task::AllFlows, options).await? {
            Ok(done) => done,
            failed => return Some(failed),
        };
    let mut must_retry =
        job.refresh == Refresh::Usual && project.repairs().retries(project, job.id);
    while !done.behind.is_empty() || std::mem::take(&mut must_retry) {
        // Those files are committed, so a later failure must not discard them.
        job.writes.forget_targets();
        let task = match done.behind.is_empty() {
            true => Task::RetryQuarantine,
            false => Task::Flows(&done.behind),
        };
        match commit_batch(
            project,
            &job,
            resolve_again(project, &job).await,
            task,
            options,
        )
        .await
        {
            Some(next) => done = done.then(next),
            None => {
                return Some(Ok(Refreshed {
                    is_cut_short: true,
                    ..done
                }));
            }
        }
    }
    Some(Ok(done))
}

async fn resolve_again(project: &Arc<Project>, job: &Job) -> Result<Arc<ResolvedDataset>> {
    let resolver = Resolver::new(project.clone(), Mode::Run, None);
    Ok(resolve_dataset(&resolver, job.id, job.refresh, true)
        .await?
        .into())
}

async fn commit_batch(
    project: &Arc<Project>,
    job: &Job,
    mut resolved: Result<Arc<ResolvedDataset>>,
    task: Task<'_>,
    options: &RunOptions,
) -> Option<Result<Refreshed>> {
    let (dataset, mut retries) = (&project.pipeline[job.id], Retries::default());
    let described =
        |fault: Fault| fault.map(|error| error.at(&dataset.location).about(&dataset.name));
    loop {
        let fault = match &resolved {
            Ok(resolved) => {
                let attempt = Attempt {
                    project,
                    dataset,
                    resolved,
                    readers: job.readers,
                    writes: job.writes.clone(),
                    task,
                };
                match attempt.run(&retries, options).await {
                    Ok(refreshed) => {
                        return refreshed.map(|refreshed| {
                            Ok(Refreshed {
                                fault: refreshed.fault.map(described),
                                ..refreshed
                            })
                        });
                    }
                    Err(fault) => described(fault),
                }
            }
            Err(fault) => fault.clone(),
        };
        if let Err(fault) = options
            .cancel
            .run_until_cancelled(retries.wait(project, fault))
            .await?
        {
            return Some(Err(fault));
        }
        job.writes.start_over();
        project.workers.brokers.forget_offsets();
        // The table's columns and progress may have changed, and so may its inputs'.
        resolved = match project.tables.reload(&dataset.name).await {
            Ok(_) => resolve_again(project, job).await,
            Err(fault) => Err(described(fault)),
        };
    }
}
