//! Picks the winners of each bucket. Given the keys alone beforehand, it passes on each row whose key
//! occurs once, and holds only the others.

use std::sync::Arc;

use arrow::array::RecordBatch;
use datafusion::execution::TaskContext;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::ExecutionPlan;
use futures::FutureExt;
use futures::future::BoxFuture;

use super::repeated::RepeatedKeys;
use crate::error::Result;
use crate::plans::Keyed;
use crate::plans::RowComparer;
use crate::plans::arrange::Arranged;
use crate::plans::buckets::{Batches, Bucket, Keys, Sieve, Work, one_batch};

#[derive(Debug)]
pub(in crate::plans) struct PickFirst {
    pub count: usize,
    pub keys: Keys,
    /// Ends with what settles ties.
    pub order: Vec<PhysicalSortExpr>,
    /// With about how many rows it has.
    pub keys_alone: Option<(Arc<dyn ExecutionPlan>, usize)>,
}

impl Work for PickFirst {
    fn name(&self) -> &str {
        "FirstPerKey"
    }

    fn run(&self, mut buckets: Vec<Bucket>, _: &Arc<TaskContext>) -> Result<Batches> {
        self.thin(buckets.remove(0).into_batch()?).map(one_batch)
    }

    fn described(&self) -> Option<Keyed> {
        Some(Keyed::First(self.count, self.order.clone()))
    }

    fn thins(&self) -> bool {
        true
    }

    fn thin(&self, rows: RecordBatch) -> Result<RecordBatch> {
        let order = self
            .order
            .iter()
            .map(|sort| sort.evaluate_to_sort_column(&rows));
        let order = RowComparer::sorting(order.collect::<Result<Vec<_>, _>>()?)?;
        let keys = evaluate_expressions_to_arrays(&self.keys, &rows)?;
        Ok(Arranged::first(self.count, &rows, &keys, &order)?.rows)
    }

    fn sieve(&self, context: &Arc<TaskContext>) -> BoxFuture<'static, Result<Option<Sieve>>> {
        let (keys, keys_alone, context) =
            (self.keys.clone(), self.keys_alone.clone(), context.clone());
        async move {
            let Some((keys_alone, rows)) = keys_alone else {
                return Ok(None);
            };
            let repeated = RepeatedKeys::among(keys_alone, rows, context).await?;
            let may_repeat = move |batch: &RecordBatch| {
                repeated.may_repeat(&evaluate_expressions_to_arrays(&keys, batch)?)
            };
            Ok(Some(Arc::new(may_repeat) as Sieve))
        }
        .boxed()
    }
}
