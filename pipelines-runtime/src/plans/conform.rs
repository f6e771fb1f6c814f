//! Gives a value the type that a table stores it as, by the writer's own rules.

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion::error::Result;
use datafusion::logical_expr::simplify::{ExprSimplifyResult, SimplifyContext};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ReturnFieldArgs, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility,
};
use pipelines_lakehouse::schema::conform_column;

pub(crate) const CONFORM: &str = "__conform";

pub(crate) fn conform(value: Expr, to: &DataType) -> Expr {
    ScalarUDF::from(Conform {
        to: to.clone(),
        signature: Signature::any(1, Volatility::Immutable),
    })
    .call(vec![value])
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Conform {
    to: DataType,
    signature: Signature,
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
