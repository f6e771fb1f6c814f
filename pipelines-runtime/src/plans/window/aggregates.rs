//! Counts, sums and extremes over frames that only move forward.

use std::cmp::Ordering;
use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowNativeTypeOp, AsArray, Int64Array, PrimitiveArray, UInt32Array,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::compute::take;
use arrow::datatypes::{ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int64Type};

use crate::error::Result;
use crate::plans::RowComparer;

pub(super) fn counts(values: &ArrayRef, frames: &[Range<usize>]) -> Int64Array {
    let Some(nulls) = values.logical_nulls() else {
        return Int64Array::from_iter_values(frames.iter().map(|frame| frame.len() as i64));
    };
    let mut before = vec![0];
    for is_valid in nulls.iter() {
        before.push(before[before.len() - 1] + i64::from(is_valid));
    }
    Int64Array::from_iter_values(
        frames
            .iter()
            .map(|frame| before[frame.end] - before[frame.start]),
    )
}

/// `None` if a sum overflows, or is of a type that is not known here.
pub(super) fn sums(
    values: &ArrayRef,
    frames: &[Range<usize>],
    returns: &DataType,
) -> Option<ArrayRef> {
    Some(match returns {
        DataType::Int64 => Arc::new(sums_of::<Int64Type>(values, frames)?),
        DataType::Float64 => {
            // The processor's NaN for infinity minus infinity has its sign bit set, and would sort first.
            let sums = sums_of::<Float64Type>(values, frames)?;
            Arc::new(sums.unary::<_, Float64Type>(|sum| if sum.is_nan() { f64::NAN } else { sum }))
        }
        DataType::Decimal128(precision, _) => {
            let sums = sums_of::<Decimal128Type>(values, frames)?.with_data_type(returns.clone());
            sums.validate_decimal_precision(*precision).ok()?;
            Arc::new(sums)
        }
        _ => return None,
    })
}

fn sums_of<T: ArrowPrimitiveType>(
    column: &ArrayRef,
    frames: &[Range<usize>],
) -> Option<PrimitiveArray<T>> {
    let values = column.as_primitive_opt::<T>()?;
    let present = |rows: Range<usize>| {
        rows.filter(|row| values.is_valid(*row))
            .map(|row| values.value(row))
    };
    let (mut sums, mut sum, mut summed) = (Vec::with_capacity(frames.len()), T::Native::ZERO, 0..0);
    for frame in frames {
        // Subtracting from a float would leave its rounding behind.
        if frame.start >= summed.end || frame.start > summed.start && T::DATA_TYPE.is_floating() {
            (sum, summed) = (T::Native::ZERO, frame.start..frame.start);
        }
        sum = present(summed.start..frame.start)
            .try_fold(sum, T::Native::sub_checked)
            .ok()?;
        sum = present(summed.end..frame.end)
            .try_fold(sum, T::Native::add_checked)
            .ok()?;
        summed = frame.clone();
        sums.push(sum);
    }
    let counts = counts(column, frames);
    let has_values = BooleanBuffer::collect_bool(frames.len(), |row| counts.value(row) > 0);
    Some(PrimitiveArray::new(
        sums.into(),
        Some(NullBuffer::new(has_values)),
    ))
}

/// The value of each frame that is `best` when compared with any other.
pub(super) fn extremes(
    values: &ArrayRef,
    frames: &[Range<usize>],
    best: Ordering,
) -> Result<ArrayRef> {
    let (comparer, nulls) = (RowComparer::within([values])?, values.logical_nulls());
    // The rows that no later one beats, so the best is in front.
    let (mut unbeaten, mut next) = (VecDeque::new(), 0);
    let winner = |frame: &Range<usize>| {
        for row in
            (next..frame.end).filter(|row| nulls.as_ref().is_none_or(|nulls| nulls.is_valid(*row)))
        {
            while unbeaten
                .pop_back_if(|last| comparer.compare(*last, row) != best)
                .is_some()
            {}
            unbeaten.push_back(row);
        }
        next = frame.end;
        while unbeaten
            .pop_front_if(|first| *first < frame.start)
            .is_some()
        {}
        unbeaten.front().map(|row| *row as u32)
    };
    Ok(take(
        values,
        &UInt32Array::from_iter(frames.iter().map(winner)),
        None,
    )?)
}
