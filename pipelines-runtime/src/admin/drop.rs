//! `drop`, and the tables that wait for it.

use pipelines_core::{DatasetKind, Diagnostic, TableOptions};
use serde_json::json;

use crate::Project;
use crate::error::{Error, Fault, Result};
use crate::tables::Stored;
use crate::transaction::{QUARANTINE, Transaction};

impl Project {
    /// Removes a table with its quarantine and all its files, and returns its full name.
    pub async fn drop_table(&self, name: &str, allow_data_loss: bool) -> Result<String, Error> {
        let stored = self.own_table(name).await?;
        let owner = self.tables.quarantine_owner(&stored.name).await?;
        if !allow_data_loss {
            self.check_droppable(&stored, owner.as_ref().unwrap_or(&stored))?;
        }
        let holder = owner.as_ref().unwrap_or(&stored);
        if holder.progress.companions.contains_key(QUARANTINE) {
            // The record goes first, or the next run would look for a version that is gone.
            let forget = |stored: Stored| async move {
                let mut transaction = Transaction::new(&stored, stored.table.change());
                transaction.progress.companions.remove(QUARANTINE);
                transaction.commit(self).await
            };
            self.change_table(&holder.name, forget).await?;
            self.tables
                .quarantine_of(&holder.name)
                .await?
                .remove()
                .await
                .map_err(Fault::from)?;
        }
        stored.table.remove().await.map_err(Fault::from)?;
        crate::events::record(
            self,
            vec![
                json!({"event": "drop", "dataset": stored.name.to_string(), "status": "succeeded"}),
            ],
        )
        .await?;
        Ok(stored.name.to_string())
    }

    /// `holder` is the table itself, or the one whose quarantine it is.
    fn check_droppable(&self, stored: &Stored, holder: &Stored) -> Result<()> {
        let why = if holder
            .table
            .property(TableOptions::RESET_ALLOWED)
            .is_some_and(|value| value.eq_ignore_ascii_case("false"))
        {
            format!("`{}` is false", TableOptions::RESET_ALLOWED)
        } else if holder.progress.kind == Some(DatasetKind::StreamingTable)
            && self.pipeline.id_of(&holder.name).is_some()
        {
            "its streaming table is still defined, and the sources may no longer hold its rows"
                .to_owned()
        } else {
            return Ok(());
        };
        let diagnostic = Diagnostic::new(format!("`{}` was not dropped: {why}", stored.name));
        Err(Fault::data(
            diagnostic.hint("pass --allow-data-loss to drop it all the same"),
        ))
    }

    /// The tables that this pipeline created and no longer defines.
    pub(crate) async fn removed_tables(&self) -> Result<Vec<String>> {
        let is_defined = |name: &_| self.pipeline.id_of(name).is_some();
        let is_removed = |stored: &&Stored| {
            stored.owner() == Some(&self.spec.name)
                && !is_defined(&stored.name)
                && !stored
                    .name
                    .quarantine_owner()
                    .as_ref()
                    .is_some_and(is_defined)
        };
        Ok(self
            .tables
            .all()
            .await?
            .iter()
            .filter(is_removed)
            .map(|stored| stored.name.to_string())
            .collect())
    }
}
