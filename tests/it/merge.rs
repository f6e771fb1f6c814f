//! `MERGE` flows.

use crate::{EVENTS, project};

const UPSERT: &str = "WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *";

#[test]
fn the_first_clause_that_applies_counts() {
    let project = project(&[
        EVENTS,
        "CREATE STREAMING TABLE stock (id INT, n BIGINT, note STRING) PARTITIONED BY (note);
         CREATE FLOW f AS MERGE INTO stock USING STREAM(events) AS s ON stock.id = s.id
         WHEN MATCHED AND s.n = 0 THEN DELETE
         WHEN MATCHED AND 10 / s.n > 0 THEN UPDATE SET stock.n = stock.n + s.n, note = CASE WHEN s.n > 5 THEN 'many' ELSE 'few' END
         WHEN NOT MATCHED AND n > 0 THEN INSERT (id, n) VALUES (id, n)",
    ]);
    project.arrive("a", "1,1 2,2 3,3 4,4 5,0");
    project.run(&[]);
    project.arrive("b", "1,0 2,7 3,-1 6,6");
    let report = project.run(&[]);
    assert_eq!(
        (
            &report["stock"]["rows_written"],
            &report["stock"]["rows_deleted"]
        ),
        (&2.into(), &2.into())
    );
    assert_eq!(
        project.rows("SELECT * FROM stock"),
        ["2,9,many", "3,3,", "4,4,", "6,6,"]
    );
}

#[test]
fn unchanged_rows_are_not_written_again() {
    let project = project(&[
        EVENTS,
        "CREATE FLOW f AS MERGE INTO t USING (SELECT * FROM STREAM(events)) s ON t.id = s.id ",
        UPSERT,
    ]);
    project.arrive("a", "1,1 2,");
    project.run(&[]);
    let files = project.files("t", "data");
    project.arrive("b", "1,1 2, 2,");
    assert_eq!(project.run(&[])["t"]["rows_written"], 0);
    assert_eq!(project.files("t", "data"), files);
}

#[test]
fn different_rows_for_one_key_need_a_sequence() {
    let project = project(&[
        EVENTS,
        "CREATE FLOW f AS MERGE INTO t USING STREAM(events) s ON t.id = s.id ",
        UPSERT,
    ]);
    project.arrive("a", "7001,5 7001,6 ,1 ,2");
    project.refuses(1, &["run"], &["id = 7001", "SEQUENCE BY"]);
    project.sql(
        [
            EVENTS,
            "CREATE FLOW f AS MERGE INTO t USING STREAM(events) s ON t.id = s.id SEQUENCE BY s.n ",
            UPSERT,
        ]
        .concat(),
    );
    project.run(&[]);
    // A late row does not undo a newer one.
    project.arrive("b", "7001,4");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM t"), [",1", ",2", "7001,6"]);
    project.arrive("c", "7001,");
    project.refuses(1, &["run"], &["sequence is NULL", "id = 7001"]);
}

#[test]
fn a_batch_merge_can_follow_a_whole_extract() {
    let project = project(&[
        "CREATE FLOW f AS MERGE INTO t USING (SELECT * FROM read_files('in', format => 'csv', schema => 'id INT, n INT')) s ON t.id = s.id ",
        UPSERT,
        " WHEN NOT MATCHED BY SOURCE AND n < 3 THEN DELETE WHEN NOT MATCHED BY SOURCE THEN UPDATE SET n = -n",
    ]);
    project.arrive("a", "1,1 2,2 3,3");
    project.run(&[]);
    project.run(&["--full-refresh", "t"]);
    project.arrive("a", "2,5 4,4");
    project.run(&[]);
    assert_eq!(project.run(&[])["t"]["refresh"], "unchanged");
    assert_eq!(project.rows("SELECT * FROM t"), ["2,5", "3,-3", "4,4"]);
    project.refuses(
        1,
        &["run", "--full-refresh", "t"],
        &["earlier runs of the flow `f`"],
    );
}

#[test]
fn a_merge_sees_the_rows_that_another_flow_added_in_the_same_run() {
    let project = project(&[
        EVENTS,
        "CREATE FLOW seed AS INSERT ONCE INTO t BY NAME SELECT id, 0L AS n FROM range(3);",
        "CREATE FLOW f AS MERGE INTO t USING STREAM(events) s ON t.id = s.id ",
        UPSERT,
    ]);
    project.arrive("a", "1,1");
    for flags in [&[][..], &["--full-refresh-all"]] {
        project.run(flags);
        assert_eq!(project.rows("SELECT * FROM t"), ["0,0", "1,1", "2,0"]);
    }
}

#[test]
fn a_large_file_is_kept_and_its_rows_are_deleted_by_position() {
    let project = project(&[
        EVENTS,
        "CREATE FLOW seed AS INSERT ONCE INTO t BY NAME SELECT id, xxhash64(id) AS n FROM range(150000);",
        "CREATE FLOW f AS MERGE INTO t USING STREAM(events) s ON t.id = s.id ",
        UPSERT,
    ]);
    project.arrive("a", "-1,0");
    project.run(&[]);
    let size = || {
        project
            .files("t", "data")
            .iter()
            .map(|file| file.metadata().unwrap().len())
            .sum::<u64>()
    };
    let before = size();
    for (file, rows) in [("b", "5,0 140000,0"), ("c", "6,0 5,1")] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    assert!(size() < before + before / 50);
    assert_eq!(
        project.rows("SELECT * FROM t WHERE n BETWEEN 0 AND 1 OR id IN (5, 6, 140000)"),
        ["-1,0", "140000,0", "5,1", "6,0"]
    );
    assert_eq!(
        project.rows("SELECT count(*), count(DISTINCT id) FROM t"),
        ["150001,150001"]
    );
}

#[test]
fn conditions_and_values_see_the_source_before_any_cast() {
    let project = project(&["
        CREATE STREAMING TABLE t (id INT, n INT, cents INT);
        CREATE FLOW f AS MERGE INTO t USING (SELECT id, n / 4 AS n FROM STREAM(events)) s ON t.id = s.id
        WHEN MATCHED AND s.n > 1 THEN UPDATE SET *
        WHEN NOT MATCHED THEN INSERT (id, cents) VALUES (s.id, s.n * 100);", EVENTS]);
    project.arrive("a", "1,5 2,1");
    project.run(&[]);
    project.arrive("b", "1,5 2,4");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM t"), ["1,1,125", "2,,25"]);
}

#[test]
fn a_late_row_is_passed_over_however_the_table_stores_the_sequence() {
    for (columns, clauses) in [
        (
            "id BIGINT, last_n DECIMAL(20,0)",
            "WHEN MATCHED THEN UPDATE SET last_n = s.n WHEN NOT MATCHED THEN INSERT (id, last_n) VALUES (s.id, s.n)",
        ),
        (
            "id INT, n STRING",
            "WHEN MATCHED AND s.n < 0 THEN UPDATE SET id = -1 WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *",
        ),
    ] {
        let project = project(&[EVENTS, &format!("CREATE STREAMING TABLE t ({columns});
            CREATE FLOW f AS MERGE INTO t USING (SELECT * FROM STREAM(events)) s ON t.id = s.id SEQUENCE BY s.n {clauses};")]);
        project.arrive("a", "1,10 2,10");
        project.run(&[]);
        project.arrive("b", "1,9 2,11");
        project.run(&[]);
        assert_eq!(
            project.rows("SELECT * FROM t"),
            ["1,10", "2,11"],
            "{columns}"
        );
    }
}

#[test]
fn rows_with_the_stored_sequence_are_written_only_if_they_differ() {
    let project = project(&[EVENTS, "
        CREATE FLOW f AS MERGE INTO t USING (SELECT id, n DIV 10 AS seq, n FROM STREAM(events)) s ON t.id = s.id SEQUENCE BY s.seq
        WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;"]);
    project.arrive("a", "1,10 2,10 3,10");
    project.run(&[]);
    project.arrive("b", "1,10 2,11 3,20");
    assert_eq!(project.run(&[])["t"]["rows_written"], 2);
    assert_eq!(project.rows("SELECT n FROM t"), ["10", "11", "20"]);
}
