//! Lets any aggregate work over a frame whose start moves, by aggregating each frame afresh.
//!
//! Spark does the same. Taking values back out of a running result would let rounding errors build up.

use std::sync::Arc;

use arrow::array::ArrayRef;
use arrow::datatypes::{DataType, FieldRef, Schema};
use datafusion::common::{Result, ScalarValue, internal_err};
use datafusion::logical_expr::function::AccumulatorArgs;
use datafusion::logical_expr::{Accumulator, AggregateUDF, AggregateUDFImpl, Signature};
use datafusion::physical_expr::PhysicalExpr;

use crate::kernel::PREFIX;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Replay {
    name: String,
    pub inner: Arc<AggregateUDF>,
}

impl Replay {
    pub fn of(inner: Arc<AggregateUDF>) -> Arc<AggregateUDF> {
        let name = format!(
            "{PREFIX}sliding_{}",
            inner.name().trim_start_matches(PREFIX)
        );
        Arc::new(Self { name, inner }.into())
    }
}

impl AggregateUDFImpl for Replay {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame {
            function: Arc::clone(&self.inner),
            return_field: args.return_field,
            schema: args.schema.clone(),
            exprs: args.exprs.to_vec(),
            expr_fields: args.expr_fields.to_vec(),
            rows: Vec::new(),
        }))
    }
}

#[derive(Debug)]
struct Frame {
    function: Arc<AggregateUDF>,
    return_field: FieldRef,
    schema: Schema,
    exprs: Vec<Arc<dyn PhysicalExpr>>,
    expr_fields: Vec<FieldRef>,
    /// An array for each argument, once there has been a row.
    rows: Vec<ArrayRef>,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        if self.rows.is_empty() {
            self.rows = values.to_vec();
            return Ok(());
        }
        for (rows, new) in self.rows.iter_mut().zip(values) {
            *rows = arrow::compute::concat(&[rows, new])?;
            // Each step would otherwise keep one more copy of the list of string buffers.
            if let Some(texts) = arrow::array::AsArray::as_string_view_opt(rows) {
                *rows = Arc::new(texts.gc());
            }
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for (rows, old) in self.rows.iter_mut().zip(values) {
            *rows = rows.slice(old.len(), rows.len() - old.len());
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let mut fresh = self.function.accumulator(AccumulatorArgs {
            return_field: Arc::clone(&self.return_field),
            schema: &self.schema,
            ignore_nulls: false,
            order_bys: &[],
            is_reversed: false,
            name: self.function.name(),
            is_distinct: false,
            exprs: &self.exprs,
            expr_fields: &self.expr_fields,
        })?;
        if !self.rows.is_empty() {
            fresh.update_batch(&self.rows)?;
        }
        fresh.evaluate()
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self
                .rows
                .iter()
                .map(|rows| rows.get_array_memory_size())
                .sum::<usize>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame has no partial state")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame has no partial state")
    }
}
