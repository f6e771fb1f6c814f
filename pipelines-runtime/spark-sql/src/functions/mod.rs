//! Spark's functions for the DataFrame API, under Spark's names and with Spark's results.
//!
//! Optional arguments are left out here. [`sql_function`] takes them, and calls any other function.

mod data_frame;

use arrow::datatypes::DataType;
use datafusion::logical_expr::expr::{Sort, WindowFunction};
use datafusion::logical_expr::{Expr, WindowFrame, lit};

pub use data_frame::DataFrameExt;

use crate::deferred::Deferred;

/// Calls one of Spark's scalar, aggregate or window functions by name. An unknown name, or
/// arguments that do not suit it, fail the DataFrame method that is given the expression.
pub fn sql_function(name: &str, args: impl IntoIterator<Item = Expr>) -> Expr {
    Deferred::call(&name.to_lowercase(), args.into_iter().collect())
}

/// Spark's `CAST`, which fails on a value that does not fit.
pub fn cast(value: Expr, to: DataType) -> Expr {
    Deferred::cast("cast", value, &to)
}

/// Spark's `TRY_CAST`, which gives NULL for a value that does not fit.
pub fn try_cast(value: Expr, to: DataType) -> Expr {
    Deferred::cast("try_cast", value, &to)
}

/// Spark's `/`: the quotient of two integers is a DOUBLE.
pub fn divide(dividend: Expr, divisor: Expr) -> Expr {
    sql_function("/", [dividend, divisor])
}

/// `count(*)`.
pub fn count_all() -> Expr {
    count(lit(1))
}

/// `count(DISTINCT value)`.
pub fn count_distinct(value: Expr) -> Expr {
    let mut count = count(value);
    if let Expr::AggregateFunction(call) = &mut count {
        call.params.distinct = true;
    }
    count
}

/// A struct with these names and values.
pub fn named_struct<'a>(fields: impl IntoIterator<Item = (&'a str, Expr)>) -> Expr {
    sql_function(
        "named_struct",
        fields
            .into_iter()
            .flat_map(|(name, value)| [lit(name), value]),
    )
}

/// A struct of columns or aliased expressions, whose names the fields take.
pub fn r#struct(fields: impl IntoIterator<Item = Expr>) -> Expr {
    sql_function(
        "named_struct",
        fields
            .into_iter()
            .flat_map(|field| [lit(field.qualified_name().1), field.unalias()]),
    )
}

/// A struct's field, in any letter case.
pub fn field(value: Expr, name: &str) -> Expr {
    sql_function("[]", [value, lit(name)])
}

/// Joins the values that are not NULL.
pub fn concat_ws(separator: &str, values: impl IntoIterator<Item = Expr>) -> Expr {
    sql_function("concat_ws", [lit(separator)].into_iter().chain(values))
}

/// `function OVER (PARTITION BY … ORDER BY …)`, for an aggregate or a window function.
pub fn over(
    function: Expr,
    partition_by: impl IntoIterator<Item = Expr>,
    order_by: impl IntoIterator<Item = Sort>,
) -> Expr {
    let mut window = match function {
        Expr::WindowFunction(window) => *window,
        Expr::AggregateFunction(call) => {
            let mut window = WindowFunction::new(call.func, call.params.args);
            (window.params.filter, window.params.distinct) =
                (call.params.filter, call.params.distinct);
            window.params.null_treatment = call.params.null_treatment;
            window
        }
        other => {
            return sql_function(
                "over, around what is not an aggregate or a window function",
                [other],
            );
        }
    };
    window.params.partition_by = partition_by.into_iter().collect();
    window.params.order_by = order_by.into_iter().collect();
    window.params.window_frame =
        WindowFrame::new((!window.params.order_by.is_empty()).then_some(false));
    window.into()
}

/// A parameter without a type is an expression, and one with a type is a constant.
macro_rules! functions {
    ($($name:ident($($parameter:ident $(: $type:ty)?),*))*) => {$(
        #[doc = concat!("Spark's `", stringify!($name), "`.")]
        pub fn $name($($parameter: functions!(@type $($type)?)),*) -> Expr {
            sql_function(stringify!($name), [$(functions!(@value $parameter $($type)?)),*])
        }
    )*};
    (@type) => { Expr };
    (@type $type:ty) => { $type };
    (@value $parameter:ident) => { $parameter };
    (@value $parameter:ident $type:ty) => { lit($parameter) };
}

macro_rules! variadic_functions {
    ($($name:ident)*) => {$(
        #[doc = concat!("Spark's `", stringify!($name), "`.")]
        pub fn $name(values: impl IntoIterator<Item = Expr>) -> Expr {
            sql_function(stringify!($name), values)
        }
    )*};
}

variadic_functions! { array coalesce concat greatest hash least map xxhash64 }

functions! {
    abs(number) bround(number, places: i32) ceil(number) div(dividend, divisor) exp(number) floor(number) isnan(number)
    ln(number) log10(number) pmod(dividend, divisor) pow(base, exponent) rand() round(number, places: i32) sqrt(number)
    try_add(left, right) try_divide(dividend, divisor) try_multiply(left, right) try_subtract(left, right)

    nullif(value, unwanted) nvl(value, otherwise)

    base64(bytes) contains(text, part) endswith(text, part) initcap(text) instr(text, part: &str) length(text) lower(text)
    lpad(text, length: i32, filler: &str) ltrim(text) md5(bytes) regexp_extract(text, pattern: &str, group: i32)
    regexp_replace(text, pattern: &str, replacement: &str) replace(text, old: &str, new: &str) reverse(value)
    rlike(text, pattern: &str) rpad(text, length: i32, filler: &str) rtrim(text) sha2(bytes, bits: i32)
    split(text, pattern: &str) split_part(text, separator: &str, part: i32) startswith(text, part)
    substring(text, place: i32, length: i32) translate(text, from: &str, to: &str) trim(text) unbase64(text) upper(text) uuid()

    add_months(date, months) current_date() current_timestamp() date_add(date, days) date_format(time, pattern: &str)
    date_sub(date, days) date_trunc(unit: &str, time) datediff(end, start) day(date) dayofmonth(date) dayofweek(date)
    dayofyear(date) from_unixtime(seconds) from_utc_timestamp(time, zone: &str) hour(time) last_day(date)
    make_date(year, month, day) minute(time) month(date) months_between(end, start) quarter(date) second(time)
    timestamp_millis(millis) timestamp_seconds(seconds) to_date(value) to_timestamp(text, pattern: &str)
    to_utc_timestamp(time, zone: &str) trunc(date, unit: &str) try_to_timestamp(text, pattern: &str) unix_timestamp(time)
    weekofyear(date) year(date)

    array_contains(array, element) array_distinct(array) array_join(array, separator: &str) element_at(collection, key)
    get_json_object(json, path: &str) map_keys(map) map_values(map) size(collection) sort_array(array) to_json(value)

    any_value(value) avg(number) bool_and(test) bool_or(test) collect_list(value) collect_set(value) count(value) count_if(test)
    first(value) last(value) max(value) max_by(value, key) median(number) min(value) min_by(value, key)
    percentile(number, fraction: f64) stddev(number) sum(number) variance(number)

    cume_dist() dense_rank() lag(value, rows: i32) lead(value, rows: i32) ntile(buckets: i32) percent_rank() rank() row_number()
}
