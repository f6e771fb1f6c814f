//! Moves a table to the name that it is renamed to. Every step can be done again after a crash.

use pipelines_core::DatasetName;

use super::QUARANTINE;
use crate::Project;
use crate::error::{Fault, Result};
use crate::events;
use crate::repair::RepairKind;
use crate::tables::Stored;

/// Fails with a conflict if the table has moved, since it must then be loaded again.
pub(super) async fn take_new_name(project: &Project, stored: &Stored) -> Result<()> {
    let (tables, new) = (&project.tables, &stored.name);
    let Some(old) = tables.former_names.get(new) else {
        return Ok(());
    };
    if stored.former_name.is_none() {
        return remove_leftovers(project, stored, old).await;
    }
    super::companions::roll_forward(project, stored).await?;
    if stored.progress.companions.contains_key(QUARANTINE) {
        let (quarantine, mut place) = (
            tables.quarantine_of(old).await?,
            tables.quarantine_of(new).await?,
        );
        // A copy that a crash left may be behind by now.
        if place.exists()
            && place.uuid() == quarantine.uuid()
            && place.version_number() < quarantine.version_number()
        {
            place.remove().await?;
            place = tables.quarantine_of(new).await?;
        }
        if place.exists() && place.uuid() != quarantine.uuid() {
            let diagnostic = pipelines_core::Diagnostic::new(format!(
                "its quarantine would be `{}`, and another table has that name",
                new.quarantine()
            ));
            return Err(Fault::data(
                diagnostic.hint("drop that table, or choose another name"),
            ));
        }
        if !place.exists() {
            quarantine.duplicate_as(&place).await?;
        }
    }
    if stored.table.duplicate_as(&tables.load(new).await?).await? {
        let event = events::of_repair(new, &RepairKind::Rename.of(format!("from the table {old}")));
        if let Err(fault) = events::record(project, vec![event]).await {
            project.warn(
                fault
                    .first()
                    .about("the new name is missing from the event log"),
            );
        }
    }
    Err(Fault::conflict(new))
}

/// Only a table with the same id is a leftover. The old name may have been given to another.
async fn remove_leftovers(project: &Project, stored: &Stored, old: &DatasetName) -> Result<()> {
    let tables = &project.tables;
    let quarantines = (
        tables.quarantine_of(old).await?,
        tables.quarantine_of(&stored.name).await?,
    );
    for (former, present) in [quarantines, (tables.load(old).await?, stored.table.clone())] {
        if former.exists() && former.uuid() == present.uuid() {
            former.remove().await?;
        }
    }
    tables.reload(old).await.map(drop)
}
