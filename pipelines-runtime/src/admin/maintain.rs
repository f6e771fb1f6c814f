//! `maintain`.

use std::time::Duration;

use itertools::Itertools;
use pipelines_core::DatasetName;

use crate::Project;
use crate::error::Error;
use crate::transaction::{Maintained, maintain};

impl Project {
    /// Tidies one table, or every table of this pipeline. The limits override the tables' own.
    pub async fn maintain(
        &self,
        table: Option<&str>,
        older_than: Option<Duration>,
        retain_last: Option<usize>,
    ) -> Result<Vec<Maintained>, Error> {
        let mut done = Vec::new();
        for name in self.tables_to_maintain(table).await? {
            let tidy =
                |stored| async move { maintain(self, &stored, older_than, retain_last).await };
            done.push(self.change_table(&name, tidy).await?);
        }
        Ok(done)
    }

    /// A quarantine is tidied with its table.
    pub(super) async fn tables_to_maintain(
        &self,
        table: Option<&str>,
    ) -> Result<Vec<DatasetName>, Error> {
        let mut tables = match table {
            Some(table) => vec![self.own_table(table).await?],
            None => self.tables.all().await?,
        };
        tables.retain(|stored| stored.owner() == Some(&self.spec.name));
        let mut names = Vec::new();
        for stored in tables {
            let owner = self.tables.quarantine_owner(&stored.name).await?;
            names.push(owner.map_or(stored.name, |owner| owner.name));
        }
        Ok(names.into_iter().unique().collect())
    }
}
