//! `run --continuous`.

use std::io::{BufRead, BufReader, Lines, Write};
use std::process::{Child, ChildStderr, Command};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::Duration;

use rand::rngs::StdRng;
use rand::{Rng, SeedableRng};

use crate::broker::{self, Broker};
use crate::harness::Report;
use crate::{EVENTS, Project, TOTAL, project};

struct Running {
    child: Option<Child>,
    log: Lines<BufReader<ChildStderr>>,
}

impl Running {
    fn start(project: &Project) -> Self {
        let mut child = project.start(&["run", "--continuous", "--json"]);
        Self {
            log: BufReader::new(child.stderr.take().unwrap()).lines(),
            child: Some(child),
        }
    }

    #[track_caller]
    fn wait_for(&mut self, words: &str) {
        assert!(
            self.log.any(|line| line.unwrap().contains(words)),
            "it ended before {words:?}"
        );
    }

    #[track_caller]
    fn finish(mut self, status: i32) -> Report {
        let log: Vec<_> = self.log.by_ref().map(Result::unwrap).collect();
        let output = Project::finish(self.child.take().unwrap());
        assert_eq!(output.status, Some(status), "{}", log.join("\n"));
        Report(serde_json::from_str(&output.stdout).unwrap())
    }

    #[track_caller]
    fn terminate(self) -> Report {
        let kill = format!("kill -TERM {}", self.child.as_ref().unwrap().id());
        assert!(
            Command::new("sh")
                .args(["-c", &kill])
                .status()
                .unwrap()
                .success()
        );
        self.finish(0)
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        if let Some(mut child) = self.child.take() {
            child.kill().unwrap();
            child.wait().unwrap();
        }
    }
}

fn summing(broker: &Broker) -> Project {
    project(&[&format!(
        "CREATE STREAMING TABLE t AS {};
         CREATE MATERIALIZED VIEW total REFRESH POLICY INCREMENTAL AS SELECT count(*) AS records, sum(n) AS n FROM t",
        broker.numbers("subscribe => 'in'")
    )])
}

#[test]
fn records_reach_the_views_through_an_outage_until_sigterm() {
    let broker = Broker::with(&[("in", 2)]);
    let project = summing(&broker);
    let mut run = Running::start(&project);
    run.wait_for("default.total: wrote");
    broker.send("in", [1]);
    run.wait_for("default.total: wrote");
    broker.cluster.broker_down(1).unwrap();
    run.wait_for("default.t: failed");
    broker.cluster.broker_up(1).unwrap();
    broker.send("in", [2]);
    run.wait_for("default.total: wrote");
    let report = run.terminate();
    assert_eq!(report["t"]["rows_written"], 2);
    assert_eq!(report["total"]["refresh"], "incremental");
    assert_eq!(project.rows("SELECT * FROM total"), ["2,3"]);
    let logged =
        "SELECT sum(rows_written), count(error) > 0 FROM event_log() WHERE dataset = 'default.t'";
    assert_eq!(project.rows(logged), ["2,true"]);
}

#[test]
fn a_run_that_is_killed_fifty_times_takes_each_record_once() {
    let (broker, mut random) = (Broker::with(&[("in", 3)]), StdRng::seed_from_u64(50));
    let (project, is_done) = (summing(&broker), AtomicBool::new(false));
    let producer = broker::producer(&broker.servers(), &[]);
    let sent = thread::scope(|scope| {
        let feeding = scope.spawn(|| {
            let mut sent = 0_u64;
            while !is_done.load(Ordering::Relaxed) && sent < 200_000 {
                broker::send(&producer, "in", sent..sent + 50);
                sent += 50;
            }
            sent
        });
        for _ in 0..50 {
            let mut run = Running::start(&project);
            run.log.nth(random.random_range(0..4)).unwrap().unwrap();
            thread::sleep(Duration::from_millis(random.random_range(0..150)));
        }
        is_done.store(true, Ordering::Relaxed);
        feeding.join().unwrap()
    });
    assert!(project.history("t").len() > 10);
    project.run(&[]);
    assert_eq!(
        project.rows("SELECT count(DISTINCT n) FROM t"),
        [sent.to_string()]
    );
    assert_eq!(
        project.rows("SELECT * FROM total"),
        [format!("{sent},{}", sent * (sent - 1) / 2)]
    );
}

#[test]
fn a_file_is_read_once_it_has_stopped_changing() {
    let project = project(&[EVENTS, TOTAL]);
    project.arrive("a", "1,1");
    let mut run = Running::start(&project);
    run.wait_for("default.total: wrote");
    let mut file = std::fs::File::create(project.root.join("in/slow.csv")).unwrap();
    file.write_all(b"id,n\n").unwrap();
    for id in 0..100 {
        file.write_all(format!("{id},1\n").as_bytes()).unwrap();
        thread::sleep(Duration::from_millis(25));
    }
    run.wait_for("default.total: wrote");
    run.terminate();
    assert_eq!(project.rows("SELECT * FROM total"), ["101,101"]);
}

#[test]
fn a_table_of_another_pipeline_wakes_the_run() {
    let (source, reader) = (project(&[EVENTS]), project(&[TOTAL]));
    reader.write(
        "pipeline.yml",
        format!(
            "name: reader\nstorage: '{}/warehouse'",
            source.root.display()
        ),
    );
    source.arrive("a", "1,1");
    source.run(&[]);
    let mut run = Running::start(&reader);
    run.wait_for("default.total: wrote");
    source.arrive("b", "2,2");
    source.run(&[]);
    run.wait_for("default.total: wrote");
    run.terminate();
    assert_eq!(reader.rows("SELECT * FROM total"), ["2,3"]);
}

#[test]
fn bad_data_ends_the_run_with_a_failure() {
    let broker = Broker::with(&[("in", 1)]);
    let project = summing(&broker);
    let mut run = Running::start(&project);
    run.wait_for("default.total: wrote");
    broker.send("in", ["no number"]);
    assert_eq!(run.finish(1)["t"]["status"], "failed");
}
