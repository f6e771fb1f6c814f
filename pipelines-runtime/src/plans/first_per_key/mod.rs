//! Finds each key's first rows by hashing, where a query would sort all rows to number them.
//!
//! Rows that tie are told apart by their other columns. So the same rows always give the same
//! winner, and an incremental refresh can work out which one is stored.

mod exec;
mod repeated;

use std::collections::HashSet;
use std::fmt;
use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchemaRef, ScalarValue};
use datafusion::error::Result;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::Sort;
use datafusion::logical_expr::utils::split_conjunction;
use datafusion::logical_expr::{
    BinaryExpr, Cast, Expr, Extension, LogicalPlan, Operator, Projection,
    UserDefinedLogicalNodeCore, Window, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use datafusion::physical_expr::{create_physical_exprs, create_physical_sort_exprs};
use datafusion::physical_plan::ExecutionPlan;

pub(super) use self::exec::PickFirst;
use super::buckets::BucketedExec;
use super::columns_of;

/// From here on, holding every row costs more than reading the keys twice.
const MANY_ROWS: usize = 200_000;
/// Past this many for each key, picking rows before they are numbered seldom saves any.
const MOST_KEPT: usize = 100;

#[derive(Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct FirstPerKey {
    pub input: LogicalPlan,
    pub keys: Vec<Expr>,
    /// How many rows of each key are kept.
    count: usize,
    order: Vec<Sort>,
    /// The columns that settle ties. Until they are fixed, those are all that the input has.
    ties: Option<Vec<Expr>>,
}

impl FirstPerKey {
    pub fn within(plan: &LogicalPlan) -> Option<&Self> {
        match plan {
            LogicalPlan::Extension(extension) => extension.node.as_any().downcast_ref(),
            _ => None,
        }
    }

    /// With the same winners in any plan that it becomes part of, whichever columns that needs.
    pub fn with_fixed_ties(&self) -> Self {
        let ties = Some(self.ties.clone().unwrap_or_else(|| columns_of(&self.input)));
        Self {
            input: self.input.clone(),
            keys: self.keys.clone(),
            count: self.count,
            order: self.order.clone(),
            ties,
        }
    }

    pub(super) async fn to_exec(
        &self,
        input: Arc<dyn ExecutionPlan>,
        session: &SessionState,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let (schema, properties) = (self.input.schema(), session.execution_props());
        let ties = self.with_fixed_ties().ties.into_iter().flatten();
        let order = (self.order.iter().cloned()).chain(ties.map(|tie| tie.sort(true, true)));
        let mut work = PickFirst {
            count: self.count,
            keys: create_physical_exprs(&self.keys, schema, properties)?,
            order: create_physical_sort_exprs(&Vec::from_iter(order), schema, properties)?,
            keys_alone: None,
        };
        if let Some(rows) = self.rows_worth_reading_twice(&input)? {
            let keys = (self.keys.iter().enumerate())
                .map(|(index, key)| key.clone().alias(format!("key{index}")));
            let keys = super::project(self.input.clone(), keys)?;
            work.keys_alone = Some((session.create_physical_plan(&keys).await?, rows));
        }
        let (output, input) = (input.schema(), (input, work.keys.clone()));
        let partitions = session.config().target_partitions();
        Ok(BucketedExec::plan(
            Arc::new(work),
            vec![input],
            output,
            partitions,
        ))
    }

    /// How many rows there are, if they are many, most have a key to themselves, and they come
    /// straight from a table, whose keys can be read without the rest.
    fn rows_worth_reading_twice(&self, input: &Arc<dyn ExecutionPlan>) -> Result<Option<usize>> {
        let is_row_wise = |node: &LogicalPlan| {
            matches!(
                node,
                LogicalPlan::Projection(_)
                    | LogicalPlan::Filter(_)
                    | LogicalPlan::SubqueryAlias(_)
                    | LogicalPlan::TableScan(_)
            ) && !node.expressions().iter().any(Expr::is_volatile)
        };
        let mut scan = input;
        while let [only] = scan.children()[..] {
            scan = only;
        }
        if scan.name() != "TableScanExec"
            || self.keys.iter().any(Expr::is_volatile)
            || self.input.exists(|node| Ok(!is_row_wise(node)))?
        {
            return Ok(None);
        }
        let statistics = scan.partition_statistics(None)?;
        let rows = statistics.num_rows.get_value().copied().unwrap_or(0);
        let values = |key: &Expr| {
            let place = scan
                .schema()
                .index_of(&key.column_refs().into_iter().next()?.name)
                .ok()?;
            statistics.column_statistics[place]
                .distinct_count
                .get_value()
                .copied()
        };
        let keys = (self.keys.iter())
            .map(|key| values(key).unwrap_or(rows))
            .fold(1, usize::saturating_mul);
        Ok((rows >= MANY_ROWS && keys >= rows / 2).then_some(rows))
    }
}

impl UserDefinedLogicalNodeCore for FirstPerKey {
    fn name(&self) -> &str {
        "FirstPerKey"
    }

    fn inputs(&self) -> Vec<&LogicalPlan> {
        vec![&self.input]
    }

    fn schema(&self) -> &DFSchemaRef {
        self.input.schema()
    }

    fn expressions(&self) -> Vec<Expr> {
        self.keys
            .iter()
            .chain(self.order.iter().map(|sort| &sort.expr))
            .chain(self.ties.iter().flatten())
            .cloned()
            .collect()
    }

    fn prevent_predicate_push_down_columns(&self) -> HashSet<String> {
        let is_key = |name: &String| {
            self.keys
                .iter()
                .any(|key| key.try_as_col().is_some_and(|key| key.name == *name))
        };
        let names: Vec<_> = self
            .schema()
            .fields()
            .iter()
            .map(|field| field.name().clone())
            .collect();
        // A name that two relations have may be a key in only one.
        names
            .iter()
            .filter(|name| !is_key(name) || names.iter().filter(|other| other == name).count() > 1)
            .cloned()
            .collect()
    }

    fn fmt_for_explain(&self, f: &mut fmt::Formatter) -> fmt::Result {
        use itertools::Itertools;
        write!(
            f,
            "FirstPerKey: {}, keys=[{}], order=[{}]",
            self.count,
            self.keys.iter().join(", "),
            self.order.iter().join(", ")
        )
    }

    fn with_exprs_and_inputs(
        &self,
        mut expressions: Vec<Expr>,
        mut inputs: Vec<LogicalPlan>,
    ) -> Result<Self> {
        let ties = self
            .ties
            .as_ref()
            .map(|ties| expressions.split_off(expressions.len() - ties.len()));
        let order = expressions
            .split_off(self.keys.len())
            .into_iter()
            .zip(&self.order)
            .map(|(value, sort)| sort.with_expr(value));
        Ok(Self {
            input: inputs.remove(0),
            order: order.collect(),
            keys: expressions,
            count: self.count,
            ties,
        })
    }

    fn necessary_children_exprs(&self, wanted: &[usize]) -> Option<Vec<Vec<usize>>> {
        Some(vec![wanted.to_vec()])
    }
}

/// Rewrites `row_number() OVER (PARTITION BY … ORDER BY …) <= n`.
#[derive(Debug)]
pub(super) struct UseFirstPerKey;

impl OptimizerRule for UseFirstPerKey {
    fn name(&self) -> &str {
        "use_first_per_key"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::TopDown)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Filter(filter) = &plan else {
            return Ok(Transformed::no(plan));
        };
        let condition = filter.predicate.clone();
        plan.map_children(|input| keep_first_rows(input, &condition))
    }
}

fn keep_first_rows(plan: LogicalPlan, condition: &Expr) -> Result<Transformed<LogicalPlan>> {
    match &plan {
        LogicalPlan::Projection(projection)
            if projection
                .expr
                .iter()
                .all(|value| value.try_as_col().is_some()) =>
        {
            plan.map_children(|input| keep_first_rows(input, condition))
        }
        LogicalPlan::Window(window) => {
            Ok(first_rows(window, condition)?.map_or(Transformed::no(plan), Transformed::yes))
        }
        _ => Ok(Transformed::no(plan)),
    }
}

/// The window over each key's first rows alone, if `condition` lets no others through.
fn first_rows(window: &Window, condition: &Expr) -> Result<Option<LogicalPlan>> {
    let [function] = &window.window_expr[..] else {
        return Ok(None);
    };
    let Expr::WindowFunction(call) = function.clone().unalias_nested().data else {
        return Ok(None);
    };
    let (qualifier, number) = window
        .schema
        .qualified_field(window.schema.fields().len() - 1);
    let count = (split_conjunction(condition).into_iter())
        .filter_map(|part| highest_passing(part, number.name()))
        .min();
    let Some(count) = count.filter(|count| (1..=MOST_KEPT).contains(count)) else {
        return Ok(None);
    };
    let is_done = count > 1 && is_picked(&window.input);
    if call.fun.name() != "row_number" || call.params.partition_by.is_empty() || is_done {
        return Ok(None);
    }
    let node = FirstPerKey {
        input: LogicalPlan::clone(&window.input),
        keys: call.params.partition_by,
        count,
        order: call.params.order_by,
        ties: None,
    };
    let rows = LogicalPlan::Extension(Extension {
        node: Arc::new(node),
    });
    if count > 1 {
        let input = rows.into();
        return Ok(Some(LogicalPlan::Window(Window {
            input,
            ..window.clone()
        })));
    }
    let one = lit(ScalarValue::new_one(number.data_type())?)
        .alias_qualified(qualifier.cloned(), number.name());
    let columns = columns_of(&rows).into_iter().chain([one]).collect();
    Ok(Some(LogicalPlan::Projection(Projection::try_new(
        columns,
        rows.into(),
    )?)))
}

fn is_picked(plan: &LogicalPlan) -> bool {
    match plan {
        LogicalPlan::Projection(projection) => is_picked(&projection.input),
        other => FirstPerKey::within(other).is_some(),
    }
}

/// The highest value of the column `number` that `condition` can be true for.
fn highest_passing(condition: &Expr, number: &str) -> Option<usize> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = condition else {
        return None;
    };
    let mut column = &**left;
    while let Expr::Cast(Cast { expr, .. }) = column {
        column = expr;
    }
    column.try_as_col().filter(|column| column.name == number)?;
    let bound = right
        .as_literal()
        .filter(|bound| bound.data_type().is_integer())?;
    let bound: usize = bound.to_string().parse().ok()?;
    match op {
        Operator::Eq | Operator::LtEq => Some(bound),
        Operator::Lt => bound.checked_sub(1),
        _ => None,
    }
}
