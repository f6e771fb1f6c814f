//! `hash`: Spark's own variant of Murmur3, which mixes a string's last bytes one by one.

use arrow::datatypes::DataType::*;

use super::{Definition, def, structs};
use crate::kernel::Row;

const SEED: u32 = 42;

pub(super) const FUNCTIONS: &[Definition] = &[def("hash", "any any*", |mut c| {
    // A struct's fields are hashed as if they were arguments.
    while let Some(place) = c
        .args
        .iter()
        .position(|arg| matches!(arg.data_type, Struct(_)))
    {
        let fields = structs::fields(&c.args[place])?;
        c.args
            .splice(place..=place, fields.into_iter().map(|(_, field)| field));
    }
    if c.args.iter().any(|arg| arg.data_type.is_nested()) {
        return c.mismatch();
    }
    Ok(c.kernel().seeing_nulls().rows(|r| {
        let present = (0..r.arity()).filter(|arg| !r.is_null(*arg));
        present.fold(SEED, |seed, arg| hash_value(r, arg, seed)) as i32
    }))
})];

fn hash_value(r: Row, arg: usize, seed: u32) -> u32 {
    match r.array(arg).data_type() {
        Utf8View | Binary => hash_bytes(r.bytes(arg), seed),
        Float32 => hash_bytes(&(r.float(arg) as f32 + 0.0).to_le_bytes(), seed),
        Float64 => hash_bytes(&(r.float(arg) + 0.0).to_le_bytes(), seed),
        Decimal128(19.., _) => {
            // The shortest two's complement form, as Java's BigInteger gives it.
            let digits = r.unscaled(arg);
            let bits = 128
                - if digits < 0 {
                    digits.leading_ones()
                } else {
                    digits.leading_zeros()
                };
            hash_bytes(&digits.to_be_bytes()[15 - bits as usize / 8..], seed)
        }
        Int64 | Timestamp(..) | Duration(_) | Decimal128(..) => {
            hash_bytes(&(r.unscaled(arg) as i64).to_le_bytes(), seed)
        }
        _ => hash_bytes(&(r.int(arg) as i32).to_le_bytes(), seed),
    }
}

fn hash_bytes(bytes: &[u8], seed: u32) -> u32 {
    let (words, tail) = bytes.as_chunks::<4>();
    let words = words.iter().map(|word| u32::from_le_bytes(*word));
    let mixed = words
        .chain(tail.iter().map(|byte| *byte as i8 as u32))
        .fold(seed, |hash, word| {
            let word = word
                .wrapping_mul(0xcc9e_2d51)
                .rotate_left(15)
                .wrapping_mul(0x1b87_3593);
            (hash ^ word)
                .rotate_left(13)
                .wrapping_mul(5)
                .wrapping_add(0xe654_6b64)
        });
    let hash = mixed ^ bytes.len() as u32;
    let hash = (hash ^ hash >> 16).wrapping_mul(0x85eb_ca6b);
    let hash = (hash ^ hash >> 13).wrapping_mul(0xc2b2_ae35);
    hash ^ hash >> 16
}
