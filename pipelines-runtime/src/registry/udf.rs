//! Users' functions.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::error::Result;
use datafusion::execution::{FunctionRegistry, SessionState};
use datafusion::logical_expr::{
    AggregateUDF, ColumnarValue, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature,
    Volatility, WindowUDF,
};
use pipelines_core::Diagnostic;

use crate::error::Fault;

pub struct UdfRegistration(pub fn() -> UserFunction);

inventory::collect!(UdfRegistration);

#[derive(Clone, Debug)]
pub enum UserFunction {
    Scalar(Arc<ScalarUDF>),
    Aggregate(Arc<AggregateUDF>),
    Window(Arc<WindowUDF>),
}

impl From<ScalarUDF> for UserFunction {
    fn from(function: ScalarUDF) -> Self {
        Self::Scalar(function.into())
    }
}

impl From<AggregateUDF> for UserFunction {
    fn from(function: AggregateUDF) -> Self {
        Self::Aggregate(function.into())
    }
}

impl From<WindowUDF> for UserFunction {
    fn from(function: WindowUDF) -> Self {
        Self::Window(function.into())
    }
}

impl UserFunction {
    pub(crate) fn name(&self) -> &str {
        match self {
            Self::Scalar(function) => function.name(),
            Self::Aggregate(function) => function.name(),
            Self::Window(function) => function.name(),
        }
    }

    pub(crate) fn register(&self, state: &mut SessionState) -> Result<()> {
        match self {
            Self::Scalar(function) => state.register_udf(function.clone()).map(drop),
            Self::Aggregate(function) => state.register_udaf(function.clone()).map(drop),
            Self::Window(function) => state.register_udwf(function.clone()).map(drop),
        }
    }
}

pub(crate) fn user_functions() -> Result<Vec<UserFunction>, Diagnostic> {
    let mut functions: Vec<UserFunction> = Vec::new();
    for UdfRegistration(build) in inventory::iter::<UdfRegistration> {
        let function = catch_unwind(build).map_err(|payload| crate::panic::describe(&*payload))?;
        if functions
            .iter()
            .any(|other| other.name().eq_ignore_ascii_case(function.name()))
        {
            let message = format!("two UDFs are named `{}`", function.name());
            return Err(
                Diagnostic::new(message).hint(r#"rename one, or give it #[udf(name = "…")]"#)
            );
        }
        functions.push(function);
    }
    Ok(functions)
}

/// Takes the argument columns and their length. An error is the text of the user's own.
type Evaluate = fn(&[ArrayRef], usize) -> Result<ArrayRef, String>;

pub fn row_function(
    name: &str,
    arguments: Vec<DataType>,
    returns: DataType,
    volatile: bool,
    evaluate: Evaluate,
) -> UserFunction {
    let volatility = if volatile {
        Volatility::Volatile
    } else {
        Volatility::Immutable
    };
    let signature = Signature::exact(arguments, volatility);
    ScalarUDF::from(RowFunction {
        name: name.to_lowercase(),
        signature,
        returns,
        evaluate,
    })
    .into()
}

#[derive(Debug)]
struct RowFunction {
    name: String,
    signature: Signature,
    returns: DataType,
    evaluate: Evaluate,
}

impl PartialEq for RowFunction {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for RowFunction {}

impl std::hash::Hash for RowFunction {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl ScalarUDFImpl for RowFunction {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let columns = call
            .args
            .iter()
            .map(|value| value.to_array(call.number_rows))
            .collect::<Result<Vec<_>>>()?;
        let diagnostic = match catch_unwind(AssertUnwindSafe(|| {
            (self.evaluate)(&columns, call.number_rows)
        })) {
            Ok(Ok(result)) => return Ok(result.into()),
            Ok(Err(message)) => Diagnostic::new(message),
            Err(payload) => crate::panic::describe(&*payload),
        };
        Err(Fault::data(diagnostic.about(format!("the function `{}`", self.name))).into())
    }
}
