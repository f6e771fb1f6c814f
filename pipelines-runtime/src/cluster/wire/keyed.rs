//! Work that needs each key's rows together.

use std::sync::Arc;

use arrow::compute::SortOptions;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::common::{Result, internal_datafusion_err};
use datafusion::logical_expr::WindowFunctionDefinition::{AggregateUDF, WindowUDF};
use datafusion::physical_expr::{PhysicalExpr, PhysicalSortExpr};
use datafusion_proto::protobuf::WindowFrame;
use pipelines_spark_sql::PortableFunction;
use prost::Message;
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::{Wire, decode};
use crate::cluster::Plan;
use crate::plans::per_key::Grouping;
use crate::plans::{Keyed, WindowCall};

type Expression = Arc<dyn PhysicalExpr>;
/// Each key, whether it descends, and whether its NULLs come first.
type Order = Vec<(ByteBuf, bool, bool)>;

#[derive(Serialize, Deserialize)]
pub(super) struct PackedKeyed {
    work: Work,
    keys: Vec<ByteBuf>,
    output: SchemaRef,
}

#[derive(Serialize, Deserialize)]
enum Work {
    First(usize, Order),
    Rule(Grouping),
    Windows(Vec<Call>),
}

#[derive(Serialize, Deserialize)]
struct Call {
    function: PortableFunction,
    is_aggregate: bool,
    name: String,
    args: Vec<ByteBuf>,
    partition_by: Vec<ByteBuf>,
    order_by: Order,
    frame: ByteBuf,
    filter: Vec<ByteBuf>,
    ignores_nulls: bool,
    is_distinct: bool,
}

impl PackedKeyed {
    pub fn of(work: Keyed, keys: &[Expression], output: SchemaRef, wire: &Wire) -> Result<Self> {
        let work = match work {
            Keyed::First(count, order) => Work::First(count, wire.pack_order(&order)?),
            Keyed::Rule(grouping) => Work::Rule(grouping),
            Keyed::Windows(calls) => Work::Windows(
                calls
                    .into_iter()
                    .map(|call| Call::of(call, wire))
                    .collect::<Result<_>>()?,
            ),
        };
        Ok(Self {
            work,
            keys: wire.pack_all(keys)?,
            output,
        })
    }

    pub fn over(self, input: Plan, wire: &Wire) -> Result<Plan> {
        let work = match self.work {
            Work::First(count, order) => {
                Keyed::First(count, wire.unpack_order(&order, &input.schema())?)
            }
            Work::Rule(grouping) => Keyed::Rule(grouping),
            Work::Windows(calls) => {
                let calls = calls
                    .into_iter()
                    .map(|call| call.unpack(&self.output, wire));
                Keyed::Windows(calls.collect::<Result<_>>()?)
            }
        };
        let keys = wire.unpack_all(&self.keys, &input.schema())?;
        Ok(work.over(input, keys, self.output)?)
    }
}

impl Call {
    fn of(call: WindowCall, wire: &Wire) -> Result<Self> {
        let frame = WindowFrame::try_from(&call.frame)
            .map_err(|error| internal_datafusion_err!("{error}"))?;
        Ok(Self {
            function: match &call.function {
                AggregateUDF(function) => PortableFunction::of_aggregate(function, &wire.session)?,
                WindowUDF(function) => PortableFunction::of_window(function, &wire.session)?,
            },
            is_aggregate: matches!(call.function, AggregateUDF(_)),
            args: wire.pack_all(&call.args)?,
            partition_by: wire.pack_all(&call.partition_by)?,
            order_by: wire.pack_order(&call.order_by)?,
            frame: frame.encode_to_vec().into(),
            filter: wire.pack_all(call.filter.as_slice())?,
            name: call.name,
            ignores_nulls: call.ignores_nulls,
            is_distinct: call.is_distinct,
        })
    }

    fn unpack(self, columns: &Schema, wire: &Wire) -> Result<WindowCall> {
        Ok(WindowCall {
            function: match self.is_aggregate {
                true => self.function.into_aggregate(&wire.session)?.into(),
                false => self.function.into_window(&wire.session)?,
            },
            name: self.name,
            args: wire.unpack_all(&self.args, columns)?,
            partition_by: wire.unpack_all(&self.partition_by, columns)?,
            order_by: wire.unpack_order(&self.order_by, columns)?,
            frame: decode::<WindowFrame>(&self.frame)?
                .try_into()
                .map_err(|error| internal_datafusion_err!("{error}"))?,
            filter: wire.unpack_all(&self.filter, columns)?.pop(),
            ignores_nulls: self.ignores_nulls,
            is_distinct: self.is_distinct,
        })
    }
}

impl Wire {
    fn pack_all(&self, values: &[Expression]) -> Result<Vec<ByteBuf>> {
        values
            .iter()
            .map(|value| self.pack_expression(value))
            .collect()
    }

    fn unpack_all(&self, values: &[ByteBuf], columns: &Schema) -> Result<Vec<Expression>> {
        values
            .iter()
            .map(|value| self.unpack_expression(value, columns))
            .collect()
    }

    fn pack_order(&self, order: &[PhysicalSortExpr]) -> Result<Order> {
        let pack = |key: &PhysicalSortExpr| {
            Ok((
                self.pack_expression(&key.expr)?,
                key.options.descending,
                key.options.nulls_first,
            ))
        };
        order.iter().map(pack).collect()
    }

    fn unpack_order(&self, order: &Order, columns: &Schema) -> Result<Vec<PhysicalSortExpr>> {
        let unpack = |(key, descends, nulls_first): &(ByteBuf, bool, bool)| {
            Ok(PhysicalSortExpr::new(
                self.unpack_expression(key, columns)?,
                SortOptions::new(*descends, *nulls_first),
            ))
        };
        order.iter().map(unpack).collect()
    }
}
