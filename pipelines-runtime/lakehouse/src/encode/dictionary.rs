//! Numbers the different values of a column chunk.

use arrow::array::{MAX_INLINE_VIEW_LEN, UInt32Array};
use datafusion::common::HashMap;

use super::values::Values;

/// How many of the latest keys are found without hashing.
const RECENT: usize = 512;

#[derive(Default)]
pub(super) struct Dictionary {
    /// Numbers, and the views that hold all of their text.
    short: HashMap<u128, u32>,
    long: HashMap<Vec<u8>, u32>,
    pub entries: usize,
    /// The entries, as their page has them.
    pub encoded: Vec<u8>,
}

/// The number of each key. `look_up` is asked only for those that were not among the latest.
#[inline(always)]
fn numbered(
    keys: impl ExactSizeIterator<Item = u128>,
    mut look_up: impl FnMut(usize, u128) -> u32,
) -> Vec<u32> {
    const UNUSED: u32 = u32::MAX;
    let (mut recent, mut numbers) = ([(0, UNUSED); RECENT], vec![0; keys.len()]);
    for (row, (key, number)) in keys.zip(&mut numbers).enumerate() {
        let mixed =
            (key as u64 ^ ((key >> 64) as u64).rotate_left(23)).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        let slot = &mut recent[(mixed >> (64 - RECENT.ilog2())) as usize];
        if slot.0 != key || slot.1 == UNUSED {
            *slot = (key, look_up(row, key));
        }
        *number = slot.1;
    }
    numbers
}

impl Dictionary {
    /// The number of each value, and the rows whose values are new, which the caller then encodes.
    pub fn number(&mut self, values: &Values) -> (Vec<u32>, UInt32Array) {
        let mut fresh = Vec::new();
        let look_up = |row: usize, key: u128| {
            let add = || {
                fresh.push(row as u32);
                (self.entries + fresh.len() - 1) as u32
            };
            match values {
                Values::Texts(texts) if key as u32 > MAX_INLINE_VIEW_LEN => *self
                    .long
                    .entry_ref(texts.value(row).as_bytes())
                    .or_insert_with(add),
                _ => *self.short.entry(key).or_insert_with(add),
            }
        };
        let numbers = match values {
            Values::Integers(values, _) => {
                numbered(values.iter().map(|value| *value as u128), look_up)
            }
            Values::LongDecimals(values, _) => {
                numbered(values.iter().map(|value| *value as u128), look_up)
            }
            // Within one array, equal views have equal text.
            Values::Texts(texts) => numbered(texts.views().iter().copied(), look_up),
        };
        self.entries += fresh.len();
        (numbers, fresh.into())
    }

    pub fn memory(&self) -> usize {
        48 * self.entries + 2 * self.encoded.len()
    }
}
