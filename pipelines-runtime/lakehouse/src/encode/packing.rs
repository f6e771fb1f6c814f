//! Parquet's encodings of integers: bit-packed runs, and deltas.

use arrow::buffer::NullBuffer;

/// Values are packed to one width in blocks of this many.
pub(super) const BLOCK: usize = 64;
/// The blocks of deltas that share a minimum.
const BLOCKS_PER_MINIMUM: usize = 4;

fn put_varint(mut value: u64, out: &mut Vec<u8>) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

fn put_signed(value: i64, out: &mut Vec<u8>) {
    put_varint((value << 1 ^ value >> 63) as u64, out);
}

pub(super) fn width_of(value: u64) -> usize {
    (u64::BITS - value.leading_zeros()) as usize
}

/// With the width known, the compiler unrolls this into plain shifts.
#[inline(never)]
fn pack_as<const WIDTH: usize>(values: &[u64; BLOCK], out: &mut Vec<u8>) {
    let mut words = [0_u64; WIDTH];
    let mut eight = |first: usize| {
        for (place, value) in (first..).zip(&values[first..first + 8]) {
            let (word, shift) = (place * WIDTH / 64, place * WIDTH % 64);
            words[word] |= value << shift;
            if shift + WIDTH > 64 {
                words[word + 1] |= value >> (64 - shift);
            }
        }
    };
    _ = [0, 8, 16, 24, 32, 40, 48, 56].map(&mut eight);
    out.extend_from_slice(words.map(u64::to_le_bytes).as_flattened());
}

/// No value may be wider than `width` bits.
fn pack(values: &[u64; BLOCK], width: usize, out: &mut Vec<u8>) {
    macro_rules! by_width {
        ($($width:literal)*) => {
            match width {
                $($width => pack_as::<$width>(values, out),)*
                _ => {}
            }
        };
    }
    by_width!(1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31 32
        33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60 61 62 63 64)
}

/// Whether each of `rows` has a value, as a page of a flat column starts.
pub(super) fn put_levels(nulls: Option<&NullBuffer>, rows: usize, out: &mut Vec<u8>) {
    let mut levels = Vec::new();
    match nulls.filter(|nulls| (1..rows).contains(&nulls.null_count())) {
        Some(nulls) => {
            put_varint((rows.div_ceil(8) << 1 | 1) as u64, &mut levels);
            levels.extend_from_slice(&nulls.inner().sliced()[..rows.div_ceil(8)]);
        }
        None => {
            put_varint((rows << 1) as u64, &mut levels);
            levels.push(nulls.is_none_or(|nulls| nulls.null_count() == 0).into());
        }
    }
    out.extend_from_slice(&(levels.len() as u32).to_le_bytes());
    out.extend_from_slice(&levels);
}

/// Places in a dictionary of `entries`. Blocks of one value become runs.
pub(super) fn put_indices(indices: &[u32], entries: usize, out: &mut Vec<u8>) {
    let width = width_of(entries.saturating_sub(1) as u64).max(1);
    out.push(width as u8);
    let only = |block: &[u32]| {
        block
            .iter()
            .all(|index| *index == block[0])
            .then(|| block[0])
    };
    let blocks: Vec<_> = indices
        .chunks(BLOCK)
        .map(|block| (only(block), block))
        .collect();
    for run in blocks.chunk_by(|a, b| a.0 == b.0) {
        let count: usize = run.iter().map(|(_, block)| block.len()).sum();
        if let Some(index) = run[0].0 {
            put_varint((count << 1) as u64, out);
            out.extend_from_slice(&index.to_le_bytes()[..width.div_ceil(8)]);
            continue;
        }
        put_varint((count.div_ceil(8) << 1 | 1) as u64, out);
        let end = out.len() + count.div_ceil(8) * width;
        for (_, block) in run {
            let mut padded = [0; BLOCK];
            padded
                .iter_mut()
                .zip(*block)
                .for_each(|(wide, index)| *wide = (*index).into());
            pack(&padded, width, out);
        }
        out.truncate(end);
    }
}

/// `DELTA_BINARY_PACKED`. The deltas of 32-bit values wrap round at 32 bits.
pub(super) fn put_deltas(values: &[i64], is_32_bit: bool, out: &mut Vec<u8>) {
    for count in [BLOCK * BLOCKS_PER_MINIMUM, BLOCKS_PER_MINIMUM, values.len()] {
        put_varint(count as u64, out);
    }
    put_signed(values.first().copied().unwrap_or(0), out);
    let unused_bits = if is_32_bit { 32 } else { 0 };
    let deltas = (values.iter().skip(1).zip(values))
        .map(|(value, before)| value.wrapping_sub(*before) << unused_bits >> unused_bits);
    for deltas in Vec::from_iter(deltas).chunks(BLOCK * BLOCKS_PER_MINIMUM) {
        let least = deltas.iter().copied().min().unwrap_or(0);
        put_signed(least, out);
        let widths = out.len();
        out.extend_from_slice(&[0; BLOCKS_PER_MINIMUM]);
        for (number, block) in deltas.chunks(BLOCK).enumerate() {
            let mut above = [0; BLOCK];
            above
                .iter_mut()
                .zip(block)
                .for_each(|(above, delta)| *above = delta.wrapping_sub(least) as u64);
            let width = width_of(above.iter().fold(0, |all, one| all | one));
            out[widths + number] = width as u8;
            pack(&above, width, out);
        }
    }
}
