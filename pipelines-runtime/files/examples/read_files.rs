//! Reads files and prints their rows as JSON, or with `--time` only how long that took.
//!
//! `cargo run --release --example read_files -- [--time] [--metadata] PATH [OPTION=VALUE]...`

use std::error::Error;
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Instant;

use arrow::datatypes::SchemaBuilder;
use arrow::json::LineDelimitedWriter;
use datafusion::execution::TaskContext;
use datafusion::physical_plan::execute_stream;
use datafusion::prelude::SessionContext;
use futures::TryStreamExt;
use pipelines_files::{FileSource, metadata_field};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[tokio::main]
async fn main() -> ExitCode {
    match run().await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}

async fn run() -> Result<(), Box<dyn Error>> {
    let (flags, arguments): (Vec<_>, Vec<_>) = std::env::args()
        .skip(1)
        .partition(|argument| argument.starts_with("--"));
    let has = |name: &str| flags.iter().any(|flag| flag == name);
    let (path, options) = arguments.split_first().ok_or("no path was given")?;
    let options = options.iter().map(|option| {
        option
            .split_once('=')
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
    });
    let options: Vec<_> = options
        .collect::<Option<_>>()
        .ok_or("an option is written NAME=VALUE")?;
    let state = SessionContext::new().state();

    let start = Instant::now();
    let source = FileSource::new(&std::env::current_dir()?, path, &options, "UTC")?;
    let listing = source.list()?;
    let listed = start.elapsed();
    let Some(schema) = source.infer_schema(&listing.root, &listing.files, None)? else {
        return Ok(());
    };
    let inferred = start.elapsed();
    let mut schema = SchemaBuilder::from(schema.as_ref());
    if has("--metadata") {
        schema.push(metadata_field());
    }
    let table = source.provider(&listing.root, listing.files, Arc::new(schema.finish()));
    let scan = datafusion::catalog::TableProvider::scan(&*table, &state, None, &[], None).await?;
    let planned = start.elapsed();

    let mut batches = execute_stream(scan, Arc::new(TaskContext::default()))?;
    let (mut writer, mut rows) = (LineDelimitedWriter::new(std::io::stdout().lock()), 0);
    while let Some(batch) = batches.try_next().await? {
        rows += batch.num_rows();
        if !has("--time") {
            writer.write(&batch)?;
        }
    }
    if has("--time") {
        println!(
            "{rows} rows after {:.3?} (listed {listed:.3?}, inferred {inferred:.3?}, planned {planned:.3?})",
            start.elapsed()
        );
    }
    Ok(())
}
