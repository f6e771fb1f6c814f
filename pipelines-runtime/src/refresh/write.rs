//! Sends a flow's rows through their expectations, into the table and its quarantine.

use super::FlowRun;
use crate::error::Result;
use crate::execute::{Destination, Output, Takes};
use crate::quality::{Judge, Rule, with_verdicts};
use crate::repair::{ORIGIN, ORIGINS, origin_destinations};
use crate::transaction::QUARANTINE;
use datafusion::logical_expr::LogicalPlan;
use pipelines_core::DatasetId;
use pipelines_lakehouse::{LiveFile, WrittenFile};

impl FlowRun<'_> {
    /// Writes the rows that pass the flow's expectations. The files are not yet part of the change.
    pub async fn write_rows(&mut self, rows: LogicalPlan) -> Result<Vec<WrittenFile>> {
        self.judge(
            &with_verdicts(rows, &self.planned.rules)?,
            &self.planned.rules,
            None,
            true,
        )
        .await
    }

    /// Counts the verdicts of `rules`, which end the columns of `rows`, and fills the quarantine.
    /// `view` is the one whose rules they are. Returns the files of the kept rows, if it `writes` them.
    pub async fn judge(
        &mut self,
        rows: &LogicalPlan,
        rules: &[Rule],
        view: Option<DatasetId>,
        writes: bool,
    ) -> Result<Vec<WrittenFile>> {
        let (project, table) = (self.attempt.project, &self.attempt.resolved.table);
        let origins = match rows.schema().has_column_with_unqualified_name(ORIGIN) {
            true => {
                origin_destinations(project, &mut self.transaction, &self.executor, writes).await?
            }
            false => Vec::new(),
        };
        let quarantine = self
            .transaction
            .companions
            .get_mut(QUARANTINE)
            .filter(|_| Rule::any_quarantines(rules));
        let mut destinations = Vec::from_iter(
            quarantine
                .as_ref()
                .map(|change| {
                    self.executor
                        .destination(change.table(), Takes::Quarantined)
                })
                .transpose()?,
        );
        let mut sort_by = Vec::new();
        if writes {
            destinations.push(Destination {
                rows_so_far: Some(self.executor.writes.rows_so_far.clone()),
                ..self.executor.destination(table, Takes::Kept)?
            });
            sort_by = table.sort_columns();
        }
        let own = destinations.len();
        destinations.extend(origins);
        let mut written = self
            .executor
            .write(
                rows,
                Judge::new(rules, project.now()),
                destinations,
                &sort_by,
            )
            .await?;
        let origins = written.outputs.split_off(own);
        if let Some(quarantine) = quarantine {
            let output = written.outputs.remove(0);
            self.tally.rows_quarantined += output.rows();
            self.quarantined.extend(quarantine.add(&output.files)?);
        }
        for output in origins {
            self.transaction
                .companion(project, ORIGINS, None)
                .await?
                .add(&output.files)?;
        }
        self.tally.add_verdicts(
            rules,
            &written.judge,
            view.map(|view| project.pipeline[view].name.to_string())
                .as_deref(),
        );
        // A view's rows are read again by the flow's own query.
        self.tally.misfits += if view.is_none() { written.misfits } else { 0 };
        let output = written.outputs.pop().unwrap_or_default();
        self.tally.rows_written += output.rows();
        Ok(output.files)
    }

    /// So that the report still lists rules that had no rows to judge.
    pub fn count_nothing(&mut self, rules: &[Rule], view: Option<DatasetId>) {
        let project = self.attempt.project;
        self.tally.add_verdicts(
            rules,
            &Judge::new(rules, project.now()),
            view.map(|view| project.pipeline[view].name.to_string())
                .as_deref(),
        );
    }

    /// Makes `output` part of the table's change. `scanned` are the files that its addresses are in.
    pub async fn change_rows(&mut self, output: Output, scanned: &[LiveFile]) -> Result<()> {
        self.tally.rows_written += output.rows();
        self.tally.rows_deleted += output
            .apply_to(&mut self.transaction.change, scanned)
            .await?;
        Ok(())
    }
}
