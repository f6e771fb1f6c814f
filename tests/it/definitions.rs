//! The spec, SQL statements, and what `dry-run` says of their mistakes.

use crate::{EVENTS, TOTAL, project};

#[test]
fn every_error_is_reported_with_its_place_and_a_hint() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW a AS\nSELECT id, nn FROM events;\n",
        "CREATE MATERIALIZED VIEW b AS SELECT * FROM evnets;\n",
        "CREATE MATERIALIZED VIEW below_a AS SELECT * FROM a;\n",
        "CREATE MATERIALIZED VIEW Events AS SELECT 1 AS x;\n",
        "CREATE TEMPORARY VIEW ping AS SELECT * FROM pong;\nCREATE MATERIALIZED VIEW pong AS SELECT * FROM pang;\n",
        "CREATE MATERIALIZED VIEW pang AS SELECT * FROM ping;\n",
        "CREATE MATERIALIZED VIEW c (CONSTRAINT big EXPECT (m > 0)) AS SELECT * FROM events;\n",
        "CREATE MATERIALIZED VIEW d PARTITIONED BY (week(id)) AS SELECT * FROM events;\n",
        "CREATE MATERIALIZED VIEW below_d AS SELECT * FROM d;\n",
        "CREATE MATERIALIZED VIEW e AS SELECT ${limit} AS x;\n",
        "CREATE STREAMING TABLE lonely;\n",
        "DROP TABLE events;\n",
    ]);
    insta::assert_snapshot!(project.exits(2, &["dry-run"]).stderr);
    assert_eq!(
        project.report(2, &[]).0["errors"].as_array().unwrap().len(),
        9
    );
    assert!(!project.root.join("warehouse").exists());
}

#[test]
fn a_dry_run_needs_no_source_with_a_schema_and_writes_nothing() {
    let project = project(&[
        EVENTS,
        TOTAL,
        "CREATE STREAMING TABLE hinted AS SELECT id FROM STREAM read_files('x', format => 'json', schemaHints => 'id INT')",
    ]);
    let outline: serde_json::Value =
        serde_json::from_str(&project.ok(&["dry-run", "--json"]).stdout).unwrap();
    assert_eq!(
        outline["datasets"][1]["columns"],
        serde_json::json!([["events", "BIGINT"], ["n", "BIGINT"]])
    );
    assert!(!project.root.join("warehouse").exists());
}

#[test]
fn batch_and_stream_mix_ups_are_refused() {
    let streamed = "CREATE TEMPORARY VIEW streamed AS SELECT * FROM STREAM(events); CREATE TEMPORARY VIEW whole AS SELECT * FROM events;";
    for (statement, saying) in [
        (
            "STREAMING TABLE wrong AS SELECT id, count(*) AS c FROM STREAM(events) GROUP BY id",
            "GROUP BY",
        ),
        (
            "STREAMING TABLE wrong AS SELECT DISTINCT id FROM STREAM events",
            "materialized view",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM STREAM(events) LIMIT 1",
            "LIMIT",
        ),
        (
            "STREAMING TABLE wrong AS SELECT rank() OVER (ORDER BY id) AS r FROM STREAM(events)",
            "window",
        ),
        (
            "STREAMING TABLE wrong AS SELECT a.id FROM STREAM(events) a JOIN STREAM(events) b USING (n)",
            "two streams",
        ),
        (
            "STREAMING TABLE wrong AS SELECT a.id FROM events a LEFT JOIN STREAM(events) b USING (n)",
            "nullable side",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM STREAM(events) UNION ALL SELECT 1, 2",
            "no stream",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM events WHERE id IN (SELECT id FROM STREAM(events))",
            "stream",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM events",
            "reads no stream",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM streamed",
            "STREAM(streamed)",
        ),
        (
            "STREAMING TABLE wrong AS SELECT * FROM STREAM(whole)",
            "cannot be streamed",
        ),
        (
            "MATERIALIZED VIEW wrong AS SELECT * FROM STREAM(events)",
            "cannot read a stream",
        ),
        (
            "FLOW f AS INSERT ONCE INTO wrong BY NAME SELECT * FROM STREAM(events)",
            "runs once",
        ),
        (
            "FLOW f AS INSERT OVERWRITE wrong BY NAME SELECT * FROM STREAM(events)",
            "wipe out",
        ),
    ] {
        project(&[EVENTS, streamed, "CREATE ", statement]).refuses(
            2,
            &["dry-run"],
            &["wrong", saying],
        );
    }
}

#[test]
fn definitions_that_no_table_could_follow_are_refused() {
    for (statement, saying) in [
        (
            "MATERIALIZED VIEW v AS SELECT 1 AS a, 2 AS A",
            "two columns",
        ),
        (
            "MATERIALIZED VIEW v AS SELECT NULL AS a",
            "CAST(NULL AS STRING)",
        ),
        (
            "MATERIALIZED VIEW v AS SELECT INTERVAL 1 DAY AS a",
            "cannot hold",
        ),
        (
            "MATERIALIZED VIEW v (amount INT) AS SELECT 1 AS amuont",
            "did you mean `amount`?",
        ),
        (
            "MATERIALIZED VIEW v PARTITIONED BY (b) AS SELECT 1 AS a",
            "no such column",
        ),
        (
            "MATERIALIZED VIEW v PARTITIONED BY (month(a)) AS SELECT 1 AS a",
            "does not apply",
        ),
        (
            "MATERIALIZED VIEW v (CONSTRAINT c EXPECT (a + 1)) AS SELECT 1 AS a",
            "not TRUE or FALSE",
        ),
        (
            "MATERIALIZED VIEW v TBLPROPERTIES ('write.target-file-size-bytes' = 'big') AS SELECT 1 AS a",
            "whole number",
        ),
        ("MATERIALIZED VIEW `../v` AS SELECT 1 AS a", "cannot name"),
        (
            "MATERIALIZED VIEW other.default.v AS SELECT 1 AS a",
            "unknown catalog",
        ),
        (
            "MATERIALIZED VIEW v AS SELECT * FROM v",
            "default.v -> default.v",
        ),
        (
            "MATERIALIZED VIEW v AS SELECT 1 AS a\nCREATE MATERIALIZED VIEW w AS SELECT 1 AS a",
            "`;`",
        ),
        (
            "MATERIALIZED VIEW v AS SELECT 1 AS a; CREATE FLOW f AS INSERT ONCE INTO v BY NAME SELECT 2 AS a",
            "targets the materialized view",
        ),
        (
            "FLOW f AS INSERT ONCE INTO t BY NAME SELECT 1 AS a; CREATE FLOW g AS INSERT ONCE INTO t BY NAME SELECT 'x' AS a",
            "STRING in the flow `g`",
        ),
        ("TEMPORARY VIEW v AS SELECT 1 AS a", "defines no table"),
    ] {
        project(&["CREATE ", statement]).refuses(2, &["dry-run"], &[saying]);
    }
}

#[test]
fn a_spark_spec_is_read_and_names_match_in_any_case() {
    let project = project(&[]);
    project.remove("pipeline.yml");
    project.write("spark-pipeline.yml", "name: p\nstorage: ./lake/../tables\ndatabase: Shop\nlibraries:\n  - glob:\n      include: defs/**\n");
    project.write("defs/README.md", "not SQL");
    project.write("defs/a.sql", "\u{feff}CREATE MATERIALIZED VIEW Even AS SELECT ID AS Id FROM shop.NUMBERS WHERE id % 2 = 0");
    project.write("defs/deep/b.sql", "-- five; no more\r\nCREATE MATERIALIZED VIEW numbers COMMENT 'a; b' AS SELECT id FROM range(5);\r\nUSE other; CREATE MATERIALIZED VIEW one AS SELECT 1 AS x");
    project.run(&[]);
    assert_eq!(
        project
            .ok(&[
                "query",
                "SELECT * FROM lakehouse.SHOP.even ORDER BY id",
                "--format",
                "csv"
            ])
            .stdout,
        "Id\n0\n2\n4\n"
    );
    assert!(
        project
            .root
            .join("tables/Shop/Even/metadata/v1.metadata.json")
            .exists()
    );
    assert_eq!(project.rows("SELECT * FROM other.one"), ["1"]);
}

#[test]
fn mistakes_in_the_spec_are_placed() {
    let project = project(&[EVENTS]);
    for (spec, saying) in [
        (
            "name: p\nstorge: here\n",
            ["pipeline.yml:2", "did you mean `storage`?"],
        ),
        ("storage: here\n", ["pipeline.yml", "missing key `name`"]),
        (
            "name: p\nconfiguration:\n  spark.sql.ansi.enabled: false\n",
            ["pipeline.yml:3", "Spark 4's defaults"],
        ),
        (
            "name: p\nconfiguration:\n  spark.sql.session.timeZone: Mars/Base\n",
            ["pipeline.yml", "Mars/Base"],
        ),
        (
            "name: p\nlibraries:\n  - glob:\n      include: nowhere/**\n",
            ["pipeline.yml", "nowhere"],
        ),
    ] {
        project.write("pipeline.yml", spec);
        project.refuses(2, &["dry-run"], &saying);
    }
}

#[test]
fn a_setting_in_quotes_stays_text() {
    let project = project(&[
        "SET factor = 3; -- ${unset}\nCREATE MATERIALIZED VIEW v AS SELECT '${who}' AS who, ${factor} * ${n} AS n",
    ]);
    project.run(&["--conf", r"who=x' AS a, 'y\n;", "--conf", "n=2"]);
    assert_eq!(project.rows("SELECT * FROM v"), [r#""x' AS a, 'y\n;",6"#]);
}

#[test]
fn a_pipeline_writes_only_to_its_own_tables_and_reads_any() {
    let project = project(&[
        "CREATE MATERIALIZED VIEW shared AS SELECT 1 AS x; CREATE PRIVATE MATERIALIZED VIEW secret AS SELECT 2 AS x",
    ]);
    project.run(&[]);
    project.write("pipeline.yml", "name: second\n");
    project.refuses(2, &["run"], &["belongs to the pipeline `test`"]);
    project.refuses(1, &["drop", "shared"], &["only the tables that it created"]);
    project.sql("CREATE MATERIALIZED VIEW mine AS SELECT * FROM secret");
    project.refuses(2, &["dry-run"], &["private"]);
    project.sql("CREATE MATERIALIZED VIEW mine AS SELECT * FROM shared");
    assert_eq!(project.run(&[]).0["removed"], serde_json::json!([]));
    assert_eq!(project.rows("SELECT * FROM mine"), ["1"]);
}

#[test]
fn habits_from_other_tools_get_our_spelling() {
    let view = |query: &str| format!("CREATE MATERIALIZED VIEW v AS {query}");
    for (statement, saying) in [
        (
            "MERGE INTO t USING events ON true".to_owned(),
            "CREATE FLOW name AS",
        ),
        ("SELECT 1".to_owned(), "CREATE MATERIALIZED VIEW name AS"),
        (
            "CREATE LIVE TABLE v AS SELECT 1".to_owned(),
            "is now a MATERIALIZED VIEW",
        ),
        (
            "CREATE STREAMING TABLE t (EXPECT (id > 0))".to_owned(),
            "a rule needs a name",
        ),
        (
            "CREATE STREAMING TABLE t (CONSTRAINT k PRIMARY KEY (id))".to_owned(),
            "a key is UNIQUE",
        ),
        (view("SELECT * FROM {{ ref('events') }}"), "no templates"),
        (view("SELECT id, FROM events"), "comma before FROM"),
        (
            view("SELECT * FROM events WATERMARK n DELAY OF INTERVAL 1 DAY"),
            "no watermarks",
        ),
        (view("SELECT * FROM 'in/a.csv'"), "read_files('path')"),
        (
            view("SELECT * FROM read_files('in', format = 'csv')"),
            "format => 'csv'",
        ),
        (view("SELECT strftime(current_date(), '%Y')"), "date_format"),
    ] {
        project(&[crate::EVENTS, &statement]).refuses(2, &["dry-run"], &[saying]);
    }
}
