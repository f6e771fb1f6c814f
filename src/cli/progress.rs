//! Shows a run as it goes: live lines on a terminal, and plain ones in a log.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use indicatif::{HumanCount, MultiProgress, ProgressBar, ProgressState, ProgressStyle};
use pipelines_runtime::{DatasetReport, RefreshKind, RunEvent, Status};

use super::output::{counted, duration, note};

pub struct Progress {
    root: PathBuf,
    /// Hidden unless stderr is a terminal.
    live: MultiProgress,
    running: Mutex<HashMap<String, ProgressBar>>,
    /// How each table last ended, so that the rounds of a continuous run show only what is news.
    ended: Mutex<HashMap<String, Status>>,
}

impl Progress {
    pub fn new(root: &Path) -> Self {
        Self {
            root: root.to_owned(),
            live: MultiProgress::new(),
            running: Mutex::default(),
            ended: Mutex::default(),
        }
    }

    pub fn show(&self, event: RunEvent) {
        let mut running = self
            .running
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner());
        let mut ended = self.ended.lock().unwrap_or_else(PoisonError::into_inner);
        match event {
            RunEvent::Started { name, .. }
                if self.live.is_hidden() && ended.contains_key(&name) => {}
            RunEvent::Started { name, .. } if self.live.is_hidden() => {
                self.line(format!("{name}: started"))
            }
            RunEvent::Started { name, rows } => {
                drop(running.insert(name.clone(), self.spinner(name, rows)))
            }
            RunEvent::Warning(warning) => self.line(format!("warning: {}", warning.message)),
            RunEvent::Finished(report) => {
                if let Some(spinner) = running.remove(&report.name) {
                    spinner.finish_and_clear();
                }
                let is_as_before =
                    ended.insert(report.name.clone(), report.status) == Some(report.status);
                if is_as_before
                    && report.error.is_none()
                    && report.refresh <= Some(RefreshKind::Unchanged)
                {
                    return;
                }
                self.line(format!("{}: {}", report.name, outcome(&report)));
                if let Some(error) = &report.error {
                    self.live
                        .suspend(|| note(format!("\n{}\n", error.render(&self.root))));
                }
            }
        }
    }

    fn line(&self, text: String) {
        match self.live.is_hidden() {
            true => note(format!(
                "{} {text}",
                chrono::Utc::now().format("%Y-%m-%dT%H:%M:%S%.3fZ")
            )),
            false => self.live.suspend(|| note(text)),
        }
    }

    fn spinner(&self, name: String, rows: Arc<AtomicU64>) -> ProgressBar {
        let rows = move |_: &ProgressState, line: &mut dyn std::fmt::Write| {
            line.write_str(&counted(rows.load(Ordering::Relaxed), "row"))
                .ok();
        };
        let style = ProgressStyle::with_template("{spinner:.cyan} {msg}  {rows}  {elapsed:.dim}")
            .expect("the template is valid");
        let spinner = self.live.add(
            ProgressBar::new_spinner()
                .with_style(style.with_key("rows", rows))
                .with_message(name),
        );
        spinner.enable_steady_tick(Duration::from_millis(100));
        spinner
    }
}

fn outcome(report: &DatasetReport) -> String {
    let (rows, time) = (
        counted(report.tally.rows_written, "row"),
        duration(report.duration_ms),
    );
    match (report.status, report.refresh) {
        (Status::Failed, _) => format!("failed after {time}"),
        (Status::Skipped, _) => format!("skipped ({})", report.reason),
        (_, Some(RefreshKind::Unchanged)) => format!("unchanged ({})", report.reason),
        _ if report.tally.rows_deleted > 0 => format!(
            "wrote {rows} and deleted {} in {time} ({})",
            HumanCount(report.tally.rows_deleted),
            report.reason
        ),
        _ => format!("wrote {rows} in {time} ({})", report.reason),
    }
}
