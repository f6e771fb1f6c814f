//! Runs one flow: decides whether there is anything to do, and adds it to the table's transaction.

use datafusion::logical_expr::LogicalPlan;
use futures::FutureExt;
use futures::future::try_join;
use itertools::Itertools;
use pipelines_core::{DatasetName, FlowMode, Refresh};
use pipelines_lakehouse::LiveFile;

use super::{Attempt, Fingerprint, Tally};
use crate::error::Result;
use crate::execute::Executor;
use crate::progress::{FlowProgress, Reruns};
use crate::project::Flow;
use crate::quality::Rule;
use crate::quality::for_judging;
use crate::repair::{traced, traces_files};
use crate::resolve::{Effect, ResolvedFlow};
use crate::run::RefreshKind;
use crate::sources::{Binding, Input, Memory, Purpose, Source};
use crate::transaction::Transaction;
use pipelines_lakehouse::Table;

pub(super) struct FlowOutcome {
    pub kind: RefreshKind,
    pub reason: String,
    pub tally: Tally,
    pub transaction: Transaction,
    /// Whether a cap on its batch left some input unread.
    pub has_more: bool,
}

pub(crate) struct FlowRun<'a> {
    pub attempt: &'a Attempt<'a>,
    pub flow: &'a Flow,
    pub planned: &'a ResolvedFlow,
    pub earlier: Option<&'a FlowProgress>,
    pub binding: Binding<'a>,
    pub executor: Executor,
    pub transaction: Transaction,
    pub tally: Tally,
    /// The files that this flow has added to the quarantine.
    pub(super) quarantined: Vec<LiveFile>,
}

pub(super) const HAS_RUN_ONCE: &str = "it has run once";

impl<'a> Attempt<'a> {
    pub(super) fn earlier(&self, flow: &Flow) -> Option<&'a FlowProgress> {
        self.resolved
            .stored
            .progress
            .flow(&flow.name)
            .filter(|_| self.resolved.refresh == Refresh::Usual)
    }
}

pub(super) async fn run(
    attempt: &Attempt<'_>,
    flow: &Flow,
    planned: &Result<ResolvedFlow>,
    transaction: Transaction,
) -> Result<FlowOutcome> {
    if flow.once && attempt.earlier(flow).is_some() {
        return Ok(FlowOutcome {
            kind: RefreshKind::Unchanged,
            reason: HAS_RUN_ONCE.to_owned(),
            tally: Tally::default(),
            transaction,
            has_more: false,
        });
    }
    let mut run = FlowRun::new(
        attempt,
        flow,
        planned.as_ref().map_err(Clone::clone)?,
        transaction,
    )?;
    let (kind, reason) = match flow.mode {
        FlowMode::Complete => run.refresh_view().await?,
        _ => {
            let (kind, reason) = run.work_to_do(&[]).await?;
            if kind != RefreshKind::Unchanged {
                run.apply().await?;
            }
            (kind, reason)
        }
    };
    run.executor.let_go().await;
    let skipped = &run.binding.progress.skipped;
    let has_skipped = run
        .earlier
        .map_or(!skipped.is_empty(), |earlier| earlier.skipped != *skipped);
    if kind != RefreshKind::Unchanged || has_skipped || run.binding.is_worth_recording() {
        if kind == RefreshKind::Unchanged {
            run.check_not_read_before().await?;
        }
        run.tally.repairs.append(&mut run.binding.repairs);
        run.record_progress().await?;
    }
    Ok(FlowOutcome {
        kind,
        reason,
        tally: run.tally,
        transaction: run.transaction,
        has_more: run.binding.has_more,
    })
}

impl<'a> FlowRun<'a> {
    pub fn new(
        attempt: &'a Attempt<'a>,
        flow: &'a Flow,
        planned: &'a ResolvedFlow,
        transaction: Transaction,
    ) -> Result<Self> {
        let earlier = attempt.earlier(flow);
        let memory = attempt.resolved.start.flow(&flow.name).map(|flow| Memory {
            table: &attempt.resolved.stored.table,
            flow,
        });
        let purpose = match (flow.once, Input::any_stream_in(&planned.plan)) {
            (true, _) => Purpose::Once,
            (_, true) => Purpose::Stream,
            _ => Purpose::Complete,
        };
        let mut binding = Binding::new(attempt.project, &attempt.dataset.name, purpose, memory);
        // A full refresh replaces the table in one commit.
        binding.is_capped = attempt.resolved.refresh == Refresh::Usual;
        Ok(Self {
            attempt,
            flow,
            planned,
            earlier,
            binding,
            executor: Executor::new(attempt.project, &flow.conf)?
                .writing(&attempt.resolved.table, &attempt.writes)?,
            transaction,
            tally: Tally::default(),
            quarantined: Vec::new(),
        })
    }

    /// For a flow into a streaming table. The tables that are `about_to_change` are not looked at.
    pub(super) async fn work_to_do(
        &mut self,
        about_to_change: &[DatasetName],
    ) -> Result<(RefreshKind, String)> {
        let kind = if matches!(self.flow.mode, FlowMode::Append) {
            RefreshKind::Append
        } else {
            RefreshKind::Incremental
        };
        let reason = match (self.binding.purpose, about_to_change.first()) {
            (Purpose::Once, _) => Some("it runs once".to_owned()),
            (_, Some(table)) => Some(format!("{table} will change")),
            (Purpose::Stream, None) => self.new_input().await?,
            (Purpose::Complete, None) => {
                let fingerprint = self.fingerprint().await?;
                match self.why_start_over(&fingerprint) {
                    None => self
                        .changed_inputs()
                        .await?
                        .first()
                        .map(|input| format!("{input} changed")),
                    reason => reason,
                }
            }
        };
        Ok(reason.map_or(
            (RefreshKind::Unchanged, "no new input".to_owned()),
            |reason| (kind, reason),
        ))
    }

    pub(super) async fn fingerprint(&self) -> Result<Fingerprint> {
        Fingerprint::of(
            self.attempt.project,
            self.attempt.resolved,
            self.flow,
            self.planned,
        )
        .await
    }

    async fn new_input(&mut self) -> Result<Option<String>> {
        self.binding.bind_streams(&self.planned.plan).await?;
        let files = match self.binding.new_files {
            0 => None,
            1 => Some("1 new file".to_owned()),
            count => Some(format!("{count} new files")),
        };
        let records = (self.binding.new_offsets > 0)
            .then(|| format!("new records in {}", self.binding.topics.keys().join(", ")));
        let tables = self
            .binding
            .grown_tables
            .iter()
            .map(|table| format!("new rows in {table}"));
        Ok(
            Some(files.into_iter().chain(records).chain(tables).join(", "))
                .filter(|reason| !reason.is_empty()),
        )
    }

    /// Why what a batch query gave last time says nothing of what it gives now.
    pub(super) fn why_start_over(&self, fingerprint: &Fingerprint) -> Option<String> {
        match self.earlier {
            None => Some("first run".to_owned()),
            Some(earlier) if earlier.fingerprint.as_ref() != Some(&fingerprint.hash) => {
                Some("its definition changed".to_owned())
            }
            Some(_) => fingerprint.unrepeatable.clone(),
        }
    }

    /// The inputs of a batch query that are not as it last read them.
    pub(super) async fn changed_inputs(&mut self) -> Result<Vec<Source>> {
        let mut changed = Vec::new();
        for input in Input::all_in(&self.planned.plan) {
            if !self.binding.is_as_last_read(&input.source).await? {
                changed.push(input.source);
            }
        }
        Ok(changed)
    }

    async fn apply(&mut self) -> Result<()> {
        self.binding.bind(&self.planned.plan).await?;
        if self.binding.purpose != Purpose::Stream {
            let fingerprint = self.fingerprint().await?;
            self.binding.progress.fingerprint = Some(fingerprint.hash.clone());
            if self.binding.purpose == Purpose::Complete {
                let range = self.planned.effect.fixed_range(&fingerprint);
                let is_same_range = |reruns: &Reruns| {
                    !reruns.is_accumulated && range.is_some() && reruns.range == range
                };
                let is_accumulated = self
                    .earlier
                    .is_some_and(|earlier| !earlier.reruns.as_ref().is_some_and(is_same_range));
                self.binding.progress.reruns = Some(Reruns {
                    range,
                    is_accumulated,
                });
            }
        }
        self.check_not_read_before().await?;
        self.take_out_replaced_files().await?;
        let hashing = self.binding.new_records().map(Ok);
        // The scan's account of a file that cannot be read is the better one.
        try_join(self.take_in(), hashing).await?.1.map(drop)
    }

    /// `plan`, ready to run. If its rows are for the table `stored` and must be traced, they say where from.
    async fn bind_for(
        &mut self,
        plan: &LogicalPlan,
        stored: Option<&Table>,
    ) -> Result<LogicalPlan> {
        match stored.filter(|_| self.binding.stand_in.is_none() && traces_files(plan)) {
            Some(stored) => {
                self.binding
                    .bind(&traced(plan, stored.columns().fields())?)
                    .await
            }
            None => self.binding.bind(plan).await,
        }
    }

    pub async fn take_in(&mut self) -> Result<()> {
        let resolved = self.attempt.resolved;
        let rows = self
            .bind_for(&self.planned.plan, Some(&resolved.table))
            .await?;
        for check in &self.planned.view_checks {
            let quarantine = resolved
                .quarantine
                .as_ref()
                .filter(|_| Rule::any_quarantines(&check.rules));
            let rows = for_judging(self.bind_for(&check.plan, quarantine).await?, &check.rules)?;
            let earlier_files = self.quarantined.len();
            self.judge(&rows, &check.rules, Some(check.view), false)
                .await?;
            if !Input::any_stream_in(&check.plan) {
                self.forget_repeated_rejections(earlier_files).await?;
            }
        }
        match &self.planned.effect {
            Effect::Add => {
                let files = self.write_rows(rows).await?;
                self.transaction.change.add(&files)?;
            }
            Effect::Send(sink) => self.send(rows, sink).await?,
            Effect::OverwritePartitions => self.overwrite_partitions(rows).await?,
            Effect::Replace(range) => self.replace(rows, range).await?,
            Effect::Merge(merge) => self.merge(rows, merge).await?,
            Effect::Cdc(cdc) => self.apply_events(rows, cdc).await?,
        }
        if self.binding.purpose == Purpose::Complete {
            self.forget_repeated_rejections(0).await?;
        }
        self.count_unmatched().await
    }

    async fn record_progress(&mut self) -> Result<()> {
        let mut progress = std::mem::take(&mut self.binding.progress);
        for (root, records) in (self.binding.new_records().await?)
            .into_iter()
            .filter(|(_, records)| !records.is_empty())
        {
            progress
                .ledgers
                .entry(root)
                .or_default()
                .extend(records, &mut self.transaction.change)
                .await?;
        }
        self.transaction
            .progress
            .flows
            .insert(self.flow.name.to_lowercase(), progress);
        Ok(())
    }
}
