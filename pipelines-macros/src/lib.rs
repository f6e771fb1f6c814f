//! The attributes that declare a pipeline's datasets. They only register what they are put on.
//!
//! Each goes through the same steps: `attr` parses, `model` puts the parts together, `valid` checks
//! them and `expand` emits the registration. After an error the item is still emitted.

mod attr;
mod expand;
mod model;
mod rule;
mod udf;
mod valid;

use proc_macro::TokenStream;

use crate::model::Role;

/// Declares a table that equals the function's query, and is refreshed when its inputs change.
///
/// Options: `name`, `comment`, `schema`, `partition_by`, `cluster_by`, `refresh_policy`, `private`,
/// `renamed_from` and `properties("key" = "value")`. A doc comment serves as the comment.
#[proc_macro_attribute]
pub fn materialized_view(options: TokenStream, item: TokenStream) -> TokenStream {
    model::declare(Role::MaterializedView, options.into(), item.into()).into()
}

/// Declares a streaming table, to which each new row of the function's streams is added once.
///
/// On a unit struct, it declares a table that only flows write to. The options are those of
/// [`macro@materialized_view`], but for `refresh_policy`.
#[proc_macro_attribute]
pub fn table(options: TokenStream, item: TokenStream) -> TokenStream {
    model::declare(Role::Table, options.into(), item.into()).into()
}

/// Declares a query that others can read by name, and that is not stored.
///
/// Options: `name` and `comment`.
#[proc_macro_attribute]
pub fn temporary_view(options: TokenStream, item: TokenStream) -> TokenStream {
    model::declare(Role::TemporaryView, options.into(), item.into()).into()
}

/// Declares a query that writes to the streaming table `target`.
///
/// Options: `target`, `name`, `renamed_from`, `once` for a batch query that runs one time, and `mode` with its own:
///
/// - `"append"`, the default;
/// - `"replace"`: `replace_where`;
/// - `"overwrite_partitions"`;
/// - `"merge"`: `keys`, `sequence_by`, `update_when`, `delete_when`, whose conditions call the
///   target `t` and the source `s`;
/// - `"cdc"`: `keys`, `sequence_by`, `delete_when`, `columns`, `scd_type`, `track_history`,
///   `ignore_null_updates`.
#[proc_macro_attribute]
pub fn flow(options: TokenStream, item: TokenStream) -> TokenStream {
    model::declare(Role::Flow, options.into(), item.into()).into()
}

/// On a unit struct, declares the columns of a table that the pipeline only reads.
///
/// Options: `name` and `schema`.
#[proc_macro_attribute]
pub fn external_table(options: TokenStream, item: TokenStream) -> TokenStream {
    model::declare(Role::ExternalTable, options.into(), item.into()).into()
}

/// `("name", "a, b")`: fails the table if two rows would have the same values in these columns.
#[proc_macro_attribute]
pub fn expect_unique(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_unique", arguments.into(), item.into()).into()
}

/// `("name", "SQL condition")`: fails the table unless a condition over its aggregates would be TRUE.
#[proc_macro_attribute]
pub fn expect_table(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_table", arguments.into(), item.into()).into()
}

/// `("name", "SQL condition")`: counts the rows for which the condition is not TRUE.
///
/// This, [`macro@expect_or_drop`] and [`macro@expect_or_quarantine`] also take
/// `fail_above_percent = 10`, which fails the table if more of a run's rows fail.
#[proc_macro_attribute]
pub fn expect_or_warn(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_or_warn", arguments.into(), item.into()).into()
}

/// `("name", "SQL condition")`: counts and leaves out the rows for which it is not TRUE.
#[proc_macro_attribute]
pub fn expect_or_drop(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_or_drop", arguments.into(), item.into()).into()
}

/// `("name", "SQL condition")`: fails the flow on a row for which it is not TRUE.
#[proc_macro_attribute]
pub fn expect_or_fail(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_or_fail", arguments.into(), item.into()).into()
}

/// `("name", "SQL condition")`: moves the rows for which it is not TRUE to `<table>_quarantine`.
#[proc_macro_attribute]
pub fn expect_or_quarantine(arguments: TokenStream, item: TokenStream) -> TokenStream {
    model::defer_expectation("expect_or_quarantine", arguments.into(), item.into()).into()
}

/// Makes a function callable from SQL, from conditions and through `Context::call`.
///
/// A function with parameters is called for each row. They and its result are `bool`, `i32`, `i64`,
/// `f32`, `f64`, text, bytes, `NaiveDate` or `DateTime<Utc>`, or an `Option` of one, and the result
/// may be a `Result`. A NULL for a parameter that is no `Option` gives NULL. A function without
/// parameters returns a DataFusion `ScalarUDF`, `AggregateUDF` or `WindowUDF` instead.
///
/// Options: `name`, and `volatile` if the same arguments can give different results.
#[proc_macro_attribute]
pub fn udf(options: TokenStream, item: TokenStream) -> TokenStream {
    udf::declare(options.into(), item.into()).into()
}
