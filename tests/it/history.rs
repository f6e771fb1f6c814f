//! Time travel and `restore`.

use crate::{EVENTS, MIRROR, TOTAL, project};

#[test]
fn a_table_is_read_as_it_was_with_the_columns_it_had() {
    let project = project(&["CREATE MATERIALIZED VIEW v AS SELECT ${columns}"]);
    project.run(&["--conf", "columns=1 AS x"]);
    project.run(&["--conf", "columns='a' AS x, 2 AS y"]);
    let first = &project.history("v")[1];
    assert_eq!(
        project.rows(&format!(
            "SELECT * FROM v VERSION AS OF {}",
            first["version"]
        )),
        ["1"]
    );
    assert_eq!(
        project.rows(&format!(
            "SELECT new.y, old.x FROM v new, v TIMESTAMP AS OF {} old",
            first["committed_at"]
        )),
        ["2,1"]
    );
    project.refuses(
        1,
        &[
            "query",
            "SELECT * FROM v TIMESTAMP AS OF current_timestamp() - INTERVAL 1 DAY",
        ],
        &["no snapshot", "pipelines history"],
    );
    project.refuses(1, &["restore", "v", "--version", "5"], &["no snapshot 5"]);
    project.ok(&[
        "restore",
        "v",
        "--timestamp",
        first["committed_at"].as_str().unwrap(),
    ]);
    assert_eq!(project.rows("SELECT * FROM v"), ["1"]);
}

#[test]
fn after_a_restore_the_table_and_its_readers_go_on_from_there() {
    let project = project(&[
        &EVENTS.replace(
            " AS ",
            " (CONSTRAINT c EXPECT (n > 0) ON VIOLATION QUARANTINE) AS ",
        ),
        MIRROR,
        TOTAL,
    ]);
    for (file, rows) in [("a", "1,1 2,0"), ("bad", "3,300 4,0")] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    assert!(
        project
            .ok(&["restore", "events"])
            .stderr
            .contains("default.mirror")
    );
    assert_eq!(project.history("events")[0]["operation"], "restore");
    assert_eq!(project.rows("SELECT id FROM events_quarantine"), ["2"]);
    project.arrive("bad", "3,3 4,4");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM mirror"), ["1,1", "3,3", "4,4"]);
    assert_eq!(project.rows("SELECT * FROM total"), ["3,8"]);
}

#[test]
fn cdc_state_is_restored_with_its_table() {
    let project = project(&[
        "CREATE STREAMING TABLE t FLOW AUTO CDC FROM STREAM read_files('in', format => 'csv', schema => 'id INT, n INT') KEYS (id) SEQUENCE BY n",
    ]);
    for (file, rows) in [("a", "1,1"), ("b", "1,99")] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    project.ok(&["restore", "t"]);
    project.arrive("b", "1,2");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM t"), ["1,2"]);
}

#[test]
fn restore_undoes_the_last_refresh_even_if_that_kept_no_row() {
    let project = project(&[
        EVENTS,
        "CREATE STREAMING TABLE good (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION QUARANTINE) AS SELECT * FROM STREAM(events);",
    ]);
    for (name, row) in [("a", "1,1"), ("b", "2,2"), ("c", "3,-3")] {
        project.arrive(name, row);
        project.run(&[]);
    }
    project.ok(&["restore", "good"]);
    assert_eq!(
        project.rows("SELECT id FROM good UNION ALL SELECT id FROM good_quarantine"),
        ["1", "2"]
    );
}

#[test]
fn restore_is_refused_above_a_protected_stream() {
    let project = project(&[
        EVENTS,
        crate::MIRROR,
        "CREATE STREAMING TABLE kept TBLPROPERTIES ('pipelines.reset.allowed' = 'false') AS SELECT * FROM STREAM(mirror);",
    ]);
    for name in ["a", "b"] {
        project.arrive(name, "1,1");
        project.run(&[]);
    }
    project.refuses(1, &["restore", "events"], &["`default.kept` streams from"]);
    assert_eq!(project.rows("SELECT count(*) FROM events"), ["2"]);
}
