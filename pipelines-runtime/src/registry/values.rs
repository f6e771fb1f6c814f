//! The Rust types that a UDF can take and return, and their columns.

use std::fmt::Display;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, AsArray, BinaryArray, BooleanArray, Date32Array, Float32Array, Float64Array,
    Int32Array, Int64Array, StringViewArray, TimestampMicrosecondArray,
};
use arrow::datatypes::{
    DataType, Date32Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType,
};
use chrono::{DateTime, NaiveDate, Utc};

#[diagnostic::on_unimplemented(
    message = "a UDF cannot take a `{Self}`",
    note = "use bool, i32, i64, f32, f64, &str, String, &[u8], Vec<u8>, NaiveDate, DateTime<Utc> or an Option of one"
)]
pub trait Argument<'a>: Sized {
    fn data_type() -> DataType;
    /// `None` stands for a row that the function is not called for.
    fn values(column: &'a ArrayRef) -> impl Iterator<Item = Option<Self>>;
}

#[diagnostic::on_unimplemented(
    message = "a UDF cannot return a `{Self}`",
    note = "use bool, i32, i64, f32, f64, &str, String, &[u8], Vec<u8>, NaiveDate, DateTime<Utc>, or an Option or Result of one"
)]
pub trait Returned: Sized {
    fn data_type() -> DataType;
    fn collect(values: impl Iterator<Item = Option<Self>>) -> Result<ArrayRef, String>;
}

macro_rules! value_type {
    ($rust:ty, $data_type:expr, |$column:ident| $read:expr, |$values:ident| $build:expr) => {
        impl<'a> Argument<'a> for $rust {
            fn data_type() -> DataType {
                $data_type
            }

            fn values($column: &'a ArrayRef) -> impl Iterator<Item = Option<Self>> {
                $read
            }
        }

        #[allow(clippy::extra_unused_lifetimes)]
        impl<'a> Returned for $rust {
            fn data_type() -> DataType {
                $data_type
            }

            fn collect($values: impl Iterator<Item = Option<Self>>) -> Result<ArrayRef, String> {
                Ok(Arc::new($build))
            }
        }
    };
}

value_type!(
    bool,
    DataType::Boolean,
    |column| column.as_boolean().iter(),
    |values| BooleanArray::from(Vec::from_iter(values))
);
value_type!(
    i32,
    DataType::Int32,
    |column| column.as_primitive::<Int32Type>().iter(),
    |values| Int32Array::from_iter(values)
);
value_type!(
    i64,
    DataType::Int64,
    |column| column.as_primitive::<Int64Type>().iter(),
    |values| Int64Array::from_iter(values)
);
value_type!(
    f32,
    DataType::Float32,
    |column| column.as_primitive::<Float32Type>().iter(),
    |values| Float32Array::from_iter(values)
);
value_type!(
    f64,
    DataType::Float64,
    |column| column.as_primitive::<Float64Type>().iter(),
    |values| Float64Array::from_iter(values)
);
value_type!(
    &'a str,
    DataType::Utf8View,
    |column| column.as_string_view().iter(),
    |values| StringViewArray::from_iter(values)
);
value_type!(
    &'a [u8],
    DataType::Binary,
    |column| column.as_binary::<i32>().iter(),
    |values| BinaryArray::from_iter(values)
);
value_type!(
    String,
    DataType::Utf8View,
    |column| <&str>::values(column).map(|text| text.map(str::to_owned)),
    |values| StringViewArray::from_iter(values)
);
value_type!(
    Vec<u8>,
    DataType::Binary,
    |column| <&[u8]>::values(column).map(|bytes| bytes.map(<[u8]>::to_vec)),
    |values| BinaryArray::from_iter(values)
);
value_type!(
    NaiveDate,
    DataType::Date32,
    |column| column
        .as_primitive::<Date32Type>()
        .iter()
        .map(|days| Date32Type::to_naive_date_opt(days?)),
    |values| Date32Array::from_iter(values.map(|date| date.map(Date32Type::from_naive_date)))
);
value_type!(
    DateTime<Utc>,
    DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
    |column| column
        .as_primitive::<TimestampMicrosecondType>()
        .iter()
        .map(|micros| DateTime::from_timestamp_micros(micros?)),
    |values| TimestampMicrosecondArray::from_iter(
        values.map(|time| Some(time?.timestamp_micros()))
    )
    .with_timezone("UTC")
);

impl<'a, T: Argument<'a>> Argument<'a> for Option<T> {
    fn data_type() -> DataType {
        T::data_type()
    }

    fn values(column: &'a ArrayRef) -> impl Iterator<Item = Option<Self>> {
        T::values(column).map(Some)
    }
}

impl<T: Returned> Returned for Option<T> {
    fn data_type() -> DataType {
        T::data_type()
    }

    fn collect(values: impl Iterator<Item = Option<Self>>) -> Result<ArrayRef, String> {
        T::collect(values.map(Option::flatten))
    }
}

impl<T: Returned, E: Display> Returned for Result<T, E> {
    fn data_type() -> DataType {
        T::data_type()
    }

    fn collect(values: impl Iterator<Item = Option<Self>>) -> Result<ArrayRef, String> {
        let values: Result<Vec<_>, E> = values.map(Option::transpose).collect();
        T::collect(values.map_err(|error| error.to_string())?.into_iter())
    }
}
