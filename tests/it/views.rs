//! When a materialized view is skipped, follows a change, or is computed again.

use serde_json::Value;

use crate::harness::Project;
use crate::{EVENTS, TOTAL, project};

fn many(ids: std::ops::Range<i64>) -> String {
    ids.map(|id| format!("{id},{}", id % 7))
        .collect::<Vec<_>>()
        .join(" ")
}

fn planned(project: &Project) -> Vec<String> {
    let plan: Value = serde_json::from_str(&project.ok(&["plan", "--json"]).stdout).unwrap();
    plan["datasets"]
        .as_array()
        .unwrap()
        .iter()
        .map(|entry| {
            format!(
                "{}: {}",
                entry["refresh"].as_str().unwrap(),
                entry["reason"].as_str().unwrap()
            )
        })
        .collect()
}

#[test]
fn only_a_change_of_meaning_recomputes_a_view() {
    let project = project(&[]);
    let long = |last: i32| {
        format!("SELECT sum(x) AS x FROM VALUES (1), (2), (3), (4), (5), (6), ({last}) t(x)")
    };
    for (query, refresh, value) in [
        ("SELECT 1 + 1 AS x".to_owned(), "full", "2"),
        (
            "select 1+1 /* the same */ as x".to_owned(),
            "unchanged",
            "2",
        ),
        ("SELECT count(*) AS x FROM range(3)".to_owned(), "full", "3"),
        (
            "SELECT count(*) AS x FROM range(3)".to_owned(),
            "unchanged",
            "3",
        ),
        ("SELECT count(*) AS x FROM range(4)".to_owned(), "full", "4"),
        (long(7), "full", "28"),
        (long(8), "full", "29"),
        (
            "SELECT year(current_date()) > 2000 AS x".to_owned(),
            "full",
            "true",
        ),
        (
            "SELECT year(current_date()) > 2000 AS x".to_owned(),
            "full",
            "true",
        ),
    ] {
        project.sql(format!("CREATE MATERIALIZED VIEW v AS {query}"));
        assert_eq!(project.run(&[])["v"]["refresh"], refresh, "{query}");
        assert_eq!(project.rows("SELECT x FROM v"), [value]);
    }
}

#[test]
fn a_view_over_files_follows_them() {
    let project =
        project(&["CREATE MATERIALIZED VIEW v AS SELECT * FROM read_files('in', format => 'csv')"]);
    project.arrive("a", "1,1");
    project.run(&[]);
    assert_eq!(project.run(&[])["v"]["refresh"], "unchanged");
    project.arrive("a", "2,2");
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM v"), ["2,2"]);
    project.remove("in/a.csv");
    project.run(&[]);
    assert_eq!(project.rows("SELECT count(n) FROM v"), ["0"]);
}

#[test]
fn auto_follows_a_small_change_and_recomputes_after_a_large_one() {
    let project = project(&[EVENTS, TOTAL]);
    for (file, ids, refresh, reason) in [
        ("a", 0..100, "full", "first run"),
        ("b", 100..105, "incremental", "new rows in default.events"),
        (
            "c",
            105..300,
            "full",
            "65% of default.events changed, so recomputing is cheaper",
        ),
        (
            "d",
            300..301,
            "full",
            "default.events changed, and its helper state has to be built first",
        ),
        ("e", 301..302, "incremental", "new rows in default.events"),
    ] {
        project.arrive(file, &many(ids.clone()));
        project.run(&["--refresh", "events"]);
        assert_eq!(planned(&project)[1], format!("{refresh}: {reason}"));
        let report = project.run(&[]);
        assert_eq!(
            (
                report["total"]["refresh"].as_str(),
                report["total"]["reason"].as_str()
            ),
            (Some(refresh), Some(reason))
        );
        assert_eq!(
            project.rows("SELECT * FROM total"),
            [format!(
                "{},{}",
                ids.end,
                (0..ids.end).map(|id| id % 7).sum::<i64>()
            )]
        );
    }
}

#[test]
fn the_plan_names_what_prevents_an_incremental_refresh() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW top AS SELECT * FROM events ORDER BY n LIMIT 2;",
        "CREATE MATERIALIZED VIEW ranked AS SELECT rank() OVER (ORDER BY n) AS r FROM events;",
        "CREATE MATERIALIZED VIEW noisy AS SELECT rand() AS r FROM events;",
        "CREATE MATERIALIZED VIEW plain REFRESH POLICY FULL AS SELECT * FROM events;",
        TOTAL,
    ]);
    project.arrive("a", &many(0..50));
    project.run(&[]);
    project.arrive("b", "50,1");
    assert_eq!(
        planned(&project),
        [
            "append: 1 new file",
            "full: default.events will change, and LIMIT cannot be refreshed incrementally",
            "full: default.events will change, and a window without PARTITION BY cannot be refreshed incrementally",
            "full: it calls random(), which differs from run to run",
            "full: default.events will change, and its refresh policy is FULL",
            "incremental: default.events will change; full if much of it does",
        ]
    );
    assert_eq!(project.rows("SELECT count(*) FROM events"), ["50"]);
}

#[test]
fn a_strict_view_that_cannot_follow_changes_is_refused() {
    for (query, saying) in [
        ("SELECT id, rand() AS r FROM events", "rand"),
        ("SELECT * FROM events LIMIT 3", "LIMIT"),
        (
            "SELECT * FROM read_files('x', format => 'csv', schema => 'a INT')",
            "files",
        ),
    ] {
        project(&[
            EVENTS,
            "CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL STRICT AS ",
            query,
        ])
        .refuses(2, &["dry-run"], &["default.v", saying]);
    }
}

#[test]
fn a_recomputed_view_passes_on_only_its_difference() {
    let project = project(&[
        "CREATE MATERIALIZED VIEW loaded AS SELECT * FROM read_files('in', format => 'csv', schema => 'id BIGINT, n BIGINT');",
        "CREATE MATERIALIZED VIEW sums AS SELECT n, count(*) AS c FROM loaded GROUP BY n",
    ]);
    project.arrive("a", &many(0..100));
    project.run(&[]);
    project.arrive("a", &many(1..101));
    let report = project.run(&[]);
    assert_eq!(
        (
            &report["loaded"]["refresh"],
            &report["loaded"]["rows_written"]
        ),
        (&"full".into(), &1.into())
    );
    assert_eq!(
        (&report["sums"]["refresh"], &report["sums"]["rows_written"]),
        (&"incremental".into(), &2.into())
    );
    project.arrive("a", &many(1..101));
    assert_eq!(project.run(&[])["sums"]["refresh"], "unchanged");
    assert_eq!(
        project.rows("SELECT * FROM sums"),
        project.rows("SELECT n, count(*) FROM loaded GROUP BY n")
    );
}

#[test]
fn ties_and_floats_never_lose_track_of_the_stored_row() {
    let strict = |name: &str, query: &str| {
        format!("CREATE MATERIALIZED VIEW {name} REFRESH POLICY INCREMENTAL STRICT AS {query};")
    };
    let project = project(&[
        EVENTS,
        &strict(
            "any_one",
            "SELECT id FROM events QUALIFY row_number() OVER (PARTITION BY n ORDER BY id % 2) = 1",
        ),
        &strict(
            "any_two",
            "SELECT id FROM events QUALIFY row_number() OVER (PARTITION BY n ORDER BY id % 2) <= 2",
        ),
        &strict(
            "floats",
            "SELECT round(sum(1 / (id + 0.3D)), 20) AS total, stddev(id) AS spread FROM events GROUP BY n",
        ),
    ]);
    for run in 0..5 {
        project.arrive(&run.to_string(), &many(100 - 20 * run..120 - 20 * run));
        let report = project.run(&[]);
        assert!(
            run == 0
                || ["any_one", "any_two", "floats"]
                    .iter()
                    .all(|name| report[name]["refresh"] == "incremental"),
            "{}",
            report.0
        );
    }
    assert_eq!(project.rows("SELECT (SELECT count(*) FROM any_one), (SELECT count(*) FROM any_two), count(*) FROM floats"), ["7,14,7"]);
    let verified = project.ok(&["verify"]).stdout;
    assert!(
        verified.contains("default.floats: equals its query")
            && verified.contains("default.any_one: equals its query"),
        "{verified}"
    );
}

#[test]
fn the_newest_rows_of_a_large_table_are_those_that_sorting_finds() {
    let newest = |bound: &str| {
        format!(
            "SELECT k, id FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY id DESC) AS r FROM base) WHERE {bound}"
        )
    };
    let project = project(&[
        "CREATE MATERIALIZED VIEW base AS SELECT id, if(id % 1000 = 0, NULL, concat('key number ', id % 230000)) AS k FROM range(250000)",
    ]);
    project.run(&[]);
    let digest = |bound| {
        project.rows(&format!(
            "SELECT count(*), sum(id) FROM ({})",
            newest(bound)
        ))
    };
    assert_eq!(digest("r = 1"), digest("r + 0.5 < 2"));
}

#[test]
fn verify_shows_the_rows_that_differ() {
    let project = project(&[
        EVENTS,
        "CREATE MATERIALIZED VIEW a AS SELECT id FROM events; CREATE MATERIALIZED VIEW b AS SELECT n AS id FROM events",
    ]);
    project.arrive("a", "1,2");
    project.run(&[]);
    // A view is compared at the inputs that it read, not at today's.
    project.arrive("b", "3,4");
    project.run(&["--refresh", "events"]);
    project.ok(&["verify"]);
    std::fs::copy(
        &project.files("b", "data")[0],
        &project.files("a", "data")[0],
    )
    .unwrap();
    assert_eq!(
        project.exits(1, &["verify"]).stdout,
        "default.a: differs, with 1 row missing and 1 extra\n  missing: id = 1\n  extra:   id = 2\ndefault.b: equals its query\n"
    );
}

#[test]
fn rows_that_never_stood_together_cannot_fail_a_view() {
    let project = project(&[EVENTS, "
        CREATE FLOW a AS AUTO CDC INTO l FROM STREAM(events) KEYS (id) SEQUENCE BY n;
        CREATE MATERIALIZED VIEW r AS SELECT id, n + 1 AS n FROM l;
        CREATE MATERIALIZED VIEW v REFRESH POLICY INCREMENTAL AS SELECT l.n FROM l JOIN r ON l.id = r.id WHERE 1 / (r.n - l.n) > 0;"]);
    for (name, row) in [("a", "1,1"), ("b", "1,2")] {
        project.arrive(name, row);
        project.run(&[]);
    }
    assert_eq!(project.rows("SELECT * FROM v"), ["2"]);
}

#[test]
fn an_inputs_new_column_recomputes_only_the_views_that_use_it() {
    let project = project(&["
        CREATE STREAMING TABLE events AS SELECT * FROM STREAM read_files('in', format => 'csv');
        CREATE MATERIALIZED VIEW sums REFRESH POLICY INCREMENTAL STRICT AS SELECT id, sum(n) FROM (SELECT * FROM events) GROUP BY id;
        CREATE MATERIALIZED VIEW everything REFRESH POLICY INCREMENTAL AS SELECT * FROM events;"]);
    project.arrive("a", "1,1");
    project.run(&[]);
    project.write("in/b.csv", "id,n,note\n1,2,new\n");
    let report = project.run(&[]);
    assert_eq!(
        [&report["sums"]["refresh"], &report["everything"]["refresh"]],
        ["incremental", "full"]
    );
    assert_eq!(project.rows("SELECT * FROM sums"), ["1,3"]);
    assert_eq!(project.run(&[])["sums"]["refresh"], "unchanged");
}

#[test]
fn a_stream_follows_a_view_that_only_gains_rows_however_it_is_refreshed() {
    let project = project(&[
        EVENTS,
        "
        CREATE MATERIALIZED VIEW highest AS SELECT id, max(n) AS n FROM events GROUP BY id;
        CREATE STREAMING TABLE copy AS SELECT * FROM STREAM(highest);",
    ]);
    for (name, rows) in [("a", "1,1"), ("b", "2,2 3,3")] {
        project.arrive(name, rows);
        project.run(&[]);
    }
    assert_eq!(project.rows("SELECT id FROM copy"), ["1", "2", "3"]);
}

#[test]
fn a_snapshot_that_a_view_names_is_kept() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    let version = project.version("events");
    project.sql(format!("{EVENTS} CREATE MATERIALIZED VIEW since AS SELECT * FROM events EXCEPT SELECT * FROM events VERSION AS OF {version};"));
    for (name, row) in [("b", "2,2"), ("c", "3,3")] {
        project.arrive(name, row);
        project.run(&[]);
        project.ok(&["maintain", "--older-than", "0s", "--retain-last", "1"]);
    }
    assert_eq!(project.rows("SELECT id FROM since"), ["2", "3"]);
}
