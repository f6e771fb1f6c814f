//! Each record reaches a streaming table exactly once.

use crate::{EVENTS, MIRROR, TOTAL, project};

#[test]
fn each_file_is_read_once_whatever_its_age() {
    let project = project(&[EVENTS, MIRROR, TOTAL]);
    project.arrive("b", "1,10");
    project.run(&[]);
    project.arrive("a", "2,5");
    std::fs::File::open(project.root.join("in/a.csv"))
        .unwrap()
        .set_modified(std::time::UNIX_EPOCH)
        .unwrap();
    assert_eq!(project.run(&[])["mirror"]["rows_written"], 1);

    let before = project.files("events", "metadata");
    assert!(
        ["events", "mirror", "total"]
            .iter()
            .all(|name| project.run(&[])[name]["refresh"] == "unchanged")
    );
    assert_eq!(project.files("events", "metadata"), before);

    project.arrive("a", "2,5");
    assert_eq!(project.run(&[])["total"]["refresh"], "unchanged");
    assert_eq!(project.rows("SELECT * FROM mirror"), ["1,10", "2,5"]);
}

#[test]
fn a_changed_file_fails_the_flow_unless_overwrites_are_allowed() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.arrive("a", "1,2");
    project.refuses(
        1,
        &["run"],
        &["in/a.csv", "--full-refresh", "allowOverwrites"],
    );
    project.sql(EVENTS.replace("format =>", "allowOverwrites => true, format =>"));
    project.run(&[]);
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM events"), ["1,1", "1,2"]);
}

#[test]
fn a_broken_file_commits_nothing_and_leaves_no_files() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.arrive("b", "2,2");
    project.arrive("c", "3,many");
    project.refuses(1, &["run"], &["c.csv", "many"]);
    assert_eq!(
        (
            project.rows("SELECT * FROM events").len(),
            project.files("events", "data").len()
        ),
        (1, 1)
    );
    project.arrive("c", "3,3");
    assert_eq!(project.run(&[])["events"]["rows_written"], 2);
}

#[test]
fn several_flows_feed_one_table_and_fail_apart() {
    let flow = |side: &str, columns: &str| {
        format!(
            "CREATE FLOW {side} AS INSERT INTO merged BY NAME SELECT {columns} FROM STREAM read_files('{side}', format => 'csv', schema => 'id INT, n BIGINT');"
        )
    };
    let project = project(&[
        &flow("east", "id, n"),
        &flow("west", "n, id"),
        "CREATE FLOW backfill AS INSERT ONCE INTO merged BY NAME SELECT 0L AS id",
    ]);
    project.write("east/a.csv", "id,n\n1,10\n");
    assert_eq!(project.report(1, &[])["merged"]["rows_written"], 2);
    project.write("west/a.csv", "id,n\n2,20\n");
    project.run(&[]);
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT id, n FROM merged"),
        ["0,", "1,10", "2,20"]
    );
}

#[test]
fn a_join_sees_the_table_as_it_is_when_a_row_arrives() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW names AS SELECT id, '${name}' AS name FROM range(3);",
        "CREATE TEMPORARY VIEW named AS SELECT * FROM STREAM(events) LEFT JOIN names USING (id);",
        "CREATE STREAMING TABLE enriched AS SELECT id, name FROM STREAM(named)",
    ]);
    project.arrive("a", "1,1");
    project.run(&["--conf", "name=old"]);
    assert_eq!(
        project.run(&["--conf", "name=new"])["enriched"]["refresh"],
        "unchanged"
    );
    project.arrive("b", "2,2 7,7");
    project.run(&["--conf", "name=new"]);
    assert_eq!(
        project.rows("SELECT * FROM enriched"),
        ["1,old", "2,new", "7,"]
    );
}

#[test]
fn inferred_columns_reach_every_reader_in_the_run_that_finds_them() {
    let project = project(&[
        "CREATE TEMPORARY VIEW raw AS SELECT * FROM STREAM read_files('in', format => 'json');",
        "CREATE STREAMING TABLE events AS SELECT * FROM STREAM(raw);",
        MIRROR,
        "CREATE MATERIALIZED VIEW copy AS SELECT * FROM mirror",
    ]);
    std::fs::create_dir(project.root.join("in")).unwrap();
    assert_eq!(project.run(&[])["copy"]["status"], "skipped");
    project.write("in/a.json", r#"{"id": 1}"#);
    project.run(&[]);
    project.remove("in/a.json");
    project.write("in/b.json", r#"{"code": "x", "ID": 2}"#);
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM copy"), ["1,", "2,x"]);
}

#[test]
fn a_moved_source_or_a_renamed_flow_never_reads_everything_again() {
    let flow = |name: &str, source: &str| {
        format!("CREATE FLOW {name} AS INSERT INTO copy BY NAME SELECT * FROM STREAM {source};")
    };
    let files = |path: &str| {
        format!("read_files('{path}', format => 'csv', schema => 'id BIGINT, n BIGINT')")
    };
    let once = |name: &str| {
        format!("CREATE FLOW {name} AS INSERT ONCE INTO copy BY NAME SELECT 0L AS id;")
    };
    let project = project(&[
        EVENTS,
        MIRROR,
        &flow("a", &files("in")),
        &flow("b", "events"),
        &once("c"),
    ]);
    project.arrive("a", "1,1");
    project.run(&[]);
    crate::harness::copy_folder(&project.root.join("in"), &project.root.join("moved"));
    for (statement, status, saying) in [
        (flow("renamed", &files("in")), 1, "RENAMED FROM a"),
        (flow("a", &files("moved")), 1, "renamedFrom => 'in'"),
        (flow("renamed", "events"), 2, "RENAMED FROM b"),
        (
            flow("b", "mirror"),
            2,
            "has been streaming from `default.events`",
        ),
        (once("renamed"), 1, "RENAMED FROM c"),
    ] {
        project.sql([EVENTS, MIRROR, &statement].concat());
        project.refuses(status, &["run"], &[saying]);
    }
    project.write("other/a.csv", "id,n\n2,2\n");
    project.sql(
        [
            EVENTS,
            MIRROR,
            &flow("a", &files("./in/*.csv")),
            &flow("more", &files("other")),
        ]
        .concat(),
    );
    project.run(&[]);
    assert_eq!(project.rows("SELECT id FROM copy"), ["0", "1", "1", "2"]);
}

#[test]
fn streaming_from_changed_rows_is_an_error_unless_such_commits_are_skipped() {
    let upsert = "CREATE FLOW up AS MERGE INTO latest t USING STREAM(events) s ON t.id = s.id WHEN MATCHED THEN UPDATE SET * WHEN NOT MATCHED THEN INSERT *;";
    let project = project(&[
        EVENTS,
        upsert,
        "CREATE STREAMING TABLE mirror AS SELECT * FROM STREAM(latest)",
    ]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.arrive("b", "1,2");
    project.refuses(
        1,
        &["run"],
        &["default.latest", "updated or deleted", "skipChangeCommits"],
    );
    project.sql([EVENTS, upsert, "CREATE STREAMING TABLE mirror AS SELECT * FROM STREAM(latest) WITH (skipChangeCommits = true)"].concat());
    project.arrive("c", "2,2");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM mirror"), ["1,1", "2,2"]);
}

#[test]
fn rows_that_come_by_another_way_are_not_added_again() {
    let files = "STREAM read_files('in', format => 'csv', schema => 'id BIGINT, n BIGINT')";
    let flow = |name: &str, once: &str, source: &str| {
        format!(
            "{EVENTS}{MIRROR} CREATE FLOW {name} AS INSERT {once} INTO copy BY NAME SELECT * FROM {source};"
        )
    };
    for (before, after) in [
        (flow("a", "", files), flow("a", "", "STREAM(events)")),
        (flow("a", "", "STREAM(mirror)"), flow("a", "", files)),
        (
            flow("a", "", "STREAM(events)"),
            flow("b", "", "STREAM(mirror)"),
        ),
        (flow("a", "ONCE", "events"), flow("a", "", "STREAM(events)")),
        (
            flow("a", "ONCE", "events"),
            flow("b", "ONCE", "events WHERE id > 0"),
        ),
    ] {
        let project = project(&[&before]);
        project.arrive("a", "1,1");
        project.run(&[]);
        project.sql(&after);
        project.refuses(1, &["run"], &["a second time"]);
        assert_eq!(project.rows("SELECT id FROM copy"), ["1"], "{after}");
    }
}

#[test]
fn a_stream_goes_on_when_its_path_takes_in_more_and_knows_a_file_that_follows_it() {
    let events = |path: &str| EVENTS.replace("'in'", &format!("'{path}'"));
    let project = project(&[&events("in/eu")]);
    project.arrive("eu/a", "1,1");
    project.run(&[]);
    project.arrive("us/a", "2,2");
    project.sql(events("in/*/*.csv"));
    project.run(&[]);
    project.write("new/b.csv", "id,n\n3,3\n");
    project.sql(events("new"));
    project.run(&[]);
    project.rename("in/us/a.csv", "new/a.csv");
    project.refuses(1, &["run"], &["new/a.csv", "a second time"]);
    assert_eq!(project.rows("SELECT id FROM events"), ["1", "2", "3"]);
}
