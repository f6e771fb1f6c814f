//! The plan nodes and functions that flows are built from, beside DataFusion's own.

pub mod aggregate;
mod arrange;
mod buckets;
mod conform;
mod content_hash;
mod first_per_key;
mod join;
mod keyed;
mod partitions;
pub mod per_key;
mod planner;
mod sort;
mod window;

use std::sync::Arc;

pub(crate) use arrange::RowComparer;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, Fields, Schema};
pub(crate) use buckets::{BucketedExec, bytes_in, compact, trimmed};
pub(crate) use conform::{CONFORM, Conform, conform, stored_as};
pub(crate) use content_hash::{ContentHash, content_hash};
use datafusion::catalog::TableProvider;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::datasource::{MemTable, provider_as_source};
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, Projection, Union, lit};
use datafusion::sql::TableReference;
pub(crate) use first_per_key::FirstPerKey;
pub(crate) use keyed::Keyed;
pub(crate) use partitions::for_writing;
pub(crate) use planner::{for_cluster, for_one_task, with_own_operators};
pub(crate) use window::{WindowCall, Windowed};

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::EquivalenceProperties;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType};
use datafusion::physical_plan::{Partitioning, PlanProperties};

use crate::error::Result;

pub(crate) fn scan_of(name: &str, provider: Arc<dyn TableProvider>) -> Result<LogicalPlan> {
    Ok(LogicalPlanBuilder::scan(
        TableReference::bare(name),
        provider_as_source(provider),
        None,
    )?
    .build()?)
}

pub(crate) fn columns_of(plan: &LogicalPlan) -> Vec<Expr> {
    plan.schema()
        .columns()
        .into_iter()
        .map(Expr::Column)
        .collect()
}

pub(crate) fn project(
    plan: LogicalPlan,
    columns: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    Ok(LogicalPlan::Projection(Projection::try_new(
        columns.into_iter().collect(),
        plan.into(),
    )?))
}

/// `plan` with more columns after its own.
pub(crate) fn extend(
    plan: LogicalPlan,
    more: impl IntoIterator<Item = Expr>,
) -> Result<LogicalPlan> {
    let columns = columns_of(&plan).into_iter().chain(more);
    project(plan, columns)
}

/// `None` keeps every row.
pub(crate) fn filter(plan: LogicalPlan, condition: impl Into<Option<Expr>>) -> Result<LogicalPlan> {
    Ok(match condition.into() {
        Some(condition) => LogicalPlanBuilder::new(plan).filter(condition)?.build()?,
        None => plan,
    })
}

/// The first columns of `plan`, under the names and qualifiers of `schema` and of its types.
pub(crate) fn shaped_as(plan: LogicalPlan, schema: &DFSchema) -> Result<LogicalPlan> {
    let types: Vec<_> = plan
        .schema()
        .fields()
        .iter()
        .map(|field| field.data_type().clone())
        .collect();
    let columns = columns_of(&plan)
        .into_iter()
        .zip(types)
        .zip(schema.iter())
        .map(|((column, from), (qualifier, field))| {
            let value = if from == *field.data_type() {
                column
            } else {
                conform(column, field.data_type())
            };
            value.alias_qualified(qualifier.cloned(), field.name())
        });
    project(plan, Vec::from_iter(columns))
}

/// The plans have the same columns.
pub(crate) fn union_all(mut plans: Vec<LogicalPlan>) -> Result<LogicalPlan> {
    if plans.len() == 1 {
        return Ok(plans.remove(0));
    }
    let schema = plans[0].schema().clone();
    // A union's columns have no qualifiers, so names alone must tell them apart.
    let numbered = DFSchema::try_from(numbered(schema.fields()))?;
    let inputs = plans
        .into_iter()
        .map(|plan| shaped_as(plan, &numbered).map(Arc::new))
        .collect::<Result<_>>()?;
    shaped_as(
        LogicalPlan::Union(Union::try_new_with_loose_types(inputs)?),
        &schema,
    )
}

pub(crate) fn numbered(fields: &Fields) -> Schema {
    let numbered = fields
        .iter()
        .enumerate()
        .map(|(index, field)| Field::new(format!("c{index}"), field.data_type().clone(), true));
    Schema::new(Vec::from_iter(numbered))
}

/// Of a node that promises nothing of its rows' order or of which partition has them.
pub(crate) fn plain_properties(schema: SchemaRef, partitions: usize) -> Arc<PlanProperties> {
    Arc::new(PlanProperties::new(
        EquivalenceProperties::new(schema),
        Partitioning::UnknownPartitioning(partitions),
        EmissionType::Incremental,
        Boundedness::Bounded,
    ))
}

pub(crate) fn null_of(data_type: &DataType) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(data_type)?))
}

/// A scan of rows that are in memory, which stands in for the plan of this `schema` that gave them.
pub(crate) fn in_memory(batches: &[RecordBatch], schema: &DFSchema) -> Result<LogicalPlan> {
    in_partitions(
        batches,
        schema,
        datafusion::common::utils::get_available_parallelism(),
    )
}

/// As [`in_memory`], for rows whose order counts.
pub(crate) fn in_order(batches: &[RecordBatch], schema: &DFSchema) -> Result<LogicalPlan> {
    let whole = batches
        .first()
        .map(|first| arrow::compute::concat_batches(first.schema_ref(), batches));
    in_partitions(whole.transpose()?.as_slice(), schema, 1)
}

fn in_partitions(batches: &[RecordBatch], schema: &DFSchema, most: usize) -> Result<LogicalPlan> {
    let types = batches
        .first()
        .map_or(schema.fields(), |batch| batch.schema_ref().fields());
    let numbered = Arc::new(numbered(types));
    let mut partitions = vec![Vec::new(); batches.len().clamp(1, most)];
    let share = batches.len().div_ceil(partitions.len());
    for (index, batch) in batches.iter().enumerate() {
        let options =
            arrow::array::RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        partitions[index / share].push(RecordBatch::try_new_with_options(
            numbered.clone(),
            batch.columns().to_vec(),
            &options,
        )?);
    }
    shaped_as(
        scan_of("memory", Arc::new(MemTable::try_new(numbered, partitions)?))?,
        schema,
    )
}
