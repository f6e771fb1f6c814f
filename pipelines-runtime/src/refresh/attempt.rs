//! One try at refreshing a table: its flows, its checks and its commit.

use itertools::Itertools;
use pipelines_core::Refresh;

use super::{Attempt, Refreshed, Tally, Task, check_history, flow};
use crate::error::{Fault, FaultKind, Result};
use crate::execute::Executor;
use crate::quality::check_ceilings;
use crate::retry::Retries;
use crate::run::{RefreshKind, RunOptions};
use crate::transaction::{QUARANTINE, Transaction, settle, tidy_after_commit};

impl Attempt<'_> {
    pub(super) async fn run(
        &self,
        retries: &Retries,
        options: &RunOptions,
    ) -> Result<Option<Refreshed>> {
        let stored = &self.resolved.stored;
        settle(self.project, stored).await?;
        let (transaction, refreshed) = match options
            .cancel
            .run_until_cancelled(self.prepare(retries, options))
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
            progress.checks.clear();
            progress.deleted_rows = 0;
            progress.epoch += 1;
            if check_history(self.project, self.resolved, options).await? {
                progress.lossy_epoch = progress.epoch;
            }
            transaction.clear(self.project).await?;
        }
        Ok(transaction)
    }

    /// For what is no one flow's work.
    pub fn executor(&self) -> Result<Executor> {
        Executor::new(self.project, &self.dataset.flows[0].conf)?
            .writing(&self.resolved.table, &self.writes)
    }

    async fn prepare(
        &self,
        retries: &Retries,
        options: &RunOptions,
    ) -> Result<(Transaction, Refreshed)> {
        let transaction = self.begin(options).await?;
        let (mut transaction, mut refreshed) = match self.task {
            Task::RetryQuarantine => {
                let (transaction, tally) = self.retry_quarantine(transaction).await?;
                let kind = if tally.repairs.is_empty() {
                    RefreshKind::Unchanged
                } else {
                    RefreshKind::Incremental
                };
                let reason = "quarantined rows were judged again".to_owned();
                (
                    transaction,
                    Refreshed {
                        kind,
                        reason,
                        tally,
                        fault: None,
                        behind: Vec::new(),
                        is_cut_short: false,
                    },
                )
            }
            _ => self.run_flows(transaction, retries).await?,
        };
        check_ceilings(&refreshed.tally)?;
        self.check_table(&mut transaction, !refreshed.behind.is_empty())
            .await?;
        refreshed
            .tally
            .repairs
            .extend(self.resolved.renames.clone());
        transaction.is_repair = !refreshed.tally.repairs.is_empty();
        transaction.is_refresh = transaction.is_repair || refreshed.kind != RefreshKind::Unchanged;
        Ok((transaction, refreshed))
    }

    /// A table that `is_behind` its input is not blamed for being out of date.
    async fn check_table(&self, transaction: &mut Transaction, is_behind: bool) -> Result<()> {
        let held_before = std::mem::take(&mut transaction.progress.checks);
        for check in &self.resolved.checks {
            let held = held_before.contains(&check.signature);
            let is_due = match check.reads_clock {
                true => !is_behind,
                false => !held || transaction.change.changes_files(),
            };
            if is_due {
                check
                    .judge(&transaction.change, held, &self.executor()?)
                    .await?;
            }
            transaction.progress.checks.insert(check.signature.clone());
        }
        Ok(())
    }

    async fn run_flows(
        &self,
        mut transaction: Transaction,
        retries: &Retries,
    ) -> Result<(Transaction, Refreshed)> {
        let is_full = self.resolved.refresh == Refresh::Full;
        let mut tally = Tally::default();
        let (mut outcomes, mut faults, mut behind) = (Vec::new(), Vec::new(), Vec::new());
        for (flow, planned) in self.dataset.flows.iter().zip(&self.resolved.flows) {
            if matches!(self.task, Task::Flows(names) if !names.contains(&flow.name)) {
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
                is_cut_short: false,
            },
        ))
    }
}
