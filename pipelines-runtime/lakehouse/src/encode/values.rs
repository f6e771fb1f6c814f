//! The values of one page, without its NULLs, as Parquet stores them.

use arrow::array::{ArrayRef, AsArray, MAX_INLINE_VIEW_LEN, StringViewArray};
use arrow::buffer::ScalarBuffer;
use arrow::datatypes::{DataType, Decimal128Type};
use parquet::basic::{Encoding, Type};
use parquet::schema::types::ColumnDescriptor;

use super::packing::put_deltas;

pub(super) enum Values {
    /// Stored in 4 or 8 bytes.
    Integers(ScalarBuffer<i64>, usize),
    /// Stored in this many bytes, the highest first.
    LongDecimals(ScalarBuffer<i128>, usize),
    Texts(StringViewArray),
}

impl Values {
    pub fn can_hold(data_type: &DataType) -> bool {
        use DataType::*;
        matches!(
            data_type,
            Int32 | Int64 | Date32 | Timestamp(..) | Decimal128(..) | Utf8View
        )
    }

    pub fn of(array: &ArrayRef, column: &ColumnDescriptor) -> Self {
        if let Some(texts) = array.as_string_view_opt() {
            return Self::Texts(texts.clone());
        }
        let bytes = if column.physical_type() == Type::INT32 {
            4
        } else {
            8
        };
        if let Some(decimals) = array.as_primitive_opt::<Decimal128Type>() {
            let digits = decimals.values();
            return match column.physical_type() {
                Type::FIXED_LEN_BYTE_ARRAY => {
                    Self::LongDecimals(digits.clone(), column.type_length() as usize)
                }
                _ => Self::Integers(digits.iter().map(|digits| *digits as i64).collect(), bytes),
            };
        }
        let data = array.to_data();
        let integers = match bytes {
            4 => data.buffer::<i32>(0)[..data.len()]
                .iter()
                .map(|value| i64::from(*value))
                .collect(),
            _ => ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len()),
        };
        Self::Integers(integers, bytes)
    }

    pub fn put(&self, encoding: Encoding, out: &mut Vec<u8>) {
        match (self, encoding) {
            (Self::Integers(values, bytes), Encoding::DELTA_BINARY_PACKED) => {
                put_deltas(values, *bytes == 4, out)
            }
            (Self::Integers(values, 4), _) => out.extend(
                values
                    .iter()
                    .flat_map(|value| (*value as i32).to_le_bytes()),
            ),
            (Self::Integers(values, _), _) => {
                out.extend(values.iter().flat_map(|value| value.to_le_bytes()))
            }
            (Self::LongDecimals(values, bytes), _) => {
                for value in values.iter() {
                    put_start((value << (8 * (16 - bytes))).to_be_bytes(), *bytes, out);
                }
            }
            (Self::Texts(texts), Encoding::DELTA_BYTE_ARRAY) => {
                let shared = shared_prefixes(texts);
                put_deltas(&shared, true, out);
                put_suffixes(texts, shared.into_iter().map(|length| length as usize), out);
            }
            (Self::Texts(texts), Encoding::DELTA_LENGTH_BYTE_ARRAY) => {
                put_suffixes(texts, std::iter::repeat(0), out)
            }
            (Self::Texts(texts), _) => {
                for (row, view) in texts.views().iter().enumerate() {
                    out.extend_from_slice(&(*view as u32).to_le_bytes());
                    put_text(texts, row, 0, out);
                }
            }
        }
    }
}

/// Copying a fixed size and taking some back is quicker than a call of `memcpy`.
#[inline(always)]
fn put_start(bytes: [u8; 16], length: usize, out: &mut Vec<u8>) {
    out.extend_from_slice(&bytes);
    out.truncate(out.len() - 16 + length);
}

#[inline(always)]
fn put_text(texts: &StringViewArray, row: usize, from: usize, out: &mut Vec<u8>) {
    match texts.views()[row] {
        view if view as u32 <= MAX_INLINE_VIEW_LEN => put_start(
            (view >> 32 >> (8 * from)).to_le_bytes(),
            view as u32 as usize - from,
            out,
        ),
        _ => out.extend_from_slice(&texts.value(row).as_bytes()[from..]),
    }
}

fn put_suffixes(
    texts: &StringViewArray,
    starts: impl Iterator<Item = usize> + Clone,
    out: &mut Vec<u8>,
) {
    let lengths = texts
        .lengths()
        .zip(starts.clone())
        .map(|(length, start)| i64::from(length) - start as i64);
    put_deltas(&Vec::from_iter(lengths), true, out);
    for (row, start) in (0..texts.views().len()).zip(starts) {
        put_text(texts, row, start, out);
    }
}

/// For each text, how many bytes it starts with that the one before it does too.
pub(super) fn shared_prefixes(texts: &StringViewArray) -> Vec<i64> {
    let views = texts.views();
    let shared = |row: usize| {
        let (a, b) = (views[row - 1], views[row]);
        let shortest = (a as u32).min(b as u32) as usize;
        if (a as u32).max(b as u32) <= MAX_INLINE_VIEW_LEN {
            return shortest.min(((a ^ b) >> 32).trailing_zeros() as usize / 8);
        }
        let (a, b) = (texts.value(row - 1).as_bytes(), texts.value(row).as_bytes());
        let words = a.as_chunks::<8>().0.iter().zip(b.as_chunks::<8>().0);
        let whole = 8 * words.take_while(|(a, b)| a == b).count();
        whole + (whole..shortest).take_while(|at| a[*at] == b[*at]).count()
    };
    (0..views.len())
        .map(|row| if row == 0 { 0 } else { shared(row) as i64 })
        .collect()
}
