//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};
use pipelines_core::RefreshRequest;
use pipelines_runtime::{Gap, Repairs, RunOptions};

const SHARED: &str = "Options of every command";

/// Declarative data pipelines in Rust and SQL, written to Iceberg tables.
#[derive(Parser)]
#[command(name = "pipelines", version)]
pub struct Cli {
    #[command(subcommand)]
    pub command: Command,
    /// The spec file [default: pipeline.yml in this folder or above it]
    #[arg(long, global = true, help_heading = SHARED, value_name = "FILE")]
    pub spec: Option<PathBuf>,
    /// One of the spec's `environments`
    #[arg(long, global = true, help_heading = SHARED, value_name = "NAME", env = "PIPELINES_ENV")]
    pub env: Option<String>,
    /// Overrides a value of the spec's `configuration`
    #[arg(long, global = true, help_heading = SHARED, value_name = "KEY=VALUE", value_parser = key_and_value)]
    pub conf: Vec<(String, String)>,
    /// The memory to stay within, such as 2g or 512m [default: 3/4 of the machine's or its cgroup's]
    #[arg(long, global = true, help_heading = SHARED, value_name = "SIZE", value_parser = memory_size)]
    pub memory_limit: Option<usize>,
    /// The Cargo profile to build a Rust project in [default: this binary's own]
    #[arg(long, global = true, help_heading = SHARED, value_name = "NAME")]
    pub profile: Option<String>,
    /// Has the executors of this scheduler do the work, as in http://127.0.0.1:50050
    #[arg(
        long,
        global = true, help_heading = SHARED,
        value_name = "URL",
        env = "PIPELINES_REMOTE",
        hide_env_values = true
    )]
    pub remote: Option<String>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Creates a project that runs as it is
    Init {
        /// The name of the pipeline, and of its new folder
        #[arg(long)]
        name: String,
        /// Makes it a Rust crate
        #[arg(long)]
        rust: bool,
    },
    /// Brings the pipeline's tables up to date
    Run {
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        allow: Allowances,
        /// Goes on as input arrives, until it is stopped
        #[arg(long, conflicts_with_all = ["full_refresh", "full_refresh_all", "skip_file", "skip_offsets", "retry_quarantine"])]
        continuous: bool,
        #[command(flatten)]
        repairs: RepairArgs,
    },
    /// Reports every error in the definitions, and writes nothing
    DryRun {
        #[command(flatten)]
        run: RunArgs,
        /// Takes the warehouse for empty, and so needs neither it nor credentials
        #[arg(long)]
        offline: bool,
        /// Prints each error as an annotation for GitHub Actions too
        #[arg(long, conflicts_with = "json")]
        github: bool,
    },
    /// Runs the project's tests, which are the YAML files in tests/
    Test {
        /// Only those with this in their name or their file's
        filter: Option<String>,
    },
    /// Writes one HTML page of the graph, the definitions and recent runs
    Report {
        /// The file to write
        #[arg(long, value_name = "FILE", default_value = "report.html")]
        out: PathBuf,
        /// How many runs to look back on
        #[arg(long, value_name = "COUNT", default_value_t = 30, value_parser = clap::value_parser!(u16).range(1..=1000))]
        runs: u16,
    },
    /// Says what `run` would do to each table, and why
    Plan {
        #[command(flatten)]
        run: RunArgs,
        #[command(flatten)]
        allow: Allowances,
    },
    /// Prints the datasets and what each one reads
    Graph {
        /// How to print it
        #[arg(long, value_enum, default_value_t = GraphFormat::Text)]
        format: GraphFormat,
    },
    /// Runs a read-only SQL query on the stored tables
    Query {
        /// A query in Spark SQL
        #[arg(allow_hyphen_values = true)]
        sql: String,
        /// How to print the rows
        #[arg(long, value_enum, default_value_t = RowFormat::Table)]
        format: RowFormat,
    },
    /// Computes each view again from the inputs that it last read, and shows any rows that differ
    Verify {
        /// Prints the result as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Lists a table's snapshots
    History {
        table: String,
        /// Prints the result as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Takes a table back to an earlier snapshot [default: the one before its rows last changed]
    Restore {
        table: String,
        /// The snapshot's id, as `history` lists it
        #[arg(long, value_name = "ID")]
        version: Option<i64>,
        /// The snapshot that was current at this time
        #[arg(long, value_name = "TIME", conflicts_with = "version")]
        timestamp: Option<String>,
    },
    /// Joins small files, expires snapshots and removes the files that none needs
    Maintain {
        /// [default: every table of the pipeline]
        table: Option<String>,
        /// Expires snapshots of this age, such as 7d or 12h [default: the table's setting, or 7d]
        #[arg(long, value_name = "AGE", value_parser = humantime::parse_duration)]
        older_than: Option<Duration>,
        /// Keeps this many snapshots whatever their age [default: the table's setting, or 10]
        #[arg(long, value_name = "COUNT", value_parser = clap::value_parser!(u16).range(1..))]
        retain_last: Option<u16>,
        /// Leaves no trace of deleted rows, and no history, in any table of the pipeline
        #[arg(long, conflicts_with_all = ["table", "older_than", "retain_last"])]
        purge: bool,
        /// Prints the result as one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Takes rows out of a streaming table or a quarantine
    Delete {
        table: String,
        /// Which rows, as a SQL condition
        #[arg(long = "where", value_name = "CONDITION", allow_hyphen_values = true)]
        condition: String,
        /// What becomes of the streaming tables that have had the rows
        #[arg(long, value_enum, value_name = "CHOICE")]
        downstream: Option<DownstreamChoice>,
        /// Only counts the rows
        #[arg(long)]
        dry_run: bool,
    },
    /// Removes a table, with its files and history
    Drop {
        table: String,
        /// Drops it even if it is protected, or a streaming table that is still defined
        #[arg(long)]
        allow_data_loss: bool,
    },
    /// Prints a script that completes commands and flags in a shell
    Completions {
        /// The shell that it is for
        shell: clap_complete::Shell,
    },
    /// Serves as a part of a cluster, for `run --remote`
    #[command(subcommand)]
    Cluster(super::cluster::Role),
}

#[derive(Args)]
pub struct RunArgs {
    /// The project's folder
    #[arg(conflicts_with = "spec")]
    pub folder: Option<PathBuf>,
    /// Only these datasets: NAME, a wildcard such as gold.*, +NAME with all it reads, NAME+ with all that reads it
    #[arg(long, short, value_name = "DATASETS", value_delimiter = ',')]
    select: Vec<String>,
    /// Leaves out these, written as for --select
    #[arg(long, value_name = "DATASETS", value_delimiter = ',')]
    exclude: Vec<String>,
    /// Refreshes only these tables
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    refresh: Vec<String>,
    /// Builds these tables again from their sources, with the tables that stream from them
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    full_refresh: Vec<String>,
    /// Builds every selected table again, but for those whose `pipelines.reset.allowed` is false
    #[arg(long, conflicts_with_all = ["refresh", "full_refresh"])]
    full_refresh_all: bool,
    /// Prints the result as one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct Allowances {
    /// Lets a full refresh go ahead though its sources no longer hold all that was read
    #[arg(long)]
    allow_data_loss: bool,
    /// Lets a full refresh go ahead though it may bring back rows that were deleted
    #[arg(long)]
    allow_deleted_rows: bool,
}

impl Allowances {
    pub fn options(&self) -> RunOptions {
        RunOptions {
            allow_data_loss: self.allow_data_loss,
            allow_deleted_rows: self.allow_deleted_rows,
            ..RunOptions::default()
        }
    }
}

#[derive(Args)]
#[command(next_help_heading = "Repairs")]
pub struct RepairArgs {
    /// Passes over this file for as long as it has its present content
    #[arg(long, value_name = "PATH")]
    skip_file: Vec<String>,
    /// Goes on without Kafka offsets that have expired
    #[arg(long, value_name = "TOPIC:PARTITION:FIRST-LAST", value_delimiter = ',')]
    skip_offsets: Vec<Gap>,
    /// Judges the quarantined rows of these tables again, and moves those that now pass
    #[arg(long, value_name = "TABLES", value_delimiter = ',')]
    retry_quarantine: Vec<String>,
}

impl From<RepairArgs> for Repairs {
    fn from(args: RepairArgs) -> Self {
        Self {
            skip_files: args.skip_file,
            skip_offsets: args.skip_offsets,
            retry_quarantine: args.retry_quarantine,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum DownstreamChoice {
    /// They keep their copies and go on
    Keep,
    /// The next run builds them again
    Rebuild,
}

impl RunArgs {
    pub fn request(&self) -> RefreshRequest {
        RefreshRequest {
            refresh: self.refresh.clone(),
            full_refresh: self.full_refresh.clone(),
            full_refresh_all: self.full_refresh_all,
            select: self.select.clone(),
            exclude: self.exclude.clone(),
        }
    }
}

impl Command {
    /// Whether it reads or writes rows in bulk.
    pub fn uses_cluster(&self) -> bool {
        matches!(
            self,
            Self::Run { .. }
                | Self::Query { .. }
                | Self::Verify { .. }
                | Self::Maintain { .. }
                | Self::Delete { .. }
        )
    }

    pub fn run_args(&self) -> Option<&RunArgs> {
        match self {
            Self::Run { run, .. } | Self::Plan { run, .. } | Self::DryRun { run, .. } => Some(run),
            _ => None,
        }
    }
}

#[derive(Clone, Copy, ValueEnum)]
pub enum GraphFormat {
    Text,
    Mermaid,
    Dot,
    Json,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum RowFormat {
    Table,
    Csv,
    /// One object on each line
    Json,
}

fn memory_size(text: &str) -> Result<usize, String> {
    const LEAST: u64 = 16 << 20;
    match parse_size::Config::new().with_binary().parse_size(text) {
        Ok(bytes @ LEAST..) => Ok(bytes as usize),
        Ok(_) => Err("the least is 16m".to_owned()),
        Err(_) => Err("write a size such as 2g or 512m".to_owned()),
    }
}

fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').ok_or("expected KEY=VALUE")?;
    Ok((key.trim().to_owned(), value.to_owned()))
}
