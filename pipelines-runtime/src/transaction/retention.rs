//! Lets old snapshots go with each commit, but none that a reader has yet to move on from.

use std::collections::HashSet;

use pipelines_core::DatasetKind;

use super::Transaction;
use crate::Project;
use crate::error::Result;
use crate::progress::Progress;
use crate::tables::Stored;

impl Transaction {
    pub(super) async fn expire_snapshots(
        &mut self,
        project: &Project,
        makes_snapshot: bool,
    ) -> Result<()> {
        let table = self.change.table().clone();
        let retention = self.retention.map_or_else(|| table.retention(), Ok)?;
        let mut expired = table.expirable(&retention, usize::from(makes_snapshot));
        if !expired.is_empty() {
            let needed = read_positions(project, &self.stored).await?;
            expired = expired
                .into_iter()
                .take_while(|snapshot| !needed.contains(snapshot))
                .collect();
        }

        // A companion keeps the snapshots that the table can still be restored to.
        let oldest_kept = table
            .history()
            .map(|snapshot| snapshot.id)
            .take_while(|id| expired.last() != Some(id))
            .last();
        self.change.expired = expired;
        for (name, change) in self
            .companions
            .iter_mut()
            .filter(|(_, change)| change.has_changes() || self.retention.is_some())
        {
            let mut expired = change
                .table()
                .expirable(&retention, usize::from(change.makes_snapshot()));
            if expired.is_empty() {
                continue;
            }
            let mut needed = HashSet::new();
            if let Some(then) = oldest_kept
                .and_then(|snapshot| table.as_of(snapshot).transpose())
                .transpose()?
            {
                match Progress::read(&then, &self.stored.name)
                    .await?
                    .companions
                    .get(name)
                {
                    Some(staged) => needed.extend(staged.snapshot),
                    // It came later, so the table's snapshots need all of its own.
                    None => expired.clear(),
                }
            }
            needed.extend(
                read_positions(
                    project,
                    &Stored {
                        table: change.table().clone(),
                        ..self.stored.clone()
                    },
                )
                .await?,
            );
            change.expired = expired
                .into_iter()
                .take_while(|snapshot| !needed.contains(snapshot))
                .collect();
        }
        Ok(())
    }
}

/// The snapshots of `source` from which streams and views, of any pipeline here, will go on.
async fn read_positions(project: &Project, source: &Stored) -> Result<HashSet<i64>> {
    let mut snapshots = HashSet::new();
    for reader in project.tables.all().await? {
        let is_known = reader.owner() == Some(&project.spec.name) && project.errors.is_empty();
        let defined = project
            .pipeline
            .id_of(&reader.name)
            .map(|id| &project.pipeline[id]);
        for (name, flow) in &reader.progress.flows {
            if is_known
                && !defined.is_some_and(|dataset| {
                    dataset
                        .flows
                        .iter()
                        .any(|flow| flow.name.to_lowercase() == *name)
                })
            {
                continue;
            }
            let followed = flow
                .tables
                .values()
                .filter(|_| reader.progress.kind == Some(DatasetKind::MaterializedView));
            let positions = flow
                .streams
                .values()
                .chain(followed)
                .filter(|read| !read.is_idle && read.uuid == source.table.uuid());
            snapshots.extend(flow.versions.get(&source.name.key()).into_iter().flatten());
            snapshots.extend(positions.filter_map(|read| read.snapshot));
        }
    }
    Ok(snapshots)
}
