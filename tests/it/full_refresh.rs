//! The refresh flags, and their guards against losing history.

use crate::{EVENTS, MIRROR, TOTAL, project};

#[test]
fn only_the_named_tables_are_refreshed() {
    let project = project(&[EVENTS, TOTAL]);
    project.arrive("a", "1,1");
    project.refuses(
        1,
        &["run", "--refresh", "total"],
        &["`default.events` has not been built yet"],
    );
    project.run(&[]);
    project.arrive("b", "2,2");
    project.run(&["--refresh", "EVENTS"]);
    assert_eq!(project.rows("SELECT * FROM total"), ["1,1"]);
    project.refuses(
        2,
        &["run", "--refresh", "events, totl"],
        &["did you mean `total`?"],
    );
    project.refuses(
        2,
        &["run", "--refresh", "total", "--full-refresh", "total"],
        &["both"],
    );
    project.refuses(
        2,
        &["run", "--refresh", "total", "--full-refresh-all"],
        &["cannot be used with"],
    );
    project.run(&["--full-refresh-all"]);
    assert_eq!(project.rows("SELECT * FROM total"), ["2,3"]);
}

#[test]
fn it_is_refused_when_a_file_is_gone_but_not_when_it_has_moved() {
    let project = project(&[EVENTS, MIRROR]);
    project.arrive("january", "1,1");
    project.arrive("february", "2,2");
    project.run(&[]);
    project.rename("in/february.csv", "in/renamed.csv");
    project.run(&["--full-refresh", "events"]);
    project.remove("in/january.csv");
    project.refuses(
        1,
        &["run", "--full-refresh", "events"],
        &["in/january.csv", "--allow-data-loss"],
    );
    assert_eq!(project.rows("SELECT * FROM mirror"), ["1,1", "2,2"]);
    project.run(&["--full-refresh", "events", "--allow-data-loss"]);
    assert_eq!(project.rows("SELECT * FROM mirror"), ["2,2"]);
}

#[test]
fn it_is_refused_when_it_would_drop_the_rows_of_a_retired_flow() {
    let extra = "CREATE FLOW extra AS INSERT INTO events BY NAME SELECT * FROM STREAM read_files('old', format => 'csv', schema => 'id BIGINT');";
    let project = project(&[EVENTS, extra]);
    project.arrive("a", "1,1");
    project.write("old/a.csv", "id\n2\n");
    project.run(&[]);
    project.sql(EVENTS);
    project.refuses(1, &["run", "--full-refresh-all"], &["old/a.csv"]);
}

#[test]
fn a_protected_table_is_never_built_again() {
    let project = project(&[
        EVENTS,
        &MIRROR.replace(
            " AS ",
            " TBLPROPERTIES (pipelines.reset.allowed = false) AS ",
        ),
    ]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.refuses(
        1,
        &["run", "--full-refresh", "mirror", "--allow-data-loss"],
        &["pipelines.reset.allowed"],
    );
    project.refuses(
        1,
        &["run", "--full-refresh", "events"],
        &["`default.mirror` streams from it"],
    );
    project.sql(
        EVENTS.replace(
            " AS ",
            " TBLPROPERTIES (pipelines.reset.allowed = false) AS ",
        ) + MIRROR,
    );
    let report = project.run(&["--full-refresh-all"]);
    assert_eq!(
        (&report["events"]["refresh"], &report["mirror"]["refresh"]),
        (&"unchanged".into(), &"full".into())
    );
}

#[test]
fn a_failed_one_leaves_the_table_and_its_progress() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.arrive("b", "2,x");
    project.report(1, &["--full-refresh", "events"]);
    project.arrive("b", "2,2");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM events"), ["1,1", "2,2"]);
}

#[test]
fn a_change_of_kind_asks_for_one() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.sql("CREATE MATERIALIZED VIEW events AS SELECT 'x' AS id");
    project.refuses(
        2,
        &["dry-run"],
        &[
            "stored as a streaming table",
            "--full-refresh default.events",
        ],
    );
    project.refuses(1, &["run", "--full-refresh", "events"], &["in/a.csv"]);
    project.run(&["--full-refresh", "events", "--allow-data-loss"]);
    assert_eq!(project.rows("SELECT * FROM events"), ["x"]);
}
