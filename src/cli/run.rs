//! `run` and `dry-run`.

use std::sync::Arc;

use pipelines_runtime::{CancellationToken, Error, Project, RunOptions, Status};
use serde_json::json;

use super::args::RunArgs;
use super::output::{counted, note, print};
use super::{Exit, summary};

pub async fn run(
    project: &Arc<Project>,
    args: &RunArgs,
    options: RunOptions,
    continuous: bool,
) -> Result<Exit, Error> {
    let cancel = options.cancel.clone();
    let report = if continuous {
        cancel_on_signal(cancel);
        project.run_continuously(&args.request(), options).await?
    } else {
        let validated = project.validate(&args.request()).await?;
        cancel_on_signal(cancel);
        validated.run(options).await?
    };
    note(summary::render(&report));
    if args.json {
        print(json!(report))?;
    }
    Ok(if report.status == Status::Succeeded {
        Exit::Success
    } else {
        Exit::Failed
    })
}

pub async fn dry_run(project: &Arc<Project>, args: &RunArgs) -> Result<(), Error> {
    let validated = project.dry_run(&args.request()).await?;
    let datasets = validated.outline();
    for unchecked in validated.unchecked() {
        note(format!("Not checked, nor what reads it: {unchecked}"));
    }
    note(format!(
        "No errors in {}.",
        counted(datasets.len() as u64, "dataset")
    ));
    if args.json {
        print(json!({"status": "succeeded", "datasets": datasets, "errors": []}))?;
    }
    Ok(())
}

/// The first signal stops the flows and lets commits finish. The second ends the process at once,
/// which is as safe for the tables, but leaves files for upkeep to remove.
fn cancel_on_signal(cancel: CancellationToken) {
    use tokio::signal::unix::{SignalKind, signal};
    let (Ok(mut interrupt), Ok(mut terminate)) = (
        signal(SignalKind::interrupt()),
        signal(SignalKind::terminate()),
    ) else {
        return;
    };
    tokio::spawn(async move {
        loop {
            tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
            if cancel.is_cancelled() {
                super::output::exit(Exit::Failed as i32);
            }
            cancel.cancel();
        }
    });
}
