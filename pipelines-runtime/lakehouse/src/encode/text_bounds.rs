//! The lowest and highest text of a column chunk, found with few calls of `memcmp`.

use arrow::array::{Array, MAX_INLINE_VIEW_LEN, StringViewArray};
use parquet::file::statistics::{Statistics, ValueStatistics};

/// Longer bounds are cut, as Parquet's writer cuts them.
const MAX_BYTES: usize = 64;
/// The last byte of a key that does not hold all of its text.
const PARTIAL: u8 = 16;

#[derive(Default)]
pub(super) struct TextBounds {
    extremes: Option<(String, String)>,
}

/// Orders as the text does, as far as its first 15 bytes and its length tell.
#[inline(always)]
fn key_of(texts: &StringViewArray, row: usize) -> u128 {
    let view = texts.views()[row];
    if view as u32 <= MAX_INLINE_VIEW_LEN {
        return (view >> 32).swap_bytes() | view & 0xff;
    }
    let text = texts.value(row).as_bytes();
    match text.first_chunk() {
        Some(start) => u128::from_be_bytes(*start) & !0xff | u128::from(PARTIAL),
        None => {
            let mut padded = [0; 16];
            padded[..text.len()].copy_from_slice(text);
            u128::from_be_bytes(padded) | text.len() as u128
        }
    }
}

impl TextBounds {
    /// `texts` has no NULLs.
    pub fn add(&mut self, texts: &StringViewArray) {
        let mut keyed = (0..texts.len()).map(|row| (key_of(texts, row), row));
        let Some(first) = keyed.next() else { return };
        let is_below = |(a, row): (u128, usize), (b, other): (u128, usize)| {
            a < b || a == b && a as u8 == PARTIAL && texts.value(row) < texts.value(other)
        };
        let (mut low, mut high) = (first, first);
        for value in keyed {
            if is_below(high, value) {
                high = value;
            } else if is_below(value, low) {
                low = value;
            }
        }
        let (mut low, mut high) = (texts.value(low.1), texts.value(high.1));
        if let Some((lowest, highest)) = &self.extremes {
            (low, high) = (low.min(lowest), high.max(highest));
        }
        self.extremes = Some((low.to_owned(), high.to_owned()));
    }

    pub fn statistics(&self, nulls: u64) -> Statistics {
        let Some((low, high)) = self.extremes.clone() else {
            return Statistics::byte_array(None, None, None, Some(nulls), false);
        };
        let start = |text: &str| text[..text.floor_char_boundary(MAX_BYTES)].to_owned();
        let rounded_up = format!("{}{}", start(&high), char::MAX);
        let is_rounded = high.len() > MAX_BYTES && rounded_up > high;
        let high = if is_rounded { rounded_up } else { high };
        let [min, max] = [start(&low), high].map(|bound| Some(bound.into_bytes().into()));
        Statistics::ByteArray(
            ValueStatistics::new(min, max, None, Some(nulls), false)
                .with_min_is_exact(low.len() <= MAX_BYTES)
                .with_max_is_exact(!is_rounded),
        )
    }
}
