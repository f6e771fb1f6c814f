//! The rows that an operator's output gains and loses.

use datafusion::common::DFSchemaRef;
use datafusion::logical_expr::LogicalPlan;

use crate::changes::difference;
use crate::error::Result;
use crate::execute::{Executor, Held, Sides};
use crate::plans::union_all;

/// Every plan has the operator's columns.
#[derive(Clone, Default)]
pub(super) struct Delta {
    pub added: Vec<LogicalPlan>,
    pub removed: Vec<LogicalPlan>,
}

/// A delta that is held, in which no row is both added and removed. So every row here is in the output
/// before or after the change, and an expression that fails on it would fail a recompute too.
#[derive(Clone, Default)]
pub(super) struct Settled {
    added: Held,
    removed: Held,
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
            (Some(added), None) => settled.added = executor.hold(&added).await?,
            (None, Some(removed)) => settled.removed = executor.hold(&removed).await?,
            (Some(added), Some(removed)) => {
                let sides = Sides::ByColumn(added.schema().fields().len());
                [settled.added, settled.removed] = executor
                    .hold_sides(&difference(added, removed)?, sides)
                    .await?;
            }
        }
        Ok(settled)
    }

    /// The same change, settled, so that it can be read many times.
    pub async fn settled(self, executor: &Executor) -> Result<Self> {
        self.settle(executor).await?.to_delta()
    }
}

impl Settled {
    pub fn counts(&self) -> (u64, u64) {
        (self.added.rows as u64, self.removed.rows as u64)
    }

    pub fn to_delta(&self) -> Result<Delta> {
        let side = |held: &Held| {
            self.schema
                .iter()
                .filter(|_| held.rows > 0)
                .map(|schema| held.plan(schema))
                .collect::<Result<_>>()
        };
        Ok(Delta {
            added: side(&self.added)?,
            removed: side(&self.removed)?,
        })
    }
}
