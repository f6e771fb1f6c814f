//! Skipping and replacing files, and retrying a quarantine.

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::{EVENTS, TOTAL, events_with, project};

const REPLACE: &str = ", onFileChange => 'replace'";

fn below(limit: u32) -> String {
    format!("CONSTRAINT small EXPECT (n < {limit}) ON VIOLATION QUARANTINE")
}

#[test]
fn a_file_stays_skipped_until_it_is_corrected() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,10");
    project.arrive("b c", "2,x");
    project.refuses(1, &["run"], &["--skip-file 'in/b c.csv'"]);
    project.refuses(2, &["run", "--skip-file", "in/typo.csv"], &["no file"]);
    project.run(&["--skip-file", "in/b c.csv"]);
    project.run(&[]);
    project.run(&["--full-refresh-all"]);
    assert_eq!(
        (project.events(), project.logged("skip_file")),
        (vec!["1,10".to_owned()], 1)
    );
    project.arrive("b c", "2,20");
    project.run(&[]);
    assert_eq!(project.events(), ["1,10", "2,20"]);
}

#[test]
fn with_replace_the_table_and_its_quarantine_equal_the_files() {
    let project = project(&[&events_with(&below(3), REPLACE), TOTAL]);
    let mut random = StdRng::seed_from_u64(9);
    for round in 0..10 {
        for _ in 0..2 {
            let rows = (0..random.random_range(0..6)).map(|_| {
                format!(
                    "{},{} ",
                    random.random_range(0..3),
                    random.random_range(0..5)
                )
            });
            let rows = String::from_iter(rows);
            project.arrive(&random.random_range(0..4).to_string(), rows.trim());
        }
        project.run(&[]);
        if round % 4 == 3 {
            project.ok(&["maintain"]);
        }
        assert_eq!(
            project.rows(
                "SELECT *, true FROM events UNION ALL SELECT id, n, false FROM events_quarantine"
            ),
            project.rows("SELECT *, n < 3 FROM read_files('in', schema => 'id BIGINT, n BIGINT')")
        );
    }
    project.ok(&["verify"]);
    assert!(project.logged("replace_file") > 5);
}

#[test]
fn a_file_read_before_the_option_is_replaced_if_it_came_alone() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,10");
    project.arrive("b", "2,20");
    project.run(&[]);
    project.arrive("c", "1,10 3,30");
    project.run(&[]);
    project.arrive("c", "3,31");
    project.refuses(1, &["run"], &["onFileChange => 'replace'"]);
    project.sql(events_with("", REPLACE));
    project.run(&[]);
    assert_eq!(project.events(), ["1,10", "2,20", "3,31"]);

    project.arrive("b", "2,21");
    project.refuses(
        1,
        &["run"],
        &["cannot be told from others", "pipelines delete"],
    );
    project.ok(&["delete", "events", "--where", "id = 2"]);
    project.rename("in/b.csv", "in/b2.csv");
    project.run(&[]);
    assert_eq!(project.events(), ["1,10", "2,21", "3,31"]);
}

#[test]
fn quarantined_rows_move_once_and_restore_takes_them_back() {
    let project = project(&[&events_with(&below(15), ""), TOTAL]);
    project.arrive("a", "1,10 2,20 2,20 3,30");
    project.run(&[]);
    project.sql(events_with(&below(25), "") + TOTAL);
    for _ in 0..2 {
        project.run(&["--retry-quarantine", "events"]);
        assert_eq!(project.rows("SELECT * FROM total"), ["3,50"]);
        assert_eq!(project.rows("SELECT id FROM events_quarantine"), ["3"]);
    }
    assert_eq!(project.logged("retry_quarantine"), 1);
    project.ok(&["restore", "events"]);
    assert_eq!(project.events(), ["1,10"]);
    assert_eq!(
        project.rows("SELECT id FROM events_quarantine"),
        ["2", "2", "3"]
    );
}

#[test]
fn retried_rows_go_on_from_the_view_that_stopped_them_and_never_beat_newer_ones() {
    let pipeline = |limit| {
        format!(
            "{EVENTS} CREATE VIEW checked ({}) AS SELECT * FROM STREAM(events);
             CREATE STREAMING TABLE latest FLOW AUTO CDC FROM (SELECT id, -n AS seq, n * 2 AS twice FROM STREAM(checked))
             KEYS (id) SEQUENCE BY seq;",
            below(limit)
        )
    };
    let project = project(&[&pipeline(15)]);
    project.arrive("a", "1,10 1,20 2,20");
    project.run(&[]);
    project.sql(pipeline(25));
    project.run(&["--retry-quarantine", "latest"]);
    assert_eq!(
        project.rows("SELECT id, twice FROM latest"),
        ["1,20", "2,40"]
    );
    assert_eq!(
        project.rows("SELECT count(*) FROM latest_quarantine"),
        ["0"]
    );
}
