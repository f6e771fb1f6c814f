//! The rows that an operator's output gains and loses.

use arrow::array::{AsArray, RecordBatch};
use arrow::compute::{filter_record_batch, not};
use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::LogicalPlan;

use crate::changes::difference;
use crate::error::Result;
use crate::execute::Executor;
use crate::plans::{in_memory, union_all};

/// Every plan has the operator's columns.
#[derive(Clone, Default)]
pub(super) struct Delta {
    pub added: Vec<LogicalPlan>,
    pub removed: Vec<LogicalPlan>,
}

/// A delta in memory, in which no row is both added and removed. So every row here is in the output
/// before or after the change, and an expression that fails on it would fail a recompute too.
#[derive(Clone, Default)]
pub(super) struct Settled {
    pub added: Vec<RecordBatch>,
    pub removed: Vec<RecordBatch>,
    schema: Option<DFSchemaRef>,
}

impl Delta {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Each side as one plan, if it has any.
    pub fn sides(self) -> Result<(Option<LogicalPlan>, Option<LogicalPlan>)> {
        let as_one =
            |plans: Vec<LogicalPlan>| (!plans.is_empty()).then(|| union_all(plans)).transpose();
        Ok((as_one(self.added)?, as_one(self.removed)?))
    }

    /// The rows of both sides.
    pub fn touched(&self) -> Result<LogicalPlan> {
        union_all([&self.added[..], &self.removed].concat())
    }

    /// `operator` applied to each side.
    pub fn through(self, operator: impl Fn(LogicalPlan) -> Result<LogicalPlan>) -> Result<Self> {
        let (added, removed) = self.sides()?;
        Ok(Self {
            added: Vec::from_iter(added.map(&operator).transpose()?),
            removed: Vec::from_iter(removed.map(&operator).transpose()?),
        })
    }

    pub fn extend(&mut self, other: Self) {
        self.added.extend(other.added);
        self.removed.extend(other.removed);
    }

    pub async fn settle(self, executor: &Executor) -> Result<Settled> {
        let mut settled = Settled {
            schema: self
                .added
                .iter()
                .chain(&self.removed)
                .next()
                .map(|plan| plan.schema().clone()),
            ..Settled::default()
        };
        match self.sides()? {
            (None, None) => {}
            (Some(added), None) => settled.added = executor.collect(&added).await?,
            (None, Some(removed)) => settled.removed = executor.collect(&removed).await?,
            (Some(added), Some(removed)) => {
                let own_columns = Vec::from_iter(0..added.schema().fields().len());
                for batch in executor.collect(&difference(added, removed)?).await? {
                    let (rows, is_added) = (
                        batch.project(&own_columns)?,
                        batch.column(own_columns.len()).as_boolean(),
                    );
                    settled.added.extend(
                        Some(filter_record_batch(&rows, is_added)?)
                            .filter(|rows| rows.num_rows() > 0),
                    );
                    settled.removed.extend(
                        Some(filter_record_batch(&rows, &not(is_added)?)?)
                            .filter(|rows| rows.num_rows() > 0),
                    );
                }
            }
        }
        Ok(settled)
    }

    /// The same change, settled, so that it can be read many times.
    pub async fn in_memory(self, executor: &Executor) -> Result<Self> {
        self.settle(executor).await?.to_delta()
    }
}

impl Settled {
    pub fn counts(&self) -> (u64, u64) {
        let count =
            |batches: &[RecordBatch]| batches.iter().map(|batch| batch.num_rows() as u64).sum();
        (count(&self.added), count(&self.removed))
    }

    pub fn to_delta(&self) -> Result<Delta> {
        let side = |batches: &[RecordBatch]| {
            self.schema
                .iter()
                .filter(|_| !batches.is_empty())
                .map(|schema| in_memory(batches, schema))
                .collect::<Result<_>>()
        };
        Ok(Delta {
            added: side(&self.added)?,
            removed: side(&self.removed)?,
        })
    }
}
