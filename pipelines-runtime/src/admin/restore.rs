//! `restore`: takes a table back to an earlier snapshot, with its progress and its companions.

use pipelines_core::{Diagnostic, TableOptions};
use pipelines_spark_sql::AsOf;
use serde::Serialize;
use serde_json::json;

use super::history::RESTORED_KEY;
use crate::Project;
use crate::error::{Error, Fault, Result};
use crate::progress::Progress;
use crate::sources::snapshot_at;
use crate::tables::Stored;
use crate::transaction::{REFRESH_KEY, Transaction};

#[derive(Clone, Debug, Serialize)]
pub struct Restored {
    pub table: String,
    pub version: i64,
    /// The tables that stream from it, which the next run builds again.
    pub streaming_readers: Vec<String>,
}

impl Project {
    /// With no `point`, undoes the table's last refresh, or other change of its rows.
    pub async fn restore(&self, table: &str, point: Option<AsOf>) -> Result<Restored, Error> {
        let stored = self.own_table(table).await?;
        if let Some(owner) = self.tables.quarantine_owner(&stored.name).await? {
            let diagnostic = Diagnostic::new(format!(
                "`{}` is a quarantine, which goes with its table",
                stored.name
            ));
            return Err(Error::invalid(
                diagnostic.hint(format!("restore {}", owner.name)),
            ));
        }
        let version = match point {
            Some(point) => {
                snapshot_at(&stored, &point, &self.sessions.start(&self.spec.conf)?).await?
            }
            None => {
                let before_last_change = stored
                    .table
                    .history()
                    .skip_while(|snapshot| {
                        !snapshot.changes_rows && !snapshot.summary.contains_key(REFRESH_KEY)
                    })
                    .nth(1);
                let nothing_earlier = || {
                    Error::failed(Diagnostic::new(format!(
                        "`{}` has no earlier snapshot",
                        stored.name
                    )))
                };
                before_last_change.ok_or_else(nothing_earlier)?.id
            }
        };
        let readers = self.streaming_readers(&stored.name).await?;
        if let Some(reader) = readers.iter().find(|reader| self.is_protected(reader)) {
            let message = format!(
                "`{}` streams from `{}` and would have to be built again, which it forbids",
                reader.name, stored.name
            );
            let hint = format!("take `{}` off it first", TableOptions::RESET_ALLOWED);
            return Err(Error::failed(Diagnostic::new(message).hint(hint)));
        }
        self.change_table(&stored.name, |stored| self.restore_to(stored, version))
            .await?;

        let streaming_readers = readers
            .iter()
            .map(|reader| reader.name.to_string())
            .collect();
        let table = stored.name.to_string();
        crate::events::record(self, vec![json!({"event": "restore", "dataset": table, "status": "succeeded", "reason": format!("to version {version}")})]).await?;
        Ok(Restored {
            table,
            version,
            streaming_readers,
        })
    }

    async fn restore_to(&self, stored: Stored, version: i64) -> Result<()> {
        let gone = || {
            Fault::data(
                Diagnostic::new(format!("version {version} has expired"))
                    .hint("`pipelines history` lists those that are kept"),
            )
        };
        let then = Progress::read(
            &stored.table.as_of(version)?.ok_or_else(gone)?,
            &stored.name,
        )
        .await?;
        let mut transaction = Transaction::new(
            &stored,
            stored.table.restoring(version).await?.ok_or_else(gone)?,
        );
        transaction
            .change
            .summary
            .insert(RESTORED_KEY.to_owned(), version.to_string());
        for name in stored.progress.companions.keys() {
            let change = transaction.companion(self, name, None).await?;
            match then.companions.get(name).and_then(|staged| staged.snapshot) {
                Some(snapshot) => {
                    *change = change.table().restoring(snapshot).await?.ok_or_else(gone)?
                }
                None => change.remove_all(),
            }
        }
        let now = &mut transaction.progress;
        (now.flows, now.kind, now.cdc, now.epoch) =
            (then.flows, then.kind, then.cdc, now.epoch + 1);
        (now.lossy_epoch, now.deleted_rows, now.checks) =
            (then.lossy_epoch, then.deleted_rows, then.checks);
        transaction.commit(self).await.map(drop)
    }
}
