//! A node that hands each key's rows, in order, to a rule.

mod cancel;
mod cdc;
mod newest;
mod steps;

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::SchemaRef;
pub(crate) use cancel::Cancel;
pub(crate) use cdc::{ApplyEvents, Origin, column};
use datafusion::common::{DFSchema, DFSchemaRef};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::ExecutionPlan;
pub(crate) use newest::Newest;

use super::RowComparer;
use super::arrange::Arranged;
use super::buckets::{Batches, Bucket, BucketedExec, Work, one_batch};
use crate::error::Result;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) enum KeyRule {
    Newest(Newest),
    ApplyEvents(ApplyEvents),
    Cancel(Cancel),
}

/// A rule, and the places in its input of the columns that it groups and orders by.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize)]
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
    pub fn to_exec(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &SessionState,
    ) -> Arc<dyn ExecutionPlan> {
        let (schema, output) = (input.schema(), self.schema.inner().clone());
        let key = |index: &usize| Arc::new(Column::new(schema.field(*index).name(), *index)) as _;
        let input = (input, self.grouping.keys.iter().map(key).collect());
        let work = Arc::new(ApplyRule(self.grouping.clone(), output.clone()));
        BucketedExec::plan(
            work,
            vec![input],
            output,
            session.config().target_partitions(),
        )
    }
}

#[derive(Debug)]
pub(super) struct ApplyRule(pub Grouping, pub SchemaRef);

impl Work for ApplyRule {
    fn name(&self) -> &str {
        "PerKey"
    }

    fn described(&self) -> Option<super::Keyed> {
        Some(super::Keyed::Rule(self.0.clone()))
    }

    fn run(&self, mut buckets: Vec<Bucket>, _: &Arc<TaskContext>) -> Result<Batches> {
        let (Self(grouping, output), rows) = (self, buckets.remove(0).into_batch()?);
        let order = RowComparer::within(grouping.order.map(|order| rows.column(order)))?;
        let arranged = Arranged::new(&rows, rows.project(&grouping.keys)?.columns(), &order)?;
        let columns = grouping.apply(&arranged.rows, &arranged.groups)?;
        Ok(one_batch(RecordBatch::try_new(output.clone(), columns)?))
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
