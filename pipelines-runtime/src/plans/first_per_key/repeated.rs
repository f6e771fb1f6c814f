//! Tells which keys occur more than once, from their hashes. It may take a single one for repeated.

use arrow::array::{ArrayRef, BooleanArray};
use arrow::buffer::BooleanBuffer;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::error::Result;
use datafusion::execution::SendableRecordBatchStream;
use futures::TryStreamExt;

/// A Bloom filter with two bits in one word for each key.
pub(super) struct RepeatedKeys(Vec<u64>);

fn hashed<T>(keys: &[ArrayRef], take: impl FnOnce(&[u64]) -> T) -> Result<T> {
    // Not the seed that partitions rows, whose hashes all end alike here.
    with_hashes(keys, &RandomState::with_seed(1), |hashes| Ok(take(hashes)))
}

impl RepeatedKeys {
    pub async fn among(mut keys: SendableRecordBatchStream) -> Result<Self> {
        let mut all = Vec::new();
        while let Some(batch) = keys.try_next().await? {
            hashed(batch.columns(), |hashes| all.extend_from_slice(hashes))?;
        }
        all.sort_unstable();
        let repeated = || {
            all.chunk_by(u64::eq)
                .filter(|equal| equal.len() > 1)
                .map(|equal| equal[0])
        };
        let mut filter = Self(vec![0; (repeated().count() / 4).next_power_of_two()]);
        for hash in repeated() {
            let (word, bits) = filter.slot(hash);
            filter.0[word] |= bits;
        }
        Ok(filter)
    }

    fn slot(&self, hash: u64) -> (usize, u64) {
        (
            (hash >> 12) as usize & (self.0.len() - 1),
            1 << (hash & 63) | 1 << (hash >> 6 & 63),
        )
    }

    pub fn may_repeat(&self, keys: &[ArrayRef]) -> Result<BooleanArray> {
        let contains = |hash: u64| {
            let (word, bits) = self.slot(hash);
            self.0[word] & bits == bits
        };
        hashed(keys, |hashes| {
            BooleanBuffer::collect_bool(hashes.len(), |row| contains(hashes[row])).into()
        })
    }
}
