//! Makes AND and OR lazy where it matters.
//!
//! In `x RLIKE '^[0-9]+$' AND CAST(x AS INT) > 0`, Spark never casts a row that the first condition
//! turned down. DataFusion computes both sides for all rows, so conditions that can fail are put in
//! a CASE behind the others.

use datafusion::common::tree_node::{Transformed, TreeNode, TreeNodeRecursion};
use datafusion::common::{DFSchema, Result};
use datafusion::logical_expr::expr_rewriter::NamePreserver;
use datafusion::logical_expr::utils::split_binary_owned;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, Operator, binary_expr, cast, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};

use arrow::datatypes::DataType;

use super::checked_data_frames::input_schema;
use crate::kernel::{Kernel, kernel};
use crate::recipe::{self, Step};
use crate::value::Value;

#[derive(Debug)]
pub(super) struct Guards;

impl OptimizerRule for Guards {
    fn name(&self) -> &str {
        "guards"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        _: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        // A scan's filters are the provider's to order.
        if matches!(plan, LogicalPlan::TableScan(_)) {
            return Ok(Transformed::no(plan));
        }
        let (names, schema) = (NamePreserver::new(&plan), input_schema(&plan));
        let is_filter = matches!(plan, LogicalPlan::Filter(_));
        plan.map_expressions(|expr| {
            if !can_fail(&expr, &schema) {
                return Ok(Transformed::no(expr));
            }
            let name = names.save(&expr);
            let guarded = if is_filter {
                guard_chain(expr, Operator::And, Expr::is_not_true, &schema)
            } else {
                guard(expr, &schema)
            };
            Ok(guarded?.update_data(|expr| name.restore(expr)))
        })
    }
}

/// Whether some row can make `expr` fail.
pub(crate) fn is_fallible(expr: &Expr) -> bool {
    can_fail(expr, &DFSchema::empty())
}

fn can_fail(expr: &Expr, schema: &DFSchema) -> bool {
    let mut found = false;
    let _ = expr.apply(|part| {
        found |= match part {
            _ if is_guarded(part) => return Ok(TreeNodeRecursion::Jump),
            Expr::ScalarFunction(call) => {
                Kernel::of(part).map_or(!call.args.is_empty(), Kernel::is_fallible)
            }
            // Only a DataFrame has Arrow's own cast of a string.
            Expr::Cast(cast) => {
                !cast.field.data_type().is_string()
                    && cast
                        .expr
                        .get_type(schema)
                        .is_ok_and(|from| from.is_string())
            }
            _ => false,
        };
        Ok(if found {
            TreeNodeRecursion::Stop
        } else {
            TreeNodeRecursion::Continue
        })
    });
    found
}

fn is_guarded(expr: &Expr) -> bool {
    matches!(expr, Expr::ScalarFunction(call) if call.name() == "spark.guarded")
}

/// A boolean made from a TINYINT, in a form that the optimizer cannot take apart.
pub(crate) fn opaque_boolean(number: Expr) -> Expr {
    to_boolean("boolean", number)
}

pub(crate) fn to_boolean(name: &str, number: Expr) -> Expr {
    let args = vec![Value::new(number, DataType::Int8)];
    let _step = recipe::begin(&args, || Step::Boolean(name.to_owned()));
    let call = kernel(name, args).infallible();
    call.arrays(DataType::Boolean, |batch| {
        crate::cast::conform(&batch.array(0)?, batch.returns)
    })
    .expr
}

pub(crate) fn guard(expr: Expr, schema: &DFSchema) -> Result<Transformed<Expr>> {
    expr.transform_down(|part| {
        let done = match &part {
            Expr::BinaryExpr(both) if both.op == Operator::And => {
                guard_chain(part, Operator::And, Expr::is_false, schema)?
            }
            Expr::BinaryExpr(both) if both.op == Operator::Or => {
                guard_chain(part, Operator::Or, Expr::is_true, schema)?
            }
            _ if is_guarded(&part) => Transformed::no(part),
            _ => return Ok(Transformed::no(part)),
        };
        Ok(Transformed::new(
            done.data,
            done.transformed,
            TreeNodeRecursion::Jump,
        ))
    })
}

/// `decides` tests whether one condition settles the whole chain.
fn guard_chain(
    chain: Expr,
    operator: Operator,
    decides: fn(Expr) -> Expr,
    schema: &DFSchema,
) -> Result<Transformed<Expr>> {
    if !can_fail(&chain, schema) {
        return Ok(Transformed::no(chain));
    }
    let join = |conditions: Vec<Expr>| {
        conditions
            .into_iter()
            .reduce(|a, b| binary_expr(a, operator, b))
    };
    let (mut safe, mut risky, mut changed) = (Vec::new(), Vec::new(), false);
    for condition in split_binary_owned(chain, operator) {
        let list = if can_fail(&condition, schema) {
            &mut risky
        } else {
            &mut safe
        };
        let inner = guard(condition, schema)?;
        changed |= inner.transformed;
        list.push(inner.data);
    }
    // A random condition cannot be asked twice.
    let guards = join(
        safe.iter()
            .filter(|condition| !condition.is_volatile())
            .cloned()
            .collect(),
    );
    let earlier = risky
        .iter()
        .rev()
        .skip(1)
        .rev()
        .filter(|condition| !condition.is_volatile())
        .cloned();
    let settled = || Box::new(lit(i8::from(operator == Operator::Or)));
    let branches: Vec<_> = guards
        .into_iter()
        .chain(earlier)
        .map(|test| (Box::new(decides(test)), settled()))
        .collect();
    let rest = join(risky).unwrap_or_default();
    if branches.is_empty() {
        safe.push(rest);
    } else {
        safe.push(to_boolean(
            "guarded",
            Expr::Case(Case::new(
                None,
                branches,
                Some(Box::new(cast(rest, DataType::Int8))),
            )),
        ));
        changed = true;
    }
    Ok(Transformed::new_transformed(
        join(safe).unwrap_or_default(),
        changed,
    ))
}
