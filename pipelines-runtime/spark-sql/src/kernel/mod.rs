//! Turns a closure into a DataFusion function, for arguments whose types are already settled.

mod batch;
mod output;
mod repeats;

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash, Hasher};
use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use datafusion::common::config::ConfigOptions;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::{
    ColumnarValue, Expr, ScalarFunctionArgs, ScalarUDF, ScalarUDFImpl, Signature, TypeSignature,
    Volatility,
};

pub(crate) use batch::{Batch, Row};
pub(crate) use output::{Outcome, Plain, retype};

use crate::recipe::{self, Stamp};
use crate::text::Zone;
use crate::types;
use crate::value::{Value, merged_units};

/// Starts the name of every function that this crate puts in a plan.
pub(crate) const PREFIX: &str = "spark.";

const MAX_NAMED_DEPTH: usize = 8;

type Body = dyn Fn(&Batch) -> Result<ArrayRef> + Send + Sync;

/// Two kernels are equal when their names and types are, and a plan's text shows no more than that.
/// So whatever else a closure depends on must be in the name or among the arguments.
#[derive(Clone)]
pub(crate) struct Kernel {
    pub name: String,
    pub takes: Vec<DataType>,
    pub returns: DataType,
    signature: Signature,
    fallible: bool,
    lenient: bool,
    /// The session's, once it is known not to be UTC.
    pub zone: Option<Zone>,
    pub stamp: Option<Stamp>,
    body: Arc<Body>,
    /// How many kernels are nested here, and a hash of the arguments that it was made for.
    depth: usize,
    origin: u64,
}

/// A call that lacks only its body.
pub(crate) struct Builder {
    name: String,
    args: Vec<Value>,
    volatility: Volatility,
    fallible: bool,
    lenient: bool,
    sees_nulls: bool,
}

/// Starts a call of a kernel. One whose name starts with `try_` gives NULL where it would fail.
pub(crate) fn kernel(name: &str, args: Vec<Value>) -> Builder {
    Builder {
        name: format!("{PREFIX}{name}"),
        args,
        volatility: Volatility::Immutable,
        fallible: true,
        lenient: name.starts_with("try_"),
        sees_nulls: false,
    }
}

impl Kernel {
    pub fn of(expr: &Expr) -> Option<&Kernel> {
        match expr {
            Expr::ScalarFunction(call) => call.func.inner().downcast_ref(),
            _ => None,
        }
    }

    /// Whether some row can make it fail.
    pub fn is_fallible(&self) -> bool {
        self.fallible
    }

    pub fn involves_timestamps(&self) -> bool {
        let zoned = |data_type: &DataType| matches!(data_type, DataType::Timestamp(_, Some(_)));
        (self.takes.iter().chain([&self.returns]))
            .any(|data_type| types::contains(data_type, zoned))
    }
}

/// The same value, of which DataFusion knows nothing but its type.
pub(crate) fn opaque(value: Value) -> Value {
    let returns = value.data_type.clone();
    kernel("opaque", vec![value])
        .infallible()
        .arrays(returns, |batch| batch.array(0))
}

pub(crate) fn session_zone(config: &ConfigOptions) -> Result<Zone> {
    (config.execution.time_zone.as_deref()).map_or(Ok(Zone::UTC), Zone::parse)
}

/// Tells each kernel in `expr` the zone. DataFusion does not always hand functions its settings.
pub(crate) fn in_zone(expr: Expr, zone: Zone) -> Result<Transformed<Expr>> {
    if zone == Zone::UTC {
        return Ok(Transformed::no(expr));
    }
    expr.transform_up(|mut part| {
        let unset = Kernel::of(&part)
            .filter(|kernel| kernel.zone.is_none())
            .cloned();
        let (Some(kernel), Expr::ScalarFunction(call)) = (unset, &mut part) else {
            return Ok(Transformed::no(part));
        };
        call.func = Arc::new(
            Kernel {
                zone: Some(zone),
                ..kernel
            }
            .into(),
        );
        Ok(Transformed::yes(part))
    })
}

impl Builder {
    pub fn infallible(self) -> Self {
        Self {
            fallible: false,
            ..self
        }
    }

    pub fn volatility(self, volatility: Volatility) -> Self {
        Self { volatility, ..self }
    }

    /// For a function with arguments that only its own code can judge: its name is no builtin's.
    pub fn foreign(mut self) -> Self {
        self.name.drain(..PREFIX.len());
        self
    }

    /// Calls the body for rows with NULL arguments too. Otherwise they give NULL.
    pub fn seeing_nulls(self) -> Self {
        Self {
            sees_nulls: true,
            ..self
        }
    }

    pub fn sees_nulls(&self) -> bool {
        self.sees_nulls
    }

    /// A body that works on whole arrays.
    pub fn arrays(
        self,
        returns: DataType,
        body: impl Fn(&Batch) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Value {
        self.finish(returns, Arc::new(body))
    }

    /// A body that works on a row at a time.
    pub fn rows<O: Outcome>(self, body: impl Fn(Row) -> O + Send + Sync + 'static) -> Value {
        self.rows_as(O::Plain::data_type(), body)
    }

    /// The same for a type that is stored as a plain number, such as a date or a decimal.
    pub fn rows_as<O: Outcome>(
        mut self,
        returns: DataType,
        body: impl Fn(Row) -> O + Send + Sync + 'static,
    ) -> Value {
        self.fallible &= O::FALLIBLE;
        let sees_nulls = self.sees_nulls;
        self.arrays(returns, move |batch| batch.map(sees_nulls, &body))
    }

    /// A body that writes each row's text into a buffer.
    pub fn text(self, body: impl Fn(Row, &mut String) + Send + Sync + 'static) -> Value {
        let sees_nulls = self.sees_nulls;
        (self.infallible()).arrays(types::STRING, move |batch| {
            batch.write(sees_nulls, |row, out| {
                body(row, out);
                Ok(())
            })
        })
    }

    fn finish(self, returns: DataType, body: Arc<Body>) -> Value {
        let units = merged_units(&self.args);
        let (args, takes): (Vec<_>, Vec<_>) = (self.args.into_iter())
            .map(|arg| (arg.expr, arg.data_type))
            .unzip();
        let arity = if args.is_empty() {
            TypeSignature::Nullary
        } else {
            TypeSignature::VariadicAny
        };
        let depth = 1 + args
            .iter()
            .filter_map(Kernel::of)
            .map(|inner| inner.depth)
            .max()
            .unwrap_or(0);
        let origin = if depth > MAX_NAMED_DEPTH {
            BuildHasherDefault::<DefaultHasher>::new().hash_one(&args)
        } else {
            0
        };
        let mut kernel = Kernel {
            depth,
            origin,
            name: self.name,
            takes,
            returns: returns.clone(),
            signature: Signature::new(arity, self.volatility),
            fallible: self.fallible && !self.lenient,
            lenient: self.lenient,
            zone: None,
            stamp: None,
            body,
        };
        recipe::stamp(&mut kernel, &args);
        Value::new(ScalarUDF::new_from_impl(kernel).call(args), returns).with_units(units)
    }
}

impl ScalarUDFImpl for Kernel {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    /// DataFusion names every part of an expression each time it asks for a type, which would take
    /// minutes for a long chain.
    fn schema_name(&self, args: &[Expr]) -> Result<String> {
        if self.depth > MAX_NAMED_DEPTH {
            return Ok(format!("{}(#{:x})", self.name, self.origin));
        }
        Ok(format!(
            "{}({})",
            self.name,
            itertools::join(args.iter().map(Expr::schema_name), ",")
        ))
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn invoke_with_args(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        if call.number_rows == 0 {
            return Ok(ColumnarValue::Array(arrow::array::new_empty_array(
                &self.returns,
            )));
        }
        let is_scalar = |arg: &ColumnarValue| matches!(arg, ColumnarValue::Scalar(_));
        let once =
            self.signature.volatility != Volatility::Volatile && call.args.iter().all(is_scalar);
        // The optimizer may have put an untyped NULL in an argument's place.
        let arrays = (call.args.iter().zip(&self.takes))
            .map(|(arg, data_type)| crate::cast::conform(&arg.to_array(1)?, data_type))
            .collect::<Result<Vec<_>>>()?;
        let batch = Batch {
            arrays: &arrays,
            rows: if once { 1 } else { call.number_rows },
            returns: &self.returns,
            lenient: self.lenient,
            zone: self
                .zone
                .map_or_else(|| session_zone(&call.config_options), Ok)?,
        };
        let result = match self.signature.volatility {
            Volatility::Volatile => (self.body)(&batch)?,
            _ => repeats::call(&*self.body, &batch)?,
        };
        if once {
            return ScalarValue::try_from_array(&result, 0).map(ColumnarValue::Scalar);
        }
        Ok(ColumnarValue::Array(result))
    }
}

impl std::fmt::Debug for Kernel {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(f, "{}: {}", self.name, self.returns)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name && self.takes == other.takes && self.returns == other.returns
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}
