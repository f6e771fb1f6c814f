//! What a run would do to each table, and why. It asks what the run asks, and writes nothing.

use pipelines_core::{DatasetName, FlowMode, Refresh};
use serde::Serialize;

use super::flow::HAS_RUN_ONCE;
use super::{Attempt, FlowRun, check_history};
use crate::error::{FaultKind, Result};
use crate::execute::Writes;
use crate::resolve::{ResolvedDataset, Validated};
use crate::run::{RefreshKind, RunOptions};
use crate::sources::{Input, Purpose, Source};
use crate::transaction::Transaction;

#[derive(Clone, Debug, Serialize)]
pub struct Forecast {
    pub name: String,
    /// `None` if the table would fail or be skipped.
    pub refresh: Option<RefreshKind>,
    pub reason: String,
    /// True below a table that will change, where the run decides by how much it did.
    pub forecast: bool,
}

impl Validated {
    pub async fn plan(&self, options: &RunOptions) -> Vec<Forecast> {
        let (mut forecasts, mut changing) = (Vec::new(), Vec::<DatasetName>::new());
        for id in self
            .graph
            .in_order()
            .into_iter()
            .filter(|id| self.selection.get(*id).is_some())
        {
            let (name, Some(resolved)) =
                (&self.project.pipeline[id].name, &self.datasets[id.index()])
            else {
                continue;
            };
            let foreseen = match resolved {
                Ok(resolved) => self.foresee(resolved, &changing, options).await,
                Err(fault) => Err(fault.clone()),
            };
            let (refresh, reason, forecast) = match foreseen {
                Ok((kind, reason, forecast)) => (Some(kind), reason, forecast),
                Err(fault) if matches!(fault.kind, FaultKind::Waiting | FaultKind::Upstream) => {
                    (None, fault.first().message, false)
                }
                Err(fault) => (
                    None,
                    format!("it would fail: {}", fault.first().message),
                    false,
                ),
            };
            if refresh.is_some_and(|kind| kind != RefreshKind::Unchanged) {
                changing.extend([name.clone(), name.quarantine()]);
            }
            forecasts.push(Forecast {
                name: name.to_string(),
                refresh,
                reason,
                forecast,
            });
        }
        forecasts
    }

    async fn foresee(
        &self,
        resolved: &ResolvedDataset,
        changing: &[DatasetName],
        options: &RunOptions,
    ) -> Result<(RefreshKind, String, bool)> {
        let (project, dataset) = (&*self.project, &self.project.pipeline[resolved.id]);
        if resolved.refresh == Refresh::Full {
            check_history(project, resolved, options).await?;
            return Ok((RefreshKind::Full, "full refresh".to_owned(), false));
        }
        let attempt = Attempt {
            project,
            dataset,
            resolved,
            readers: super::Readers::None,
            writes: Writes::default(),
            task: super::Task::AllFlows,
        };
        let mut outcomes = Vec::new();
        for (flow, planned) in dataset.flows.iter().zip(&resolved.flows) {
            if flow.once && attempt.earlier(flow).is_some() {
                outcomes.push((RefreshKind::Unchanged, HAS_RUN_ONCE.to_owned(), false));
                continue;
            }
            let planned = planned.as_ref().map_err(Clone::clone)?;
            let mut run = FlowRun::new(
                &attempt,
                flow,
                planned,
                Transaction::new(&resolved.stored, resolved.table.change()),
            )?;
            let about_to_change = |input: Input| match input.source {
                Source::Table(table)
                    if input.streaming || run.binding.purpose != Purpose::Stream =>
                {
                    Some(table.name)
                }
                _ => None,
            };
            let upstream: Vec<_> = Input::all_in(&planned.plan)
                .into_iter()
                .filter_map(about_to_change)
                .filter(|name| changing.contains(name))
                .collect();
            let (kind, reason) = match flow.mode {
                FlowMode::Complete => run.foresee_view(&upstream).await?,
                _ => run.work_to_do(&upstream).await?,
            };
            outcomes.push((kind, reason, !upstream.is_empty()));
        }
        Ok(outcomes
            .into_iter()
            .max_by_key(|(kind, ..)| *kind)
            .unwrap_or((RefreshKind::Unchanged, String::new(), false)))
    }
}
