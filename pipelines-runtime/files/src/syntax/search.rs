//! Finds the end of a short token. Most are under 16 bytes, where a call to `memchr` costs more
//! than the search.

use wide::u8x16;

/// The first position at or after `from` whose byte `test` marks, or the length of `bytes`.
#[inline(always)]
pub fn find(bytes: &[u8], from: usize, test: impl Fn(u8x16) -> u8x16) -> usize {
    let mut rest = &bytes[from..];
    while let Some((chunk, after)) = rest.split_first_chunk() {
        let hits = test(u8x16::new(*chunk)).to_bitmask();
        if hits != 0 {
            return bytes.len() - rest.len() + hits.trailing_zeros() as usize;
        }
        rest = after;
    }
    let hit = test(padded(rest)).to_bitmask().trailing_zeros() as usize;
    bytes.len() - rest.len() + hit.min(rest.len())
}

#[cold]
fn padded(tail: &[u8]) -> u8x16 {
    let mut chunk = [0; 16];
    chunk[..tail.len()].copy_from_slice(tail);
    u8x16::new(chunk)
}

/// Marks the lanes of `chunk` that hold `byte`.
#[inline(always)]
pub fn equal(chunk: u8x16, byte: u8) -> u8x16 {
    chunk.simd_eq(u8x16::splat(byte))
}
