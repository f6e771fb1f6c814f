//! Window functions with PARTITION BY, worked out a bucket at a time and a column at a time.
//!
//! Rows that tie are told apart by their other columns. So the same rows always give the same
//! results, and an incremental refresh can work out what is stored.

mod aggregates;
mod call;
mod exec;
mod frames;
mod function;

use std::fmt;
use std::sync::Arc;

use datafusion::common::DFSchemaRef;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::WindowFunction;
use datafusion::logical_expr::{
    Expr, Extension, LogicalPlan, UserDefinedLogicalNodeCore, Window, lit,
};
use datafusion::physical_expr::create_physical_exprs;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;

pub(crate) use self::call::WindowCall;
pub(super) use self::exec::EvaluateWindows;
use super::buckets::BucketedExec;
use crate::error::Result;

/// Adds a column for each function. One may use the columns of those before it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Windowed {
    input: LogicalPlan,
    functions: Vec<Expr>,
    schema: DFSchemaRef,
}

fn call_in(function: &Expr) -> Option<&WindowFunction> {
    match function {
        Expr::WindowFunction(call) => Some(call),
        Expr::Alias(alias) => call_in(&alias.expr),
        _ => None,
    }
}

impl Windowed {
    /// `None` if its functions have no key in common, and DataFusion can work them out.
    pub fn of(window: &Window) -> Option<Self> {
        let windowed = Self::any(window);
        let mut calls = window.window_expr.iter().filter_map(call_in);
        let is_needed = calls.any(|call| frames::may_empty(&call.params.window_frame));
        (is_needed || !windowed.keys().is_empty()).then_some(windowed)
    }

    pub(super) fn any(window: &Window) -> Self {
        Self {
            input: LogicalPlan::clone(&window.input),
            functions: window.window_expr.clone(),
            schema: window.schema.clone(),
        }
    }

    pub fn within(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    pub fn into_plan(self) -> LogicalPlan {
        LogicalPlan::Extension(Extension {
            node: Arc::new(self),
        })
    }

    /// What every function is partitioned by.
    pub fn keys(&self) -> Vec<Expr> {
        let partition_by = |function| {
            call_in(function).map_or(Vec::new(), |call| call.params.partition_by.clone())
        };
        let shared =
            |a: Vec<Expr>, b: Vec<Expr>| a.into_iter().filter(|key| b.contains(key)).collect();
        self.functions
            .iter()
            .map(partition_by)
            .reduce(shared)
            .unwrap_or_default()
    }

    /// Takes in the functions of its input if they have the same keys, so that rows are scattered once.
    pub(super) fn merged(self) -> Self {
        match Self::within(&self.input) {
            Some(below) if below.keys() == self.keys() => Self {
                input: below.input.clone(),
                functions: [&below.functions[..], &self.functions].concat(),
                schema: self.schema,
            },
            _ => self,
        }
    }

    pub(super) fn to_exec(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let properties = session.execution_props();
        let functions = (self.functions.iter())
            .map(|function| WindowCall::of(function, &self.schema, properties))
            .try_collect()?;
        let work = EvaluateWindows::new(functions, self.schema.inner(), &input.schema())?;
        let keys = Vec::from_iter(self.keys().into_iter().pad_using(1, |_| lit(0)));
        let (keys, output) = (
            create_physical_exprs(&keys, &self.schema, properties)?,
            work.output(),
        );
        let partitions = session.config().target_partitions();
        Ok(BucketedExec::plan(
            Arc::new(work),
            vec![(input, keys)],
            output,
            partitions,
        ))
    }
}

impl PartialOrd for Windowed {
    fn partial_cmp(&self, other: &Self) -> Option<std::cmp::Ordering> {
        (&self.functions, &self.input).partial_cmp(&(&other.functions, &other.input))
    }
}

impl UserDefinedLogicalNodeCore for Windowed {
    fn name(&self) -> &str {
        "Windowed"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        &self.schema
    }

    fn expressions(&self) -> Vec<Expr> {
        self.functions.clone()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Windowed: {}", self.functions.iter().join(", "))
    }

    fn with_exprs_and_inputs(
        &self,
        functions: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> datafusion::error::Result<Self> {
        Ok(Self {
            input: inputs.remove(0),
            functions,
            schema: self.schema.clone(),
        })
    }

    /// All of them, since they settle ties.
    fn necessary_children_exprs(&self, _: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![(0..self.input.schema().fields().len()).collect()])
    }
}
