//! Gives a value the type that a table stores it as, by the writer's own rules.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Fields};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use pipelines_lakehouse::schema::{conform_column, find, storable, widen};
use pipelines_spark_sql::cast;

pub(crate) const CONFORM: &str = "__conform";

pub(crate) fn conform(value: Expr, to: &DataType) -> Expr {
    Conform::function(to.clone()).call(vec![value])
}

/// `value` as `column` stores it. If the column is among the `declared` ones, it is cast first.
pub(crate) fn stored_as(
    value: Expr,
    value_type: &DataType,
    column: &Field,
    declared: Option<&Fields>,
) -> Expr {
    let (value, value_type) = match declared.and_then(|declared| find(declared, column.name())) {
        // Fields of structs are matched by name where they can be. A cast would go by position.
        Some((_, declared)) if !is_same_struct(value_type, declared.data_type()) => {
            (cast(value, declared.data_type()), declared.data_type())
        }
        _ => (value, value_type),
    };
    if value_type == column.data_type() {
        value
    } else {
        conform(value, column.data_type())
    }
}

/// Whether `produced` already is `declared`, but for the order of fields or some that it lacks.
fn is_same_struct(produced: &DataType, declared: &DataType) -> bool {
    let one = |data_type: &DataType| Fields::from(vec![Field::new("", storable(data_type), true)]);
    produced == declared
        || declared.is_nested()
            && widen(&one(declared), &one(produced)).is_ok_and(|wide| wide == one(declared))
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Conform {
    pub to: DataType,
    signature: Signature,
}

impl Conform {
    pub fn function(to: DataType) -> ScalarUDF {
        let signature = Signature::any(1, Volatility::Immutable);
        Self { to, signature }.into()
    }
}

impl ScalarUDFImpl for Conform {
    fn name(&self) -> &str {
        CONFORM
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.to.clone())
    }

    fn return_field_from_args(&self, call: ReturnFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(
            self.name(),
            self.to.clone(),
            call.arg_fields[0].is_nullable(),
        )))
    }

    fn simplify(
        &self,
        mut arguments: Vec<Expr>,
        context: &SimplifyContext,
    ) -> Result<ExprSimplifyResult> {
        Ok(match context.get_data_type(&arguments[0])? == self.to {
            true => ExprSimplifyResult::Simplified(arguments.remove(0)),
            false => ExprSimplifyResult::Original(arguments),
        })
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        Ok(conform_column(&call.args[0].to_array(call.number_rows)?, &self.to)?.into())
    }
}
