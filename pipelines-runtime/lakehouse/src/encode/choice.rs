//! Chooses how a column chunk is encoded, from its first page.

use arrow::array::ArrayRef;
use datafusion::common::HashSet;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use itertools::Itertools;
use parquet::basic::Encoding;

use super::packing::{BLOCK, width_of};
use super::values::{Values, shared_prefixes};
use crate::Result;

/// Fewer values tell too little, and cost little however they are written.
const MIN_VALUES: usize = 256;
/// A dictionary is slower to write than deltas are, so it must save this many bits of each value.
const DICTIONARY_COST_BITS: f64 = 3.0;

/// How often the values of a sample repeat.
pub(super) struct Repeats {
    values: usize,
    runs: usize,
    distinct: usize,
}

impl Repeats {
    /// `sample` has no NULLs.
    pub fn among(sample: &ArrayRef) -> Result<Self> {
        Ok(with_hashes([sample], &RandomState::default(), |hashes| {
            let runs = hashes.iter().copied().dedup().collect_vec();
            Ok(Self {
                values: hashes.len(),
                runs: runs.len(),
                distinct: HashSet::<_>::from_iter(runs).len(),
            })
        })?)
    }

    /// Whether nearly every run brings a new value, so that a dictionary grows with the rows.
    fn keeps_growing(&self) -> bool {
        self.distinct * 10 > self.runs * 9
    }

    /// Short runs of one value, as times in order have, are not enough.
    pub fn suit_a_dictionary(&self) -> bool {
        self.values < MIN_VALUES || self.runs * 2 <= self.values || !self.keeps_growing()
    }

    fn dictionary_bits(&self) -> f64 {
        let entries = if self.keeps_growing() {
            self.distinct
        } else {
            0
        };
        let index = width_of(self.distinct as u64 - 1).min(BLOCK * self.runs / self.values);
        index as f64 + 40.0 * entries as f64 / self.values as f64
    }
}

fn delta_bits(values: &[i64]) -> f64 {
    let width = |block: &[i64]| {
        let deltas = block.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        let (low, high) = deltas.minmax().into_option().unwrap_or_default();
        width_of(high.abs_diff(low)) as f64
    };
    let blocks = values.chunks(BLOCK);
    blocks.clone().map(width).sum::<f64>() / blocks.len() as f64
}

/// Whether to start with a dictionary, and the encoding of values that are in none.
pub(super) fn choose(sample: &Values, repeats: &Repeats, uses_deltas: bool) -> (bool, Encoding) {
    let has_dictionary = repeats.suit_a_dictionary();
    match sample {
        _ if !uses_deltas || repeats.values < MIN_VALUES => (has_dictionary, Encoding::PLAIN),
        Values::Integers(values, _) => {
            let is_smaller = repeats.dictionary_bits() + DICTIONARY_COST_BITS < delta_bits(values);
            (has_dictionary && is_smaller, Encoding::DELTA_BINARY_PACKED)
        }
        Values::Texts(texts) => {
            let shared: i64 = shared_prefixes(texts).into_iter().sum();
            match shared * 3 > texts.lengths().map(i64::from).sum() {
                true => (has_dictionary, Encoding::DELTA_BYTE_ARRAY),
                false => (has_dictionary, Encoding::DELTA_LENGTH_BYTE_ARRAY),
            }
        }
        Values::LongDecimals(..) => (has_dictionary, Encoding::PLAIN),
    }
}
