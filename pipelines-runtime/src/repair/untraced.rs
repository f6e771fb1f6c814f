//! Finds the rows of a file that was read before `onFileChange => 'replace'` was set. That can be done
//! while the snapshot is kept that took in this file and nothing else.

use datafusion::logical_expr::LogicalPlan;
use pipelines_core::Diagnostic;
use pipelines_lakehouse::{Appended, ScanOptions, Table};

use super::origins::hashes;
use crate::error::{Fault, Result};
use crate::plans::{project, scan_of};
use crate::progress::{FlowProgress, Progress};
use crate::refresh::FlowRun;
use crate::sources::Replaced;
use crate::transaction::QUARANTINE;

/// A snapshot, with its progress.
type Point = (Option<i64>, Progress);

impl FlowRun<'_> {
    /// Their hashes.
    pub(super) async fn rows_of_untraced(&self, file: &Replaced) -> Result<Vec<LogicalPlan>> {
        let (stored, mut rows) = (&self.attempt.resolved.stored, Vec::new());
        let Some([(before, earlier), (after, later)]) = self.commit_of(file).await? else {
            return Err(self.cannot_tell(file));
        };
        let quarantine = self
            .attempt
            .project
            .tables
            .companion(stored, QUARANTINE)
            .await?;
        let version = |progress: &Progress| progress.companions.get(QUARANTINE)?.snapshot;
        for (table, before, after) in [
            (&stored.table, before, after),
            (&quarantine, version(&earlier), version(&later)),
        ] {
            let Some(after) = after else { continue };
            let then = table
                .with_rows_of(after)
                .ok_or_else(|| self.cannot_tell(file))?;
            rows.push(
                hashes_added(&then, before)
                    .await?
                    .ok_or_else(|| self.cannot_tell(file))?,
            );
        }
        Ok(rows)
    }

    /// The points just before and after the commit that took in `file`, if it took in nothing else.
    async fn commit_of(&self, file: &Replaced) -> Result<Option<[Point; 2]>> {
        let (table, name) = (
            &self.attempt.resolved.stored.table,
            self.flow.name.to_lowercase(),
        );
        let (mut later, mut later_files): (Option<Point>, _) = (None, Vec::new());
        let points: Vec<_> = Progress::history(table).map(Some).chain([None]).collect();
        for point in points {
            let earlier = match point {
                Some((snapshot, attachment)) => {
                    (Some(snapshot), table.read_attachment(attachment).await?)
                }
                None => (None, Progress::default()),
            };
            let ledger = earlier
                .1
                .flow(&name)
                .and_then(|flow| flow.ledgers.get(&file.root));
            let records = match ledger {
                Some(ledger) => ledger.records(table).await?,
                None => Default::default(),
            };
            let files: Vec<_> = records
                .into_iter()
                .map(|(path, record)| (path, record.hash))
                .collect();
            if files
                .binary_search(&(file.path.clone(), file.before.hash.clone()))
                .is_ok()
            {
                (later, later_files) = (Some(earlier), files);
                continue;
            }
            let Some(later) = later else { return Ok(None) };
            let apart_from_file = |progress: &Progress| {
                let mut flows = progress.flows.clone();
                let own = flows.remove(&name).unwrap_or_default();
                let FlowProgress {
                    mut ledgers,
                    streams,
                    topics,
                    ..
                } = own;
                ledgers.remove(&file.root);
                (flows, ledgers, streams, topics)
            };
            later_files.retain(|known| files.binary_search(known).is_err());
            let is_alone =
                later_files.len() == 1 && apart_from_file(&earlier.1) == apart_from_file(&later.1);
            return Ok(is_alone.then_some([earlier, later]));
        }
        Ok(None)
    }

    fn cannot_tell(&self, file: &Replaced) -> Fault {
        let message = format!(
            "{} was read before `onFileChange => 'replace'` was set, and its rows cannot be told from others",
            file.shown()
        );
        Fault::data(Diagnostic::new(message).hint(format!(
            "take them out with `pipelines delete {} --where …`, and give the corrected file a new name",
            self.attempt.dataset.name
        )))
    }
}

/// `None` if the table did more than gain rows since `before`.
async fn hashes_added(table: &Table, before: Option<i64>) -> Result<Option<LogicalPlan>> {
    let files = match before {
        None => table.files().await?,
        Some(before) => match table.appended_since(before, |_| false).await? {
            Appended::Files(files) => files,
            Appended::Changed | Appended::Expired => return Ok(None),
        },
    };
    let rows = scan_of("added", table.scan(files, ScanOptions::default()))?;
    project(rows.clone(), hashes(&rows, table.columns().fields())).map(Some)
}
