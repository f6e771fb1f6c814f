//! Rows that are computed once and read several times. One process holds them in memory, and a
//! cluster in scratch files beside the table, so that they never pass through its driver.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use arrow::datatypes::SchemaRef;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::DFSchema;
use datafusion::execution::SendableRecordBatchStream;
use datafusion::logical_expr::LogicalPlan;
use futures::TryStreamExt;
use pipelines_lakehouse::WriteTarget;
use serde::{Deserialize, Serialize};

use super::{Allowance, Ending, Executor, result_row, results_in};
use crate::error::Result;
use crate::plans::{bytes_in, in_memory, numbered, scan_of, shaped_as, trimmed};
use crate::quality::Judge;
use crate::sources::{Parts, PartsTable};

const SCRATCH_FILE_BYTES: usize = 16 << 20;

#[derive(Clone)]
pub(crate) struct Held {
    pub rows: usize,
    place: Place,
}

#[derive(Clone)]
enum Place {
    Memory(Vec<RecordBatch>),
    Scratch(Arc<PartsTable>),
}

impl Default for Held {
    fn default() -> Self {
        Self::of(Vec::new())
    }
}

impl Held {
    fn of(batches: Vec<RecordBatch>) -> Self {
        Self {
            rows: batches.iter().map(RecordBatch::num_rows).sum(),
            place: Place::Memory(batches),
        }
    }

    /// A scan of its first columns, under the names and types of `schema`.
    pub fn plan(&self, schema: &DFSchema) -> Result<LogicalPlan> {
        match &self.place {
            Place::Memory(batches) => in_memory(batches, schema),
            Place::Scratch(table) => shaped_as(scan_of("held", table.clone())?, schema),
        }
    }

    pub fn in_memory(&self) -> Option<&[RecordBatch]> {
        match &self.place {
            Place::Memory(batches) => Some(batches),
            Place::Scratch(_) => None,
        }
    }
}

/// How rows are sorted into two sides.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) enum Sides {
    /// All are of the first.
    One,
    /// By the column at this place, which is left out with all after it. True is the first side.
    ByColumn(usize),
    /// The rows that are kept, and those that are quarantined.
    ByVerdicts(Judge),
}

impl Sides {
    fn of(&mut self, batch: RecordBatch) -> Result<[Option<RecordBatch>; 2]> {
        let sides = match self {
            Self::One => [Some(batch), None],
            Self::ByColumn(place) => {
                let (rows, is_first) = (
                    batch.project(&Vec::from_iter(0..*place))?,
                    batch.column(*place).as_boolean(),
                );
                [
                    Some(filter_record_batch(&rows, is_first)?),
                    Some(filter_record_batch(&rows, &not(is_first)?)?),
                ]
            }
            Self::ByVerdicts(judge) => {
                let judged = judge.apply(&batch)?;
                [Some(judged.kept), judged.quarantined]
            }
        };
        Ok(sides.map(|rows| rows.filter(|rows| rows.num_rows() > 0)))
    }
}

/// What a task does with rows that are to be held.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Hold {
    sides: Sides,
    scratch: WriteTarget,
    most: Allowance,
}

/// One side's rows, as far as they have been put in files.
#[derive(Default, Serialize, Deserialize)]
struct Put {
    schema: Option<SchemaRef>,
    files: Vec<String>,
    rows: usize,
    bytes: usize,
    #[serde(skip)]
    open: Option<StreamWriter<Vec<u8>>>,
}

impl Put {
    async fn add(&mut self, batch: RecordBatch, scratch: &WriteTarget) -> Result<()> {
        (self.rows, self.bytes) = (self.rows + batch.num_rows(), self.bytes + bytes_in(&batch));
        let schema = self.schema.get_or_insert(batch.schema());
        let open = match &mut self.open {
            Some(open) => open,
            none => none.insert(StreamWriter::try_new(Vec::new(), schema)?),
        };
        open.write(&trimmed(batch)?)?;
        match open.get_ref().len() >= SCRATCH_FILE_BYTES {
            true => self.close(scratch).await,
            false => Ok(()),
        }
    }

    async fn close(&mut self, scratch: &WriteTarget) -> Result<()> {
        if let Some(open) = self.open.take() {
            self.files
                .push(scratch.put_scratch(open.into_inner()?.into()).await?);
        }
        Ok(())
    }
}

impl Hold {
    pub async fn run(mut self, mut rows: SendableRecordBatchStream) -> Result<RecordBatch> {
        let mut sides: [Put; 2] = Default::default();
        while let Some(batch) = rows.try_next().await? {
            for (side, rows) in sides.iter_mut().zip(self.sides.of(batch)?) {
                if let Some(rows) = rows {
                    side.add(rows, &self.scratch).await?;
                }
            }
            self.most.check(
                sides[0].rows + sides[1].rows,
                sides[0].bytes + sides[1].bytes,
            )?;
        }
        for side in &mut sides {
            side.close(&self.scratch).await?;
        }
        result_row(&sides)
    }
}

impl Executor {
    pub async fn hold(&self, plan: &LogicalPlan) -> Result<Held> {
        let [all, _] = self.hold_sides(plan, Sides::One).await?;
        Ok(all)
    }

    pub async fn hold_sides(&self, plan: &LogicalPlan, sides: Sides) -> Result<[Held; 2]> {
        Ok(self.hold_within(plan, sides, self.allowance).await?.0)
    }

    /// With the misfits that were met.
    pub(super) async fn hold_within(
        &self,
        plan: &LogicalPlan,
        mut sides: Sides,
        most: Allowance,
    ) -> Result<([Held; 2], u64)> {
        let Some(scratch) = self.scratch.clone() else {
            let (ran, mut held) = (
                self.run(plan, Ending::Rows, most).await?,
                [Vec::new(), Vec::new()],
            );
            for batch in ran.batches {
                held.iter_mut()
                    .zip(sides.of(batch)?)
                    .for_each(|(side, rows)| side.extend(rows));
            }
            return Ok((held.map(Held::of), ran.misfits));
        };
        let hold = Hold {
            sides,
            scratch: scratch.clone(),
            most,
        };
        let (ran, mut all) = (
            self.run(plan, Ending::Hold(hold), Allowance::ANY).await?,
            <[Put; 2]>::default(),
        );
        for task in results_in::<[Put; 2]>(&ran.batches)? {
            for (all, one) in all.iter_mut().zip(task) {
                self.scratch_files().extend(one.files.clone());
                (all.rows, all.bytes) = (all.rows + one.rows, all.bytes + one.bytes);
                all.schema = all.schema.take().or(one.schema);
                all.files.extend(one.files);
            }
        }
        most.check(all[0].rows + all[1].rows, all[0].bytes + all[1].bytes)?;
        let held = all.map(|side| {
            let Some(schema) = side.schema else {
                return Held::default();
            };
            let table = PartsTable {
                parts: Parts::Scratch(scratch.clone(), side.files),
                schema: numbered(schema.fields()).into(),
                rows: side.rows,
                brokers: self.workers.brokers.clone(),
            };
            Held {
                rows: side.rows,
                place: Place::Scratch(table.into()),
            }
        });
        Ok((held, ran.misfits))
    }

    /// Nothing that was held may be read afterwards.
    pub async fn let_go(&self) {
        let files = std::mem::take(&mut *self.scratch_files());
        if let Some(scratch) = &self.scratch {
            // Upkeep removes whatever stays.
            scratch.remove_scratch(files).await.ok();
        }
    }
}
