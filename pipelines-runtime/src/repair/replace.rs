//! Takes out the rows of files that have changed, so that their new rows can take their place.

use datafusion::logical_expr::{LogicalPlan, ident, lit};
use pipelines_lakehouse::ROW_ADDRESS;

use super::origins::{HASHES, hashes};
use super::{ORIGIN, ORIGINS, RepairKind};
use crate::changes::{addressed, partners};
use crate::error::Result;
use crate::plans::{filter, project, union_all};
use crate::refresh::FlowRun;
use crate::transaction::QUARANTINE;

impl FlowRun<'_> {
    pub async fn take_out_replaced_files(&mut self) -> Result<()> {
        let (mut known, mut gone) = (Vec::new(), Vec::new());
        for file in std::mem::take(&mut self.binding.replaced) {
            match &file.before.origin {
                Some(origin) => known.push(lit(origin)),
                None => gone.extend(self.rows_of_untraced(&file).await?),
            }
            self.tally
                .repairs
                .push(RepairKind::ReplaceFile.of(file.shown()));
        }
        if !known.is_empty() {
            let origins = self
                .transaction
                .companion(self.attempt.project, ORIGINS, None)
                .await?;
            let (entries, files) = addressed(ORIGINS, origins).await?;
            let entries = filter(entries, ident(ORIGIN).in_list(known, false))?;
            gone.push(project(entries.clone(), HASHES.map(ident))?);
            self.executor.delete(entries, origins, &files).await?;
        }
        match gone.is_empty() {
            true => Ok(()),
            false => self.take_out(union_all(gone)?).await,
        }
    }

    /// One row of the table or its quarantine for each of `gone`, which are hashes.
    async fn take_out(&mut self, gone: LogicalPlan) -> Result<()> {
        if self
            .transaction
            .progress
            .companions
            .contains_key(QUARANTINE)
        {
            self.transaction
                .companion(self.attempt.project, QUARANTINE, None)
                .await?;
        }
        let transaction = &mut self.transaction;
        let mut changes = vec![&mut transaction.change];
        changes.extend(transaction.companions.get_mut(QUARANTINE));
        // The two are searched as one, with the quarantine's addresses below zero.
        let address = |place| {
            if place == 0 {
                ident(ROW_ADDRESS)
            } else {
                lit(-1_i64) - ident(ROW_ADDRESS)
            }
        };
        let (mut stored, mut scanned) = (Vec::new(), Vec::new());
        for (place, change) in changes.iter().enumerate() {
            let (rows, files) = addressed("stored", change).await?;
            let columns = hashes(&rows, change.table().columns().fields());
            stored.push(project(
                rows,
                columns
                    .into_iter()
                    .chain([address(place).alias(ROW_ADDRESS)]),
            )?);
            scanned.push(files);
        }
        let found = project(partners(gone, union_all(stored)?)?, [ident(ROW_ADDRESS)])?;
        let found = self.executor.materialize(&found).await?;
        for (place, (change, files)) in changes.into_iter().zip(scanned).enumerate() {
            let own = project(
                filter(found.clone(), address(place).gt_eq(lit(0_i64)))?,
                [address(place).alias(ROW_ADDRESS)],
            )?;
            let deleted = self.executor.delete(own, change, &files).await?;
            self.tally.rows_deleted += if place == 0 { deleted } else { 0 };
        }
        Ok(())
    }
}
