//! Behaviour of the real `pipelines` binary. One test binary, so that DataFusion is linked once.

mod broker;
mod cdc;
mod checks;
mod cluster;
mod commands;
mod concurrency;
mod continuous;
mod definitions;
mod delete;
mod deliveries;
mod expectations;
mod full_refresh;
mod harness;
mod history;
mod kafka;
mod manual;
mod memory;
mod merge;
mod renames;
mod repairs;
mod replace;
mod selection;
mod streams;
mod tables;
mod testing;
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

/// [`EVENTS`] with these constraints, and these further options of its source.
fn events_with(constraints: &str, options: &str) -> String {
    let events = EVENTS.replace("'csv'", &format!("'csv'{options}"));
    match constraints {
        "" => events,
        _ => events.replace("events AS", &format!("events ({constraints}) AS")),
    }
}

impl Project {
    #[track_caller]
    fn events(&self) -> Vec<String> {
        self.rows("SELECT * FROM events")
    }

    /// How often the event log has `event`.
    #[track_caller]
    fn logged(&self, event: &str) -> usize {
        self.rows(&format!(
            "SELECT run_id FROM event_log() WHERE event = '{event}'"
        ))
        .len()
    }

    /// `rows` are `id,n` with spaces between them.
    fn arrive(&self, name: &str, rows: &str) {
        self.write(
            &format!("in/{name}.csv"),
            format!("id,n\n{}\n", rows.replace(' ', "\n")),
        );
    }
}
