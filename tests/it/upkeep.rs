//! Compaction, expiry and the removal of files.

use crate::{EVENTS, MIRROR, TOTAL, project};

const AT_ONCE: [&str; 5] = ["maintain", "--retain-last", "1", "--older-than", "0s"];

#[test]
fn runs_keep_their_tables_tidy() {
    let limits = " TBLPROPERTIES ('pipelines.history.max-snapshots' = '12') AS ";
    let project = project(&[&EVENTS.replace(" AS ", limits), MIRROR]);
    for id in 0..70 {
        project.arrive(&id.to_string(), &format!("{id},1"));
        project.run(&[]);
    }
    assert_eq!(project.history("events").len(), 12);
    assert!(
        project
            .history("mirror")
            .iter()
            .any(|snapshot| snapshot["operation"] == "compact")
    );
    assert!(project.files("events", "data").len() < 45);
    assert_eq!(
        project.rows("SELECT count(*), sum(id) FROM mirror"),
        ["70,2415"]
    );
    assert_eq!(project.run(&[])["events"]["refresh"], "unchanged");
}

#[test]
fn a_reader_that_is_behind_keeps_its_snapshots_until_it_catches_up() {
    let project = project(&[EVENTS, MIRROR, TOTAL]);
    for id in 0..6 {
        project.arrive(&id.to_string(), &format!("{id},1"));
        project.run(if id < 2 {
            &[]
        } else {
            &["--refresh", "events"]
        });
    }
    project.ok(&AT_ONCE);
    assert_eq!(project.history("events").len(), 6);
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT * FROM mirror"),
        project.rows("SELECT * FROM events")
    );
    project.ok(&AT_ONCE);
    assert_eq!(
        (
            project.history("events").len(),
            project.files("events", "data").len()
        ),
        (1, 1)
    );
    assert_eq!(project.run(&[])["total"]["refresh"], "unchanged");
}

#[test]
fn compaction_keeps_the_clustering_order() {
    let project = project(&[&EVENTS.replace(" AS ", " CLUSTER BY (n) AS ")]);
    for (file, rows) in [("a", "1,5 2,1"), ("b", "3,4 4,0 5,9")] {
        project.arrive(file, rows);
        project.run(&[]);
    }
    project.ok(&AT_ONCE);
    let in_file_order = "SELECT n FROM read_files('warehouse/default/events/data', format => 'parquet') ORDER BY _metadata.row_index";
    assert_eq!(
        project
            .ok(&["query", in_file_order, "--format", "csv"])
            .stdout,
        "n\n0\n1\n4\n5\n9\n"
    );
}

#[test]
fn stray_files_go_when_they_are_old_and_nothing_outside_the_table_ever_does() {
    let project = project(&[EVENTS]);
    project.arrive("a", "1,1");
    project.run(&[]);
    // As a writer would name it that started from version 1 and may still be at work.
    let (unfinished, foreign) = (
        "warehouse/default/events/data/00000000-0001-8000-8000-000000000000-0.parquet",
        "warehouse/default/events/data/other.parquet",
    );
    for file in [unfinished, foreign, "outside/kept.parquet"] {
        project.write(file, "x");
    }
    std::os::unix::fs::symlink(
        project.root.join("outside"),
        project.root.join("warehouse/default/events/data/link"),
    )
    .unwrap();
    project.ok(&["maintain", "events"]);
    assert!(project.root.join(unfinished).exists() && project.root.join(foreign).exists());
    project.ok(&AT_ONCE);
    assert!(!project.root.join(unfinished).exists() && !project.root.join(foreign).exists());
    assert_eq!(project.rows("SELECT * FROM events"), ["1,1"]);
    project.ok(&["drop", "events", "--allow-data-loss"]);
    assert!(project.root.join("outside/kept.parquet").exists());
}
