//! The work that needs all the rows of a key together, described so that it can be set up elsewhere.

use std::sync::Arc;

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_plan::ExecutionPlan;

use super::buckets::{BucketedExec, Keys, Work};
use super::first_per_key::PickFirst;
use super::per_key::{ApplyRule, Grouping};
use super::window::{EvaluateWindows, WindowCall};
use crate::error::Result;

pub(crate) enum Keyed {
    First(usize, Vec<PhysicalSortExpr>),
    Rule(Grouping),
    Windows(Vec<WindowCall>),
}

impl Keyed {
    /// With a partition for each of `input`'s.
    pub fn over(
        self,
        input: Arc<dyn ExecutionPlan>,
        keys: Keys,
        output: SchemaRef,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let work: Arc<dyn Work> = match self {
            Self::First(count, order) => Arc::new(PickFirst {
                count,
                keys: keys.clone(),
                order,
                keys_alone: None,
            }),
            Self::Rule(grouping) => Arc::new(ApplyRule(grouping, output.clone())),
            Self::Windows(calls) => {
                Arc::new(EvaluateWindows::new(calls, &output, &input.schema())?)
            }
        };
        let partitions = input.properties().partitioning.partition_count();
        Ok(BucketedExec::plan(
            work,
            vec![(input, keys)],
            output,
            partitions,
        ))
    }
}
