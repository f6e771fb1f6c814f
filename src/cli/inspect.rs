//! `plan`, `verify`, `history`, `restore` and `maintain`.

use indicatif::{HumanBytes, HumanCount};
use pipelines_runtime::{Error, Forecast, HistoryEntry, Maintained, Restored, Verdict, Verified};
use serde_json::json;

use super::Exit;
use super::output::{counted, note, print, table};

pub fn plan(forecasts: &[Forecast], as_json: bool) -> Result<(), Error> {
    if as_json {
        return print(json!({ "datasets": forecasts }));
    }
    let row = |forecast: &Forecast| {
        let refresh = forecast
            .refresh
            .map_or("-".to_owned(), |refresh| refresh.to_string());
        vec![forecast.name.clone(), refresh, forecast.reason.clone()]
    };
    print(table(
        &["dataset", "refresh", "why"],
        |_| false,
        forecasts.iter().map(row),
    ))
}

pub fn verify(views: &[Verified], as_json: bool) -> Result<Exit, Error> {
    let differing = views
        .iter()
        .filter(|view| matches!(view.verdict, Verdict::Differs { .. }))
        .count();
    if as_json {
        print(
            json!({ "status": if differing == 0 { "succeeded" } else { "failed" }, "datasets": views }),
        )?;
    } else {
        views
            .iter()
            .try_for_each(|view| print(format!("{}: {}", view.name, view.verdict)))?;
    }
    if differing == 0 {
        return Ok(Exit::Success);
    }
    note(format!(
        "Found differences in {}. `pipelines run --full-refresh` builds a view again.",
        counted(differing as u64, "view")
    ));
    Ok(Exit::Failed)
}

pub fn history(entries: &[HistoryEntry], as_json: bool) -> Result<(), Error> {
    if as_json {
        return print(json!({ "snapshots": entries }));
    }
    let row = |entry: &HistoryEntry| {
        let time = entry
            .committed_at
            .format("%Y-%m-%d %H:%M:%S%.3fZ")
            .to_string();
        vec![
            entry.version.to_string(),
            time,
            entry.operation.clone(),
            HumanCount(entry.rows).to_string(),
            entry.run_id.clone().unwrap_or_default(),
        ]
    };
    print(table(
        &["version", "committed at", "operation", "rows", "run"],
        |column| column == 3,
        entries.iter().map(row),
    ))
}

pub fn restored(restored: &Restored) {
    note(format!(
        "Restored {} to version {}. The next run goes on from there.",
        restored.table, restored.version
    ));
    if !restored.streaming_readers.is_empty() {
        note(format!(
            "It will build again what streams from it: {}.",
            restored.streaming_readers.join(", ")
        ));
    }
}

pub fn maintained(tables: &[Maintained], as_json: bool) -> Result<(), Error> {
    if as_json {
        return print(json!({ "tables": tables }));
    }
    let row = |done: &Maintained| {
        let (files, freed) = (
            format!("{} -> {}", done.files_before, done.files_after),
            HumanBytes(done.bytes_removed).to_string(),
        );
        vec![
            done.table.clone(),
            files,
            done.snapshots_expired.to_string(),
            done.files_removed.to_string(),
            freed,
        ]
    };
    print(table(
        &[
            "table",
            "data files",
            "snapshots expired",
            "files removed",
            "freed",
        ],
        |column| column > 0,
        tables.iter().map(row),
    ))
}
