//! Which of a column's values are NULL.

use arrow::array::BooleanBufferBuilder;
use arrow::buffer::NullBuffer;

/// Only NULLs are written down, so a value costs one increment.
#[derive(Default)]
pub struct Nulls {
    length: usize,
    places: Vec<u32>,
}

impl Nulls {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.length
    }

    #[inline(always)]
    pub fn append_non_null(&mut self) {
        self.length += 1;
    }

    pub fn append_null(&mut self) {
        self.places.push(self.length as u32);
        self.length += 1;
    }

    pub fn is_null(&self, index: usize) -> bool {
        self.places.binary_search(&(index as u32)).is_ok()
    }

    pub fn truncate(&mut self, length: usize) {
        self.length = self.length.min(length);
        while self
            .places
            .pop_if(|place| *place as usize >= length)
            .is_some()
        {}
    }

    pub fn finish(&mut self) -> Option<NullBuffer> {
        let length = std::mem::take(&mut self.length);
        self.places.first()?;
        let mut valid = BooleanBufferBuilder::new(length);
        valid.append_n(length, true);
        self.places
            .drain(..)
            .for_each(|place| valid.set_bit(place as usize, false));
        Some(valid.finish().into())
    }
}
