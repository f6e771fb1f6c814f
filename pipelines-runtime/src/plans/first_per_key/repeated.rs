//! Tells which keys occur more than once, from their hashes. It may take a single one for repeated.

use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::runtime::JoinSet;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execution_plan::reset_plan_states;
use datafusion::physical_plan::{ExecutionPlan, execute_stream_partitioned};
use futures::TryStreamExt;

use crate::error::{Result, joined};
use crate::memory::task_share;

/// About one key in a hundred is then taken for repeated.
const KEYS_PER_WORD: usize = 4;

/// A Bloom filter with three bits in one word for each key.
pub(super) struct RepeatedKeys(Vec<u64>);

fn hashed<T>(keys: &[ArrayRef], take: impl FnOnce(&[u64]) -> T) -> Result<T> {
    Ok(with_hashes(keys, &RandomState::with_seed(1), |hashes| {
        Ok(take(hashes))
    })?)
}

/// Halving the number of words halves each key's word, so a filter can be folded.
#[inline]
fn slot(hash: u64, words: usize) -> (usize, u64) {
    let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let bit = |place: u32| 1 << (hash >> place & 63);
    (
        ((hash >> 32) * words as u64 >> 32) as usize,
        bit(14) | bit(20) | bit(26),
    )
}

impl RepeatedKeys {
    pub async fn among(
        keys: Arc<dyn ExecutionPlan>,
        rows: usize,
        context: Arc<TaskContext>,
    ) -> Result<Self> {
        let memory = task_share(&context) * context.session_config().target_partitions();
        let words = (rows / KEYS_PER_WORD)
            .min(memory / 16)
            .next_multiple_of(256)
            .max(256);
        // For each word, the keys that were seen and those that were seen again.
        let filters = Arc::new(Mutex::new(vec![[0_u64; 2]; words]));
        let mut readers = JoinSet::new();
        for mut keys in execute_stream_partitioned(reset_plan_states(keys)?, context)? {
            let filters = filters.clone();
            readers.spawn(async move {
                while let Some(batch) = keys.try_next().await? {
                    hashed(batch.columns(), |hashes| {
                        let mut filters = filters.lock().unwrap_or_else(PoisonError::into_inner);
                        for (word, bits) in hashes.iter().map(|hash| slot(*hash, words)) {
                            let [seen, again] = &mut filters[word];
                            *again |= bits * u64::from(*seen & bits == bits);
                            *seen |= bits;
                        }
                    })?;
                }
                Result::<_>::Ok(())
            });
        }
        while let Some(ended) = readers.join_next().await {
            joined(ended)??;
        }
        let filters = filters.lock().unwrap_or_else(PoisonError::into_inner);
        let set_bits: usize = filters
            .iter()
            .map(|[_, again]| again.count_ones() as usize)
            .sum();
        // As small as it can be with no more than an eighth of its bits set.
        let fold = 1 << (words * 8 / set_bits.max(1)).clamp(1, 256).ilog2();
        let union = |words: &[[u64; 2]]| words.iter().fold(0, |all, [_, again]| all | again);
        Ok(Self(filters.chunks(fold).map(union).collect()))
    }

    pub fn may_repeat(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        let contains = |hash: u64| {
            let (word, bits) = slot(hash, self.0.len());
            self.0[word] & bits == bits
        };
        hashed(keys, |hashes| {
            BooleanBuffer::collect_bool(hashes.len(), |row| contains(hashes[row])).into()
        })
    }
}
