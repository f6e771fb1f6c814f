//! What `AUTO CDC` refuses. Its results are tested against a model in the runtime.

use crate::{EVENTS, project};

fn pipeline(constraints: &str, clauses: &str) -> String {
    format!(
        "CREATE STREAMING TABLE t {constraints};
         CREATE FLOW f AS AUTO CDC INTO t FROM STREAM read_files('in', format => 'csv', schema => 'id INT, city STRING, seq INT')
         KEYS (id) APPLY AS DELETE WHEN city IS NULL SEQUENCE BY seq {clauses};"
    )
}

#[test]
fn a_bad_event_fails_the_flow_and_shows_its_key() {
    for (clauses, rows, saying) in [
        ("", ",Oslo,1", "key is NULL"),
        ("", "7,Oslo,", "id = 7"),
        ("", "7,Rome,5", "id = 7, sequence = 5"),
        ("", "7,,5", "one key and one sequence"),
        (
            "STORED AS SCD TYPE 2",
            "7,Rome,2\n7,Lima,2",
            "id = 7, sequence = 2",
        ),
    ] {
        let project = project(&[&pipeline("", clauses)]);
        project.write("in/a.csv", "id,city,seq\n7,Oslo,5\n");
        project.run(&[]);
        project.write("in/b.csv", format!("id,city,seq\n{rows}\n"));
        project.refuses(1, &["run"], &[saying]);
        assert_eq!(project.rows("SELECT city FROM t"), ["Oslo"]);
    }
}

#[test]
fn expectations_come_before_key_checks_and_spare_deletes() {
    let project = project(&[&pipeline(
        "(CONSTRAINT whole EXPECT (id > 0 AND length(city) > 1) ON VIOLATION QUARANTINE)",
        "COLUMNS (id, city)",
    )]);
    project.write(
        "in/a.csv",
        "id,city,seq\n1,Oslo,1\n2,Rome,1\n,Lima,1\n2,X,1\n1,,2\n",
    );
    assert_eq!(project.run(&[]).counts("t"), ["whole 3/2"]);
    assert_eq!(project.rows("SELECT * FROM t"), ["2,Rome"]);
    assert_eq!(project.rows("SELECT city FROM t_quarantine"), ["Lima", "X"]);
}

#[test]
fn a_repeat_is_still_one_after_columns_are_added_and_widened() {
    let project = project(&[&pipeline("", "")]);
    project.write("in/a.csv", "id,city,seq\n7,Oslo,5\n");
    project.run(&[]);
    project.sql(pipeline("", "").replace(
        "id INT, city STRING, seq INT",
        "note STRING, id BIGINT, city STRING, seq BIGINT",
    ));
    project.write("in/b.csv", "seq,id,city\n5,7,Oslo\n");
    assert_eq!(project.run(&[])["t"]["rows_written"], 0);
}

#[test]
fn settings_that_the_state_depends_on_need_a_full_refresh() {
    let project = project(&[&pipeline("", "")]);
    project.write("in/a.csv", "id,city,seq\n7,Oslo,5\n7,Rome,6\n");
    project.run(&[]);
    project.sql(pipeline("", "COLUMNS * EXCEPT (seq) STORED AS SCD TYPE 2"));
    project.refuses(2, &["dry-run"], &["SCD TYPE 1", "--full-refresh default.t"]);
    project.run(&["--full-refresh", "t"]);
    assert_eq!(project.rows("SELECT * FROM t"), ["7,Oslo,5,6", "7,Rome,6,"]);
}

#[test]
fn mistakes_in_the_clauses_are_refused() {
    for (clauses, saying) in [
        ("COLUMNS * EXCEPT (cty)", "did you mean `city`?"),
        ("COLUMNS (city)", "`id` is a key"),
        ("TRACK HISTORY ON (city)", "only SCD type 2"),
        ("SEQUENCE BY id", "twice"),
        (
            "; CREATE FLOW g AS INSERT ONCE INTO t BY NAME SELECT 1 AS id",
            "AUTO CDC flow `f` keeps",
        ),
    ] {
        project(&[&pipeline("", clauses)]).refuses(2, &["dry-run"], &[saying]);
    }
}

#[test]
fn the_sequence_and_the_delete_condition_see_events_before_any_cast() {
    let project = project(&[EVENTS, "
        CREATE TEMPORARY VIEW tenths AS SELECT id, n / 10 AS n, if(n = 0, 'gone', string(n)) AS label FROM STREAM(events);
        CREATE STREAMING TABLE t (id INT, n INT, label INT);
        CREATE FLOW f AS AUTO CDC INTO t FROM STREAM(tenths) KEYS (id) APPLY AS DELETE WHEN n = 0 SEQUENCE BY n;"]);
    project.arrive("a", "1,4 1,3 2,0");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM t"), ["1,0,4"]);
}

#[test]
fn both_zeros_are_one_key() {
    let project = project(&["CREATE FLOW f AS AUTO CDC INTO t
        FROM STREAM read_files('in', format => 'csv', schema => 'id DOUBLE, n INT') KEYS (id) SEQUENCE BY n;"]);
    for (name, row) in [("a", "0.0,1"), ("b", "-0.0,2")] {
        project.arrive(name, row);
        project.run(&[]);
    }
    assert_eq!(project.rows("SELECT n FROM t"), ["2"]);
}
