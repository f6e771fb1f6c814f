//! Behaviour of the real `pipelines` binary. One test binary, so that DataFusion is linked once.

mod broker;
mod cdc;
mod cluster;
mod commands;
mod concurrency;
mod continuous;
mod definitions;
mod deliveries;
mod expectations;
mod full_refresh;
mod harness;
mod history;
mod kafka;
mod manual;
mod memory;
mod merge;
mod replace;
mod streams;
mod tables;
mod upkeep;
mod views;

use harness::Project;

const BINARY: &str = env!("CARGO_BIN_EXE_pipelines");

/// Reads `in/*.csv`, as [`Project::arrive`] writes them.
const EVENTS: &str = "CREATE STREAMING TABLE events AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id BIGINT, n BIGINT');\n";
const TOTAL: &str =
    "CREATE MATERIALIZED VIEW total AS SELECT count(*) AS events, sum(n) AS n FROM events;\n";
const MIRROR: &str = "CREATE STREAMING TABLE mirror AS SELECT * FROM STREAM(events);\n";

fn project(statements: &[&str]) -> Project {
    let project = Project::empty(BINARY);
    project.write("pipeline.yml", "name: test\n");
    project.sql(statements.concat());
    project
}

impl Project {
    /// `rows` are `id,n` with spaces between them.
    fn arrive(&self, name: &str, rows: &str) {
        self.write(
            &format!("in/{name}.csv"),
            format!("id,n\n{}\n", rows.replace(' ', "\n")),
        );
    }
}
