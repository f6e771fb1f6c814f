//! The table that closes a run.

use indicatif::HumanCount;
use pipelines_runtime::{DatasetReport, RunReport, Status};

use super::output::{counted, duration, table};

pub fn render(report: &RunReport) -> String {
    let header = ["dataset", "status", "refresh", "rows", "time", "notes"];
    let mut text = format!(
        "\n{}\n\n",
        table(
            &header,
            |column| matches!(column, 3 | 4),
            report.datasets.iter().map(row)
        )
    );
    for name in &report.removed {
        text += &format!(
            "{name} is no longer defined. Its table is kept until `pipelines drop {name}`.\n"
        );
    }
    let outcome = if report.interrupted {
        "was interrupted".to_owned()
    } else {
        report.status.to_string()
    };
    text + &format!(
        "Run {} {outcome} in {}.",
        report.run_id,
        duration(report.duration_ms)
    )
}

fn row(dataset: &DatasetReport) -> Vec<String> {
    let expectations = dataset.tally.expectations.iter().map(|count| {
        format!(
            "{} ({}): {} passed, {} failed",
            count.name,
            count.action,
            HumanCount(count.passed),
            HumanCount(count.failed)
        )
    });
    let misfits = (dataset.tally.misfits > 0)
        .then(|| format!("{} read as NULL", counted(dataset.tally.misfits, "misfit")));
    let unmatched = dataset
        .tally
        .unmatched
        .iter()
        .filter(|count| count.rows > 0);
    let unmatched = unmatched.map(|count| {
        format!(
            "{} with no match in {}",
            counted(count.rows, "row"),
            count.table
        )
    });
    let repairs = dataset
        .tally
        .repairs
        .iter()
        .map(|repair| format!("{}: {}", repair.kind, repair.subject));
    vec![
        dataset.name.clone(),
        dataset.status.to_string(),
        dataset
            .refresh
            .map(|refresh| refresh.to_string())
            .unwrap_or_default(),
        dataset
            .refresh
            .map(|_| HumanCount(dataset.tally.rows_written).to_string())
            .unwrap_or_default(),
        if dataset.status == Status::Skipped {
            String::new()
        } else {
            duration(dataset.duration_ms)
        },
        expectations
            .chain(misfits)
            .chain(unmatched)
            .chain(repairs)
            .collect::<Vec<_>>()
            .join("\n"),
    ]
}
