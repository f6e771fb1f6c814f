//! Deals one stream's rows out to buckets.

use std::sync::Arc;

use arrow::array::{RecordBatch, UInt32Array};
use arrow::compute::take_record_batch;
use arrow::datatypes::SchemaRef;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::execution::TaskContext;
use datafusion::execution::memory_pool::{MemoryConsumer, MemoryReservation};
use datafusion::physical_expr_common::utils::evaluate_expressions_to_arrays;

use super::bucket::Piece;
use super::spill::SpillFile;
use super::{Bucket, Keys, Work, bytes_in, compact};
use crate::error::Result;
use crate::memory::must_spill;
use crate::plans::arrange::group_by_number;

pub(super) const BUCKETS: usize = 128;
/// Rows are dealt out in chunks, so that each bucket's piece is worth its bookkeeping.
const CHUNK_ROWS: usize = 32 << 10;
const CHUNK_BYTES: usize = 16 << 20;
const FIRST_THINNING_ROWS: usize = 512 << 10;

pub(super) struct Scatterer {
    work: Arc<dyn Work>,
    keys: Keys,
    /// How often these rows were scattered before.
    depth: u64,
    pending: Bucket,
    held: Vec<Bucket>,
    spilled: Vec<Bucket>,
    file: Option<SpillFile>,
    /// Rows are thinned when this many are held.
    thin_at: usize,
    reservation: MemoryReservation,
}

impl Scatterer {
    pub fn new(
        work: Arc<dyn Work>,
        keys: Keys,
        schema: SchemaRef,
        depth: u64,
        context: &TaskContext,
    ) -> Self {
        let consumer = MemoryConsumer::new(work.name()).with_can_spill(true);
        let buckets = || (0..BUCKETS).map(|_| Bucket::new(schema.clone())).collect();
        Self {
            work,
            keys,
            depth,
            held: buckets(),
            spilled: buckets(),
            pending: Bucket::new(schema),
            file: None,
            thin_at: FIRST_THINNING_ROWS,
            reservation: consumer.register(context.memory_pool()),
        }
    }

    pub fn push(&mut self, batch: RecordBatch) -> Result<()> {
        self.pending.hold(batch);
        if self.pending.rows < CHUNK_ROWS && self.pending.bytes < CHUNK_BYTES {
            return Ok(());
        }
        self.scatter_pending()?;
        if self.work.thins() && self.held_rows() >= self.thin_at {
            self.thin()?;
        }
        let bytes = self.held.iter().map(|bucket| bucket.bytes).sum();
        self.reservation.resize(bytes);
        if must_spill(&self.reservation) {
            self.spill()?;
        }
        Ok(())
    }

    fn held_rows(&self) -> usize {
        self.held.iter().map(|bucket| bucket.rows).sum()
    }

    fn scatter_pending(&mut self) -> Result<()> {
        let rows = self.pending.take().into_batch()?;
        if rows.num_rows() == 0 {
            return Ok(());
        }
        let keys = evaluate_expressions_to_arrays(&self.keys, &rows)?;
        // The hashes are made for hash tables, and are not even enough in every bit.
        let bucket_of = |hash: &u64| {
            ((hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - BUCKETS.ilog2()))
                as usize
        };
        let numbers = with_hashes(&keys, &RandomState::with_seed(7 + self.depth), |hashes| {
            Ok(Vec::from_iter(hashes.iter().map(bucket_of)))
        })?;
        let (order, ranges) = group_by_number(&numbers, BUCKETS);
        let chunk = Arc::new(compact(take_record_batch(
            &rows,
            &UInt32Array::from(order),
        )?)?);
        let row_bytes = chunk.get_array_memory_size().div_ceil(chunk.num_rows());
        for (bucket, range) in self.held.iter_mut().zip(ranges) {
            let rows = range.len();
            if rows > 0 {
                bucket.add(Piece::Held(chunk.clone(), range), rows, rows * row_bytes);
            }
        }
        Ok(())
    }

    fn thin(&mut self) -> Result<()> {
        let before = self.held_rows();
        for bucket in &mut self.held {
            let kept = self.work.thin(bucket.take().into_batch()?)?;
            bucket.hold(compact(kept)?);
        }
        // Where little went, another try is not worth its time for a long while.
        let left = self.held_rows();
        self.thin_at = FIRST_THINNING_ROWS.max(left * if left * 2 < before { 3 } else { 16 });
        Ok(())
    }

    fn spill(&mut self) -> Result<()> {
        let mut file = self.file.take().map_or_else(SpillFile::create, Ok)?;
        for (held, spilled) in self.held.iter_mut().zip(&mut self.spilled) {
            for batch in held.take().into_batches() {
                let batch = batch?;
                let (rows, bytes) = (batch.num_rows(), bytes_in(&batch));
                spilled.add(Piece::Spilled(file.write(batch)?), rows, bytes);
            }
        }
        self.file = Some(file);
        self.reservation.free();
        Ok(())
    }

    /// Whether the rows were too few to be scattered so far.
    pub fn is_all_pending(&self) -> bool {
        self.file.is_none() && self.held_rows() == 0
    }

    /// Adds the rows to `buckets`, of which there may be just one if they are all pending. Returns the
    /// memory that they hold.
    pub fn finish(mut self, buckets: &mut [Bucket]) -> Result<MemoryReservation> {
        if let [only] = buckets {
            only.append(self.pending);
            return Ok(self.reservation);
        }
        self.scatter_pending()?;
        for (bucket, (spilled, held)) in buckets
            .iter_mut()
            .zip(self.spilled.into_iter().zip(self.held))
        {
            bucket.append(spilled);
            bucket.append(held);
        }
        Ok(self.reservation)
    }
}
