//! Refreshes one table: runs its flows in turn, and commits all that they did as one change.

mod fingerprint;
mod flow;
mod forecast;
mod full_refresh;
mod moved_source;
mod quarantine;
mod send;
mod tally;
mod view;
mod write;

use std::sync::Arc;

pub(crate) use fingerprint::Fingerprint;
pub(crate) use flow::FlowRun;
pub use forecast::Forecast;
pub(crate) use full_refresh::check_history;
use itertools::Itertools;
use pipelines_core::{DatasetId, Refresh};
pub(crate) use tally::{Tally, add_count};
pub(crate) use view::check_strict;

use crate::Project;
use crate::error::{Fault, FaultKind, Result};
use crate::execute::Writes;
use crate::project::Dataset;
use crate::resolve::{Mode, ResolvedDataset, Resolver, resolve_dataset};
use crate::retry::Retries;
use crate::run::{RefreshKind, RunOptions};
use crate::transaction::{QUARANTINE, Transaction, settle, tidy_after_commit};

/// What a refresh did. If one of several flows failed, the others still count.
#[derive(Debug)]
pub(crate) struct Refreshed {
    pub kind: RefreshKind,
    pub reason: String,
    pub tally: Tally,
    pub fault: Option<Fault>,
    /// The flows that a cap on their batch has left behind their input.
    behind: Vec<String>,
}

impl Refreshed {
    /// This batch and the next as one.
    fn then(mut self, next: Result<Self>) -> Self {
        let (fault, behind) = match next {
            Ok(next) => {
                self.tally.add(next.tally);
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
    /// The flows to run, if not all.
    only: &'a [String],
}

/// `None` if the run was interrupted first.
pub(crate) async fn refresh_table(
    project: &Arc<Project>,
    job: Job,
    options: &RunOptions,
) -> Option<Result<Refreshed>> {
    let mut done = match commit_batch(project, &job, job.resolved.clone(), &[], options).await? {
        Ok(done) => done,
        failed => return Some(failed),
    };
    while !done.behind.is_empty() {
        // Those files are committed, so a later failure must not discard them.
        job.writes.forget_targets();
        let resolved = resolve_again(project, &job).await;
        let next = commit_batch(project, &job, resolved, &done.behind, options).await?;
        done = done.then(next);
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
    only: &[String],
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
                    only,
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
        project.brokers.forget_offsets();
        // The table's columns and progress may have changed, and so may its inputs'.
        resolved = match project.tables.reload(&dataset.name).await {
            Ok(_) => resolve_again(project, job).await,
            Err(fault) => Err(described(fault)),
        };
    }
}

impl Attempt<'_> {
    async fn run(&self, retries: &Retries, options: &RunOptions) -> Result<Option<Refreshed>> {
        let stored = &self.resolved.stored;
        settle(self.project, stored).await?;
        let (transaction, refreshed) = match options
            .cancel
            .run_until_cancelled(self.run_flows(retries, options))
            .await
        {
            Some(Ok(done)) => done,
            ended => {
                self.writes.discard().await;
                return ended.transpose().map(|_| None);
            }
        };
        if transaction.has_changes() {
            let committed = transaction.commit(self.project).await?;
            options
                .cancel
                .run_until_cancelled(tidy_after_commit(self.project, stored, committed))
                .await;
        }
        Ok(Some(refreshed))
    }

    async fn begin(&self, options: &RunOptions) -> Result<Transaction> {
        let mut transaction = Transaction::new(&self.resolved.stored, self.resolved.table.change());
        transaction.companions.extend(
            self.resolved
                .quarantine
                .as_ref()
                .map(|table| (QUARANTINE.to_owned(), table.change())),
        );
        let progress = &mut transaction.progress;
        progress.kind = Some(self.dataset.kind);
        progress.cdc = self.resolved.cdc_settings.clone();
        if self.resolved.refresh == Refresh::Full {
            progress.flows.clear();
            progress.epoch += 1;
            if check_history(self.project, self.resolved, options.allow_data_loss).await? {
                progress.lossy_epoch = progress.epoch;
            }
            transaction.clear(self.project).await?;
        }
        Ok(transaction)
    }

    async fn run_flows(
        &self,
        retries: &Retries,
        options: &RunOptions,
    ) -> Result<(Transaction, Refreshed)> {
        let is_full = self.resolved.refresh == Refresh::Full;
        let (mut transaction, mut tally) = (self.begin(options).await?, Tally::default());
        let (mut outcomes, mut faults, mut behind) = (Vec::new(), Vec::new(), Vec::new());
        for (flow, planned) in self.dataset.flows.iter().zip(&self.resolved.flows) {
            if !self.only.is_empty() && !self.only.contains(&flow.name) {
                continue;
            }
            let running = crate::panic::catch(flow::run(self, flow, planned, transaction.clone()));
            match running
                .await
                .unwrap_or_else(|panic| Err(Fault::data(panic)))
            {
                Ok(outcome) => {
                    transaction = outcome.transaction;
                    tally.add(outcome.tally);
                    behind.extend(outcome.has_more.then(|| flow.name.clone()));
                    outcomes.push((&flow.name, outcome.kind, outcome.reason));
                }
                Err(fault) if is_full || retries.would_retry(&fault) => {
                    return Err(fault.at(&flow.location));
                }
                Err(fault) => faults.push(fault.at(&flow.location)),
            }
        }
        faults.sort_by_key(|fault| fault.kind == FaultKind::Waiting);
        let Some(kind) = outcomes.iter().map(|(_, kind, _)| *kind).max() else {
            return Err(faults.remove(0));
        };
        let (kind, reason) = match &outcomes[..] {
            _ if is_full => (RefreshKind::Full, "full refresh".to_owned()),
            [(_, _, reason)] if faults.is_empty() => (kind, reason.clone()),
            _ => (
                kind,
                outcomes
                    .iter()
                    .filter(|outcome| outcome.1 == kind)
                    .map(|(name, _, reason)| format!("{name}: {reason}"))
                    .join("; "),
            ),
        };
        transaction.is_refresh = kind != RefreshKind::Unchanged;
        let fault = faults
            .into_iter()
            .find(|fault| fault.kind != FaultKind::Waiting);
        Ok((
            transaction,
            Refreshed {
                kind,
                reason,
                tally,
                fault,
                behind,
            },
        ))
    }
}
