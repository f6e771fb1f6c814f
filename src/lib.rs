//! Declarative data pipelines: declare tables as Rust functions or SQL, and get Iceberg tables that
//! are refreshed in the right order, with only the work that new data calls for.
//!
//! ```no_run
//! use pipelines::prelude::*;
//!
//! /// Orders as they arrived.
//! #[table]
//! async fn orders(ctx: &Context) -> Result<DataFrame> {
//!     ctx.stream_files("landing/orders").format(Format::Json).load().await
//! }
//!
//! #[materialized_view]
//! #[expect_or_drop("has_amount", "amount IS NOT NULL")]
//! async fn paid_orders(ctx: &Context) -> Result<DataFrame> {
//!     ctx.table("orders").await?.filter(col("status").eq(lit("paid")))
//! }
//!
//! fn main() {
//!     pipelines::main()
//! }
//! ```

#![warn(missing_docs)]

mod cli;
pub mod prelude;
mod testing;
mod threads;

pub use datafusion::{self, arrow};
pub use pipelines_macros::{
    expect_or_drop, expect_or_fail, expect_or_quarantine, expect_or_warn, expect_table,
    expect_unique, external_table, flow, materialized_view, table, temporary_view, udf,
};
#[doc(hidden)]
pub use pipelines_runtime::registry as __registry;
pub use pipelines_runtime::{Context, FileReader, Format, KafkaReader};
pub use testing::Test;
pub use {chrono, pipelines_runtime::spark_sql::functions};

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// The whole command line, with the datasets and UDFs that this binary declares.
pub fn main() -> ! {
    cli::main(cli::Binary::Project)
}

/// The installed command, which hands a Rust project over to that project's own binary.
#[doc(hidden)]
pub fn launch() -> ! {
    cli::main(cli::Binary::Installed)
}

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
#[doc = include_str!("../docs/tutorial.md")]
#[doc = include_str!("../docs/testing.md")]
#[doc = include_str!("../docs/moving.md")]
#[doc = include_str!("../docs/rust.md")]
struct Manual;
