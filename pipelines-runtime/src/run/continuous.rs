//! `run --continuous`: one round after another, each when there is new input.

use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use indexmap::IndexMap;
use pipelines_core::{Diagnostic, RefreshRequest};
use serde_json::Value;
use tokio::time::{Instant, sleep, sleep_until};

use super::watch::any_change;
use super::{DatasetReport, INTERRUPTED, RefreshKind, RunOptions, RunReport, Status};
use crate::error::Error;
use crate::{Project, events};

const INTERVAL_KEY: &str = "pipelines.trigger.interval";
const DEFAULT_INTERVAL: Duration = Duration::from_millis(250);
/// A round comes this often with no new input, for new topics and partitions and views of the clock.
const HEARTBEAT: Duration = Duration::from_secs(30);
const FIRST_BACKOFF: Duration = Duration::from_secs(1);

impl Project {
    /// Runs until it is cancelled, or a flow fails in a way that waiting cannot mend. The report has
    /// the sums of all rounds.
    pub async fn run_continuously(
        self: &Arc<Self>,
        request: &RefreshRequest,
        options: RunOptions,
    ) -> Result<RunReport, Error> {
        self.is_continuous.store(true, Ordering::Relaxed);
        let (started_at, start) = (self.now(), Instant::now());
        let (mut totals, mut events) = (IndexMap::new(), Vec::new());
        let ended = self
            .rounds(request, &options, &mut totals, &mut events)
            .await;
        let totals: Vec<_> = totals.into_values().collect();
        if totals.is_empty()
            && let Err(error) = ended
        {
            return Err(error);
        }
        let has_failed =
            ended.is_err() || totals.iter().any(|total| total.status == Status::Failed);
        let report = self
            .report(totals, has_failed, started_at, start.elapsed())
            .await;
        events.push(events::of_run(&report));
        self.log(&mut events).await;
        ended.map(|()| report)
    }

    async fn rounds(
        self: &Arc<Self>,
        request: &RefreshRequest,
        options: &RunOptions,
        totals: &mut IndexMap<String, DatasetReport>,
        events: &mut Vec<Value>,
    ) -> Result<(), Error> {
        let (interval, cancel) = (self.trigger_interval()?, &options.cancel);
        let (mut backoff, mut last_beat) = (FIRST_BACKOFF, Instant::now());
        loop {
            let start = Instant::now();
            let prepare = async {
                let validated = self.validate(request).await?;
                Ok::<_, Error>((validated.watches().await, validated))
            };
            let Some((mut watches, validated)) =
                cancel.run_until_cancelled(prepare).await.transpose()?
            else {
                return Ok(());
            };
            let mut round = validated.refresh_all(options).await;
            drop(validated);
            round.retain(|report| report.reason != INTERRUPTED || report.refresh.is_some());
            for cut_short in round
                .iter_mut()
                .filter(|report| report.reason == INTERRUPTED)
            {
                cut_short.status = Status::Succeeded;
            }
            let is_news = |report: &&DatasetReport| {
                report.error.is_some()
                    || !report.tally.repairs.is_empty()
                    || report.refresh > Some(RefreshKind::Unchanged)
            };
            events.extend(
                round
                    .iter()
                    .filter(is_news)
                    .flat_map(|report| events::of_refresh(self, report)),
            );

            let must_stop = round
                .iter()
                .any(|report| report.error.is_some() && !report.may_pass);
            let stalled = round
                .iter()
                .filter(|report| report.status != Status::Succeeded);
            let stalled: Vec<_> = stalled.map(|report| report.name.clone()).collect();
            for report in round {
                match totals.get_mut(&report.name) {
                    Some(total) => total.add(report),
                    None => drop(totals.insert(report.name.clone(), report)),
                }
            }
            if must_stop {
                return Ok(());
            }
            if last_beat.elapsed() >= HEARTBEAT {
                self.log(events).await;
                self.tables.forget();
                last_beat = Instant::now();
            }
            // What a stalled table reads stays new, and would wake the run at once.
            watches.retain(|watch| !stalled.contains(&watch.reader.to_string()));
            let (longest, next_backoff) = match stalled.is_empty() {
                true => (HEARTBEAT, FIRST_BACKOFF),
                false => (backoff, HEARTBEAT.min(2 * backoff)),
            };
            backoff = next_backoff;
            let wake = async {
                sleep_until(start + interval).await;
                tokio::select! { () = sleep(longest) => {}, () = any_change(self, watches) => {} }
            };
            if cancel.run_until_cancelled(wake).await.is_none() {
                return Ok(());
            }
            self.workers.brokers.forget_offsets();
        }
    }

    /// The least time from the start of one round to the start of the next.
    fn trigger_interval(&self) -> Result<Duration, Error> {
        let Ok(text) = self.spec.conf.get(INTERVAL_KEY) else {
            return Ok(DEFAULT_INTERVAL);
        };
        let interval = humantime::parse_duration(text).ok();
        interval
            .filter(|interval| *interval <= Duration::from_secs(86_400))
            .ok_or_else(|| {
                let diagnostic = Diagnostic::new(format!("`{INTERVAL_KEY}` cannot be `{text}`"));
                Error::invalid(
                    diagnostic.hint("write a time of at most a day, such as 500ms or 10 seconds"),
                )
            })
    }
}
