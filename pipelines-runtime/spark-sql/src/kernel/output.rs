//! Gathers what a kernel gives for each row into an array.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, BinaryBuilder, BooleanBufferBuilder, BooleanBuilder, ListBuilder, PrimitiveArray,
    StringViewBuilder, make_array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Float64Type, Int32Type, Int64Type,
};
use datafusion::common::Result;

use crate::types::{STRING, array_of};

/// A Rust type that stands for a SQL value.
pub(crate) trait Plain: Sized {
    fn data_type() -> DataType;
    fn collect(rows: usize, next: impl FnMut(usize) -> Result<Option<Self>>) -> Result<ArrayRef>;
}

/// What a kernel may return: a plain value, maybe inside `Option` (for NULL) and `Result`.
pub(crate) trait Outcome {
    type Plain: Plain;
    const FALLIBLE: bool;
    fn settle(self) -> Result<Option<Self::Plain>>;
}

impl<T: Plain> Outcome for T {
    type Plain = T;
    const FALLIBLE: bool = false;

    #[inline]
    fn settle(self) -> Result<Option<T>> {
        Ok(Some(self))
    }
}

impl<T: Plain> Outcome for Option<T> {
    type Plain = T;
    const FALLIBLE: bool = false;

    #[inline]
    fn settle(self) -> Result<Option<T>> {
        Ok(self)
    }
}

impl<O: Outcome> Outcome for Result<O> {
    type Plain = O::Plain;
    const FALLIBLE: bool = true;

    #[inline]
    fn settle(self) -> Result<Option<O::Plain>> {
        self?.settle()
    }
}

#[inline]
fn numbers<T: ArrowPrimitiveType>(
    rows: usize,
    mut next: impl FnMut(usize) -> Result<Option<T::Native>>,
) -> Result<ArrayRef> {
    let (mut values, mut valid) = (
        vec![T::Native::default(); rows],
        BooleanBufferBuilder::new(rows),
    );
    valid.append_n(rows, true);
    for (index, slot) in values.iter_mut().enumerate() {
        match next(index)? {
            Some(value) => *slot = value,
            None => valid.set_bit(index, false),
        }
    }
    let nulls = Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0);
    Ok(Arc::new(PrimitiveArray::<T>::new(values.into(), nulls)))
}

macro_rules! plain_number {
    ($native:ty, $arrow:ty, $tidy:expr) => {
        impl Plain for $native {
            fn data_type() -> DataType {
                <$arrow>::DATA_TYPE
            }

            #[inline]
            fn collect(
                rows: usize,
                mut next: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                numbers::<$arrow>(rows, |index| Ok(next(index)?.map($tidy)))
            }
        }
    };
}

plain_number!(i32, Int32Type, std::convert::identity);
plain_number!(i64, Int64Type, std::convert::identity);
plain_number!(i128, Decimal128Type, std::convert::identity);
// Arrow sorts a NaN by its sign bit, and Spark's is above every number.
plain_number!(f64, Float64Type, |x: f64| if x.is_nan() {
    f64::NAN
} else {
    x
});

macro_rules! plain_built {
    ($native:ty, $data_type:expr, $builder:expr) => {
        impl Plain for $native {
            fn data_type() -> DataType {
                $data_type
            }

            fn collect(
                rows: usize,
                mut next: impl FnMut(usize) -> Result<Option<Self>>,
            ) -> Result<ArrayRef> {
                let mut builder = $builder;
                for index in 0..rows {
                    builder.append_option(next(index)?);
                }
                Ok(Arc::new(builder.finish()))
            }
        }
    };
}

plain_built!(bool, DataType::Boolean, BooleanBuilder::new());
plain_built!(String, STRING, StringViewBuilder::new());
plain_built!(Vec<u8>, DataType::Binary, BinaryBuilder::new());
plain_built!(
    Vec<Option<String>>,
    array_of(STRING),
    ListBuilder::new(StringViewBuilder::new())
);

/// Gives numbers the type that they stand for. Those of a narrower type are known to fit it.
pub(crate) fn retype(array: ArrayRef, to: &DataType) -> Result<ArrayRef> {
    if array.data_type() == to {
        return Ok(array);
    }
    if array.data_type().primitive_width() != to.primitive_width() {
        let narrow = if to.is_temporal() {
            &DataType::Int32
        } else {
            to
        };
        return retype(arrow::compute::cast(&array, narrow)?, to);
    }
    Ok(make_array(
        array
            .to_data()
            .into_builder()
            .data_type(to.clone())
            .build()?,
    ))
}
