//! A node that hands each key's rows, in order, to a rule. It stands on DataFusion's repartition
//! and sort, so it spills, and the rule sees nothing but whole keys.

mod cancel;
mod cdc;
mod exec;
mod newest;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
pub(crate) use cancel::Cancel;
pub(crate) use cdc::{ApplyEvents, Origin, column};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use newest::Newest;

use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) enum KeyRule {
    Newest(Newest),
    ApplyEvents(ApplyEvents),
    Cancel(Cancel),
}

/// A rule, and the places in its input of the columns that it groups and orders by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Grouping {
    pub keys: Vec<usize>,
    pub order: Option<usize>,
    pub rule: KeyRule,
}

impl Grouping {
    /// `groups` are the rows of each key. Returns the columns of the output.
    fn apply(&self, rows: &RecordBatch, groups: &[Range<usize>]) -> Result<Vec<ArrayRef>> {
        match &self.rule {
            KeyRule::Newest(rule) => rule.apply(self, rows, groups),
            KeyRule::ApplyEvents(rule) => rule.apply(self, rows, groups),
            KeyRule::Cancel(rule) => rule.apply(rows, groups),
        }
    }

    pub fn over(self, input: LogicalPlan) -> Result<LogicalPlan> {
        let schema = match &self.rule {
            KeyRule::ApplyEvents(rule) => {
                DFSchema::try_from(rule.output(input.schema().as_arrow()))?.into()
            }
            KeyRule::Newest(_) | KeyRule::Cancel(_) => input.schema().clone(),
        };
        Ok(LogicalPlan::Extension(Extension {
            node: Arc::new(PerKey {
                input,
                grouping: self,
                schema,
            }),
        }))
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct PerKey {
    input: LogicalPlan,
    grouping: Grouping,
    schema: DFSchemaRef,
}

impl PerKey {
    pub fn to_exec(&self, input: Arc<dyn ExecutionPlan>) -> Arc<dyn ExecutionPlan> {
        Arc::new(exec::PerKeyExec::new(
            input,
            self.grouping.clone(),
            self.schema.inner().clone(),
        ))
    }
}

impl PartialOrd for PerKey {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        (&self.grouping, &self.input).partial_cmp(&(&other.grouping, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for PerKey {
    fn name(&self) -> &str {
        "PerKey"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        Vec::new()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "PerKey: {:?}", self.grouping)
    }

    fn with_exprs_and_inputs(
        &self,
        _: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> datafusion::error::Result<Self> {
        Ok(Self {
            input: inputs.remove(0),
            grouping: self.grouping.clone(),
            schema: self.schema.clone(),
        })
    }

    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}
