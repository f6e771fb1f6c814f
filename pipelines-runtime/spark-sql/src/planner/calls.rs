//! Calls of functions, with their windows.

use arrow::datatypes::{DataType, IntervalMonthDayNano};
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::planner::ContextProvider;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{
    Expr, ExprSchemable, WindowFrame, WindowFrameBound, WindowFrameUnits,
};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use sqlparser::ast::{
    self, FunctionArg, FunctionArgExpr, FunctionArguments, Ident, NamedWindowExpr, Spanned,
    WindowSpec, WindowType,
};

use super::binder::Binder;
use super::names::own_name;
use super::node::{Functions, Operands};
use crate::builtins::{Kind, arrays, generators, structs};
use crate::error::{Locate, suggestion};
use crate::lift::{has, is_aggregate, is_window};
use crate::types::{is_datetime, same_name, type_name};
use crate::value::{Value, operand_schema};
use crate::{deferred, function_names};

/// An argument, and its name if it is a column or has been given one.
pub(super) type Argument = (Option<String>, Value);

impl Binder<'_, '_> {
    pub fn function(&mut self, function: ast::Function) -> Result<Value> {
        let (name, span) = (
            function.name.to_string().replace('`', "").to_lowercase(),
            function.name.span(),
        );
        let is_lambda = |arg: &FunctionArg| {
            matches!(
                arg,
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Lambda(_)))
            )
        };
        match function.args {
            FunctionArguments::List(list) if list.args.iter().any(is_lambda) => {
                self.lambda_call(&name, list.args)
            }
            _ => self.plain_call(&name, function),
        }
        .at(span)
    }

    fn plain_call(&mut self, name: &str, mut function: ast::Function) -> Result<Value> {
        let state = self.planner.state;
        let Some(kind) = Functions(state).kind(name) else {
            return unknown_function(name, Functions(state).udf_names());
        };
        let FunctionArguments::List(list) = &mut function.args else {
            return plan_err!("`{name}` needs its arguments in brackets");
        };
        let has_clauses = function.over.is_some()
            || function.filter.is_some()
            || function.null_treatment.is_some()
            || list.duplicate_treatment.is_some()
            || !function.within_group.is_empty();
        if !list.clauses.is_empty() || kind == Kind::Scalar && has_clauses {
            return plan_err!("`{name}` cannot take this clause");
        }
        if kind == Kind::Window && (function.over.is_none() || function.filter.is_some()) {
            return plan_err!("`{name}` needs an OVER clause, and takes no FILTER");
        }
        if name == "count"
            && list.args == [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)]
            && list.duplicate_treatment.is_none()
        {
            list.args = vec![FunctionArg::Unnamed(
                ast::Expr::value(ast::Value::Number("1".into(), false)).into(),
            )];
        }
        let written = std::mem::take(&mut list.args);
        if name != "struct"
            && written
                .iter()
                .any(|arg| !matches!(arg, FunctionArg::Unnamed(_)))
        {
            return plan_err!("`{name}` takes its arguments by position");
        }
        // An aggregate reads the rows, so a column comes before an alias of the same name.
        let aggregates = kind == Kind::Aggregate && function.over.is_none();
        let outside = self.aliases_first;
        self.aliases_first &= !aggregates;
        let arguments = self.arguments(written)?;
        match name {
            "struct" => return Ok(structs::of(arguments)),
            "arrays_zip"
                if arguments
                    .iter()
                    .all(|(_, array)| matches!(array.data_type, DataType::List(_)))
                    && !arguments.is_empty() =>
            {
                let named = arguments
                    .into_iter()
                    .enumerate()
                    .map(|(index, (name, array))| (name.unwrap_or(index.to_string()), array));
                let (names, arrays) = named.unzip();
                return arrays::zip(names, arrays);
            }
            "map" if arguments.is_empty() => return crate::builtins::call(name, []),
            _ => {}
        }
        let mut operands = Operands::default();
        list.args.extend(
            arguments
                .into_iter()
                .map(|(_, value)| FunctionArg::Unnamed(operands.push(value).into())),
        );
        let frame = self.bind_clauses(&mut function, &mut operands)?;
        self.aliases_first = outside;
        let nested = |part: &Expr| is_window(part) || aggregates && is_aggregate(part);
        if kind != Kind::Scalar && operands.0.iter().any(|operand| has(&operand.expr, nested)) {
            return plan_err!(
                "`{name}` cannot have another aggregate or window function inside it\nhint: compute the inner one in a subquery"
            );
        }
        // SqlToRel keeps `first_value` and `last_value` for window functions of its own.
        function.name = Ident::new(if matches!(name, "first_value" | "last_value") {
            name.trim_end_matches("_value")
        } else {
            name
        })
        .into();
        let mut node = operands.plan(state, ast::Expr::Function(function))?;
        if let (Expr::WindowFunction(window), Some(frame)) = (&mut node, frame) {
            frame.regularize_order_bys(&mut window.params.order_by)?;
            window.params.window_frame = frame;
        }
        match deferred::settle(&node, &|part| operands.get(part))? {
            Some(value) => Ok(value),
            None => user_call(name, node, operands),
        }
    }

    pub fn arguments(&mut self, written: Vec<FunctionArg>) -> Result<Vec<Argument>> {
        let mut arguments = Vec::new();
        for argument in written {
            let (name, argument) = match argument {
                FunctionArg::Named { name, arg, .. } => (Some(name.value), arg),
                FunctionArg::Unnamed(arg) | FunctionArg::ExprNamed { arg, .. } => (None, arg),
            };
            let columns = match argument {
                FunctionArgExpr::Expr(expr) => {
                    arguments.push((name.or(own_name(&expr)), self.bind(expr)?));
                    continue;
                }
                FunctionArgExpr::Wildcard => self.star(None, &Default::default())?,
                FunctionArgExpr::WildcardWithOptions(options) => self.star(None, &options)?,
                FunctionArgExpr::QualifiedWildcard(prefix) => {
                    self.star(Some(&prefix), &Default::default())?
                }
            };
            arguments.extend(
                columns
                    .into_iter()
                    .map(|column| (Some(column.name), column.value)),
            );
        }
        Ok(arguments)
    }

    /// Swaps the expressions of FILTER, WITHIN GROUP and OVER for operands, and takes the frame out.
    fn bind_clauses(
        &mut self,
        function: &mut ast::Function,
        operands: &mut Operands,
    ) -> Result<Option<WindowFrame>> {
        let mut window = function
            .over
            .take()
            .map(|window| self.window_spec(window, 0))
            .transpose()?;
        let keys = window.iter_mut().flat_map(|spec| {
            spec.partition_by
                .iter_mut()
                .chain(spec.order_by.iter_mut().map(|key| &mut key.expr))
        });
        let within_group = function.within_group.iter_mut().map(|key| &mut key.expr);
        for expr in function
            .filter
            .as_deref_mut()
            .into_iter()
            .chain(within_group)
            .chain(keys)
        {
            *expr = operands.push(self.bind(expr.clone())?);
        }
        let frame = window.as_mut().and_then(|spec| spec.window_frame.take());
        function.over = window.map(WindowType::WindowSpec);
        // A frame with offsets has just one key, which was bound last.
        let key = operands
            .0
            .last()
            .map_or(DataType::Null, |key| key.data_type.clone());
        frame.map(|frame| self.frame(frame, &key)).transpose()
    }

    fn window_spec(&self, window: WindowType, depth: usize) -> Result<WindowSpec> {
        let name = match window {
            WindowType::WindowSpec(spec) if spec.window_name.is_none() => return Ok(spec),
            WindowType::WindowSpec(WindowSpec {
                window_name: Some(name),
                partition_by,
                order_by,
                window_frame: None,
            }) if partition_by.is_empty() && order_by.is_empty() => name,
            WindowType::WindowSpec(_) => return plan_err!("a named window cannot be added to"),
            WindowType::NamedWindow(name) => name,
        };
        match self
            .windows
            .iter()
            .find(|defined| same_name(&defined.0.value, &name.value) && depth <= self.windows.len())
        {
            Some(defined) => match defined.1.clone() {
                NamedWindowExpr::NamedWindow(other) => {
                    self.window_spec(WindowType::NamedWindow(other), depth + 1)
                }
                NamedWindowExpr::WindowSpec(spec) => {
                    self.window_spec(WindowType::WindowSpec(spec), depth + 1)
                }
            },
            None => plan_err!("there is no window `{}`", name.value).at(name.span),
        }
    }

    fn frame(&mut self, written: ast::WindowFrame, key: &DataType) -> Result<WindowFrame> {
        let units = WindowFrameUnits::from(written.units);
        let mut bound = |bound| -> Result<WindowFrameBound> {
            let (offset, following) = match bound {
                ast::WindowFrameBound::CurrentRow => return Ok(WindowFrameBound::CurrentRow),
                ast::WindowFrameBound::Preceding(offset) => (offset, false),
                ast::WindowFrameBound::Following(offset) => (offset, true),
            };
            let offset = match offset {
                Some(offset) => frame_offset(self.bind(*offset)?, units, key)?,
                None => ScalarValue::UInt64(None),
            };
            Ok(if following {
                WindowFrameBound::Following(offset)
            } else {
                WindowFrameBound::Preceding(offset)
            })
        };
        let (start, end) = (
            bound(written.start_bound)?,
            bound(
                written
                    .end_bound
                    .unwrap_or(ast::WindowFrameBound::CurrentRow),
            )?,
        );
        if units == WindowFrameUnits::Groups
            || matches!(
                (&start, &end),
                (WindowFrameBound::Following(ScalarValue::UInt64(None)), _)
                    | (_, WindowFrameBound::Preceding(ScalarValue::UInt64(None)))
            )
        {
            return plan_err!("a frame counts ROWS or a RANGE, and cannot end before it starts");
        }
        Ok(WindowFrame::new_bounds(units, start, end))
    }
}

fn frame_offset(offset: Value, units: WindowFrameUnits, key: &DataType) -> Result<ScalarValue> {
    let calendar = |months, days, nanos| {
        Ok(ScalarValue::IntervalMonthDayNano(Some(
            IntervalMonthDayNano::new(months, days, nanos),
        )))
    };
    match offset.constant()? {
        Some(ScalarValue::Int32(Some(rows @ 0..))) if units == WindowFrameUnits::Rows => {
            Ok((rows as u64).into())
        }
        Some(_) if units == WindowFrameUnits::Rows => {
            plan_err!("ROWS needs an INT that is not negative")
        }
        Some(ScalarValue::Int32(Some(days @ 0..))) if *key == DataType::Date32 => {
            calendar(0, days, 0)
        }
        Some(ScalarValue::IntervalYearMonth(Some(months @ 0..))) if is_datetime(key) => {
            calendar(months, 0, 0)
        }
        Some(ScalarValue::DurationMicrosecond(Some(micros @ 0..))) if is_datetime(key) => {
            let day = crate::text::calendar::DAY;
            calendar(0, (micros / day) as i32, micros % day * 1000)
        }
        Some(number)
            if key.is_numeric()
                && number.data_type().is_numeric()
                && !number.to_string().starts_with('-') =>
        {
            number.cast_to(key)
        }
        _ => plan_err!("a RANGE over {} cannot have this offset", type_name(key)),
    }
}

/// Casts the arguments as the function's signature asks, and works out those that are constants.
fn user_call(name: &str, node: Expr, operands: Operands) -> Result<Value> {
    let schema = std::sync::Arc::new(operand_schema(
        operands.0.iter().map(|value| &value.data_type),
    )?);
    let substitute = |node: Expr, constants_only: bool| {
        node.transform_up(|part| {
            let Expr::Column(_) = part else {
                return Ok(Transformed::no(part));
            };
            let value = operands.get(&part)?;
            Ok(Transformed::yes(match value.constant() {
                Ok(Some(constant)) => Expr::Literal(constant, None),
                _ if constants_only => part,
                _ => value.expr,
            }))
        })
    };
    let simplifier = ExprSimplifier::new(
        SimplifyContext::builder()
            .with_schema(schema.clone())
            .build(),
    );
    let node = substitute(node, true)?.data;
    let Ok(coerced) = simplifier.coerce(node.clone(), &schema) else {
        return plan_err!(
            "`{name}` cannot take ({})",
            itertools::join(
                operands.0.iter().map(|value| type_name(&value.data_type)),
                ", "
            )
        );
    };
    // A cast would hide a literal from a function whose type depends on it.
    let coerced = coerced
        .map_children(
            |arg| match Value::new(arg.clone(), DataType::Null).constant() {
                Ok(Some(constant)) => Ok(Transformed::yes(Expr::Literal(constant, None))),
                _ => Ok(Transformed::no(arg)),
            },
        )?
        .data;
    let returns = coerced.get_type(&schema)?;
    Ok(Value::adopt(substitute(coerced, false)?.data, &returns))
}

fn unknown_function(name: &str, registered: Vec<String>) -> Result<Value> {
    if generators::NAMES.contains(&name) {
        return plan_err!(
            "`{name}` makes rows, so it cannot be part of an expression\nhint: select it by itself, or use LATERAL VIEW"
        );
    }
    if super::LAMBDA_FUNCTIONS.contains(&name) {
        return plan_err!("`{name}` needs a lambda, such as x -> x + 1");
    }
    let hint = match name {
        "make_interval" => {
            "\nhint: it can only be added to or taken from a date or a timestamp".to_owned()
        }
        "strftime" => "\nhint: use date_format(t, 'yyyy-MM-dd')".to_owned(),
        "strptime" => "\nhint: use to_timestamp(text, 'yyyy-MM-dd')".to_owned(),
        "approx_count_distinct" => "\nhint: use count(DISTINCT x)".to_owned(),
        _ => suggestion(
            name,
            function_names()
                .into_iter()
                .chain(registered.iter().map(String::as_str)),
        ),
    };
    plan_err!("the function `{name}` is not supported{hint}")
}

pub(super) fn calls(written: &ast::Expr, name: &str) -> bool {
    matches!(written, ast::Expr::Function(call) if call.over.is_none() && call.filter.is_none() && same_name(&call.name.to_string(), name))
}

pub(super) fn arguments_of(call: ast::Expr) -> Vec<FunctionArg> {
    match call {
        ast::Expr::Function(ast::Function {
            args: FunctionArguments::List(list),
            ..
        }) => list.args,
        _ => Vec::new(),
    }
}
