//! Warn, drop, fail and quarantine.

use crate::{EVENTS, TOTAL, project};

#[test]
fn each_is_counted_apart_and_null_fails() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW good (CONSTRAINT small EXPECT (id < 3), CONSTRAINT positive EXPECT (n > 0) ON VIOLATION DROP ROW) AS SELECT * FROM events",
    ]);
    project.arrive("a", "1,1 2,-1 3, 4,4");
    assert_eq!(
        project.run(&[]).counts("good"),
        ["small 2/2", "positive 2/2"]
    );
    assert_eq!(project.rows("SELECT * FROM good"), ["1,1", "4,4"]);
}

#[test]
fn a_failure_shows_the_row_keeps_the_table_and_spares_other_branches() {
    let project = project(&[
        EVENTS,
        TOTAL,
        "CREATE MATERIALIZED VIEW checked (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION FAIL UPDATE) AS SELECT * FROM events;",
        "CREATE VIEW through AS SELECT id FROM checked; CREATE MATERIALIZED VIEW below AS SELECT id FROM through",
    ]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.arrive("b", "2,-77");
    let report = project.report(1, &[]);
    assert_eq!(
        ["total", "checked", "below"].map(|name| report[name]["status"].as_str().unwrap()),
        ["succeeded", "failed", "skipped"]
    );
    assert!(
        report["checked"]["error"]
            .as_str()
            .unwrap()
            .contains("`positive`\nid = 2, n = -77")
    );
    assert_eq!(project.rows("SELECT * FROM checked"), ["1,1"]);
    assert_eq!(
        project.rows("SELECT error FROM event_log() WHERE error IS NOT NULL"),
        ["default.checked: a row fails the expectation `positive`"]
    );
}

#[test]
fn a_views_rules_guard_its_readers_casts_and_are_counted_for_each() {
    let project = project(&[
        "CREATE TEMPORARY VIEW numeric (CONSTRAINT digits EXPECT (x RLIKE '^[0-9]+$') ON VIOLATION DROP ROW) AS SELECT * FROM VALUES ('1'), ('two'), ('30') t(x);",
        "CREATE MATERIALIZED VIEW big AS SELECT * FROM (SELECT CAST(x AS INT) AS x FROM numeric) WHERE x > 5;",
        "CREATE MATERIALIZED VIEW twice AS SELECT * FROM numeric UNION ALL SELECT * FROM numeric",
    ]);
    let report = project.run(&[]);
    assert_eq!(
        [report.counts("big"), report.counts("twice")].concat(),
        ["digits 2/1", "digits 2/1"]
    );
    assert_eq!(project.rows("SELECT * FROM big"), ["30"]);
}

const QUARANTINING: &str = "(CONSTRAINT odd EXPECT (id % 2 = 1), CONSTRAINT small EXPECT (id < 3) ON VIOLATION QUARANTINE, CONSTRAINT positive EXPECT (n > 0) ON VIOLATION QUARANTINE)";

#[test]
fn a_streams_quarantine_holds_each_row_once_and_is_a_dataset() {
    let project = project(&[
        "CREATE STREAMING TABLE alerts AS SELECT id, _rejection_reason FROM STREAM(clean_quarantine);",
        EVENTS,
        &format!("CREATE STREAMING TABLE clean {QUARANTINING} AS SELECT * FROM STREAM(events)"),
    ]);
    project.arrive("a", "1,1");
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT count(_quarantined_at) FROM clean_quarantine"),
        ["0"]
    );
    project.arrive("b", "2,0 4,");
    assert_eq!(project.run(&[])["clean"]["rows_quarantined"], 2);
    for flags in [&[][..], &["--full-refresh", "clean"]] {
        project.run(flags);
        assert_eq!(
            project.rows("SELECT * FROM alerts"),
            ["2,positive", r#"4,"small,positive""#]
        );
    }
    assert_eq!(project.rows("SELECT * FROM clean"), ["1,1"]);
}

#[test]
fn a_views_quarantine_holds_the_rows_that_are_rejected_now() {
    for policy in ["FULL", "INCREMENTAL STRICT"] {
        let project = project(&[
            EVENTS,
            &format!(
                "CREATE MATERIALIZED VIEW sums {QUARANTINING} REFRESH POLICY {policy} AS SELECT id, sum(n) AS n FROM events GROUP BY id"
            ),
        ]);
        project.arrive("a", "1,-5 2,5");
        project.run(&[]);
        project.arrive("b", "1,6 2,-6");
        project.run(&[]);
        assert_eq!(project.rows("SELECT * FROM sums"), ["1,1"]);
        assert_eq!(
            project.rows("SELECT id, n, _rejection_reason FROM sums_quarantine"),
            ["2,-1,positive"]
        );
    }
}

#[test]
fn a_view_that_a_stream_joins_to_quarantines_each_row_once() {
    let project = project(&[EVENTS, "
        CREATE TEMPORARY VIEW known (CONSTRAINT positive EXPECT (id > 0) ON VIOLATION QUARANTINE) AS SELECT * FROM VALUES (1), (-1) AS t(id);
        CREATE STREAMING TABLE joined AS SELECT e.n FROM STREAM(events) e JOIN known k ON e.id = k.id;"]);
    for name in ["a", "b"] {
        project.arrive(name, "1,1");
        project.run(&[]);
    }
    assert_eq!(project.rows("SELECT id FROM joined_quarantine"), ["-1"]);
}

#[test]
fn a_column_that_is_judged_as_text_and_typed_is_quarantined_as_text() {
    let project = project(&["
        CREATE TEMPORARY VIEW raw (CONSTRAINT number EXPECT (try_cast(n AS INT) IS NOT NULL) ON VIOLATION QUARANTINE)
        AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id INT, n STRING');
        CREATE STREAMING TABLE typed (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION QUARANTINE) AS SELECT id, int(n) AS n FROM STREAM(raw);"]);
    project.arrive("a", "1,x 2,-1 3,1");
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT n, _rejection_reason FROM typed_quarantine"),
        ["-1,positive", "x,number"]
    );
}

#[test]
fn a_views_quarantine_comes_back_whole_after_a_drop() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW good (CONSTRAINT positive EXPECT (n > 0) ON VIOLATION QUARANTINE) AS SELECT * FROM events;",
    ]);
    project.arrive("a", "1,-1");
    project.run(&[]);
    project.ok(&["drop", "good_quarantine"]);
    project.run(&[]);
    assert_eq!(project.rows("SELECT id FROM good_quarantine"), ["1"]);
}
