//! A table's companions: its quarantine, its CDC state and its stages.

use futures::future::try_join_all;
use pipelines_lakehouse::Commit;

use super::Transaction;
use crate::Project;
use crate::error::{Fault, Result};
use crate::tables::Stored;

pub(crate) const QUARANTINE: &str = "quarantine";
pub(crate) const CDC_STATE: &str = "cdc";

pub(super) async fn roll_forward(project: &Project, owner: &Stored) -> Result<()> {
    let publish = |name| async move {
        Result::<_>::Ok(
            project
                .tables
                .companion(owner, name)
                .await?
                .roll_forward()
                .await?,
        )
    };
    try_join_all(owner.progress.companions.keys().map(|name| publish(name)))
        .await
        .map(drop)
}

/// Readies a table to be written: publishes what a crashed run left staged, and rewrites the paths
/// of a table that was moved. Fails with a conflict if that gives the table a new version.
pub(crate) async fn settle(project: &Project, owner: &Stored) -> Result<()> {
    let conflict = Err(Fault::conflict(&owner.name));
    super::rename::take_new_name(project, owner).await?;
    if owner.table.is_displaced() {
        return match owner.table.relocate().await? {
            Commit::Done(_) | Commit::Conflict => conflict,
            Commit::Unknown(error) => Err(error.into()),
        };
    }
    if owner.table.is_outdated().await? {
        return conflict;
    }
    let mut transaction = Transaction::new(owner, owner.table.change());
    for name in owner.progress.companions.keys() {
        let companion = project.tables.companion(owner, name).await?;
        companion.roll_forward().await?;
        if companion.is_displaced() {
            transaction
                .progress
                .companions
                .insert(name.clone(), companion.stage_relocation().await?);
        }
    }
    if transaction.progress != *owner.progress {
        transaction.commit(project).await?;
        return conflict;
    }
    Ok(())
}
