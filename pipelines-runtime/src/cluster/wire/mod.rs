//! A fragment's plan as bytes: DataFusion's own encoding, with this crate's nodes and functions.

mod keyed;
mod nodes;

use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use arrow::datatypes::{DataType, Schema};
use datafusion::common::{Result, exec_datafusion_err, internal_datafusion_err, internal_err};
use datafusion::error::DataFusionError;
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{AggregateUDF, ScalarUDF};
use datafusion::physical_expr::PhysicalExpr;
use datafusion_proto::bytes::{
    physical_plan_from_bytes_with_extension_codec, physical_plan_to_bytes_with_extension_codec,
};
use datafusion_proto::physical_plan::PhysicalExtensionCodec;
use datafusion_proto::physical_plan::from_proto::parse_physical_expr;
use datafusion_proto::physical_plan::to_proto::serialize_physical_expr;
use pipelines_spark_sql::{PortableFunction, Recipes};
use prost::Message;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use self::nodes::Node;
use super::Plan;
use super::task::Task;
use crate::execute::Workers;
use crate::plans::{Conform, ContentHash};

pub(super) fn pack(value: &impl Serialize) -> Result<Vec<u8>> {
    rmp_serde::to_vec_named(value)
        .map_err(|error| exec_datafusion_err!("cannot send a plan: {error}"))
}

/// This may open the warehouse, so the error can be of the executor's own settings.
pub(super) fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    rmp_serde::from_slice(bytes).map_err(|error| exec_datafusion_err!("on an executor: {error}"))
}

fn decode<T: Message + Default>(bytes: &[u8]) -> Result<T> {
    T::decode(bytes).map_err(|error| internal_datafusion_err!("a plan is damaged: {error}"))
}

pub(super) struct Wire {
    session: SessionState,
    context: Arc<TaskContext>,
    recipes: Mutex<Recipes>,
    arrival: Option<Arrival>,
    /// Why a node cannot be packed. DataFusion would bury that in a dump of the plan.
    refusal: Mutex<Option<DataFusionError>>,
}

/// What a plan is joined to on an executor.
struct Arrival {
    here: Workers,
    shuffles: Vec<Plan>,
    ballistas_context: Arc<TaskContext>,
}

#[derive(Serialize, Deserialize)]
enum Scalar {
    Conform(DataType),
    ContentHash(Vec<String>),
    Other(PortableFunction),
}

impl Wire {
    pub fn packing(session: &SessionState) -> Self {
        Self {
            session: session.clone(),
            context: session.task_ctx(),
            recipes: Mutex::default(),
            arrival: None,
            refusal: Mutex::default(),
        }
    }

    pub fn unpacking(session: &SessionState, recipes: Recipes, here: Workers, task: &Task) -> Self {
        let (shuffles, ballistas_context) = (task.inputs.clone(), task.context.clone());
        Self {
            recipes: recipes.into(),
            arrival: Some(Arrival {
                here,
                shuffles,
                ballistas_context,
            }),
            ..Self::packing(session)
        }
    }

    pub fn pack_plan(&self, plan: Plan) -> Result<ByteBuf> {
        let packed = physical_plan_to_bytes_with_extension_codec(plan, self);
        let packed = packed.map_err(|error| {
            self.refusal
                .lock()
                .ok()
                .and_then(|mut own| own.take())
                .unwrap_or(error)
        });
        Ok(Vec::from(packed?).into())
    }

    pub fn unpack_plan(&self, bytes: &[u8]) -> Result<Plan> {
        physical_plan_from_bytes_with_extension_codec(bytes, &self.context, self)
    }

    pub fn into_recipes(self) -> Recipes {
        std::mem::take(&mut self.recipes())
    }

    fn recipes(&self) -> MutexGuard<'_, Recipes> {
        self.recipes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn arrival(&self) -> Result<&Arrival> {
        (self.arrival.as_ref()).map_or_else(|| internal_err!("only an executor unpacks a plan"), Ok)
    }

    fn pack_expression(&self, expression: &Arc<dyn PhysicalExpr>) -> Result<ByteBuf> {
        Ok(serialize_physical_expr(expression, self)?
            .encode_to_vec()
            .into())
    }

    fn unpack_expression(&self, bytes: &[u8], columns: &Schema) -> Result<Arc<dyn PhysicalExpr>> {
        parse_physical_expr(&decode(bytes)?, &self.context, columns, self)
    }
}

impl fmt::Debug for Wire {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("Wire")
    }
}

impl PhysicalExtensionCodec for Wire {
    fn try_encode(&self, node: Plan, bytes: &mut Vec<u8>) -> Result<()> {
        let packed = Node::of(&node, self).and_then(|node| pack(&node));
        packed.map(|packed| bytes.extend(packed)).map_err(|error| {
            *self.refusal.lock().unwrap_or_else(PoisonError::into_inner) = Some(error);
            internal_datafusion_err!("a node was refused")
        })
    }

    fn try_decode(&self, bytes: &[u8], inputs: &[Plan], _: &TaskContext) -> Result<Plan> {
        unpack::<Node>(bytes)?.into_plan(inputs, self)
    }

    fn try_encode_udf(&self, function: &ScalarUDF, bytes: &mut Vec<u8>) -> Result<()> {
        let inner = function.inner();
        let scalar = match (
            inner.downcast_ref::<Conform>(),
            inner.downcast_ref::<ContentHash>(),
        ) {
            (Some(conform), _) => Scalar::Conform(conform.to.clone()),
            (_, Some(hash)) => Scalar::ContentHash(hash.names.clone()),
            _ => Scalar::Other(self.recipes().pack_scalar(function, &self.session)?),
        };
        pack(&scalar).map(|packed| bytes.extend(packed))
    }

    fn try_decode_udf(&self, _: &str, bytes: &[u8]) -> Result<Arc<ScalarUDF>> {
        let session_in = |zone: &str| Ok(self.arrival()?.here.sessions.in_zone(zone)?);
        match unpack(bytes)? {
            Scalar::Conform(to) => Ok(Conform::function(to).into()),
            Scalar::ContentHash(names) => Ok(ContentHash::function(names).into()),
            Scalar::Other(function) => {
                self.recipes()
                    .unpack_scalar(function, &self.session, &session_in)
            }
        }
    }

    fn try_encode_udaf(&self, function: &AggregateUDF, bytes: &mut Vec<u8>) -> Result<()> {
        pack(&PortableFunction::of_aggregate(function, &self.session)?)
            .map(|packed| bytes.extend(packed))
    }

    fn try_decode_udaf(&self, _: &str, bytes: &[u8]) -> Result<Arc<AggregateUDF>> {
        unpack::<PortableFunction>(bytes)?.into_aggregate(&self.session)
    }
}
