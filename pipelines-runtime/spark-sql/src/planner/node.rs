//! Plans one operator or call with DataFusion's `SqlToRel`, and gives the result Spark's meaning.
//!
//! The node's operands are bound first and stand in it as columns, so their types are settled.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::{DataFusionError, Result, TableReference, plan_err};
use datafusion::execution::SessionState;
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::{
    AggregateUDF, Expr, HigherOrderUDF, Operator, ScalarUDF, TableSource, WindowUDF,
};
use datafusion::sql::planner::{NullOrdering, ParserOptions, PlannerContext, SqlToRel};
use sqlparser::ast::{self, BinaryOperator, VisitMut, VisitorMut};

use super::binder::Binder;
use crate::builtins::comparison::negated_if;
use crate::builtins::conditional::case;
use crate::builtins::{self, Kind, call};
use crate::deferred::{Deferred, Typer};
use crate::session::is_stock;
use crate::value::{Value, operand_name, operand_schema};

/// The bound parts of one node.
#[derive(Default)]
pub(super) struct Operands(pub Vec<Value>);

impl Operands {
    /// Returns what stands for `value` in the node.
    pub fn push(&mut self, value: Value) -> ast::Expr {
        self.0.push(value);
        ast::Expr::Identifier(operand_name(self.0.len() - 1).as_str().into())
    }

    pub fn get(&self, stand_in: &Expr) -> Result<Value> {
        let index = stand_in
            .try_as_col()
            .and_then(|column| column.name[1..].parse::<usize>().ok());
        match index.and_then(|index| self.0.get(index)) {
            Some(value) => Ok(value.clone()),
            // Such as the constant order that DataFusion gives a window without one.
            None => Value::of(stand_in.clone(), &datafusion::common::DFSchema::empty()),
        }
    }

    pub fn plan(&self, state: &SessionState, node: ast::Expr) -> Result<Expr> {
        let schema = operand_schema(self.0.iter().map(|value| &value.data_type))?;
        let options = ParserOptions::new().with_default_null_ordering(NullOrdering::NullsMin);
        let functions = Functions(state);
        Ok(SqlToRel::new_with_options(&functions, options)
            .sql_to_expr(node, &schema, &mut PlannerContext::new())?
            .unalias())
    }
}

impl Binder<'_, '_> {
    pub fn node(&mut self, mut node: ast::Expr) -> Result<Value> {
        let mut visitor = BindOperands {
            binder: self,
            operands: Operands::default(),
            depth: 0,
        };
        if let ControlFlow::Break(error) = node.visit(&mut visitor) {
            return Err(error);
        }
        let operands = visitor.operands;
        if let ast::Expr::BinaryOp {
            op: BinaryOperator::Xor,
            ..
        } = node
        {
            return plan_err!(
                "XOR is not Spark SQL\nhint: use != between booleans, or ^ between integers"
            );
        }
        meaning(operands.plan(self.planner.state, node)?, &|part| {
            operands.get(part)
        })
    }
}

struct BindOperands<'b, 'p, 'a> {
    binder: &'b mut Binder<'p, 'a>,
    operands: Operands,
    depth: usize,
}

impl VisitorMut for BindOperands<'_, '_, '_> {
    type Break = DataFusionError;

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        self.depth += 1;
        if self.depth == 2 {
            match self
                .binder
                .bind(std::mem::replace(expr, ast::Expr::value(ast::Value::Null)))
            {
                Ok(value) => *expr = self.operands.push(value),
                Err(error) => return ControlFlow::Break(error),
            }
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, _: &mut ast::Expr) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }
}

fn meaning(node: Expr, operand: Typer) -> Result<Value> {
    let is = |value: &Expr, wanted: bool| {
        call(
            "<=>",
            [
                operand(value)?.cast(&DataType::Boolean)?,
                Value::literal(wanted),
            ],
        )
    };
    match &node {
        Expr::BinaryExpr(both) => {
            let (name, negated) = match both.op {
                Operator::IsNotDistinctFrom => ("<=>".to_owned(), false),
                Operator::IsDistinctFrom => ("<=>".to_owned(), true),
                Operator::StringConcat => ("concat".to_owned(), false),
                Operator::BitwiseOr => ("bit-or".to_owned(), false),
                Operator::BitwiseXor => ("^".to_owned(), false),
                other => (other.to_string().to_lowercase(), false),
            };
            negated_if(
                negated,
                call(&name, [operand(&both.left)?, operand(&both.right)?])?,
            )
        }
        Expr::Between(between) => {
            let bound = |name, limit| call(name, [operand(&between.expr)?, operand(limit)?]);
            negated_if(
                between.negated,
                call(
                    "and",
                    [bound(">=", &between.low)?, bound("<=", &between.high)?],
                )?,
            )
        }
        Expr::Like(like) => {
            let escape = Value::literal(like.escape_char.unwrap_or('\\').to_string());
            let name = if like.case_insensitive {
                "ilike"
            } else {
                "like"
            };
            negated_if(
                like.negated,
                call(
                    name,
                    [operand(&like.expr)?, operand(&like.pattern)?, escape],
                )?,
            )
        }
        Expr::Case(choice) => {
            let test = |when| match &choice.expr {
                Some(subject) => call("=", [operand(subject)?, operand(when)?]),
                None => operand(when),
            };
            let branches = choice
                .when_then_expr
                .iter()
                .map(|(when, then)| Ok((test(when)?, operand(then)?)));
            case(
                branches.collect::<Result<_>>()?,
                choice
                    .else_expr
                    .as_deref()
                    .map_or(Ok(Value::null()), operand)?,
            )
        }
        Expr::IsNull(value) | Expr::IsUnknown(value) => Ok(operand(value)?.is_null()),
        Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => Ok(operand(value)?.is_not_null()),
        Expr::IsTrue(value) => is(value, true),
        Expr::IsFalse(value) => is(value, false),
        Expr::IsNotTrue(value) => negated_if(true, is(value, true)?),
        Expr::IsNotFalse(value) => negated_if(true, is(value, false)?),
        _ => plan_err!("this kind of expression is not supported"),
    }
}

/// The functions that SQL can call: those that a user registered, and then Spark's.
pub(super) struct Functions<'a>(pub &'a SessionState);

impl Functions<'_> {
    pub fn kind(&self, name: &str) -> Option<Kind> {
        let state = self.0;
        let registered = [
            (
                state
                    .scalar_functions()
                    .get(name)
                    .map(|f| is_stock(f.inner().as_ref())),
                Kind::Scalar,
            ),
            (
                state
                    .aggregate_functions()
                    .get(name)
                    .map(|f| is_stock(f.inner().as_ref())),
                Kind::Aggregate,
            ),
            (
                state
                    .window_functions()
                    .get(name)
                    .map(|f| is_stock(f.inner().as_ref())),
                Kind::Window,
            ),
        ];
        let users = registered
            .into_iter()
            .find(|(stock, _)| *stock == Some(false));
        users
            .map(|(_, kind)| kind)
            .or(builtins::find(name).map(|builtin| builtin.kind))
    }

    fn find<F: From<Deferred>>(
        &self,
        name: &str,
        kind: Kind,
        users: Option<&Arc<F>>,
    ) -> Option<Arc<F>> {
        (self.kind(name)? == kind).then(|| {
            users
                .cloned()
                .unwrap_or_else(|| Arc::new(Deferred::new(name, &[]).into()))
        })
    }
}

impl ContextProvider for Functions<'_> {
    fn get_function_meta(&self, name: &str) -> Option<Arc<ScalarUDF>> {
        self.find(
            name,
            Kind::Scalar,
            self.0
                .scalar_functions()
                .get(name)
                .filter(|f| !is_stock(f.inner().as_ref())),
        )
    }

    fn get_aggregate_meta(&self, name: &str) -> Option<Arc<AggregateUDF>> {
        self.find(
            name,
            Kind::Aggregate,
            self.0
                .aggregate_functions()
                .get(name)
                .filter(|f| !is_stock(f.inner().as_ref())),
        )
    }

    fn get_window_meta(&self, name: &str) -> Option<Arc<WindowUDF>> {
        self.find(
            name,
            Kind::Window,
            self.0
                .window_functions()
                .get(name)
                .filter(|f| !is_stock(f.inner().as_ref())),
        )
    }

    fn options(&self) -> &ConfigOptions {
        self.0.config_options()
    }

    fn get_table_source(&self, name: TableReference) -> Result<Arc<dyn TableSource>> {
        plan_err!("an expression cannot read the table {name}")
    }

    fn get_higher_order_meta(&self, _: &str) -> Option<Arc<HigherOrderUDF>> {
        None
    }

    fn get_variable_type(&self, _: &[String]) -> Option<DataType> {
        None
    }

    fn udf_names(&self) -> Vec<String> {
        self.0
            .scalar_functions()
            .keys()
            .filter(|name| self.kind(name).is_some())
            .cloned()
            .collect()
    }

    fn higher_order_function_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udaf_names(&self) -> Vec<String> {
        Vec::new()
    }

    fn udwf_names(&self) -> Vec<String> {
        Vec::new()
    }
}
