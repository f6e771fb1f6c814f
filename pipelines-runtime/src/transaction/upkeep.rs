//! Upkeep of a table and its companions: a little after some commits, and all of it on demand.

use std::collections::HashSet;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use pipelines_lakehouse::{Compaction, Retention, Swept};
use serde::Serialize;

use super::Transaction;
use crate::Project;
use crate::error::{FaultKind, Result};
use crate::progress::Progress;
use crate::tables::Stored;

/// Looking costs more than a small commit does, so it is done once in so many versions.
const COMPACT_EVERY: u64 = 8;
const SWEEP_EVERY: u64 = 64;
/// A table that is written this seldom can afford to be looked at every time.
const SELDOM: Duration = Duration::from_secs(3600);
/// No writer takes this long between making a file and committing it.
const FOREIGN_FILE_AGE: Duration = Duration::from_secs(7 * 24 * 3600);

/// What `maintain` did to one table, its companions included.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Maintained {
    pub table: String,
    pub files_before: usize,
    pub files_after: usize,
    pub snapshots_expired: usize,
    pub files_removed: usize,
    pub bytes_removed: u64,
}

/// The rows are safe by now, so a fault here is only a warning.
pub(crate) async fn tidy_after_commit(project: &Project, before: &Stored, after: Stored) {
    let idle = before
        .table
        .history()
        .next()
        .and_then(|last| (project.now() - last.committed_at).to_std().ok());
    let is_due = |now: &Stored, every: u64| {
        idle.is_some_and(|idle| idle > SELDOM)
            || now.table.version_number() / every > before.table.version_number() / every
    };
    let tidy = async {
        let mut now = after;
        if is_due(&now, COMPACT_EVERY) {
            let transaction = compacting(project, &now, Compaction::Routine).await?;
            if transaction.has_changes() {
                now = transaction.commit(project).await?;
            }
        }
        if is_due(&now, SWEEP_EVERY) {
            sweep(project, &now, FOREIGN_FILE_AGE).await?;
        }
        Result::<_>::Ok(())
    };
    match tidy.await {
        Err(fault) if fault.kind != FaultKind::Conflict => project.warn(
            fault
                .first()
                .about(format!("upkeep of {} is put off", before.name)),
        ),
        _ => {}
    }
}

pub(crate) async fn maintain(
    project: &Project,
    stored: &Stored,
    older_than: Option<Duration>,
    retain_last: Option<usize>,
) -> Result<Maintained> {
    let usual = stored.table.retention()?;
    let retention = Retention {
        age: older_than.unwrap_or(usual.age),
        at_least: retain_last.unwrap_or(usual.at_least),
        ..usual
    };
    let mut transaction = compacting(project, stored, Compaction::Thorough).await?;
    transaction.retention = Some(retention);
    for change in transaction
        .companions
        .values_mut()
        .chain([&mut transaction.change])
    {
        change.is_forced = change.table().has_stalled_writer(retention.age).await?;
    }
    let makes_snapshot = transaction.has_changes();
    transaction
        .expire_snapshots(project, makes_snapshot)
        .await?;
    let now = if transaction.has_changes() {
        transaction.commit(project).await?
    } else {
        stored.clone()
    };

    let (swept, kept) = (
        sweep(project, &now, retention.age).await?,
        now.table
            .history()
            .map(|snapshot| snapshot.id)
            .collect::<HashSet<_>>(),
    );
    Ok(Maintained {
        table: stored.name.to_string(),
        files_before: stored.table.data_file_count(),
        files_after: now.table.data_file_count(),
        snapshots_expired: stored
            .table
            .history()
            .filter(|snapshot| !kept.contains(&snapshot.id))
            .count(),
        files_removed: swept.files,
        bytes_removed: swept.bytes,
    })
}

/// Gives the table a snapshot that holds nothing of the rows that are gone.
pub(crate) async fn compact_for_purge(project: &Project, stored: &Stored) -> Result<Stored> {
    compacting(project, stored, Compaction::Purge)
        .await?
        .commit(project)
        .await
}

async fn compacting(project: &Project, stored: &Stored, how: Compaction) -> Result<Transaction> {
    let session = project.sessions.get(&project.spec.conf)?;
    let mut transaction = Transaction::new(stored, stored.table.compacting(how, &session).await?);
    for name in stored.progress.companions.keys() {
        let companion = project.tables.companion(stored, name).await?;
        companion.roll_forward().await?;
        transaction
            .companions
            .insert(name.clone(), companion.compacting(how, &session).await?);
    }
    Ok(transaction)
}

async fn sweep(project: &Project, stored: &Stored, foreign_age: Duration) -> Result<Swept> {
    let files: Vec<_> = Progress::files_in_history(&stored.table)
        .map(str::to_owned)
        .collect();
    let mut attachments: HashSet<_> = files.iter().cloned().collect();
    let mut all_progress = stream::iter(files)
        .map(|file| async move { stored.table.read_attachment::<Progress>(&file).await })
        .buffer_unordered(16);
    while let Some(progress) = all_progress.try_next().await? {
        attachments.extend(
            progress
                .flows
                .values()
                .flat_map(|flow| flow.ledgers.values())
                .flat_map(|ledger| ledger.files())
                .map(str::to_owned),
        );
    }
    let mut swept = stored.table.sweep(attachments, foreign_age).await?;
    for name in stored.progress.companions.keys() {
        let companion = project.tables.companion(stored, name).await?;
        companion.roll_forward().await?;
        let more = companion.sweep(HashSet::new(), foreign_age).await?;
        swept = Swept {
            files: swept.files + more.files,
            bytes: swept.bytes + more.bytes,
        };
    }
    Ok(swept)
}
