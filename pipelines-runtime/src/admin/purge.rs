//! `maintain --purge`: removes every trace of the rows that a pipeline's tables no longer have.

use std::collections::HashSet;
use std::time::Duration;

use pipelines_core::Diagnostic;

use crate::error::{Error, Result};
use crate::progress::Position;
use crate::repair::RepairKind;
use crate::tables::Stored;
use crate::transaction::{Maintained, Transaction, compact_for_purge};
use crate::{Project, events};

impl Project {
    /// Their history goes too. Fails if a reader still needs some of it.
    pub async fn purge(&self) -> Result<Vec<Maintained>, Error> {
        let (tables, mut earlier) = (self.tables_to_maintain(None).await?, Vec::new());
        for name in &tables {
            let compact = |stored: Stored| async move {
                let snapshots = self.snapshots_of(&stored).await?;
                compact_for_purge(self, &stored).await.map(|_| snapshots)
            };
            earlier.push(self.change_table(name, compact).await?);
        }
        for name in &tables {
            self.change_table(name, |stored| self.move_on(stored))
                .await?;
        }
        let (done, mut events) = (
            self.maintain(None, Some(Duration::ZERO), Some(1)).await?,
            Vec::new(),
        );
        for (name, earlier) in tables.iter().zip(earlier) {
            if !self
                .snapshots_of(&self.tables.reload(name).await?)
                .await?
                .is_disjoint(&earlier)
            {
                let diagnostic = Diagnostic::new(format!(
                    "`{name}` keeps earlier snapshots, which a reader or a tag still needs"
                ));
                return Err(Error::failed(diagnostic.hint(
                    "run every pipeline that reads it, and purge those too; or take out the tag, or the AS OF that names one",
                )));
            }
            events.push(events::of_repair(
                name,
                &RepairKind::Purge.of("by `pipelines maintain --purge`"),
            ));
        }
        events::record(self, events).await?;
        Ok(done)
    }

    /// Those of its companions too.
    async fn snapshots_of(&self, stored: &Stored) -> Result<HashSet<i64>> {
        let mut tables = vec![stored.table.clone()];
        for name in stored.progress.companions.keys() {
            tables.push(self.tables.companion(stored, name).await?);
        }
        Ok(tables
            .iter()
            .flat_map(|table| table.history().map(|snapshot| snapshot.id))
            .collect())
    }

    /// Has a table stand on the newest snapshot of each input that has the rows it last read.
    async fn move_on(&self, stored: Stored) -> Result<()> {
        let mut transaction = Transaction::new(&stored, stored.table.change());
        for flow in transaction.progress.flows.values_mut() {
            for (key, read) in flow.streams.iter_mut().chain(&mut flow.tables) {
                let name = self
                    .spec
                    .namespace
                    .qualify(&pipelines_core::split_name(key));
                let source = self
                    .tables
                    .newest(&name.map_err(crate::error::Fault::data)?)
                    .await?;
                if read.has_same_rows(&source) {
                    *read = Position {
                        snapshot: source.table.snapshot_id(),
                        ..*read
                    };
                }
            }
        }
        if transaction.has_changes() {
            transaction.commit(self).await?;
        }
        Ok(())
    }
}
