//! Refreshes a materialized view: not at all, from what changed, or by computing it again.

use itertools::Itertools;
use pipelines_core::{DatasetName, Diagnostic, RefreshPolicy};

use super::{Fingerprint, FlowRun, Readers, Tally};
use crate::Project;
use crate::error::{Fault, FaultKind, Result};
use crate::execute::Allowance;
use crate::incremental::{Changes, Maintenance, Root};
use crate::progress::Progress;
use crate::resolve::ResolvedDataset;
use crate::run::RefreshKind;
use crate::sources::{Input, Source};
use crate::transaction::QUARANTINE;

/// Comparing a recomputed view with its stored rows is cheap up to this size.
const MAX_COMPARED_ROWS: u64 = 1_000_000;

enum Decision {
    Nothing,
    FromChanges(Maintenance, Changes),
    Recompute(Recompute),
}

struct Recompute {
    reason: String,
    /// How the view is maintained, if it can be.
    maintenance: Option<Maintenance>,
    /// Stages cost time now and save it later.
    builds_stages: bool,
    /// Whether most of the stored rows may turn out to be right.
    may_be_similar: bool,
}

/// Refuses a view under `INCREMENTAL STRICT` whose query cannot be refreshed so.
pub(crate) fn check_strict(project: &Project, resolved: &ResolvedDataset) -> Result<()> {
    let (flow, Ok(planned)) = (&project.pipeline[resolved.id].flows[0], &resolved.flows[0]) else {
        return Ok(());
    };
    let outside = Input::all_in(&planned.plan)
        .into_iter()
        .find(|input| !matches!(input.source, Source::Table(_)));
    let obstacle = match Fingerprint::why_unrepeatable(project, planned) {
        Some(cause) => cause,
        None if let Some(outside) = outside => format!(
            "it reads {}, whose changes are not known row by row",
            outside.source
        ),
        None => match Maintenance::of(planned, &*project.sessions.get(&flow.conf)?)? {
            Ok(_) => return Ok(()),
            Err(obstacle) => obstacle,
        },
    };
    let diagnostic = Diagnostic::new(format!(
        "its refresh policy is INCREMENTAL STRICT, but {obstacle}"
    ));
    Err(Fault::invalid(diagnostic.hint(
        "move that into a dataset of its own, or use REFRESH POLICY AUTO",
    )))
}

impl FlowRun<'_> {
    pub(super) async fn refresh_view(&mut self) -> Result<(RefreshKind, String)> {
        let fingerprint = self.fingerprint().await?;
        let outcome = match self.decide(&fingerprint).await? {
            Decision::Nothing => {
                return Ok((RefreshKind::Unchanged, "no input changed".to_owned()));
            }
            Decision::Recompute(recompute) => self.recompute(recompute).await?,
            Decision::FromChanges(maintenance, changes) => {
                self.follow(maintenance, changes).await?
            }
        };
        self.binding.progress.fingerprint = Some(fingerprint.hash);
        self.binding.progress.optimized = fingerprint.optimized;
        Ok(outcome)
    }

    /// Refreshes from the change, or recomputes if that turns out not to work.
    async fn follow(
        &mut self,
        maintenance: Maintenance,
        changes: Changes,
    ) -> Result<(RefreshKind, String)> {
        let (untouched, reason) = (self.transaction.clone(), changes.describe());
        if self.policy() == RefreshPolicy::Auto {
            self.executor.allowance = changes.allowance(&self.attempt.project.sessions.memory);
        }
        let followed = maintenance.apply(self, changes).await;
        self.executor.allowance = Allowance::ANY;
        let Err(fault) = followed else {
            return Ok((RefreshKind::Incremental, reason));
        };
        let (cause, may_be_similar) = match fault.kind {
            FaultKind::TooLarge => ("the change reaches", false),
            // A rule may compute what the query never does, such as a join of one input's
            // new row with the other's old one. A true fault comes again in the recompute.
            FaultKind::Diverged | FaultKind::Data => ("it could not follow the change:", true),
            _ => return Err(fault),
        };
        (self.transaction, self.tally) = (untouched, Tally::default());
        self.recompute(Recompute {
            reason: format!("{cause} {}", fault.first().message),
            maintenance: Some(maintenance),
            builds_stages: true,
            may_be_similar,
        })
        .await
    }

    /// The tables that are `about_to_change` cannot tell yet by how much.
    pub(super) async fn foresee_view(
        &mut self,
        about_to_change: &[DatasetName],
    ) -> Result<(RefreshKind, String)> {
        let fingerprint = self.fingerprint().await?;
        let Some(table) = about_to_change.first() else {
            return Ok(match self.decide(&fingerprint).await? {
                Decision::Nothing => (RefreshKind::Unchanged, "no input changed".to_owned()),
                Decision::FromChanges(_, changes) => (RefreshKind::Incremental, changes.describe()),
                Decision::Recompute(recompute) => (RefreshKind::Full, recompute.reason),
            });
        };
        Ok(
            match (
                self.why_start_over(&fingerprint),
                self.maintenance(&fingerprint)?,
            ) {
                (Some(reason), _) => (RefreshKind::Full, reason),
                (_, Err(obstacle)) => (
                    RefreshKind::Full,
                    format!("{table} will change, and {obstacle}"),
                ),
                _ if self.policy() == RefreshPolicy::Auto => (
                    RefreshKind::Incremental,
                    format!("{table} will change; full if much of it does"),
                ),
                _ => (RefreshKind::Incremental, format!("{table} will change")),
            },
        )
    }

    fn policy(&self) -> RefreshPolicy {
        self.attempt.dataset.options.refresh_policy
    }

    /// How the view follows changes, or why it does not.
    fn maintenance(&self, fingerprint: &Fingerprint) -> Result<Result<Maintenance, String>> {
        Ok(match (self.policy(), &fingerprint.unrepeatable) {
            (RefreshPolicy::Full, _) => Err("its refresh policy is FULL".to_owned()),
            (_, Some(cause)) => Err(cause.clone()),
            _ => Maintenance::of(self.planned, &self.executor.session)?,
        })
    }

    async fn decide(&mut self, fingerprint: &Fingerprint) -> Result<Decision> {
        let ResolvedDataset {
            stored, quarantine, ..
        } = self.attempt.resolved;
        let lacks_quarantine =
            quarantine.is_some() && !stored.progress.companions.contains_key(QUARANTINE);
        let table = &stored.table;
        let is_tampered = Progress::newest_file(table)
            .is_some_and(|(snapshot, _)| !table.is_unchanged_since(snapshot));
        let start_over = self
            .why_start_over(fingerprint)
            .or(is_tampered.then(|| "another program changed its rows".to_owned()))
            .or(lacks_quarantine.then(|| "its quarantine was dropped".to_owned()));
        let changed = if start_over.is_none() {
            self.changed_inputs().await?
        } else {
            Vec::new()
        };
        if start_over.is_none() && changed.is_empty() {
            return Ok(Decision::Nothing);
        }
        let recompute = |reason, maintenance, builds_stages, may_be_similar| {
            Ok(Decision::Recompute(Recompute {
                reason,
                maintenance,
                builds_stages,
                may_be_similar,
            }))
        };
        let names = changed.iter().map(ToString::to_string).unique().join(", ");
        let maintenance = match (self.maintenance(fingerprint)?, start_over) {
            (maintenance, Some(reason)) => return recompute(reason, maintenance.ok(), true, true),
            (Err(obstacle), None) => {
                return recompute(
                    format!("{names} changed, and {obstacle}"),
                    None,
                    false,
                    true,
                );
            }
            (Ok(maintenance), None) => maintenance,
        };
        if let Some(outside) = changed
            .iter()
            .find(|input| !matches!(input, Source::Table(_)))
        {
            return recompute(format!("{outside} changed"), Some(maintenance), true, true);
        }
        let mut changes = match Changes::since_last_refresh(self).await? {
            Ok(changes) => changes,
            Err(obstacle) => return recompute(obstacle, Some(maintenance), true, true),
        };
        if self.policy() == RefreshPolicy::Auto
            && let Some(reason) = maintenance.why_dearer(&mut changes, &self.executor).await?
        {
            return recompute(reason, Some(maintenance), false, false);
        }
        if self
            .earlier
            .is_some_and(|earlier| earlier.stages.as_ref() != Some(&maintenance.layout))
        {
            return recompute(
                format!("{names} changed, and its helper state has to be built first"),
                Some(maintenance),
                true,
                true,
            );
        }
        Ok(Decision::FromChanges(maintenance, changes))
    }

    async fn recompute(&mut self, recompute: Recompute) -> Result<(RefreshKind, String)> {
        let (attempt, untouched) = (self.attempt, self.transaction.clone());
        self.transaction.clear(attempt.project).await?;
        let roots = match &recompute.maintenance {
            Some(maintenance) => {
                maintenance
                    .whole_plans(self, recompute.builds_stages)
                    .await?
            }
            None => {
                let mut roots = Root::all_of(self.planned)?;
                for root in &mut roots {
                    root.plan = self.binding.bind(&root.plan).await?;
                }
                roots
            }
        };
        for root in roots {
            let files = self
                .judge(&root.plan, &root.rules, root.view, root.view.is_none())
                .await?;
            self.transaction.change.add(&files)?;
        }
        let (stored, rows) = (&attempt.resolved.stored.table, self.tally.rows_written);
        let is_small = rows.max(stored.stored_rows()) <= MAX_COMPARED_ROWS;
        let most_differing = match attempt.readers {
            // A stream could not go on past rows that were only written again.
            Readers::Streams => Some(None),
            // So that the views below follow a change, and need not be computed again themselves.
            Readers::Batches if recompute.may_be_similar && is_small => {
                Some(Some(rows.max(64) as usize / 2))
            }
            _ => None,
        };
        if let Some(most) = most_differing
            && self.earlier.is_some()
            && attempt.resolved.table.reads_files_of(stored)
        {
            self.keep_same_rows(untouched.change, most).await?;
        }
        Ok((RefreshKind::Full, recompute.reason))
    }
}
