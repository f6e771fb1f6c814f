//! Brings each table partition's rows together before they are written, so that it gets few files
//! however many partitions there are.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{AsArray, BooleanArray, RecordBatch, UInt64Array};
use arrow::datatypes::{DataType, Schema, UInt64Type};
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::execution::{SessionState, TaskContext};
use datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use datafusion::physical_expr::{
    LexOrdering, PhysicalExpr, PhysicalSortExpr, ScalarFunctionExpr, expressions,
};
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use pipelines_lakehouse::Partitioner;
use pipelines_lakehouse::schema::find;

use super::RowComparer;
use super::arrange::Arranged;
use super::buckets::{Batches, Bucket, BucketedExec, Sieve, Work, one_batch};
use super::sort::sorted;
use crate::error::Result;
use crate::memory::task_share;

/// Up to this many partitions can each have a file open while the rows stream by.
const STREAMED_PARTITIONS: usize = 16;

/// `rows` as a writer should get them: by partition, and in each task in the order of `sort_by`.
pub(crate) fn for_writing(
    rows: Arc<dyn ExecutionPlan>,
    partitioner: Option<Partitioner>,
    sort_by: &[String],
    session: &SessionState,
) -> Result<Arc<dyn ExecutionPlan>> {
    let schema = rows.schema();
    let partition = match partitioner {
        Some(partitioner) => partition_hash(partitioner, &schema, session)?,
        None => None,
    };
    if let (Some(partition), []) = (&partition, sort_by) {
        let work = Arc::new(GatherPartitions(partition.clone()));
        let input = (rows, vec![partition.clone()]);
        return Ok(BucketedExec::plan(
            work,
            vec![input],
            schema,
            session.config().target_partitions(),
        ));
    }
    let columns = sort_by
        .iter()
        .map(|column| expressions::col(column, &schema));
    let keys = partition.map(Ok).into_iter().chain(columns);
    let order = keys.map(|key| key.map(PhysicalSortExpr::new_default));
    Ok(
        match LexOrdering::new(order.collect::<Result<Vec<_>, _>>()?) {
            Some(order) => sorted(rows, order)?,
            None => rows,
        },
    )
}

/// `None` if the rows have no column that a partition comes from.
fn partition_hash(
    partitioner: Partitioner,
    schema: &Schema,
    session: &SessionState,
) -> Result<Option<Arc<dyn PhysicalExpr>>> {
    let places = partitioner
        .source_names()
        .filter_map(|name| Some(find(schema.fields(), name)?.0));
    let sources = Arc::new(schema.project(&Vec::from_iter(places))?);
    let arguments: Vec<_> = (sources.fields().iter())
        .map(|field| expressions::col(field.name(), schema))
        .collect::<Result<_, _>>()?;
    if arguments.is_empty() {
        return Ok(None);
    }
    let types = sources
        .fields()
        .iter()
        .map(|field| field.data_type().clone())
        .collect();
    let hash = move |columns: &[ColumnarValue]| {
        let rows =
            RecordBatch::try_new(sources.clone(), ColumnarValue::values_to_arrays(columns)?)?;
        // A row that has no partition may yet be dropped. If not, the writer reports it.
        let hashes = match partitioner.values(&rows) {
            Ok(values) => with_hashes(&values, &RandomState::default(), |hashes| {
                Ok(hashes.to_vec())
            })?,
            Err(_) => vec![0; rows.num_rows()],
        };
        Ok(ColumnarValue::Array(Arc::new(UInt64Array::from(hashes))))
    };
    let function = create_udf(
        "partition_hash",
        types,
        DataType::UInt64,
        Volatility::Immutable,
        Arc::new(hash),
    );
    let call = ScalarFunctionExpr::try_new(
        function.into(),
        arguments,
        schema,
        session.config_options().clone(),
    )?;
    Ok(Some(Arc::new(call)))
}

#[derive(Debug)]
struct GatherPartitions(Arc<dyn PhysicalExpr>);

impl Work for GatherPartitions {
    fn name(&self) -> &str {
        "Partitions"
    }

    fn run(&self, mut buckets: Vec<Bucket>, context: &Arc<TaskContext>) -> Result<Batches> {
        let bucket = buckets.remove(0);
        if bucket.bytes > task_share(context) {
            return Ok(bucket.into_stream());
        }
        let rows = bucket.into_batch()?;
        let partitions = self.0.evaluate(&rows)?.into_array(rows.num_rows())?;
        Ok(one_batch(
            Arranged::new(&rows, &[partitions], &RowComparer::within([])?)?.rows,
        ))
    }

    fn sieve(&self, _: &Arc<TaskContext>) -> BoxFuture<'static, Result<Option<Sieve>>> {
        let partition = self.0.clone();
        let is_scattered = move |batch: &RecordBatch| {
            let hashes = partition.evaluate(batch)?.into_array(batch.num_rows())?;
            let hashes = hashes.as_primitive::<UInt64Type>();
            let mut counts = HashMap::<_, usize, RandomState>::default();
            for run in hashes.values().chunk_by(u64::eq) {
                *counts.entry(run[0]).or_default() += run.len();
            }
            let is_rare = |hash| {
                counts.len() > STREAMED_PARTITIONS
                    && counts[&hash] * STREAMED_PARTITIONS < hashes.len()
            };
            Ok(BooleanArray::from_unary(hashes, is_rare))
        };
        ready(Ok(Some(Arc::new(is_scattered) as Sieve))).boxed()
    }
}
