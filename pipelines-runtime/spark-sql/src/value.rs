//! An expression together with its Spark type: what functions take and give while a query is planned.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, Result, ScalarValue};
use datafusion::logical_expr::execution_props::ExecutionProps;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility, cast, ident, lit};
use datafusion::optimizer::simplify_expressions::ExprSimplifier;
use datafusion::physical_expr::create_physical_expr;

use crate::kernel::{Kernel, in_zone, kernel};
use crate::recipe::{self, Step};
use crate::text::Zone;
use crate::text::interval::Units;
use crate::types::{self, coercion};

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Value {
    pub expr: Expr,
    /// Always one of the canonical types.
    pub data_type: DataType,
    /// For an interval, unless it comes from another query or out of a nested value.
    pub units: Option<Units>,
}

impl Value {
    pub fn new(expr: Expr, data_type: DataType) -> Self {
        Self {
            expr,
            data_type,
            units: None,
        }
    }

    /// An expression from outside, whose type may be any of Arrow's.
    pub fn adopt(expr: Expr, data_type: &DataType) -> Self {
        let canonical = types::canonical(data_type);
        if canonical == *data_type {
            Self::new(expr, canonical)
        } else if canonical.is_nested() {
            let args = vec![Self::new(expr, data_type.clone())];
            let _step = recipe::begin(&args, || Step::Adopt(data_type.clone()));
            kernel("adopt", args)
                .infallible()
                .arrays(canonical, |batch| {
                    crate::cast::conform(&batch.array(0)?, batch.returns)
                })
        } else if let Expr::Literal(scalar, _) = &expr
            && let Ok(scalar) = scalar.cast_to(&canonical)
        {
            Self::literal(scalar)
        } else {
            Self::new(cast(expr, canonical.clone()), canonical)
        }
    }

    pub fn of(expr: Expr, schema: &DFSchema) -> Result<Self> {
        let data_type = expr.get_type(schema)?;
        Ok(Self::adopt(expr, &data_type))
    }

    pub fn literal(scalar: impl Into<ScalarValue>) -> Self {
        let scalar = scalar.into();
        let data_type = scalar.data_type();
        Self::adopt(lit(scalar), &data_type)
    }

    pub fn null() -> Self {
        Self::literal(ScalarValue::Null)
    }

    pub fn boolean(expr: Expr) -> Self {
        Self::new(expr, DataType::Boolean)
    }

    pub fn with_units(self, units: Option<Units>) -> Self {
        let units = units.filter(|units| units.data_type() == self.data_type);
        Self { units, ..self }
    }

    /// The same type, for another expression.
    pub fn like(&self, expr: Expr) -> Self {
        Self::new(expr, self.data_type.clone()).with_units(self.units)
    }

    pub fn is_null(&self) -> Self {
        Self::boolean(self.expr.clone().is_null())
    }

    pub fn is_not_null(&self) -> Self {
        Self::boolean(self.expr.clone().is_not_null())
    }

    /// Next to a decimal, an integer literal counts only the digits that it has.
    pub fn literal_digits(&self) -> Option<i32> {
        let literal = self
            .expr
            .as_literal()
            .filter(|literal| !literal.is_null())?;
        matches!(
            self.data_type,
            DataType::Int16 | DataType::Int32 | DataType::Int64
        )
        .then(|| literal.to_string().trim_start_matches('-').len() as i32)
    }

    pub fn aggregates(&self) -> bool {
        crate::lift::has(&self.expr, crate::lift::is_aggregate)
    }

    /// The value, if it is the same for every row and every run.
    pub fn constant(&self) -> Result<Option<ScalarValue>> {
        if let Expr::Literal(scalar, _) = &self.expr {
            return Ok(Some(scalar.clone()));
        }
        let varies = self.expr.exists(|expr| {
            Ok(match expr {
                // A timestamp may depend on the session's zone, which is not at hand.
                Expr::ScalarFunction(call) => {
                    call.func.signature().volatility != Volatility::Immutable
                        || Kernel::of(expr).is_some_and(Kernel::involves_timestamps)
                }
                Expr::Literal(..) | Expr::Cast(_) | Expr::Case(_) | Expr::BinaryExpr(_) => false,
                _ => true,
            })
        })?;
        if varies {
            return Ok(None);
        }
        let array = evaluate(&self.expr, Vec::new(), 1, Zone::UTC)?;
        ScalarValue::try_from_array(&array, 0).map(Some)
    }
}

/// The units that cover those of every interval among `values`, if all are known.
pub(crate) fn merged_units<'a>(values: impl IntoIterator<Item = &'a Value>) -> Option<Units> {
    let intervals = values
        .into_iter()
        .filter(|value| types::is_interval(&value.data_type));
    intervals
        .map(|value| value.units)
        .reduce(|a, b| Some(a?.union(b?)))?
}

/// Casts all of `values` to the type that they meet in.
pub(crate) fn unify(place: &str, values: Vec<Value>) -> Result<Vec<Value>> {
    let types = values.iter().map(|value| &value.data_type);
    let common = coercion::common(place, types, coercion::wider)?;
    let units = merged_units(&values);
    (values.into_iter())
        .map(|value| Ok(value.cast(&common)?.with_units(units)))
        .collect()
}

/// The same, where Spark does not read a string as another type.
pub(crate) fn unify_strictly(place: &str, values: Vec<Value>) -> Result<Vec<Value>> {
    coercion::common(
        place,
        values.iter().map(|value| &value.data_type),
        coercion::strictly_wider,
    )?;
    unify(place, values)
}

/// Stands for the column at `index` in an expression given to [`evaluate`].
pub(crate) fn operand(index: usize) -> Expr {
    ident(operand_name(index))
}

pub(crate) fn operand_name(index: usize) -> String {
    format!("_{index}")
}

pub(crate) fn operand_schema<'a>(
    types: impl IntoIterator<Item = &'a DataType>,
) -> Result<DFSchema> {
    let field = |(index, data_type): (usize, &DataType)| {
        Field::new(operand_name(index), data_type.clone(), true)
    };
    DFSchema::try_from(Schema::new(
        types.into_iter().enumerate().map(field).collect::<Vec<_>>(),
    ))
}

/// Computes an expression of [`operand`]s outside any plan.
pub(crate) fn evaluate(
    expr: &Expr,
    operands: Vec<ArrayRef>,
    rows: usize,
    zone: Zone,
) -> Result<ArrayRef> {
    let schema = Arc::new(operand_schema(
        operands.iter().map(|array| array.data_type()),
    )?);
    let context = SimplifyContext::builder()
        .with_schema(Arc::clone(&schema))
        .with_current_time()
        .build();
    let simplified = ExprSimplifier::new(context).simplify(in_zone(expr.clone(), zone)?.data)?;
    let guarded = crate::rules::guard(simplified, &schema)?.data;

    let options = RecordBatchOptions::new().with_row_count(Some(rows));
    let batch = RecordBatch::try_new_with_options(Arc::clone(schema.inner()), operands, &options)?;
    create_physical_expr(&guarded, &schema, &ExecutionProps::new())?
        .evaluate(&batch)?
        .into_array(rows)
}

/// That of the least steady function in `expr`.
pub(crate) fn volatility(expr: &Expr) -> Volatility {
    let any = |level| {
        crate::lift::has(
            expr,
            |part| matches!(part, Expr::ScalarFunction(call) if call.func.signature().volatility == level),
        )
    };
    [Volatility::Volatile, Volatility::Stable]
        .into_iter()
        .find(|level| any(*level))
        .unwrap_or(Volatility::Immutable)
}
