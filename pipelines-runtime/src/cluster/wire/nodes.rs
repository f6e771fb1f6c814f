//! The plan nodes that DataFusion cannot encode.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::common::{Result, exec_err};
use datafusion::physical_plan::recursive_query::RecursiveQueryExec;
use datafusion::physical_plan::work_table::WorkTableExec;
use datafusion_proto::physical_plan::from_proto::parse_record_batches;
use datafusion_proto::physical_plan::to_proto::serialize_record_batches;
use pipelines_files::{FileScanExec, ScanPlan};
use pipelines_lakehouse::{Reading, ScanParts, TableScanExec};
use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;

use super::Wire;
use super::keyed::PackedKeyed;
use crate::cluster::Plan;
use crate::cluster::inlet::Inlet;
use crate::plans::BucketedExec;
use crate::sources::{PartsExec, Shares};

#[derive(Serialize, Deserialize)]
pub(super) enum Node {
    Shuffle(usize, SchemaRef),
    Files(ScanPlan, SchemaRef),
    Table {
        reading: Box<Reading>,
        filter: Option<(ByteBuf, SchemaRef)>,
        keys: Option<ByteBuf>,
    },
    Parts(Shares),
    Keyed(PackedKeyed),
    Recursion {
        name: String,
        schema: SchemaRef,
        is_distinct: bool,
    },
    WorkTable(String, SchemaRef),
}

impl Node {
    pub fn of(node: &Plan, wire: &Wire) -> Result<Self> {
        if let Some((place, _)) = node
            .downcast_ref::<Inlet>()
            .and_then(|inlet| inlet.shuffle.as_ref())
        {
            return Ok(Self::Shuffle(*place, node.schema()));
        }
        if let Some(scan) = node.downcast_ref::<FileScanExec>() {
            return Ok(Self::Files(
                scan.plan().clone(),
                scan.table_schema().clone(),
            ));
        }
        if let Some(scan) = node.downcast_ref::<TableScanExec>() {
            let ScanParts {
                reading,
                filter,
                keys,
            } = scan.to_parts();
            let filter = filter.map(|(filter, columns)| {
                Result::<_>::Ok((wire.pack_expression(&filter)?, columns))
            });
            return Ok(Self::Table {
                reading: reading.into(),
                filter: filter.transpose()?,
                keys: keys
                    .map(|keys| serialize_record_batches(&[keys]))
                    .transpose()?
                    .map(ByteBuf::from),
            });
        }
        if let Some(scan) = node.downcast_ref::<PartsExec>() {
            return Ok(Self::Parts(scan.shares.clone()));
        }
        if let Some((work, keys)) = node.downcast_ref().and_then(BucketedExec::described) {
            return Ok(Self::Keyed(PackedKeyed::of(
                work,
                keys,
                node.schema(),
                wire,
            )?));
        }
        if let Some(query) = node.downcast_ref::<RecursiveQueryExec>() {
            return Ok(Self::Recursion {
                name: query.name().to_owned(),
                schema: node.schema(),
                is_distinct: query.is_distinct(),
            });
        }
        match node.downcast_ref::<WorkTableExec>() {
            Some(table) => Ok(Self::WorkTable(table.name().to_owned(), table.schema())),
            None => exec_err!(
                "{} cannot run on a cluster\nhint: have the function read tables, files or topics, or run without --remote",
                node.name()
            ),
        }
    }

    pub fn into_plan(self, inputs: &[Plan], wire: &Wire) -> Result<Plan> {
        let arrival = wire.arrival()?;
        Ok(match self {
            Self::Shuffle(place, schema) => Inlet::of_shuffle(
                place,
                arrival.shuffles[place].clone(),
                schema,
                Some(arrival.ballistas_context.clone()),
            ),
            Self::Files(plan, schema) => Arc::new(FileScanExec::try_new(plan, schema)?),
            Self::Table {
                reading,
                filter,
                keys,
            } => {
                let filter = filter.map(|(filter, columns)| {
                    Result::<_>::Ok((wire.unpack_expression(&filter, &columns)?, columns))
                });
                Arc::new(TableScanExec::from_parts(ScanParts {
                    reading: *reading,
                    filter: filter.transpose()?,
                    keys: keys
                        .map(|keys| parse_record_batches(&keys))
                        .transpose()?
                        .and_then(|mut keys| keys.pop()),
                })?)
            }
            Self::Parts(shares) => {
                Arc::new(PartsExec::new(shares, 0, arrival.here.brokers.clone()))
            }
            Self::Keyed(keyed) => keyed.over(inputs[0].clone(), wire)?,
            Self::Recursion {
                name,
                schema,
                is_distinct,
            } => Arc::new(RecursiveQueryExec::try_new(
                name,
                schema,
                inputs[0].clone(),
                inputs[1].clone(),
                is_distinct,
            )?),
            Self::WorkTable(name, schema) => Arc::new(WorkTableExec::new(name, schema, None)?),
        })
    }
}
