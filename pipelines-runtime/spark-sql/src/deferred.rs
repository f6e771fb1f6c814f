//! Calls of builtins whose arguments' types are not known yet, and how they are settled later.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, internal_err, plan_err};
use datafusion::logical_expr::expr::{NullTreatment, Sort, WindowFunction};
use datafusion::logical_expr::function::{
    AccumulatorArgs, PartitionEvaluatorArgs, WindowUDFFieldArgs,
};
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, ColumnarValue, Expr, PartitionEvaluator,
    ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature, Volatility,
    WindowFunctionDefinition, WindowUDF, WindowUDFImpl,
};

use crate::builtins::comparison::{check_comparable, condition, normalized};
use crate::builtins::{self, Clauses, Kind, Over};
use crate::kernel::{PREFIX, in_zone, kernel, session_zone};
use crate::recipe::{self, Step};
use crate::types::{canonical, type_name};
use crate::value::{Value, evaluate, operand};

/// Spark's ANSI `CAST`, in the session's time zone.
pub fn cast(expr: Expr, to: &DataType) -> Expr {
    Deferred::cast("cast", expr, to)
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Deferred {
    name: String,
    /// For a cast: `cast` or `try_cast`, and the type.
    cast: Option<(&'static str, DataType)>,
    /// The arguments that are literals, on which the result's type may depend.
    literals: Vec<Option<ScalarValue>>,
    signature: Signature,
}

impl Deferred {
    pub fn new(name: &str, args: &[Expr]) -> Self {
        let arity = TypeSignature::OneOf(vec![TypeSignature::Nullary, TypeSignature::VariadicAny]);
        Self {
            name: name.to_owned(),
            cast: None,
            literals: args.iter().map(|arg| arg.as_literal().cloned()).collect(),
            signature: Signature::new(arity, Volatility::Immutable),
        }
    }

    pub fn call(name: &str, args: Vec<Expr>) -> Expr {
        let mut deferred = Self::new(name, &args);
        match builtins::find(name).map(|builtin| builtin.kind) {
            Some(Kind::Aggregate) => AggregateUDF::from(deferred).call(args),
            Some(Kind::Window) => WindowUDF::from(deferred).call(args),
            _ => {
                // Only a call without arguments can be of the clock or of chance.
                if args.is_empty()
                    && let Ok(settled) = builtins::call(name, [])
                {
                    deferred.signature.volatility = crate::value::volatility(&settled.expr);
                }
                ScalarUDF::from(deferred).call(args)
            }
        }
    }

    pub fn cast(name: &'static str, expr: Expr, to: &DataType) -> Expr {
        let deferred = Self {
            cast: Some((name, to.clone())),
            ..Self::new(&format!("{PREFIX}{name} {}", type_name(to)), &[])
        };
        ScalarUDF::from(deferred).call(vec![expr])
    }

    fn settle(&self, mut args: Vec<Value>, clauses: Clauses) -> Result<Value> {
        let Some((name, to)) = &self.cast else {
            return builtins::call_with(&self.name, args, clauses);
        };
        cast_exactly(args.pop().unwrap_or_else(Value::null), name, to)
    }

    /// The call on stand-ins for its arguments.
    fn on_operands(&self, types: &[DataType], over: Option<Over>) -> Result<Value> {
        let _apart = recipe::set_aside();
        let stand_in = |(index, data_type): (usize, &DataType)| match self.literals.get(index) {
            Some(Some(literal)) => Value::literal(literal.clone()),
            _ => Value::adopt(operand(index), data_type),
        };
        self.settle(
            types.iter().enumerate().map(stand_in).collect(),
            Clauses {
                over,
                ..Clauses::default()
            },
        )
    }
}

/// To a type that need not be one of Spark's. `name` is `cast` or `try_cast`.
pub(crate) fn cast_exactly(value: Value, name: &str, to: &DataType) -> Result<Value> {
    let _step = recipe::begin(std::slice::from_ref(&value), || {
        Step::Cast(name.to_owned(), to.clone())
    });
    let value = value.cast_as(name, &canonical(to))?;
    if value.data_type == *to {
        return Ok(value);
    }
    let call = kernel(&format!("store_as {to}"), vec![value]);
    Ok(call.arrays(to.clone(), |batch| {
        crate::cast::conform(&batch.array(0)?, batch.returns)
    }))
}

/// Gives the types of a call's parts.
pub(crate) type Typer<'a> = &'a dyn Fn(&Expr) -> Result<Value>;

/// What `expr` stands for, if it is a deferred call.
pub(crate) fn settle(expr: &Expr, typer: Typer) -> Result<Option<Value>> {
    let deferred: Option<&Deferred> = match expr {
        Expr::ScalarFunction(call) => call.func.inner().downcast_ref(),
        Expr::AggregateFunction(call) => call.func.inner().downcast_ref(),
        Expr::WindowFunction(call) => match &call.fun {
            WindowFunctionDefinition::AggregateUDF(function) => function.inner().downcast_ref(),
            WindowFunctionDefinition::WindowUDF(function) => function.inner().downcast_ref(),
        },
        _ => None,
    };
    let settled = deferred.map(|deferred| {
        let (args, clauses) = parts(expr, typer)?;
        if clauses.ignore_nulls
            && !["first", "last", "any_value", "lag", "lead", "nth_value"]
                .iter()
                .any(|name| deferred.name.starts_with(name))
        {
            return plan_err!("`{}` cannot have IGNORE NULLS", deferred.name);
        }
        deferred.settle(args, clauses)
    });
    settled.transpose()
}

/// The arguments and clauses of any kind of call.
pub(crate) fn parts(call: &Expr, typer: Typer) -> Result<(Vec<Value>, Clauses)> {
    let key = |expr: &Expr| {
        let value = typer(expr)?;
        check_comparable("a window or an ORDER BY", &value.data_type)?;
        Ok(normalized(value).expr)
    };
    let sorts = |sorts: &[Sort]| {
        sorts
            .iter()
            .map(|sort| Ok(sort.with_expr(key(&sort.expr)?)))
            .collect::<Result<Vec<_>>>()
    };
    let clauses = |distinct, filter: &Option<Box<Expr>>, nulls| -> Result<Clauses> {
        let filter = filter
            .as_deref()
            .map(|filter| condition("FILTER", typer(filter)?))
            .transpose()?;
        let ignore_nulls = nulls == Some(NullTreatment::IgnoreNulls);
        Ok(Clauses {
            distinct,
            filter: filter.map(|filter| filter.expr),
            ignore_nulls,
            ..Clauses::default()
        })
    };
    let (args, clauses) = match call {
        Expr::ScalarFunction(call) => (&call.args, Clauses::default()),
        Expr::AggregateFunction(call) => {
            let params = &call.params;
            let order_by = sorts(&params.order_by)?;
            (
                &params.args,
                Clauses {
                    order_by,
                    ..clauses(params.distinct, &params.filter, params.null_treatment)?
                },
            )
        }
        Expr::WindowFunction(call) => {
            let WindowFunction { params, .. } = call.as_ref();
            let over = Some(Over {
                partition_by: params.partition_by.iter().map(key).collect::<Result<_>>()?,
                order_by: sorts(&params.order_by)?,
                frame: params.window_frame.clone(),
            });
            (
                &params.args,
                Clauses {
                    over,
                    ..clauses(params.distinct, &params.filter, params.null_treatment)?
                },
            )
        }
        other => return internal_err!("{other} is not a call"),
    };
    Ok((args.iter().map(typer).collect::<Result<_>>()?, clauses))
}

impl ScalarUDFImpl for Deferred {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        Ok(self.on_operands(types, None)?.data_type)
    }

    fn simplify(&self, args: Vec<Expr>, context: &SimplifyContext) -> Result<ExprSimplifyResult> {
        let args = args
            .into_iter()
            .map(|arg| Value::of(arg, context.schema()))
            .collect::<Result<_>>()?;
        let settled = self.settle(args, Clauses::default())?.expr;
        Ok(ExprSimplifyResult::Simplified(
            in_zone(settled, session_zone(context.config_options())?)?.data,
        ))
    }

    /// For an expression that is run outside a plan, where no rule has settled it.
    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let types: Vec<_> = call.args.iter().map(ColumnarValue::data_type).collect();
        let arrays = call
            .args
            .iter()
            .map(|arg| arg.to_array(call.number_rows))
            .collect::<Result<_>>()?;
        evaluate(
            &self.on_operands(&types, None)?.expr,
            arrays,
            call.number_rows,
            session_zone(&call.config_options)?,
        )
        .map(ColumnarValue::Array)
    }
}

impl AggregateUDFImpl for Deferred {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        ScalarUDFImpl::return_type(self, types)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        internal_err!("`{}` needs a session from session_builder", self.name)
    }

    fn supports_null_handling_clause(&self) -> bool {
        true
    }

    fn supports_within_group_clause(&self) -> bool {
        matches!(
            self.name.as_str(),
            "percentile_cont" | "percentile_disc" | "mode" | "listagg" | "string_agg"
        )
    }
}

impl WindowUDFImpl for Deferred {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        let types: Vec<_> = args
            .input_fields()
            .iter()
            .map(|field| field.data_type().clone())
            .collect();
        Ok(Arc::new(Field::new(
            args.name(),
            self.on_operands(&types, Some(Over::any()))?.data_type,
            true,
        )))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        internal_err!("`{}` needs a session from session_builder", self.name)
    }
}
