//! Chooses how each column is encoded, from its first rows.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray};
use arrow::compute::{cast, filter, is_not_null};
use arrow::datatypes::{DataType, Decimal128Type, Int64Type};
use datafusion::common::hash_utils::{RandomState, with_hashes};
use itertools::Itertools;
use parquet::basic::Encoding;

use crate::Result;

pub(super) const SAMPLE_ROWS: usize = 4096;
/// Fewer values tell too little, and cost little however they are written.
const MIN_VALUES: usize = 256;
/// A dictionary is slower to write than deltas are, so it must save this many bits of each value.
const DICTIONARY_COST_BITS: f64 = 3.0;
/// Deltas are packed to one width in blocks of about this many.
const DELTA_BLOCK: usize = 32;

pub(super) struct ColumnEncoding {
    pub has_dictionary: bool,
    /// Of the values that no dictionary holds.
    pub values: Encoding,
}

pub(super) fn choose(sample: &ArrayRef, uses_deltas: bool) -> Result<ColumnEncoding> {
    let sample = filter(sample, &is_not_null(sample)?)?;
    let (runs, distinct) = with_hashes([&sample], &RandomState::default(), |hashes| {
        let runs = hashes.iter().dedup().collect_vec();
        Ok((runs.len(), runs.into_iter().sorted_unstable().dedup().count()))
    })?;
    let is_small = sample.len() < MIN_VALUES;
    // Short runs of one value, as times in order have, do not count as repeats.
    let repeats = runs * 2 <= sample.len() || distinct * 10 <= runs * 9;
    let (has_dictionary, values) = match (integers(&sample)?, sample.as_string_view_opt()) {
        _ if is_small || !uses_deltas => (repeats, Encoding::PLAIN),
        (Some(integers), _) => {
            let is_smaller = repeats
                && dictionary_bits(sample.len(), runs, distinct) + DICTIONARY_COST_BITS
                    < delta_bits(&integers);
            (is_smaller, Encoding::DELTA_BINARY_PACKED)
        }
        (_, Some(texts)) if shares_prefixes(texts) => (repeats, text_env("PREFIXED", Encoding::DELTA_BYTE_ARRAY)),
        (_, Some(_)) => (repeats, text_env("OTHER", Encoding::DELTA_LENGTH_BYTE_ARRAY)),
        _ => (repeats, Encoding::PLAIN),
    };
    Ok(ColumnEncoding {
        has_dictionary: has_dictionary || is_small,
        values,
    })
}

fn text_env(name: &str, default: Encoding) -> Encoding { std::env::var(name).map_or(default, |v| v.parse().unwrap()) }

/// The values as Parquet stores them, if it does as integers.
fn integers(values: &ArrayRef) -> Result<Option<Vec<i64>>> {
    Ok(match values.data_type() {
        DataType::Int32 | DataType::Int64 | DataType::Date32 | DataType::Timestamp(..) => {
            let values = cast(values, &DataType::Int64)?;
            Some(values.as_primitive::<Int64Type>().values().to_vec())
        }
        DataType::Decimal128(..=18, _) => {
            let digits = values.as_primitive::<Decimal128Type>().values();
            Some(digits.iter().map(|digits| *digits as i64).collect())
        }
        _ => None,
    })
}

fn dictionary_bits(values: usize, runs: usize, distinct: usize) -> f64 {
    // Where most runs bring a new value, the dictionary grows with the rows.
    let entries = if distinct * 10 > runs * 9 { distinct } else { 0 };
    let index = (distinct as f64).log2().ceil();
    index.min(32.0 * runs as f64 / values as f64) + 40.0 * entries as f64 / values as f64
}

fn delta_bits(values: &[i64]) -> f64 {
    let width = |block: &[i64]| {
        let deltas = block.windows(2).map(|pair| pair[1].wrapping_sub(pair[0]));
        let (low, high) = deltas.minmax().into_option().unwrap_or_default();
        f64::from(u64::BITS - high.abs_diff(low).leading_zeros())
    };
    let blocks = values.chunks(DELTA_BLOCK);
    blocks.clone().map(width).sum::<f64>() / blocks.len() as f64
}

/// Whether most of each text is the start of the one before it.
fn shares_prefixes(texts: &StringViewArray) -> bool {
    let shared = |(a, b): (&[u8], &[u8])| a.iter().zip(b).take_while(|(a, b)| a == b).count();
    let shared: usize = texts.bytes_iter().tuple_windows().map(shared).sum();
    shared * 2 > texts.bytes_iter().map(<[u8]>::len).sum()
}
