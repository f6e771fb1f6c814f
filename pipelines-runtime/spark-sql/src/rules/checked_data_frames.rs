//! Settles deferred calls, and keeps DataFrame arithmetic from wrapping or truncating.
//!
//! The types stay DataFusion's, which the DataFrame has already reported. Plans made from SQL hold
//! no such arithmetic: their functions are only told the time zone.

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::merge_schema;
use datafusion::logical_expr::{
    Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, cast,
};
use datafusion::optimizer::AnalyzerRule;

use crate::builtins::{Call, Clauses, call, call_with, checked_as};
use crate::deferred;
use crate::kernel::{in_zone, session_zone};
use crate::lift::{is_aggregate, is_window, lift, lift_windows};
use crate::types::canonical;
use crate::value::Value;

#[derive(Debug)]
pub(crate) struct CheckedDataFrames;

impl AnalyzerRule for CheckedDataFrames {
    fn name(&self) -> &str {
        "checked_data_frames"
    }

    fn analyze(&self, plan: LogicalPlan, config: &ConfigOptions) -> Result<LogicalPlan> {
        let zone = session_zone(config)?;
        let rewritten = plan.transform_up_with_subqueries(|node| {
            let (names, schema) = (NamePreserver::new(&node), input_schema(&node));
            let node = node.map_expressions(|expr| {
                let name = names.save(&expr);
                let checked = expr
                    .transform_up(|part| check(part, &schema))?
                    .transform_data(|expr| in_zone(expr, zone))?;
                Ok(checked.update_data(|expr| name.restore(expr)))
            })?;
            if node.transformed {
                node.map_data(split)
            } else {
                Ok(node)
            }
        })?;
        Ok(rewritten.data)
    }
}

/// The columns that a node's expressions may use.
pub(super) fn input_schema(node: &LogicalPlan) -> DFSchema {
    match node {
        LogicalPlan::TableScan(scan) => {
            DFSchema::try_from_qualified_schema(scan.table_name.clone(), &scan.source.schema())
                .unwrap_or_else(|_| DFSchema::empty())
        }
        _ => merge_schema(&node.inputs()),
    }
}

fn check(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    let typer = |part: &Expr| Value::of(part.clone().unalias(), schema);
    let is_exact = |data_type: DataType| {
        data_type.is_integer() || matches!(data_type, DataType::Decimal128(..))
    };
    let aggregate = match &expr {
        Expr::AggregateFunction(call) => call.func.name(),
        Expr::WindowFunction(call) => call.fun.name(),
        _ => "",
    };
    let checked = match &expr {
        _ if let Some(settled) = deferred::settle(&expr, &typer)? => settled,
        Expr::BinaryExpr(both)
            if let Some(name) = symbol(both.op)
                && is_exact(expr.get_type(schema)?) =>
        {
            let (args, returns) = (
                vec![typer(&both.left)?, typer(&both.right)?],
                canonical(&expr.get_type(schema)?),
            );
            if !args.iter().all(|arg| is_exact(arg.data_type.clone())) {
                return Ok(Transformed::no(expr));
            }
            if name == "/" && returns.is_integer() {
                return plan_err!(
                    "`{expr}` divides integers, which would drop the fraction\nhint: use divide(a, b) for the exact quotient, or div(a, b) for the whole part"
                );
            }
            checked_as(
                Call {
                    name,
                    args,
                    clauses: Clauses::default(),
                },
                returns,
            )?
        }
        Expr::Negative(number) if expr.get_type(schema)?.is_integer() => {
            call("negative", [typer(number)?])?
        }
        _ if matches!(aggregate, "sum" | "avg") && is_exact(expr.get_type(schema)?) => {
            let (args, clauses) = deferred::parts(&expr, &typer)?;
            call_with(aggregate, args, clauses)?
        }
        _ => return Ok(Transformed::no(expr)),
    };
    let promised = expr.get_type(schema)?;
    Ok(Transformed::yes(if checked.data_type == promised {
        checked.expr
    } else {
        cast(checked.expr, promised)
    }))
}

fn symbol(operator: Operator) -> Option<&'static str> {
    Some(match operator {
        Operator::Plus => "+",
        Operator::Minus => "-",
        Operator::Multiply => "*",
        Operator::Divide => "/",
        _ => return None,
    })
}

/// A builtin such as `avg` becomes an expression of several aggregates, which needs a Projection.
fn split(node: LogicalPlan) -> Result<LogicalPlan> {
    let all = |exprs: &[Expr], is_bare: fn(&Expr) -> bool| {
        exprs.iter().all(|expr| is_bare(&expr.clone().unalias()))
    };
    let (plan, exprs) = match &node {
        LogicalPlan::Aggregate(aggregate) if !all(&aggregate.aggr_expr, is_aggregate) => {
            let mut exprs = aggregate.aggr_expr.clone();
            let parts = lift(&mut exprs, "__part", is_aggregate)?;
            let input = LogicalPlanBuilder::from(aggregate.input.clone());
            (
                input
                    .aggregate(aggregate.group_expr.clone(), parts)?
                    .build()?,
                exprs,
            )
        }
        LogicalPlan::Window(window) if !all(&window.window_expr, is_window) => {
            let mut exprs = window.window_expr.clone();
            let input = window.input.as_ref().clone();
            (
                lift_windows(input, &mut exprs.iter_mut().collect::<Vec<_>>(), "__part")?,
                exprs,
            )
        }
        _ => return Ok(node),
    };
    let mut kept = node.schema().columns();
    let names = kept.split_off(kept.len() - exprs.len());
    let exprs = exprs
        .into_iter()
        .zip(names)
        .map(|(expr, column)| expr.unalias().alias_qualified(column.relation, column.name));
    LogicalPlanBuilder::from(plan)
        .project(kept.into_iter().map(Expr::Column).chain(exprs))?
        .build()
}
