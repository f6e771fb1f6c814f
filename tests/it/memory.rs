//! `--memory-limit`, and writes to many partitions.

use crate::{Project, project};

/// 30 MB, with ten rows for each key.
const WIDE: &str = "CREATE MATERIALIZED VIEW wide AS
    SELECT id, id % 6000 AS k, concat(id, repeat('.', 500)) AS note FROM range(60000);\n";
const LEAST: [&str; 2] = ["--memory-limit", "16m"];

#[test]
fn rows_that_do_not_fit_go_to_the_temporary_folder_and_leave_nothing_there() {
    for (definition, rows) in [
        (
            "CREATE MATERIALIZED VIEW t AS SELECT *, rank() OVER (PARTITION BY k ORDER BY id) AS r FROM wide",
            60000,
        ),
        (
            "CREATE MATERIALIZED VIEW t AS SELECT a.*, b.note AS other FROM wide a JOIN wide b USING (id)",
            60000,
        ),
        (
            "CREATE MATERIALIZED VIEW t AS SELECT * FROM wide QUALIFY row_number() OVER (PARTITION BY k ORDER BY id) = 1",
            6000,
        ),
        (
            "CREATE FLOW f AS AUTO CDC ONCE INTO t FROM wide KEYS (k) SEQUENCE BY id STORED AS SCD TYPE 2",
            60000,
        ),
        (
            "CREATE MATERIALIZED VIEW t PARTITIONED BY (bucket(60, k)) AS SELECT * FROM wide",
            60000,
        ),
    ] {
        let project = project(&[WIDE, definition]);
        let folder = project.root.join("spill");
        let run = |flags: &[&str]| {
            let mut command = project.command(&[&["run"], flags].concat());
            Project::finish(command.env("TMPDIR", &folder).spawn().unwrap())
        };
        let refused = run(&LEAST);
        assert_eq!(refused.status, Some(1), "{definition}");
        assert!(
            refused.stderr.contains("cannot spill rows to"),
            "{}",
            refused.stderr
        );

        std::fs::create_dir(&folder).unwrap();
        assert_eq!(run(&LEAST).status, Some(0), "{definition}");
        assert_eq!(
            project.rows("SELECT count(DISTINCT id), count(*) FROM t"),
            [format!("{rows},{rows}")]
        );
        assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 0);
    }
}

#[test]
fn each_of_many_partitions_gets_one_file_however_its_rows_are_mixed() {
    let project = project(&[
        WIDE,
        "CREATE MATERIALIZED VIEW t PARTITIONED BY (part) AS SELECT *, k % 300 AS part FROM wide",
    ]);
    project.run(&LEAST);
    assert_eq!(project.files("t", "data").len(), 300);
    assert_eq!(
        project.rows("SELECT count(*) FROM t WHERE part = 7"),
        ["200"]
    );
}

#[test]
fn a_change_that_reaches_more_rows_than_fit_has_the_view_recomputed() {
    let project = project(&[
        WIDE,
        crate::EVENTS,
        "CREATE MATERIALIZED VIEW t AS SELECT wide.*, n FROM wide JOIN events ON k % 2 = events.id",
    ]);
    project.arrive(
        "others",
        &(2..30)
            .map(|id| format!("{id},0"))
            .collect::<Vec<_>>()
            .join(" "),
    );
    project.run(&[]);
    project.arrive("even", "0,1");
    assert_eq!(project.run(&[])["t"]["refresh"], "incremental");
    project.arrive("odd", "1,2");
    let reason = &project.run(&LEAST)["t"]["reason"];
    assert_eq!(reason, "the change reaches more rows than fit in memory");
    assert_eq!(project.rows("SELECT sum(n) FROM t"), ["90000"]);
}

#[test]
fn a_limit_must_be_a_size() {
    let project = project(&[WIDE]);
    project.refuses(2, &["run", "--memory-limit", "lots"], &["such as 2g"]);
    project.refuses(2, &["run", "--memory-limit", "512"], &["the least is 16m"]);
}
