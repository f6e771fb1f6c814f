//! `init`, `graph`, `query`, `drop`, and finding the project.

use std::path::Path;

use crate::harness::Project;
use crate::{BINARY, EVENTS, MIRROR, TOTAL, project};

const REVENUE: [&str; 5] = [
    "query",
    "SELECT sum(revenue) AS r FROM daily_revenue",
    "--format",
    "csv",
    "--spec",
];

#[test]
fn init_makes_a_project_that_runs_from_anywhere() {
    let folder = Project::empty(BINARY);
    folder.refuses(2, &["run"], &["no pipeline.yml", "pipelines init"]);
    folder.ok(&["init", "--name", "demo"]);
    folder.refuses(1, &["init", "--name", "demo"], &["already exists"]);
    folder.refuses(2, &["init", "--name", "../up"], &["cannot name"]);
    folder.ok(&["run", "demo"]);
    assert_eq!(
        folder
            .ok(&[&REVENUE[..], &["demo/pipeline.yml"]].concat())
            .stdout,
        "r\n242.50\n"
    );
    let from_below = folder
        .command(&["run"])
        .current_dir(folder.root.join("demo/landing"))
        .spawn()
        .unwrap();
    assert!(
        Project::finish(from_below)
            .stderr
            .contains("default.orders: unchanged")
    );
}

#[test]
fn rust_projects_share_their_dependencies_and_never_their_code() {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let folders = [Project::empty(BINARY), Project::empty(BINARY)];
    for (folder, limit) in folders.iter().zip(["amount > 0", "amount > 100"]) {
        folder.ok(&["init", "--name", "rusty", "--rust"]);
        folder.write(
            "rusty/src/main.rs",
            std::fs::read_to_string(folder.root.join("rusty/src/main.rs"))
                .unwrap()
                .replace("amount > 0", limit),
        );
    }
    for (index, (folder, revenue)) in folders
        .iter()
        .zip(["r\n242.50\n", "r\n120.00\n"])
        .enumerate()
    {
        let in_target = |args: &[&str]| {
            Project::finish(
                folder
                    .command(args)
                    .env("CARGO_TARGET_DIR", target)
                    .spawn()
                    .unwrap(),
            )
        };
        let run = in_target(&["run", "rusty"]);
        assert_eq!(run.status, Some(0), "{}", run.stderr);
        assert!(
            index == 0 || run.stderr.matches("Compiling").count() == 1,
            "{}",
            run.stderr
        );
        assert_eq!(
            in_target(&[&REVENUE[..], &["rusty/pipeline.yml"]].concat()).stdout,
            revenue
        );
    }
}

#[test]
fn the_graph_has_four_formats() {
    let project = project(&[
        TOTAL,
        MIRROR,
        EVENTS,
        "CREATE TEMPORARY VIEW `a \"b\"` AS SELECT * FROM total WHERE n IN (SELECT n FROM mirror)",
    ]);
    let formats =
        ["text", "mermaid", "dot"].map(|format| project.ok(&["graph", "--format", format]).stdout);
    insta::assert_snapshot!(formats.join("\n"));
    let json: serde_json::Value =
        serde_json::from_str(&project.ok(&["graph", "--format", "json"]).stdout).unwrap();
    assert_eq!(
        json["datasets"][2]["streams"],
        serde_json::json!(["default.events"])
    );
}

#[test]
fn a_query_prints_every_value_faithfully() {
    let project = project(&[]);
    let sql = "SELECT 1.50 AS d, NULL AS nothing, '' AS empty, 'a,\"b\"' AS text, array(1, NULL) AS list, CAST('NaN' AS DOUBLE) AS real,
               map(1, 'x') AS pairs, TIMESTAMP '2026-05-23 10:00:00' AS at";
    insta::assert_snapshot!(
        ["table", "csv", "json"]
            .map(|format| project.ok(&["query", sql, "--format", format]).stdout)
            .join("\n")
    );
    assert_eq!(
        project
            .ok(&["query", "SELECT 1 AS a WHERE false", "--format", "csv"])
            .stdout,
        "a\n"
    );
}

#[test]
fn a_query_only_reads() {
    let project = project(&[
        EVENTS,
        "CREATE VIEW doubled AS SELECT n * 2 AS n FROM events",
    ]);
    project.refuses(
        1,
        &["query", "SELECT * FROM events"],
        &["has not been built yet"],
    );
    project.arrive("a", "1,4");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM doubled"), ["8"]);
    project.refuses(
        2,
        &["query", "SELECT * FROM event"],
        &["did you mean `events`?"],
    );
    project.refuses(
        2,
        &["query", "SELECT * FROM STREAM(events)"],
        &["only a flow"],
    );
    project.exits(2, &["query", "DELETE FROM events"]);
    assert_eq!(
        project.rows("SELECT event, dataset, refresh, rows_written FROM event_log()"),
        ["refresh,default.events,append,1", "run,,,1"]
    );
}

#[test]
fn a_removed_dataset_keeps_its_table_until_it_is_dropped() {
    let checked = "CREATE STREAMING TABLE retired (CONSTRAINT c EXPECT (n > 5) ON VIOLATION QUARANTINE) AS SELECT * FROM STREAM(events);";
    let project = project(&[EVENTS, checked]);
    project.arrive("a", "1,1 2,9");
    project.run(&[]);
    project.refuses(
        1,
        &["drop", "retired"],
        &["still defined", "--allow-data-loss"],
    );
    project.sql(EVENTS);
    assert!(
        project
            .ok(&["run"])
            .stderr
            .contains("pipelines drop default.retired")
    );
    assert_eq!(project.rows("SELECT id FROM retired"), ["2"]);
    project.ok(&["drop", "Retired"]);
    assert_eq!(
        std::fs::read_dir(project.root.join("warehouse/default"))
            .unwrap()
            .count(),
        1
    );
    project.sql([EVENTS, checked].concat());
    project.run(&[]);
    assert_eq!(project.rows("SELECT id FROM retired_quarantine"), ["1"]);
}
