//! What changed in a view's input tables since it last read them.

use std::collections::HashMap;

use itertools::Itertools;
use pipelines_core::DatasetName;
use pipelines_lakehouse::{LiveFile, RowChanges, Table};

use super::delta::Settled;
use crate::error::Result;
use crate::refresh::FlowRun;
use crate::sources::{Input, Source};

pub(super) struct TableChanges {
    pub table: Table,
    pub before: Vec<LiveFile>,
    pub now: Vec<LiveFile>,
    pub rows: RowChanges,
}

impl TableChanges {
    pub fn has_changed(&self) -> bool {
        !self.rows.added.is_empty() || !self.rows.removed.is_empty()
    }
}

pub(super) fn rows_in(files: &[LiveFile]) -> u64 {
    files.iter().map(LiveFile::rows).sum()
}

#[derive(Default)]
pub(crate) struct Changes {
    pub(super) tables: HashMap<DatasetName, TableChanges>,
    /// The changes of the scans that have been read already, by their node.
    pub(super) read: HashMap<usize, Settled>,
}

impl Changes {
    /// The inner error says why they cannot be known.
    pub async fn since_last_refresh(run: &mut FlowRun<'_>) -> Result<Result<Self, String>> {
        let mut changes = Self::default();
        for input in Input::all_in(&run.planned.plan) {
            let Source::Table(input) = input.source else {
                continue;
            };
            if input.as_of.is_some() || changes.tables.contains_key(&input.name) {
                continue;
            }
            let table = run.binding.pin(&input.name).await?.table;
            let read = run
                .earlier
                .and_then(|earlier| earlier.tables.get(&input.name.key()))
                .filter(|read| read.uuid == table.uuid());
            let Some(snapshot) = read.and_then(|read| read.snapshot) else {
                return Ok(Err(format!("{} was created again", input.name)));
            };
            let (Some(before), Some(rows)) = (
                table.with_rows_of(snapshot),
                table.changes_since(snapshot).await?,
            ) else {
                return Ok(Err(format!(
                    "the snapshot of {} that it last read is gone, or had other columns",
                    input.name
                )));
            };
            changes.tables.insert(
                input.name,
                TableChanges {
                    before: before.files().await?,
                    now: table.files().await?,
                    table,
                    rows,
                },
            );
        }
        Ok(Ok(changes))
    }

    pub fn describe(&self) -> String {
        let changed = self.tables.iter().filter(|(_, table)| table.has_changed());
        let verb = |table: &TableChanges| {
            if table.rows.removed.is_empty() {
                "new rows"
            } else {
                "changed rows"
            }
        };
        let described = changed
            .map(|(name, table)| format!("{} in {name}", verb(table)))
            .sorted()
            .join(", ");
        if described.is_empty() {
            "its inputs have the same rows".to_owned()
        } else {
            described
        }
    }
}
