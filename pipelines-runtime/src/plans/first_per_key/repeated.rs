//! Tells which keys occur more than once, from their hashes. It may take a single one for repeated.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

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

/// Tasks take turns at this many parts of the filter.
const STRIPES: usize = 16;
const MOST_FOLDED: usize = 64;

/// For each word, the keys that were seen and those that were seen again.
type Stripe = Mutex<Vec<[u64; 2]>>;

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
        (((hash >> 32) * words as u64) >> 32) as usize,
        bit(14) | bit(20) | bit(26),
    )
}

fn lock(stripe: &Stripe) -> MutexGuard<'_, Vec<[u64; 2]>> {
    stripe.lock().unwrap_or_else(PoisonError::into_inner)
}

fn note(
    hashes: &[u64],
    words: usize,
    stripes: &[Stripe; STRIPES],
    slots: &mut [Vec<(usize, u64)>; STRIPES],
) {
    for hash in hashes {
        let ((stripe, _), (word, bits)) = (slot(*hash, STRIPES), slot(*hash, words));
        slots[stripe].push((word - stripe * (words / STRIPES), bits));
    }
    for (stripe, slots) in stripes.iter().zip(slots) {
        let mut stripe = lock(stripe);
        for (word, bits) in slots.drain(..) {
            let [seen, again] = &mut stripe[word];
            *again |= bits * u64::from(*seen & bits == bits);
            *seen |= bits;
        }
    }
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
            .max(1)
            .next_multiple_of(STRIPES * MOST_FOLDED);
        let stripe = || Mutex::new(vec![[0_u64; 2]; words / STRIPES]);
        let stripes = Arc::new(std::array::from_fn(|_| stripe()));
        let mut readers = JoinSet::new();
        for mut keys in execute_stream_partitioned(reset_plan_states(keys)?, context)? {
            let stripes = stripes.clone();
            readers.spawn(async move {
                let mut slots = Default::default();
                while let Some(batch) = keys.try_next().await? {
                    hashed(batch.columns(), |hashes| {
                        note(hashes, words, &stripes, &mut slots)
                    })?;
                }
                Result::<_>::Ok(())
            });
        }
        while let Some(ended) = readers.join_next().await {
            joined(ended)??;
        }
        let stripes = stripes.each_ref().map(lock);
        let all = stripes.iter().flat_map(|words| words.iter());
        let set_bits: usize = all.map(|[_, again]| again.count_ones() as usize).sum();
        // As small as it can be with no more than an eighth of its bits set.
        let fold = 1 << (words * 8 / set_bits.max(1)).clamp(1, MOST_FOLDED).ilog2();
        let union = |words: &[[u64; 2]]| words.iter().fold(0, |all, [_, again]| all | again);
        Ok(Self(
            stripes
                .iter()
                .flat_map(|words| words.chunks(fold))
                .map(union)
                .collect(),
        ))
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
