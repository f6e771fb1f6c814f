//! Numbers the different values of a column chunk.

use arrow::array::{MAX_INLINE_VIEW_LEN, UInt32Array};
use datafusion::common::HashMap;

use super::values::Values;

#[derive(Default)]
pub(super) struct Dictionary {
    /// Numbers, and the views that hold all of their text.
    short: HashMap<u128, u32>,
    long: HashMap<Vec<u8>, u32>,
    pub entries: usize,
    /// The entries, as their page has them.
    pub encoded: Vec<u8>,
}

impl Dictionary {
    /// The number of each value, and the rows whose values are new, which the caller then encodes.
    pub fn number(&mut self, values: &Values) -> (Vec<u32>, UInt32Array) {
        let (mut fresh, first) = (Vec::new(), self.entries);
        let mut add = |row: usize| {
            fresh.push(row as u32);
            (first + fresh.len() - 1) as u32
        };
        let mut short = |key: u128, row: usize, add: &mut dyn FnMut(usize) -> u32| match self.short.get(&key) {
            Some(number) => *number,
            None => *self.short.entry(key).or_insert(add(row)),
        };
        let numbers = match values {
            Values::Integers(values, _) => (values.iter().enumerate())
                .map(|(row, value)| short(*value as u128, row, &mut add))
                .collect(),
            Values::LongDecimals(values, _) => (values.iter().enumerate())
                .map(|(row, value)| short(*value as u128, row, &mut add))
                .collect(),
            Values::Texts(texts) => {
                // Equal views of one array have one text, and text that was read from a dictionary has few.
                let mut recent = [(0_u128, 0_u32); 64];
                let number = |(row, &view): (usize, &u128)| {
                    if view as u32 <= MAX_INLINE_VIEW_LEN {
                        return short(view, row, &mut add);
                    }
                    let slot = &mut recent[((view >> 96) as u32).wrapping_mul(0x9e37_79b9) as usize >> 26];
                    if slot.0 != view {
                        let entry = self.long.entry_ref(texts.value(row).as_bytes());
                        *slot = (view, *entry.or_insert_with(|| add(row)));
                    }
                    slot.1
                };
                texts.views().iter().enumerate().map(number).collect()
            }
        };
        self.entries += fresh.len();
        (numbers, fresh.into())
    }

    pub fn memory(&self) -> usize {
        48 * self.entries + 2 * self.encoded.len()
    }
}
