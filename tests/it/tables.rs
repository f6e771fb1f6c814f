//! Columns, partitions, pruning, and moving a project.

use crate::harness::{Project, copy_folder};
use crate::{BINARY, EVENTS, MIRROR, TOTAL, project};

#[test]
fn a_streaming_table_gains_and_widens_columns_and_nothing_else() {
    let project = project(&[]);
    let define = |columns: &str, clauses: &str| {
        project.sql(format!(
            "{EVENTS} CREATE STREAMING TABLE t {clauses} AS SELECT {columns} FROM STREAM(events)"
        ))
    };
    define(
        "CAST(id AS INT) AS id, named_struct('a', n) AS s, 'x' AS gone",
        "",
    );
    project.arrive("a", "1,1");
    project.run(&[]);
    define(
        "named_struct('b', array(id), 'A', n) AS s, id, n",
        "PARTITIONED BY (bucket(4, id))",
    );
    project.arrive("b", "3000000000,2");
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT id, s.a, s.b[0], gone, n FROM t"),
        ["1,1,,x,", "3000000000,2,3000000000,,2"]
    );
    assert_eq!(project.rows("SELECT id FROM t WHERE id < 2"), ["1"]);

    define("named_struct('a', 'text') AS s", "");
    project.refuses(
        2,
        &["dry-run"],
        &["`s.a` is stored as BIGINT", "--full-refresh default.t"],
    );
    project.run(&["--full-refresh", "t"]);
    assert_eq!(project.rows("SELECT s.* FROM t"), ["text", "text"]);
}

#[test]
fn output_is_cast_to_declared_columns() {
    let project = project(&[
        EVENTS,
        "CREATE STREAMING TABLE t (n DECIMAL(4,1) NOT NULL COMMENT 'a, b', id STRING, extra MAP<STRING, INT>) AS SELECT * FROM STREAM(events)",
    ]);
    project.arrive("a", "1,5");
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT *, typeof(id) FROM t"),
        ["5.0,1,,string"]
    );
    for (rows, saying) in [("2,1000", "1000"), ("2,", "NOT NULL")] {
        project.arrive("b", rows);
        project.refuses(1, &["run", "--full-refresh", "events"], &[saying]);
    }
}

#[test]
fn files_that_cannot_match_are_not_opened() {
    let project = project(&["CREATE MATERIALIZED VIEW v PARTITIONED BY (month(day)) AS
        SELECT id, date_add(DATE '2026-01-01', CAST(id AS INT)) AS day, concat(repeat('x', 70), id) AS long, CAST(id AS DECIMAL(9, 2)) - 40 AS amount,
               if(id = 0, CAST('NaN' AS DOUBLE), id) AS real FROM range(59)"]);
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT id FROM v WHERE long = concat(repeat('x', 70), '9') OR real > 1000"),
        ["0", "9"]
    );
    let mut files = project.files("v", "data");
    files.sort_by_key(|file| file.metadata().unwrap().len());
    assert_eq!(files.len(), 2);
    std::fs::remove_file(&files[0]).unwrap();
    for january in ["day < '2026-02-01'", "id BETWEEN -5 AND 30", "amount < -9"] {
        assert_eq!(
            project.rows(&format!("SELECT sum(id) FROM v WHERE {january}")),
            ["465"]
        );
    }
    project.refuses(
        1,
        &["query", "SELECT sum(id) FROM v"],
        &["could not be read"],
    );
}

#[test]
fn a_copied_project_leaves_the_original_alone() {
    let upserted = "CREATE STREAMING TABLE latest (CONSTRAINT c EXPECT (n > 0) ON VIOLATION QUARANTINE) TBLPROPERTIES ('write.target-file-size-bytes' = '100000')
        FLOW AUTO CDC FROM STREAM(events) KEYS (id) SEQUENCE BY n;";
    let original = project(&[EVENTS, MIRROR, TOTAL, upserted]);
    for (file, rows) in [("a", "1,1 2,1 3,1 4,1 5,1 6,1 7,0"), ("b", "1,2")] {
        original.arrive(file, rows);
        original.run(&[]);
    }
    let (copy, first) = (
        Project::empty(BINARY),
        original.history("latest")[1]["version"].clone(),
    );
    copy_folder(&original.root, &copy.root);
    std::fs::remove_dir_all(&original.root).unwrap();
    assert_eq!(copy.rows("SELECT sum(n) FROM latest"), ["7"]);
    copy.arrive("c", "2,5 8,0");
    assert_eq!(copy.run(&[])["mirror"]["rows_written"], 2);
    assert_eq!(
        copy.rows(&format!("SELECT sum(n) FROM latest VERSION AS OF {first}")),
        ["6"]
    );
    copy.ok(&["maintain", "--retain-last", "1", "--older-than", "0s"]);
    assert_eq!(copy.rows("SELECT (SELECT sum(n) FROM latest), (SELECT count(*) FROM latest_quarantine), * FROM total"), ["11,2,10,13"]);
    assert!(!original.root.exists());
}

#[test]
fn a_damaged_table_is_named_and_fails_alone() {
    let project = project(&[EVENTS, "CREATE MATERIALIZED VIEW other AS SELECT ${x} AS x"]);
    project.arrive("a", "1,1");
    project.run(&["--conf", "x=1"]);
    project.write(
        "warehouse/default/events/metadata/version-hint.text",
        "nonsense",
    );
    project.run(&["--conf", "x=1"]);
    project.write("warehouse/default/events/metadata/v1.metadata.json", "{");
    project.refuses(
        1,
        &["run", "--conf", "x=2"],
        &["v1.metadata.json is damaged"],
    );
    assert_eq!(project.rows("SELECT * FROM other"), ["2"]);
}

#[test]
fn a_partition_stays_one_when_its_column_widens() {
    for (narrow, wide) in [("INT", "BIGINT"), ("FLOAT", "DOUBLE")] {
        let definitions = |id: &str| {
            format!("
            CREATE STREAMING TABLE appended PARTITIONED BY (id) AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id {id}, n INT');
            CREATE STREAMING TABLE overwritten PARTITIONED BY (id);
            CREATE FLOW overwrite AS INSERT OVERWRITE overwritten BY NAME SELECT id, max(n) AS n FROM appended GROUP BY id;
            CREATE STREAMING TABLE newest PARTITIONED BY (id);
            CREATE FLOW track AS AUTO CDC INTO newest FROM STREAM(appended) KEYS (id) SEQUENCE BY n;")
        };
        let project = project(&[&definitions(narrow)]);
        project.arrive("a", "1,1 2,2");
        project.run(&[]);
        project.sql(definitions(wide));
        project.arrive("b", "1,3");
        project.run(&[]);
        project.ok(&["maintain"]);
        for table in ["overwritten", "newest"] {
            assert_eq!(project.rows(&format!("SELECT n FROM {table}")), ["2", "3"]);
        }
        project.ok(&["restore", "appended"]);
        assert_eq!(project.rows("SELECT n FROM appended WHERE id = 1"), ["1"]);
    }
}

#[test]
fn a_number_too_low_to_truncate_is_refused() {
    for (column_type, fits, too_low) in [
        ("INT", "-2147483640", "-2147483641"),
        ("BIGINT", "-9223372036854775800", "-9223372036854775808"),
    ] {
        let project = project(&[&format!("CREATE STREAMING TABLE t PARTITIONED BY (truncate(10, n))
            AS SELECT * FROM STREAM read_files('in', format => 'csv', schema => 'id INT, n {column_type}');")]);
        project.arrive("a", &format!("1,{fits}"));
        project.run(&[]);
        project.arrive("b", &format!("2,{too_low}"));
        project.refuses(1, &["run"], &[too_low, "has no partition"]);
        assert_eq!(project.rows("SELECT n FROM t WHERE n < 0"), [fits]);
    }
}
