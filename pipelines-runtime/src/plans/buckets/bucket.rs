//! The rows of some keys, in memory or on disk.

use std::ops::Range;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, ArrayRef, AsArray, GenericByteViewArray, RecordBatch, make_array};
use arrow::compute::{concat, concat_batches};
use arrow::datatypes::{ByteViewType, DataType, SchemaRef};
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::streaming::{PartitionStream, StreamingTableExec};
use futures::{StreamExt, TryStreamExt, stream};
use itertools::Itertools;

use super::spill::Spilled;
use super::{BATCH_ROWS, Batches, in_slices};
use crate::error::Result;

pub(super) enum Piece {
    Held(Arc<RecordBatch>, Range<usize>),
    Spilled(Spilled),
}

impl Piece {
    fn read(self) -> Result<RecordBatch> {
        match self {
            Self::Held(chunk, rows) => Ok(chunk.slice(rows.start, rows.len())),
            Self::Spilled(spilled) => spilled.read(),
        }
    }
}

pub(in crate::plans) struct Bucket {
    pub schema: SchemaRef,
    pub rows: usize,
    /// About what the rows take in memory.
    pub bytes: usize,
    pieces: Vec<Piece>,
}

impl Bucket {
    pub(super) fn new(schema: SchemaRef) -> Self {
        Self {
            schema,
            rows: 0,
            bytes: 0,
            pieces: Vec::new(),
        }
    }

    pub(super) fn add(&mut self, piece: Piece, rows: usize, bytes: usize) {
        self.pieces.push(piece);
        (self.rows, self.bytes) = (self.rows + rows, self.bytes + bytes);
    }

    pub(super) fn hold(&mut self, batch: RecordBatch) {
        let (rows, bytes) = (batch.num_rows(), bytes_in(&batch));
        self.add(Piece::Held(batch.into(), 0..rows), rows, bytes);
    }

    pub(super) fn append(&mut self, other: Self) {
        self.pieces.extend(other.pieces);
        (self.rows, self.bytes) = (self.rows + other.rows, self.bytes + other.bytes);
    }

    pub(super) fn take(&mut self) -> Self {
        std::mem::replace(self, Self::new(self.schema.clone()))
    }

    pub fn into_batch(self) -> Result<RecordBatch> {
        let pieces: Vec<_> = self.pieces.into_iter().map(Piece::read).try_collect()?;
        Ok(concat_batches(&self.schema, &pieces)?)
    }

    pub(super) fn into_batches(self) -> impl Iterator<Item = Result<RecordBatch>> {
        self.pieces.into_iter().batching(move |pieces| {
            let (mut parts, mut rows) = (Vec::new(), 0);
            while rows < BATCH_ROWS {
                match pieces.next().map(Piece::read) {
                    Some(Ok(part)) => {
                        rows += part.num_rows();
                        parts.push(part);
                    }
                    None => break,
                    error => return error,
                }
            }
            (rows > 0).then(|| Ok(concat_batches(&self.schema, &parts)?))
        })
    }

    pub fn into_stream(self) -> Batches {
        in_slices(stream::iter(self.into_batches()).boxed())
    }

    pub fn into_plan(self) -> Result<Arc<dyn ExecutionPlan>> {
        given(self.schema.clone(), vec![self.into_stream()])
    }
}

/// A plan that gives these streams as its partitions, once.
pub(in crate::plans) fn given(
    schema: SchemaRef,
    partitions: Vec<Batches>,
) -> Result<Arc<dyn ExecutionPlan>> {
    let partitions = partitions.into_iter().map(|rows| {
        Arc::new(Given(schema.clone(), Mutex::new(Some(rows)))) as Arc<dyn PartitionStream>
    });
    let plan =
        StreamingTableExec::try_new(schema.clone(), partitions.collect(), None, [], false, None)?;
    Ok(Arc::new(plan))
}

struct Given(SchemaRef, Mutex<Option<Batches>>);

impl std::fmt::Debug for Given {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("Given")
    }
}

impl PartitionStream for Given {
    fn schema(&self) -> &SchemaRef {
        &self.0
    }

    fn execute(&self, _: Arc<TaskContext>) -> SendableRecordBatchStream {
        let rows = self.1.lock().ok().and_then(|mut rows| rows.take());
        let rows = rows.expect("each partition is read once");
        Box::pin(RecordBatchStreamAdapter::new(
            self.0.clone(),
            rows.err_into(),
        ))
    }
}

/// What these rows take, apart from any others that share their buffers.
pub(crate) fn bytes_in(batch: &RecordBatch) -> usize {
    let bytes = |column: &ArrayRef| match column.as_string_view_opt() {
        Some(texts) => texts.views().inner().len() + texts.total_buffer_bytes_used(),
        None if column.data_type().is_nested() => column.get_array_memory_size(),
        None => column.to_data().get_slice_memory_size().unwrap_or_default(),
    };
    batch.columns().iter().map(bytes).sum()
}

/// Filtering or picking rows keeps the buffers that the text of every row was in. This lets go of
/// those that are mostly unused.
pub(crate) fn compact(batch: RecordBatch) -> Result<RecordBatch> {
    if batch.num_columns() == 0 {
        return Ok(batch);
    }
    let columns = batch.columns().iter().map(compact_column).try_collect()?;
    Ok(RecordBatch::try_new(batch.schema(), columns)?)
}

/// A copy that shares no buffer with other rows, but for text that it mostly uses.
pub(in crate::plans) fn detached(column: &ArrayRef) -> Result<ArrayRef> {
    compact_column(&concat(&[&column.slice(0, 0), column])?)
}

/// Ready to be written as Arrow IPC, which trims a slice's own buffers, but not its text or what is
/// nested in it.
pub(crate) fn trimmed(batch: RecordBatch) -> Result<RecordBatch> {
    if batch.num_columns() == 0 {
        return Ok(batch);
    }
    let trim = |column: &ArrayRef| match column.data_type().is_nested() {
        true => detached(column),
        false => compact_column(column),
    };
    Ok(RecordBatch::try_new(
        batch.schema(),
        batch.columns().iter().map(trim).try_collect()?,
    )?)
}

fn compact_column(column: &ArrayRef) -> Result<ArrayRef> {
    fn if_sparse<T: ByteViewType>(views: &GenericByteViewArray<T>) -> Option<ArrayRef> {
        let held: usize = views
            .data_buffers()
            .iter()
            .map(|text| text.capacity())
            .sum();
        (held > 2 * views.total_buffer_bytes_used()).then(|| Arc::new(views.gc()) as ArrayRef)
    }
    let compacted = match column.data_type() {
        DataType::Utf8View => if_sparse(column.as_string_view()),
        DataType::BinaryView => if_sparse(column.as_binary_view()),
        other if other.is_nested() => {
            let data = column.to_data();
            let children = (data.child_data().iter())
                .map(|child| Ok(compact_column(&make_array(child.clone()))?.to_data()))
                .collect::<Result<_>>()?;
            Some(make_array(
                data.into_builder().child_data(children).build()?,
            ))
        }
        _ => None,
    };
    Ok(compacted.unwrap_or_else(|| column.clone()))
}
