//! `RENAMED FROM` and `renamedFrom`.

use crate::{EVENTS, MIRROR, TOTAL, events_with, project};

#[test]
fn a_table_keeps_its_rows_history_quarantine_and_readers() {
    let before = events_with(
        "CONSTRAINT small EXPECT (n < 50) ON VIOLATION QUARANTINE",
        "",
    ) + MIRROR;
    let project = project(&[&before]);
    project.arrive("a", "1,10 2,99");
    project.run(&[]);
    let first = project.version("events");
    project.sql(before.replace("events", "raw.facts").replacen(
        ") AS",
        ") RENAMED FROM events AS",
        1,
    ));
    project.ok(&["dry-run"]);
    project.arrive("b", "3,30");
    for _ in 0..2 {
        assert_eq!(project.run(&[]).0["removed"], serde_json::json!([]));
        for table in ["raw.facts", "mirror"] {
            assert_eq!(
                project.rows(&format!("SELECT * FROM {table}")),
                ["1,10", "3,30"]
            );
        }
    }
    assert_eq!(project.rows("SELECT id FROM raw.facts_quarantine"), ["2"]);
    assert_eq!(
        project.rows(&format!("SELECT id FROM raw.facts VERSION AS OF {first}")),
        ["1"]
    );
    project.refuses(2, &["query", "SELECT * FROM events"], &["unknown table"]);
}

#[test]
fn a_flow_and_a_folder_keep_their_progress() {
    let flow = |name: &str, source: &str| {
        format!(
            "CREATE FLOW {name} AS INSERT INTO events BY NAME SELECT * FROM STREAM read_files({source}, format => 'csv');{TOTAL}"
        )
    };
    let project = project(&[&flow("f", "'in'")]);
    project.arrive("a", "1,10");
    project.run(&[]);
    project.sql(flow("g", "'in'"));
    project.refuses(1, &["run"], &["RENAMED FROM f"]);
    project.sql(flow("g RENAMED FROM f", "'in'"));
    project.arrive("b", "2,20");
    project.run(&[]);

    project.arrive("c", "3,30");
    project.rename("in", "moved");
    project.sql(flow("g", "'moved'"));
    project.refuses(1, &["run"], &["renamedFrom => 'in'"]);
    for source in ["'moved', renamedFrom => 'in'", "'moved'"] {
        project.sql(flow("g", source));
        project.run(&[]);
        assert_eq!(project.rows("SELECT * FROM total"), ["3,60"]);
    }
    assert_eq!(project.logged("rename"), 2);
}

#[test]
fn an_old_name_must_be_free() {
    let heir = MIRROR.replace("mirror AS", "mirror RENAMED FROM events AS");
    project(&[EVENTS, &heir]).refuses(2, &["dry-run"], &["still defined"]);
}
