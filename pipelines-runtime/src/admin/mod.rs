//! Work on stored tables outside a run.

mod compare;
mod delete;
mod drop;
mod history;
mod maintain;
mod purge;
mod query;
mod readers;
mod restore;
mod verify;

pub use compare::Verdict;
pub(crate) use compare::compare_rows;
pub use delete::{Deleted, Deletion, Downstream};
pub use history::HistoryEntry;
use pipelines_core::{DatasetName, Diagnostic, split_name};
pub use restore::Restored;
pub use verify::Verified;

use crate::Project;
use crate::error::{Fault, Result};
use crate::retry::Retries;
use crate::tables::Stored;
use crate::transaction::settle;

impl Project {
    /// A table by the name that a user typed.
    async fn existing_table(&self, text: &str) -> Result<Stored> {
        let name = self
            .spec
            .namespace
            .qualify(&split_name(text))
            .map_err(Fault::invalid)?;
        let stored = self.tables.newest(&name).await?;
        if stored.table.exists() {
            return Ok(stored);
        }
        let others: Vec<_> = self
            .tables
            .folders()
            .await?
            .iter()
            .filter(|other| **other != name)
            .cloned()
            .collect();
        let mut diagnostic = Diagnostic::new(format!("the warehouse has no table `{name}`"));
        diagnostic.hint = if self.pipeline.id_of(&name).is_some() {
            Some("`pipelines run` builds it".to_owned())
        } else {
            self.pipeline.suggest(&name, &others)
        };
        Err(Fault::invalid(diagnostic))
    }

    async fn own_table(&self, text: &str) -> Result<Stored> {
        let stored = self.existing_table(text).await?;
        if stored.owner() != Some(&self.spec.name) {
            let diagnostic = Diagnostic::new(format!(
                "`{}` is not a table of the pipeline `{}`",
                stored.name, self.spec.name
            ));
            return Err(Fault::data(
                diagnostic.hint("a pipeline changes only the tables that it created"),
            ));
        }
        Ok(stored)
    }

    /// Runs `change` on the newest version of a table, and again if a run gets in between.
    async fn change_table<T, F>(
        &self,
        name: &DatasetName,
        change: impl Fn(Stored) -> F,
    ) -> Result<T>
    where
        F: Future<Output = Result<T>>,
    {
        let mut retries = Retries::default();
        loop {
            let attempt = async {
                let stored = self.tables.reload(name).await?;
                settle(self, &stored).await?;
                change(stored).await
            };
            match attempt.await {
                Ok(done) => return Ok(done),
                Err(fault) => retries
                    .wait(self, fault)
                    .await
                    .map_err(|fault| fault.map(|error| error.about(name)))?,
            }
        }
    }
}
