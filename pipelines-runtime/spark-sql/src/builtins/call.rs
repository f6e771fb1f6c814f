//! A call being planned, and the ways that a definition can answer it.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, Sort, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::type_coercion::functions::fields_with_udf;
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, WindowFrame,
    WindowFunctionDefinition,
};
use itertools::Itertools;

use crate::accumulators::Replay;
use crate::cast::conform;
use crate::kernel::{Builder, Outcome, Row, kernel};
use crate::rules::is_fallible;
use crate::types::{item, type_name};
use crate::value::Value;

#[derive(Clone)]
pub(crate) struct Call {
    pub name: &'static str,
    pub args: Vec<Value>,
    pub clauses: Clauses,
}

/// What may follow an aggregate or window function.
#[derive(Clone, Default)]
pub(crate) struct Clauses {
    pub distinct: bool,
    pub filter: Option<Expr>,
    pub order_by: Vec<Sort>,
    pub ignore_nulls: bool,
    pub over: Option<Over>,
}

#[derive(Clone)]
pub(crate) struct Over {
    pub partition_by: Vec<Expr>,
    pub order_by: Vec<Sort>,
    pub frame: WindowFrame,
}

impl Over {
    /// For a call that is planned only to see what it is made of.
    pub fn any() -> Self {
        Self {
            partition_by: Vec::new(),
            order_by: vec![crate::value::operand(0).sort(true, true)],
            frame: WindowFrame::new(None),
        }
    }
}

impl Call {
    /// The name without `try_`.
    pub fn base_name(&self) -> &'static str {
        self.name.trim_start_matches("try_")
    }

    /// `cast`, or `try_cast` for a `try_` function.
    pub fn cast_name(&self) -> &'static str {
        if self.name.starts_with("try_") {
            "try_cast"
        } else {
            "cast"
        }
    }

    pub fn arg(&self, index: usize) -> Value {
        self.args[index].clone()
    }

    pub fn type_of(&self, index: usize) -> DataType {
        self.args[index].data_type.clone()
    }

    pub fn cast_arg(&mut self, index: usize, to: &DataType) -> Result<()> {
        self.args[index] = std::mem::replace(&mut self.args[index], Value::null()).cast(to)?;
        Ok(())
    }

    pub fn with_args(self, args: impl Into<Vec<Value>>) -> Self {
        Self {
            args: args.into(),
            ..self
        }
    }

    pub fn constant(&self, index: usize) -> Result<ScalarValue> {
        match self.args[index].constant()? {
            Some(constant) if !constant.is_null() => Ok(constant),
            _ => plan_err!(
                "argument {} of `{}` must be a constant, and not NULL",
                index + 1,
                self.name
            ),
        }
    }

    pub fn constant_text(&self, index: usize) -> Result<String> {
        Ok(self.constant(index)?.to_string())
    }

    pub fn constant_int(&self, index: usize) -> Result<i32> {
        self.constant(index)?.cast_to(&DataType::Int32)?.try_into()
    }

    pub fn mismatch<T>(&self) -> Result<T> {
        let types = self
            .args
            .iter()
            .map(|arg| type_name(&arg.data_type))
            .join(" and ");
        plan_err!("`{}` cannot take {types}", self.name)
    }

    pub fn kernel(self) -> Builder {
        kernel(self.name, self.args)
    }

    pub fn rows<O: Outcome>(
        self,
        body: impl Fn(Row) -> O + Send + Sync + 'static,
    ) -> Result<Value> {
        Ok(self.kernel().rows(body))
    }

    pub fn rows_as<O: Outcome>(
        self,
        returns: DataType,
        body: impl Fn(Row) -> O + Send + Sync + 'static,
    ) -> Result<Value> {
        Ok(self.kernel().rows_as(returns, body))
    }

    pub fn text(self, body: impl Fn(Row, &mut String) + Send + Sync + 'static) -> Result<Value> {
        Ok(self.kernel().text(body))
    }

    /// Answers with a library's function, converting to the types it works in and back.
    pub fn library(self, function: Arc<ScalarUDF>, returns: DataType) -> Result<Value> {
        let given = self
            .args
            .iter()
            .map(|arg| item(arg.data_type.clone()))
            .collect_vec();
        let Ok(arg_fields) = fields_with_udf(&given, function.as_ref()) else {
            return self.mismatch();
        };
        let return_field: FieldRef = Arc::new(Field::clone(&*function.return_field_from_args(
            ReturnFieldArgs {
                arg_fields: &arg_fields,
                scalar_arguments: &vec![None; given.len()],
            },
        )?));
        let config = Arc::default();
        Ok(self.kernel().arrays(returns, move |batch| {
            let args = (batch.all_arrays()?.iter().zip(&arg_fields))
                .map(|(array, field)| conform(array, field.data_type()).map(ColumnarValue::Array))
                .try_collect()?;
            let result = function.invoke_with_args(ScalarFunctionArgs {
                args,
                arg_fields: arg_fields.clone(),
                number_rows: batch.rows,
                return_field: Arc::clone(&return_field),
                config_options: Arc::clone(&config),
            })?;
            conform(&result.into_array(batch.rows)?, batch.returns)
        }))
    }

    /// Also leaves out the rows for which `condition` is not true.
    pub fn only_where(mut self, condition: Value) -> Self {
        let conditions = self
            .clauses
            .filter
            .take()
            .into_iter()
            .chain([condition.expr]);
        self.clauses.filter = conditions.reduce(Expr::and);
        self
    }

    /// Another aggregate, over the same rows.
    pub fn sibling(&self, name: &str, args: impl Into<Vec<Value>>) -> Result<Value> {
        super::call_with(name, args, self.clauses.clone())
    }

    /// Applies `function` to each group, or to each frame if the call has a window.
    pub fn aggregate(mut self, function: Arc<AggregateUDF>, returns: DataType) -> Result<Value> {
        // DataFusion computes the arguments for the rows that FILTER leaves out too.
        for arg in self.args.iter_mut().filter(|arg| is_fallible(&arg.expr)) {
            if let Some(filter) = &self.clauses.filter {
                *arg = super::conditional::case(
                    vec![(Value::boolean(filter.clone()), arg.clone())],
                    Value::null(),
                )?;
            }
        }
        if let Some(over) = &self.clauses.over {
            if self.clauses.distinct || !self.clauses.order_by.is_empty() {
                return plan_err!(
                    "`{}` over a window can have neither DISTINCT nor its own order",
                    self.name
                );
            }
            // DataFusion may run a window backwards to save a sort, which would reverse an array.
            let keeps_order = function.name() != "array_agg";
            let slides = keeps_order && over.frame.start_bound.is_unbounded()
                || matches!(function.name(), "count" | "min" | "max");
            let function = if slides {
                function
            } else {
                Replay::of(function)
            };
            return Ok(self.window(function.into(), returns));
        }
        let units = self.args.first().and_then(|arg| arg.units);
        let call = AggregateFunction::new_udf(
            function,
            self.args.into_iter().map(|arg| arg.expr).collect(),
            self.clauses.distinct,
            self.clauses.filter.map(Box::new),
            self.clauses.order_by,
            self.clauses
                .ignore_nulls
                .then_some(NullTreatment::IgnoreNulls),
        );
        Ok(Value::new(Expr::AggregateFunction(call), returns).with_units(units))
    }

    pub fn window(self, fun: WindowFunctionDefinition, returns: DataType) -> Value {
        let units = self.args.first().and_then(|arg| arg.units);
        let (partition_by, order_by, window_frame) = match self.clauses.over {
            Some(over) => (over.partition_by, over.order_by, over.frame),
            None => (Vec::new(), Vec::new(), WindowFrame::new(None)),
        };
        let params = WindowFunctionParams {
            args: self.args.into_iter().map(|arg| arg.expr).collect(),
            partition_by,
            order_by,
            window_frame,
            filter: self.clauses.filter.map(Box::new),
            null_treatment: self
                .clauses
                .ignore_nulls
                .then_some(NullTreatment::IgnoreNulls),
            distinct: false,
        };
        Value::adopt(WindowFunction { fun, params }.into(), &returns).with_units(units)
    }
}
