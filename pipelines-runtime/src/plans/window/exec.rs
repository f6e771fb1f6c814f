//! Puts a bucket's rows in each order that the functions need, and adds their results.

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Schema, SchemaRef};
use arrow::row::{RowConverter, SortField};
use datafusion::execution::TaskContext;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_expr::{LexOrdering, PhysicalSortExpr};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;
use datafusion::physical_plan::windows::{BoundedWindowAggExec, WindowAggExec};
use datafusion::physical_plan::{ExecutionPlan, InputOrderMode};
use futures::{StreamExt, TryStreamExt};

use super::WindowCall;
use super::frames::{Partitions, may_empty};
use super::function::Function;
use crate::error::Result;
use crate::memory::task_share;
use crate::plans::Keyed;
use crate::plans::RowComparer;
use crate::plans::arrange::{Arranged, ascending};
use crate::plans::buckets::{Batches, Bucket, Work, one_batch};
use crate::plans::sort::sorted;

#[derive(Debug)]
pub(in crate::plans) struct EvaluateWindows {
    functions: Vec<Function>,
    /// The input's columns, and then one for each function.
    output: SchemaRef,
    input_columns: usize,
}

impl EvaluateWindows {
    /// `columns` are those that the calls may use: the input's, and their own results.
    pub fn new(calls: Vec<WindowCall>, columns: &SchemaRef, input: &Schema) -> Result<Self> {
        let functions = calls.into_iter().map(|call| Function::new(call, columns));
        let functions = functions.collect::<Result<Vec<_>>>()?;
        let mut fields = input.fields().to_vec();
        for function in &functions {
            fields.push(
                Field::clone(&*function.stock.field()?)
                    .with_nullable(true)
                    .into(),
            );
        }
        Ok(Self {
            functions,
            output: Schema::new_with_metadata(fields, input.metadata().clone()).into(),
            input_columns: input.fields().len(),
        })
    }

    pub fn output(&self) -> SchemaRef {
        self.output.clone()
    }

    /// The functions that can be worked out side by side, on rows in one order.
    fn steps(&self) -> impl Iterator<Item = &[Function]> {
        self.functions.chunk_by(|a, b| {
            (a.stock.partition_by(), a.stock.order_by())
                == (b.stock.partition_by(), b.stock.order_by())
                && !b.reads_from(self.input_columns)
        })
    }

    fn add_results(&self, rows: RecordBatch, step: &[Function]) -> Result<RecordBatch> {
        let window = &step[0].stock;
        let ties = rows
            .columns()
            .iter()
            .filter(|_| step.iter().any(Function::minds_ties));
        let order = window
            .order_by_columns(&rows)?
            .into_iter()
            .chain(ties.map(ascending));
        let keys = evaluate_expressions_to_arrays(window.partition_by(), &rows)?;
        let Arranged { rows, groups } = Arranged::new(&rows, &keys, &RowComparer::sorting(order)?)?;

        let partitions = Partitions::new(groups, window.order_by_columns(&rows)?)?;
        let mut columns = rows.columns().to_vec();
        for function in step {
            columns.push(function.evaluate(&rows, &partitions)?);
        }
        let schema = self.output.project(&Vec::from_iter(0..columns.len()))?;
        Ok(RecordBatch::try_new(schema.into(), columns)?)
    }
}

/// DataFusion's own sort and window, which spill and stream where they can.
fn streamed(rows: Arc<dyn ExecutionPlan>, step: &[Function]) -> Result<Arc<dyn ExecutionPlan>> {
    let (window, schema) = (&step[0].stock, rows.schema());
    let sortable = |(_, field): &(usize, &Arc<Field>)| {
        RowConverter::supports_fields(&[SortField::new(field.data_type().clone())])
    };
    let ties = (schema.fields().iter().enumerate().filter(sortable)).map(|(index, field)| {
        PhysicalSortExpr::new_default(Arc::new(Column::new(field.name(), index)))
    });
    let keys = window
        .partition_by()
        .iter()
        .cloned()
        .map(PhysicalSortExpr::new_default);
    let sorted = match LexOrdering::new(keys.chain(window.order_by().to_vec()).chain(ties)) {
        Some(order) => sorted(rows, order)?,
        None => rows,
    };
    let functions: Vec<_> = step.iter().map(|function| function.stock.clone()).collect();
    Ok(
        match functions
            .iter()
            .all(|function| function.uses_bounded_memory())
        {
            true => Arc::new(BoundedWindowAggExec::try_new(
                functions,
                sorted,
                InputOrderMode::Sorted,
                true,
            )?),
            false => Arc::new(WindowAggExec::try_new(functions, sorted, true)?),
        },
    )
}

impl Work for EvaluateWindows {
    fn name(&self) -> &str {
        "Window"
    }

    fn described(&self) -> Option<Keyed> {
        let calls = self.functions.iter().map(|function| function.call.clone());
        Some(Keyed::Windows(calls.collect()))
    }

    fn run(&self, mut buckets: Vec<Bucket>, context: &Arc<TaskContext>) -> Result<Batches> {
        let (bucket, output) = (buckets.remove(0), self.output());
        if bucket.rows == 0 {
            return Ok(one_batch(RecordBatch::new_empty(output)));
        }
        let can_stream =
            !(self.functions.iter()).any(|function| may_empty(function.stock.get_window_frame()));
        if bucket.bytes <= task_share(context) || !can_stream {
            let add = |rows, step| self.add_results(rows, step);
            return self
                .steps()
                .try_fold(bucket.into_batch()?, add)
                .map(one_batch);
        }
        let plan = self.steps().try_fold(bucket.into_plan()?, streamed)?;
        let as_output =
            move |batch: RecordBatch| RecordBatch::try_new(output.clone(), batch.into_parts().1);
        let rows = plan.execute(0, context.clone())?.err_into();
        Ok(rows
            .map(move |batch: Result<_>| Ok(as_output(batch?)?))
            .boxed())
    }
}
