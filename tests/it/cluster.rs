//! `run --remote`. With `TEST_ON_CLUSTER` set, the other tests run on a cluster too.

use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;
use std::{fs, thread};

use itertools::Itertools;
use serde_json::Value;

use crate::harness::{Cluster, Report};
use crate::{BINARY, EVENTS, Project, TOTAL, project};

fn on_cluster(statements: &[&str], executors: usize) -> Project {
    let mut project = project(statements);
    project.cluster = Some(Cluster::start(BINARY.as_ref(), executors));
    project
}

const ROWS: u64 = 400_000;
/// Small files, so that there are some while the write is still under way.
const CHECKED: &str = "CREATE STREAMING TABLE checked (CONSTRAINT odd EXPECT (id % 2 = 1) ON VIOLATION QUARANTINE)
    TBLPROPERTIES ('write.target-file-size-bytes' = '20000') AS SELECT id, n, md5(CAST(id AS STRING)) AS hash
    FROM STREAM read_files('in', format => 'csv', schema => 'id BIGINT, n BIGINT', mode => 'PERMISSIVE');";

/// Every thousandth `n` is a misfit.
fn start_writing(project: &Project) -> Child {
    let row = |id| format!("{id},{}", if id % 1000 == 0 { "x" } else { "1" });
    project.arrive("a", &(0..ROWS).map(row).join(" "));
    let mut run = project.start(&["run", "--json"]);
    while project.files("checked", "data").len() < 4 {
        assert!(run.try_wait().unwrap().is_none(), "the run ended first");
        thread::sleep(Duration::from_millis(5));
    }
    run
}

#[test]
fn an_executor_that_is_killed_while_it_writes_repeats_no_row_and_no_count() {
    let mut project = on_cluster(&[CHECKED], 2);
    let run = start_writing(&project);
    project.cluster.as_mut().unwrap().executors[0]
        .kill()
        .unwrap();
    let output = Project::finish(run);
    assert_eq!(output.status, Some(0), "{}", output.stderr);
    let report = Report(serde_json::from_str(&output.stdout).unwrap());
    assert_eq!(report.counts("checked"), ["odd 200000/200000"]);
    assert_eq!(report["checked"]["misfits"], 400);
    for table in ["checked", "checked_quarantine"] {
        let counts = format!("SELECT count(*), count(DISTINCT id) FROM {table}");
        assert_eq!(project.rows(&counts), ["200000,200000"]);
    }
}

#[test]
fn a_scheduler_that_is_lost_is_named_and_the_table_stays_as_it_was() {
    let mut project = on_cluster(&[CHECKED], 2);
    project.arrive("first", "1,1");
    project.run(&[]);
    let run = start_writing(&project);
    let mut cluster = project.cluster.take().unwrap();
    cluster.scheduler.kill().unwrap();
    let output = Project::finish(run);
    assert_eq!(output.status, Some(1));
    assert!(output.stderr.contains(&cluster.url), "{}", output.stderr);
    project.refuses(1, &["run", "--remote", &cluster.url], &[&cluster.url]);
    assert_eq!(project.rows("SELECT id FROM checked"), ["1"]);
}

#[test]
fn an_interrupted_run_leaves_the_executors_free() {
    let endless = "CREATE MATERIALIZED VIEW slow AS SELECT max(md5(CAST(id AS STRING))) AS m FROM range(100000000000);";
    let project = on_cluster(&[endless], 1);
    project.rows("SELECT 1");
    let mut run = project.start(&["run"]);
    let mut first_byte = [0];
    std::io::Read::read_exact(run.stderr.as_mut().unwrap(), &mut first_byte).unwrap();
    thread::sleep(Duration::from_secs(1));
    let interrupt = format!("kill -INT {}", run.id());
    Command::new("sh")
        .args(["-c", &interrupt])
        .status()
        .unwrap();
    assert_eq!(Project::finish(run).status, Some(1));
    // The only slot would be taken for days.
    assert_eq!(project.rows("SELECT count(*) FROM range(3)"), ["3"]);
}

#[test]
fn a_cluster_with_no_executors_is_refused_until_one_comes() {
    let mut project = on_cluster(&[EVENTS, TOTAL], 0);
    project.arrive("a", "1,5");
    let url = project.cluster.as_ref().unwrap().url.clone();
    project.refuses(1, &["run"], &[&url, "has no executors"]);
    project.refuses(
        2,
        &["run", "--remote", "http://me:hush@host:1"],
        &["http://host:port"],
    );
    project.cluster.as_mut().unwrap().add_executor();
    project.run(&[]);
    assert_eq!(project.rows("SELECT * FROM total"), ["1,5"]);
}

#[test]
fn a_view_follows_a_change_and_leaves_no_scratch_file() {
    let sums = "CREATE MATERIALIZED VIEW sums REFRESH POLICY INCREMENTAL STRICT AS SELECT id, sum(n) AS n FROM events GROUP BY id;";
    let project = on_cluster(&[EVENTS, sums], 2);
    project.arrive("a", "1,5 2,6");
    project.run(&[]);
    project.arrive("b", "1,1 3,3");
    assert_eq!(project.run(&[])["sums"]["refresh"], "incremental");
    assert_eq!(project.rows("SELECT * FROM sums"), ["1,6", "2,6", "3,3"]);
    let files = project.files("sums", "data");
    assert!(
        files
            .iter()
            .all(|file| file.extension().unwrap() == "parquet"),
        "{files:?}"
    );
}

/// The queries that Spark's answers were recorded for, over tables of two partitions each.
#[test]
fn queries_have_the_answers_that_they_have_in_one_process() {
    let folder =
        Path::new(env!("CARGO_MANIFEST_DIR")).join("pipelines-runtime/spark-sql/tests/answers");
    let tables = fs::read_to_string(folder.join("tables.sql")).unwrap();
    let in_halves = |view: &str| {
        let (name, query) = view
            .strip_prefix("CREATE TEMPORARY VIEW ")
            .unwrap()
            .split_once(" AS ")
            .unwrap();
        let all = query.trim_end_matches(';');
        let half =
            |rest| format!("SELECT * FROM ({all}) WHERE crc32(to_json(struct(*))) % 2 = {rest}");
        format!("CREATE VIEW {name} AS {} UNION ALL {};\n", half(0), half(1))
    };
    let views = tables.lines().map(in_halves).join("");
    let (mut here, there) = (project(&[&views]), on_cluster(&[&views], 2));
    here.cluster = None;
    assert_eq!(
        there.rows("SELECT count(*) FROM emp, lists WHERE emp.id = lists.id AND emp.id < 3"),
        ["2"]
    );
    let files = fs::read_dir(&folder)
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let files = files
        .filter(|file| file.extension().unwrap() == "jsonl")
        .sorted();
    let cases = files.map(|file| fs::read_to_string(file).unwrap()).join("");
    let step = std::env::var("QUERY_STEP").map_or(23, |step| step.parse().unwrap());
    let mut differing = Vec::new();
    for case in cases
        .lines()
        .step_by(step)
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
    {
        let sql = case["sql"].as_str().unwrap();
        if [
            "collect_",
            "array_agg",
            "listagg(",
            "first(",
            "last(",
            "any_value(",
        ]
        .iter()
        .any(|by_order| sql.contains(by_order))
        {
            continue;
        }
        let runs = [&here, &there].map(|project| project.start(&["query", sql, "--format", "csv"]));
        let [ours, theirs] = runs.map(Project::finish);
        let lines = |text: &str| text.lines().map(str::to_owned).sorted().collect_vec();
        if ours.status != theirs.status
            || ours.status == Some(0) && lines(&ours.stdout) != lines(&theirs.stdout)
        {
            differing.push(format!(
                "{sql}\n{}{}--\n{}{}",
                ours.stdout, ours.stderr, theirs.stdout, theirs.stderr
            ));
        }
    }
    assert!(differing.is_empty(), "{}", differing.join("\n====\n"));
}
