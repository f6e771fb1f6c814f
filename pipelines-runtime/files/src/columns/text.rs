//! Builds a string view array. It copies values out of the file's text, so a batch holds only
//! the memory that its values need.

use arrow::array::{ByteView, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::{Buffer, NullBuffer};

const INLINE: usize = MAX_INLINE_VIEW_LEN as usize;

/// For each inline length, the bits of a view that hold the value.
const INLINE_BITS: [u128; INLINE + 1] = {
    let mut masks = [0; INLINE + 1];
    let mut length = 0;
    while length <= INLINE {
        masks[length] = ((1 << (8 * length)) - 1) << 32;
        length += 1;
    }
    masks
};

/// Arrow's own builder branches on each short value's length, and cannot take a value back.
#[derive(Default)]
pub struct TextBuilder {
    views: Vec<u128>,
    /// The values that are too long for a view.
    data: Vec<u8>,
}

impl TextBuilder {
    /// Adds `text[start..end]`. A short value is cut from one 16-byte load of the text around it.
    #[inline(always)]
    pub fn push(&mut self, text: &str, start: usize, end: usize) {
        // Slicing the `str` checks that the value is whole characters, which `finish` relies on.
        let value: &str = &text[start..end];
        let value = value.as_bytes();
        let view = if value.len() > INLINE {
            let offset = self.data.len() as u32;
            self.data.extend_from_slice(value);
            ByteView::new(value.len() as u32, &value[..4])
                .with_offset(offset)
                .as_u128()
        } else {
            let around = start
                .checked_sub(4)
                .and_then(|from| text.as_bytes()[from..].first_chunk());
            let bits = u128::from_le_bytes(around.copied().unwrap_or_else(|| padded(value)));
            bits & INLINE_BITS[value.len()] | value.len() as u128
        };
        self.views.push(view);
    }

    /// Adds `value` `count` times, and stores it once.
    pub fn push_repeated(&mut self, value: &str, count: usize) {
        self.push(value, 0, value.len());
        let view = self.views.pop().unwrap_or_default();
        self.views.extend(std::iter::repeat_n(view, count));
    }

    pub fn push_empty(&mut self) {
        self.views.push(0);
    }

    pub fn truncate(&mut self, length: usize) {
        let mut removed = self
            .views
            .drain(length.min(self.views.len())..)
            .map(ByteView::from);
        if let Some(first) = removed.find(|view| view.length > MAX_INLINE_VIEW_LEN) {
            self.data.truncate(first.offset as usize);
        }
    }

    pub fn finish(&mut self, nulls: Option<NullBuffer>) -> StringViewArray {
        assert!(
            self.data.len() <= u32::MAX as usize,
            "a batch's text is over 4 GiB"
        );
        assert!(
            nulls
                .as_ref()
                .is_none_or(|nulls| nulls.len() == self.views.len())
        );
        let data = super::take_snug(&mut self.data);
        let buffers = Vec::from_iter((!data.is_empty()).then(|| Buffer::from_vec(data)));
        // SAFETY: each view is a whole `str`, inline and padded with zeros or in the one buffer,
        // at an offset that fits; and there are as many null flags as views.
        unsafe {
            StringViewArray::new_unchecked(super::take_snug(&mut self.views).into(), buffers, nulls)
        }
    }
}

#[cold]
fn padded(value: &[u8]) -> [u8; 16] {
    let mut bytes = [0; 16];
    bytes[4..4 + value.len()].copy_from_slice(value);
    bytes
}
