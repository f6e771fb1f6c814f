//! Runs that are killed, interrupted or overlap.

use std::io::{BufRead, BufReader};
use std::process::Command;

use rand::prelude::*;

use crate::harness::Project;
use crate::{EVENTS, MIRROR, TOTAL, project};

#[test]
fn killed_and_overlapping_runs_lose_and_repeat_nothing() {
    let latest = "CREATE STREAMING TABLE latest (CONSTRAINT c EXPECT (id > 0) ON VIOLATION QUARANTINE) FLOW AUTO CDC FROM STREAM(mirror) KEYS (id) SEQUENCE BY n;";
    let project = project(&[EVENTS, MIRROR, TOTAL, latest]);
    let mut random = StdRng::seed_from_u64(1);
    for batch in 0..16 {
        project.arrive(
            &batch.to_string(),
            &Vec::from_iter((0..100).map(|id| format!("{id},{batch}"))).join(" "),
        );
        let (mut victim, rival) = (
            project.start(&["run"]),
            project.start(if batch % 4 == 3 {
                &["maintain"]
            } else {
                &["run"]
            }),
        );
        // Each line of its log is a table that has started or finished.
        let mut log = BufReader::new(victim.stderr.take().unwrap()).lines();
        log.nth(random.random_range(0..8));
        std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..20)));
        victim.kill().unwrap();
        victim.wait().unwrap();
        let rival = Project::finish(rival);
        assert_eq!(rival.status, Some(0), "{}", rival.stderr);
    }
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM total"), ["1600,12000"]);
    assert_eq!(
        project
            .rows("SELECT count(*), min(n), (SELECT count(*) FROM latest_quarantine) FROM latest"),
        ["99,15,16"]
    );
}

#[test]
fn ctrl_c_stops_the_flows_and_leaves_their_tables() {
    let project = project(&[
        "CREATE MATERIALIZED VIEW v AS SELECT id FROM range(${rows}); CREATE MATERIALIZED VIEW below AS SELECT count(*) AS c FROM v",
    ]);
    project.run(&["--conf", "rows=3"]);
    let mut run = project.start(&["run", "--json", "--conf", "rows=100000000000"]);
    let mut log = BufReader::new(run.stderr.take().unwrap()).lines();
    assert!(log.next().unwrap().unwrap().ends_with("default.v: started"));
    assert!(
        Command::new("sh")
            .args(["-c", &format!("kill -INT {}", run.id())])
            .status()
            .unwrap()
            .success()
    );
    let output = Project::finish(run);
    assert_eq!(output.status, Some(1));
    assert!(
        output.stdout.contains(r#""interrupted":true"#),
        "{}",
        output.stdout
    );
    assert_eq!(
        project.rows("SELECT count(*), max(c) FROM v, below"),
        ["3,3"]
    );
}
