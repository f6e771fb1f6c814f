//! `maintain`.

use std::time::Duration;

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
        let tables = match table {
            Some(table) => vec![self.own_table(table).await?],
            None => self
                .tables
                .all()
                .await?
                .into_iter()
                .filter(|stored| stored.owner() == Some(&self.spec.name))
                .collect(),
        };
        let mut done: Vec<Maintained> = Vec::new();
        for stored in tables {
            // A quarantine is tidied with its table.
            let name = self
                .tables
                .quarantine_owner(&stored.name)
                .await?
                .map_or(stored.name, |owner| owner.name);
            if !done
                .iter()
                .any(|earlier| earlier.table.eq_ignore_ascii_case(&name.to_string()))
            {
                done.push(
                    self.change_table(&name, |stored| async move {
                        maintain(self, &stored, older_than, retain_last).await
                    })
                    .await?,
                );
            }
        }
        Ok(done)
    }
}
