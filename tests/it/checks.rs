//! Checks of whole tables, ceilings, unmatched rows and declared external tables.

use crate::{EVENTS, TOTAL, events_with, project};

#[test]
fn a_repeated_key_is_shown_and_nothing_is_published() {
    let project = project(&[&events_with("CONSTRAINT one UNIQUE (ID)", ""), TOTAL]);
    project.arrive("a", "1,10 2,20 ,1 ,2");
    project.run(&[]);
    for rows in ["3,30 2,21", "3,30 3,31"] {
        project.arrive("b", rows);
        project.refuses(1, &["run"], &["`one`", "2 rows have id = "]);
        assert_eq!(project.rows("SELECT count(*) FROM events"), ["4"]);
    }
    project.arrive("b", "3,30 ,3");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM total"), ["6,66"]);
}

#[test]
fn a_new_check_judges_the_rows_that_are_there() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,10 1,20");
    project.run(&[]);
    project.sql(events_with("CONSTRAINT one UNIQUE (id)", ""));
    project.refuses(1, &["run"], &["id = 1, n = 10", "id = 1, n = 20"]);
    project.ok(&["delete", "events", "--where", "n = 10"]);
    project.run(&[]);
}

#[test]
fn checks_see_the_table_after_an_incremental_refresh_or_a_merge() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW sums (CONSTRAINT small EXPECT TABLE (sum(n) < 100)) REFRESH POLICY INCREMENTAL STRICT
         AS SELECT id, sum(n) AS n FROM events GROUP BY id;
         CREATE STREAMING TABLE newest (CONSTRAINT one UNIQUE (id), CONSTRAINT few EXPECT TABLE (count(*) <= 2));
         CREATE FLOW f AS MERGE INTO newest t USING (SELECT * FROM STREAM(events)) s ON t.id = s.id
         WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;",
    ]);
    for (file, rows) in [("a", "1,40 2,40"), ("b", "1,19")] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    project.arrive("c", "3,1");
    project.refuses(1, &["run"], &["sum(n) = 100", "count(*) = 3"]);
    assert_eq!(project.rows("SELECT * FROM sums"), ["1,59", "2,40"]);
    assert_eq!(project.rows("SELECT * FROM newest"), ["1,19", "2,40"]);
}

#[test]
fn a_clock_condition_is_judged_with_nothing_new() {
    let fresh = "CONSTRAINT fresh EXPECT TABLE (max(n) > unix_millis(current_timestamp()))";
    let (project, soon) = (
        project(&[&events_with(fresh, "")]),
        chrono::Utc::now().timestamp_millis(),
    );
    // However slow the first run is, some deadline lies after it.
    let passes = |seconds: &i64| {
        project.arrive("a", &format!("1,{}", soon + seconds * 1000));
        crate::Project::finish(project.start(&["run"])).status == Some(0)
    };
    let deadline = soon + 1000 * [2, 10, 60].into_iter().find(passes).unwrap();
    let left = deadline - chrono::Utc::now().timestamp_millis();
    std::thread::sleep(std::time::Duration::from_millis(left.max(0) as u64));
    project.refuses(1, &["run"], &["`fresh`"]);
}

#[test]
fn a_ceiling_is_on_the_rows_of_one_run() {
    let rule =
        "CONSTRAINT has_n EXPECT (n IS NOT NULL) ON VIOLATION DROP ROW FAIL ABOVE 25 PERCENT";
    let project = project(&[&events_with(rule, "")]);
    project.arrive("a", "1,1 2,2 3,3 4,");
    assert_eq!(project.run(&[]).counts("events"), ["has_n 3/1"]);
    project.arrive("b", "5,5 6,6 7,");
    project.refuses(1, &["run"], &["1 of 3 rows fail", "id = 7, n = NULL"]);
    assert_eq!(project.events().len(), 3);
}

#[test]
fn mistaken_checks_are_definition_errors() {
    for (constraint, saying) in [
        ("CONSTRAINT c UNIQUE (idd)", "did you mean `id`"),
        ("CONSTRAINT c EXPECT TABLE (n > 0)", "inside an aggregate"),
        ("CONSTRAINT c EXPECT TABLE (count(*))", "not TRUE or FALSE"),
        (
            "CONSTRAINT c EXPECT (n > 0) FAIL ABOVE 120 PERCENT",
            "from 0 to 100",
        ),
    ] {
        project(&[&events_with(constraint, "")]).refuses(2, &["dry-run"], &[saying]);
    }
}

#[test]
fn stream_rows_with_no_match_are_counted() {
    for join in ["JOIN", "LEFT JOIN"] {
        let project = project(&[
            EVENTS,
            "CREATE MATERIALIZED VIEW names AS SELECT id, 'x' AS name FROM range(3);",
            &format!(
                "CREATE STREAMING TABLE named AS SELECT * FROM STREAM(events) {join} names USING (id);"
            ),
        ]);
        project.arrive("a", "1,1 7,1 8,1");
        let unmatched = &project.run(&[])["named"]["unmatched"];
        assert_eq!(
            *unmatched,
            serde_json::json!([{"table": "default.names", "rows": 2}])
        );
    }
}

#[test]
fn an_external_table_is_checked_without_its_warehouse() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,10");
    project.run(&[]);
    let reader = |columns| {
        format!(
            "CREATE EXTERNAL TABLE events ({columns}); CREATE MATERIALIZED VIEW v AS SELECT * FROM events;"
        )
    };
    project.write(
        "pipeline.yml",
        "name: other\nenvironments: {far: {storage: 's3://none/warehouse'}}",
    );
    project.sql(reader("n BIGINT"));
    project.ok(&["dry-run", "--offline", "--env", "far"]);
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM v"), ["10"]);
    project.sql(reader("n DATE"));
    project.refuses(1, &["run"], &["is BIGINT, but is declared as DATE"]);
}
