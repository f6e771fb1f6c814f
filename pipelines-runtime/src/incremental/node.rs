//! Chooses the rule for each operator of a plan.

use std::sync::Arc;

use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::logical_expr::{Aggregate, Expr, Extension, LogicalPlan};
use pipelines_core::DatasetName;

use super::rules::aggregate;
use super::stage::Stage;
use crate::error::Result;
use crate::plans::aggregate::{Merge, calls, distinct_in_two_steps};
use crate::plans::{FirstPerKey, Windowed};
use crate::sources::{Input, Source};

pub(super) struct Node {
    /// Different for each node of a view.
    pub id: usize,
    pub plan: LogicalPlan,
    pub inputs: Vec<Node>,
    pub rule: Rule,
}

pub(super) enum Rule {
    Table(DatasetName),
    /// Rows that stay the same for as long as the view is not computed again.
    Fixed,
    /// Each output row comes from one input row.
    RowWise,
    Union,
    Join,
    /// Each key's output follows from that key's rows alone, and always in the same way.
    PerKey(Vec<Expr>),
    Aggregate(Box<Stage>, aggregate::Merging),
}

impl Node {
    /// This and every node below it, those below first.
    pub fn all(&self) -> Vec<&Self> {
        self.inputs
            .iter()
            .flat_map(Self::all)
            .chain([self])
            .collect()
    }

    pub fn stage(&self) -> Option<&Stage> {
        match &self.rule {
            Rule::Aggregate(stage, _) => Some(stage),
            _ => None,
        }
    }

    /// This operator over other rows, which have the columns of its own inputs.
    pub fn over(&self, inputs: impl IntoIterator<Item = LogicalPlan>) -> Result<LogicalPlan> {
        with_inputs(&self.plan, inputs)
    }
}

pub(super) fn with_inputs(
    plan: &LogicalPlan,
    inputs: impl IntoIterator<Item = LogicalPlan>,
) -> Result<LogicalPlan> {
    let mut inputs = inputs.into_iter();
    Ok(plan
        .clone()
        .map_children(|own| Ok(Transformed::yes(inputs.next().unwrap_or(own))))?
        .data)
}

fn sums_floats(operator: &Aggregate) -> bool {
    let mut calls = calls(operator).into_iter().flatten();
    calls.any(|(call, returns)| {
        returns.is_floating() && !matches!(Merge::of(&call), Some(Merge::Extreme(_)))
    })
}

#[derive(Default)]
pub(super) struct Compiler {
    nodes: usize,
    stages: usize,
}

/// The inner error names an operator that has no rule.
pub(super) type Compiled<T> = Result<Result<T, String>>;

impl Compiler {
    pub fn compile(&mut self, plan: LogicalPlan) -> Compiled<Node> {
        let is_subquery = |part: &Expr| {
            Ok(matches!(
                part,
                Expr::ScalarSubquery(_)
                    | Expr::Exists(_)
                    | Expr::InSubquery(_)
                    | Expr::SetComparison(_)
            ))
        };
        for expression in plan.expressions() {
            if expression.exists(is_subquery)? {
                return Ok(Err("a subquery that is no join".to_owned()));
            }
        }
        match &plan {
            // A table's rows have no order.
            LogicalPlan::Sort(sort) if sort.fetch.is_none() => {
                return self.compile(LogicalPlan::clone(&sort.input));
            }
            // A sum of floats cannot be merged, so a finer stage would be of no use.
            LogicalPlan::Aggregate(aggregate)
                if !sums_floats(aggregate)
                    && let Some(two_steps) = distinct_in_two_steps(aggregate)? =>
            {
                return self.compile(two_steps);
            }
            _ => {}
        }
        let mut inputs = Vec::new();
        for input in plan.inputs() {
            match self.compile(input.clone())? {
                Ok(input) => inputs.push(input),
                obstacle => return Ok(obstacle),
            }
        }
        let mut plan = with_inputs(&plan, inputs.iter().map(|input| input.plan.clone()))?;
        // From here on, no column that settles ties may be pruned.
        if let Some(first) = FirstPerKey::within(&plan) {
            plan = LogicalPlan::Extension(Extension {
                node: Arc::new(first.with_fixed_ties()),
            });
        } else if let LogicalPlan::Window(window) = &plan {
            plan = (Windowed::of(window).filter(|windowed| !windowed.keys().is_empty()))
                .map_or(plan, Windowed::into_plan);
        }
        self.nodes += 1;
        Ok(self.rule_for(&plan)?.map(|rule| Node {
            id: self.nodes,
            plan,
            inputs,
            rule,
        }))
    }

    fn rule_for(&mut self, plan: &LogicalPlan) -> Compiled<Rule> {
        let mut stage_name = || {
            self.stages += 1;
            format!("stage{}", self.stages)
        };
        Ok(Ok(match plan {
            LogicalPlan::TableScan(scan) => match Input::of(scan).map(|input| &input.source) {
                Some(Source::Table(table)) if table.as_of.is_none() && scan.fetch.is_none() => {
                    Rule::Table(table.name.clone())
                }
                _ => Rule::Fixed,
            },
            LogicalPlan::Values(_) | LogicalPlan::EmptyRelation(_) => Rule::Fixed,
            LogicalPlan::Projection(_) | LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) => {
                Rule::RowWise
            }
            LogicalPlan::Unnest(_) | LogicalPlan::Repartition(_) => Rule::RowWise,
            LogicalPlan::Union(_) => Rule::Union,
            LogicalPlan::Join(_) => Rule::Join,
            LogicalPlan::Aggregate(operator) => return aggregate::rule(operator, stage_name()),
            LogicalPlan::Window(_) => return Ok(Err("a window without PARTITION BY".to_owned())),
            _ if let Some(windowed) = Windowed::within(plan) => Rule::PerKey(windowed.keys()),
            _ if let Some(first) = FirstPerKey::within(plan) => Rule::PerKey(first.keys.clone()),
            LogicalPlan::Limit(_) | LogicalPlan::Sort(_) => return Ok(Err("LIMIT".to_owned())),
            other => {
                return Ok(Err(other
                    .display()
                    .to_string()
                    .split(':')
                    .next()
                    .unwrap_or_default()
                    .to_owned()));
            }
        }))
    }
}
