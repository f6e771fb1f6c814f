//! The one way that a pipeline changes a table: its rows, its companions and its progress, together.
//!
//! Only the table's own commit decides. It records the staged next version of each companion, which
//! is published afterwards, by this run or any later one.

mod companions;
mod rename;
mod retention;
mod upkeep;

use std::collections::BTreeMap;

pub(crate) use companions::{CDC_STATE, QUARANTINE, settle};
use pipelines_lakehouse::{Commit, Retention, TableChange, TableDefinition};
pub use upkeep::Maintained;
pub(crate) use upkeep::{compact_for_purge, maintain, tidy_after_commit};

use crate::Project;
use crate::error::{Fault, Result};
use crate::progress::Progress;
use crate::tables::Stored;

/// On a commit that took rows out, which streams need not mind.
pub(crate) const PASSED_BY_STREAMS_KEY: &str = "pipelines.passed-by-streams";
pub(crate) const RUN_ID_KEY: &str = "pipelines.run-id";
pub(crate) const REFRESH_KEY: &str = "pipelines.refresh";

#[derive(Clone)]
pub(crate) struct Transaction {
    pub stored: Stored,
    pub change: TableChange,
    pub companions: BTreeMap<String, TableChange>,
    pub progress: Progress,
    /// Whether a flow did work, even if that left the table's own rows as they were.
    pub is_refresh: bool,
    /// Whether it is owed a snapshot though nothing seems to change.
    pub is_repair: bool,
    /// In place of the table's own.
    retention: Option<Retention>,
}

impl Transaction {
    pub fn new(stored: &Stored, change: TableChange) -> Self {
        let progress = Progress::clone(&stored.progress);
        Self {
            stored: stored.clone(),
            change,
            companions: BTreeMap::new(),
            progress,
            is_refresh: false,
            is_repair: false,
            retention: None,
        }
    }

    /// The change to a companion, under `definition` if that is given when it is first asked for.
    pub async fn companion(
        &mut self,
        project: &Project,
        name: &str,
        definition: Option<&TableDefinition>,
    ) -> Result<&mut TableChange> {
        let mut change = match self.companions.remove(name) {
            Some(change) => change,
            None => project.tables.companion(&self.stored, name).await?.change(),
        };
        if let Some(definition) = definition {
            change.redefine(definition)?;
        }
        Ok(self.companions.entry(name.to_owned()).or_insert(change))
    }

    /// Takes every row out of the table and its companions.
    pub async fn clear(&mut self, project: &Project) -> Result<()> {
        self.change.remove_all();
        for name in self
            .stored
            .progress
            .companions
            .keys()
            .cloned()
            .collect::<Vec<_>>()
        {
            self.companion(project, &name, None).await?;
        }
        self.companions
            .values_mut()
            .for_each(TableChange::remove_all);
        Ok(())
    }

    pub fn has_changes(&self) -> bool {
        self.change.has_changes()
            || self.is_repair
            || self.progress != *self.stored.progress
            || self.companions.values().any(TableChange::has_changes)
    }

    pub async fn commit(mut self, project: &Project) -> Result<Stored> {
        let changes_companions = self.companions.values().any(TableChange::has_changes);
        let makes_snapshot = changes_companions
            || self.is_repair
            || self.change.makes_snapshot()
            || self.progress != *self.stored.progress;
        self.expire_snapshots(project, makes_snapshot).await?;
        let staging = std::mem::take(&mut self.companions)
            .into_iter()
            .filter(|(_, change)| change.has_changes());
        let staged = futures::future::try_join_all(
            staging.map(|(name, change)| async { Result::<_>::Ok((name, change.stage().await?)) }),
        )
        .await?;
        self.progress.companions.extend(staged);

        let Self {
            stored,
            mut change,
            mut progress,
            is_refresh,
            ..
        } = self;
        let progress_file = makes_snapshot.then(|| {
            change
                .summary
                .insert(RUN_ID_KEY.to_owned(), project.run_id.clone());
            if is_refresh {
                change
                    .summary
                    .insert(REFRESH_KEY.to_owned(), true.to_string());
            }
            progress.attach(&mut change)
        });
        let name = stored.name.clone();
        let committed = match change.commit().await? {
            Commit::Done(table) => project.tables.remember(Stored {
                name,
                table: *table,
                progress: progress.into(),
                former_name: None,
            }),
            Commit::Conflict => {
                confirm(project, &stored, progress_file, Fault::conflict(name)).await?
            }
            Commit::Unknown(error) => {
                confirm(project, &stored, progress_file, error.into()).await?
            }
        };
        if changes_companions
            && let Err(fault) = companions::roll_forward(project, &committed).await
        {
            project.warn(fault.first().about(format!(
                "the next run will publish the companions of {}",
                stored.name
            )));
        }
        Ok(committed)
    }
}

/// A commit may have taken effect though it was not reported so. Its files are never removed here:
/// only upkeep can be sure that no snapshot names them.
async fn confirm(
    project: &Project,
    stored: &Stored,
    progress_file: Option<String>,
    fault: Fault,
) -> Result<Stored> {
    let newest = project.tables.reload(&stored.name).await?;
    let has_landed = progress_file
        .is_some_and(|ours| Progress::files_in_history(&newest.table).any(|file| file == ours));
    if has_landed { Ok(newest) } else { Err(fault) }
}
