//! A plan's functions as plain data, for another process of the same program.

mod replay;

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{FunctionRegistry, SessionState, SessionStateDefaults as Stock};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF, WindowFunctionDefinition, WindowUDF};
use serde::{Deserialize, Serialize};

use self::replay::Instructions;
use crate::accumulators::{MomentsFunction, NthPresent, Replay, Sum};
use crate::kernel::Kernel;
use crate::recipe::Recipe;
use crate::session::is_stock;
use crate::text::Zone;

#[derive(Debug, Serialize, Deserialize)]
pub struct PortableFunction(Function);

#[derive(Debug, Serialize, Deserialize)]
enum Function {
    Kernel {
        recipe: usize,
        place: usize,
        identity: Identity,
        zone: Option<String>,
    },
    Sum(DataType),
    Moments,
    Replay(Box<PortableFunction>),
    NthPresent(i64),
    Registered(String),
    Stock(String),
}

/// What a kernel that is made again must share with the original.
#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct Identity(String, Vec<DataType>, DataType, Option<u64>);

impl Identity {
    fn of(kernel: &Kernel) -> Self {
        Self(
            kernel.name.clone(),
            kernel.takes.clone(),
            kernel.returns.clone(),
            kernel.stamp.as_ref().map(|stamp| stamp.literals),
        )
    }
}

/// Travels with the functions that it has packed, and unpacks them.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Recipes {
    instructions: Vec<Instructions>,
    #[serde(skip)]
    packed: Vec<Arc<Recipe>>,
    #[serde(skip)]
    made: HashMap<usize, Vec<Kernel>>,
}

/// Gives the session of a time zone.
pub type SessionIn<'a> = &'a dyn Fn(&str) -> Result<Arc<SessionState>>;

fn unportable(name: &str) -> DataFusionError {
    exec_datafusion_err!(
        "the executors do not have the function `{name}`\nhint: declare it with #[udf], and not inside a dataset's function"
    )
}

fn named<F>(mut all: Vec<Arc<F>>, name: &str, name_of: fn(&F) -> &str) -> Result<Arc<F>> {
    all.retain(|function| name_of(function) == name);
    all.pop().ok_or_else(|| unportable(name))
}

impl Recipes {
    pub fn pack_scalar(
        &mut self,
        function: &ScalarUDF,
        session: &SessionState,
    ) -> Result<PortableFunction> {
        let name = function.name();
        let is_same = |other: Arc<ScalarUDF>| *other == *function;
        let stock = || named(Stock::default_scalar_functions(), name, ScalarUDF::name);
        Ok(PortableFunction(
            match function.inner().downcast_ref::<Kernel>() {
                Some(kernel) => {
                    let stamp = kernel.stamp.as_ref().ok_or_else(|| unportable(name))?;
                    Function::Kernel {
                        recipe: self.number_of(&stamp.recipe)?,
                        place: stamp.place,
                        identity: Identity::of(kernel),
                        zone: kernel.zone.map(|zone| zone.to_string()),
                    }
                }
                None if session.udf(name).is_ok_and(is_same) => {
                    Function::Registered(name.to_owned())
                }
                None if stock().is_ok_and(is_same) => Function::Stock(name.to_owned()),
                None => return Err(unportable(name)),
            },
        ))
    }

    fn number_of(&mut self, recipe: &Arc<Recipe>) -> Result<usize> {
        if let Some(number) = self
            .packed
            .iter()
            .position(|known| Arc::ptr_eq(known, recipe))
        {
            return Ok(number);
        }
        self.instructions.push(Instructions::of(recipe)?);
        self.packed.push(recipe.clone());
        Ok(self.packed.len() - 1)
    }

    pub fn unpack_scalar(
        &mut self,
        function: PortableFunction,
        session: &SessionState,
        session_in: SessionIn,
    ) -> Result<Arc<ScalarUDF>> {
        match function.0 {
            Function::Kernel {
                recipe,
                place,
                identity,
                zone,
            } => {
                if !self.made.contains_key(&recipe) {
                    self.made
                        .insert(recipe, self.instructions[recipe].follow(session_in)?);
                }
                let mut namesakes = self.made[&recipe]
                    .iter()
                    .filter(|kernel| kernel.name == identity.0);
                let found = namesakes
                    .nth(place)
                    .filter(|kernel| Identity::of(kernel) == identity);
                let mut kernel = found.ok_or_else(|| unportable(&identity.0))?.clone();
                kernel.zone = zone.as_deref().map(Zone::parse).transpose()?;
                Ok(Arc::new(kernel.into()))
            }
            Function::Registered(name) => session.udf(&name),
            Function::Stock(name) => {
                named(Stock::default_scalar_functions(), &name, ScalarUDF::name)
            }
            other => Err(unportable(&format!("{other:?}"))),
        }
    }
}

impl PortableFunction {
    pub fn of_aggregate(function: &AggregateUDF, session: &SessionState) -> Result<Self> {
        let (inner, name) = (function.inner(), function.name());
        Ok(Self(match inner.downcast_ref::<Sum>() {
            Some(sum) => Function::Sum(sum.returns.clone()),
            None if inner.is::<MomentsFunction>() => Function::Moments,
            None if let Some(replay) = inner.downcast_ref::<Replay>() => {
                Function::Replay(Self::of_aggregate(&replay.inner, session)?.into())
            }
            // One that was told of its input's order does as well without.
            None if is_stock(inner.as_ref()) => Function::Stock(name.to_owned()),
            None if session.udaf(name).is_ok_and(|known| *known == *function) => {
                Function::Registered(name.to_owned())
            }
            None => return Err(unportable(name)),
        }))
    }

    pub fn into_aggregate(self, session: &SessionState) -> Result<Arc<AggregateUDF>> {
        match self.0 {
            Function::Sum(returns) => Ok(Sum::of(returns)),
            Function::Moments => Ok(MomentsFunction::udaf()),
            Function::Replay(inner) => Ok(Replay::of(inner.into_aggregate(session)?)),
            Function::Registered(name) => session.udaf(&name),
            Function::Stock(name) => named(
                Stock::default_aggregate_functions(),
                &name,
                AggregateUDF::name,
            ),
            other => Err(unportable(&format!("{other:?}"))),
        }
    }

    pub fn of_window(function: &WindowUDF, session: &SessionState) -> Result<Self> {
        let (inner, name) = (function.inner(), function.name());
        Ok(Self(match inner.downcast_ref::<NthPresent>() {
            Some(nth) => Function::NthPresent(nth.place),
            None if is_stock(inner.as_ref()) => Function::Stock(name.to_owned()),
            None if session.udwf(name).is_ok_and(|known| *known == *function) => {
                Function::Registered(name.to_owned())
            }
            None => return Err(unportable(name)),
        }))
    }

    pub fn into_window(self, session: &SessionState) -> Result<WindowFunctionDefinition> {
        match self.0 {
            Function::NthPresent(place) => Ok(NthPresent::at(place)),
            Function::Registered(name) => Ok(session.udwf(&name)?.into()),
            Function::Stock(name) => {
                Ok(named(Stock::default_window_functions(), &name, WindowUDF::name)?.into())
            }
            other => Err(unportable(&format!("{other:?}"))),
        }
    }
}
