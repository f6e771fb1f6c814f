//! `delete`, and erasing a person.

use std::path::Path;

use pipelines::arrow::util::pretty::pretty_format_batches;
use pipelines::datafusion::parquet::arrow::arrow_reader::ParquetRecordBatchReaderBuilder;

use crate::{EVENTS, MIRROR, Project, TOTAL, project};

fn delete(project: &Project, table: &str, condition: &str, flags: &[&str]) -> String {
    project
        .ok(&[&["delete", table, "--where", condition], flags].concat())
        .stdout
}

#[test]
fn views_follow_and_restore_undoes_it() {
    let project = project(&[
        EVENTS,
        &TOTAL.replace(" AS SELECT", " REFRESH POLICY INCREMENTAL AS SELECT"),
    ]);
    project.arrive("a", "1,10 2,20 3,");
    project.run(&[]);
    assert!(delete(&project, "events", "n > 15", &["--dry-run"]).contains("Would delete 1 row"));
    assert_eq!(project.events().len(), 3);
    delete(&project, "events", "n > 15", &[]);
    assert_eq!(project.run(&[])["total"]["refresh"], "incremental");
    assert_eq!(project.rows("SELECT * FROM total"), ["2,10"]);
    assert_eq!(project.logged("delete"), 1);
    project.refuses(
        1,
        &["run", "--full-refresh", "events"],
        &["--allow-deleted-rows"],
    );
    project.refuses(
        1,
        &["delete", "total", "--where", "true"],
        &["materialized view"],
    );

    project.ok(&["restore", "events"]);
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM total"), ["3,30"]);
}

#[test]
fn streams_downstream_keep_their_rows_or_are_built_again() {
    for (choice, left) in [
        ("keep", &["1,10", "2,20", "3,30"][..]),
        ("rebuild", &["1,10", "3,30"]),
    ] {
        let project = project(&[EVENTS, MIRROR]);
        project.arrive("a", "1,10 2,20");
        project.run(&[]);
        project.refuses(
            1,
            &["delete", "events", "--where", "id = 2"],
            &["`default.mirror`", "--downstream"],
        );
        assert_eq!(project.events().len(), 2);
        delete(&project, "events", "id = 2", &["--downstream", choice]);
        project.arrive("b", "3,30");
        project.run(&[]);
        assert_eq!(project.rows("SELECT * FROM mirror"), left);
    }
}

/// The files below `folder` that have `text` in their bytes or, for Parquet, in their rows.
fn files_with(text: &str, folder: &Path) -> Vec<String> {
    let search = |entry: std::io::Result<std::fs::DirEntry>| {
        let path = entry.unwrap().path();
        if path.is_dir() {
            return files_with(text, &path);
        }
        let mut content = String::from_utf8_lossy(&std::fs::read(&path).unwrap()).into_owned();
        if path
            .extension()
            .is_some_and(|extension| extension == "parquet")
        {
            let rows =
                ParquetRecordBatchReaderBuilder::try_new(std::fs::File::open(&path).unwrap());
            let rows: Vec<_> = rows.unwrap().build().unwrap().map(Result::unwrap).collect();
            content += &pretty_format_batches(&rows).unwrap().to_string();
        }
        Vec::from_iter(content.contains(text).then(|| path.display().to_string()))
    };
    std::fs::read_dir(folder)
        .unwrap()
        .flat_map(search)
        .collect()
}

#[test]
fn a_person_is_erased_from_every_file() {
    let project = project(&[
        "CREATE STREAMING TABLE visits (CONSTRAINT known EXPECT (n > 0) ON VIOLATION QUARANTINE)
         TBLPROPERTIES ('write.target-file-size-bytes' = '100000') AS SELECT * FROM STREAM
         read_files('in', format => 'csv', schema => 'id STRING, n BIGINT', onFileChange => 'replace');
         CREATE STREAMING TABLE latest FLOW AUTO CDC FROM STREAM(visits) KEYS (id) SEQUENCE BY n STORED AS SCD TYPE 2;
         CREATE MATERIALIZED VIEW busy REFRESH POLICY INCREMENTAL STRICT AS
         SELECT id, n FROM (SELECT id, sum(n) AS n FROM visits GROUP BY id) WHERE n > 2;",
    ]);
    for (file, rows) in [
        ("a", "zz-gone,1 a,1 b,3 c,1 d,1 zz-gone,-1"),
        ("b", "zz-gone,2 a,2"),
    ] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    let warehouse = project.root.join("warehouse");
    assert!(
        files_with("zz-gone", &warehouse)
            .iter()
            .any(|file| file.contains("hidden-"))
    );
    for table in ["visits", "visits_quarantine", "latest"] {
        delete(&project, table, "id = 'zz-gone'", &["--downstream", "keep"]);
    }
    project.run(&[]);
    project.ok(&["maintain", "--purge"]);
    assert_eq!(files_with("zz-gone", &warehouse), [""; 0]);

    project.arrive("c", "c,5");
    assert_eq!(project.run(&[])["busy"]["refresh"], "incremental");
    assert_eq!(project.rows("SELECT * FROM busy"), ["a,3", "b,3", "c,6"]);
    assert_eq!(
        project.rows("SELECT id, n FROM latest WHERE __END_AT IS NULL"),
        ["a,2", "b,3", "c,5", "d,1"]
    );
}
