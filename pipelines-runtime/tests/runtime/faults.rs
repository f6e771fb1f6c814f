//! Fails each storage call of a command in turn. The next run must end with the tables of an
//! undisturbed one.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use pipelines_core::RefreshRequest;
use pipelines_runtime::{Deletion, Project, Repairs, RunOptions, Status};
use serde_json::json;

use crate::faulty_store::{Aftermath, Calls, Fault};
use crate::support::{Folder, block_on, depth, rows, try_run};

const PIPELINE: &str = "
    CREATE STREAMING TABLE clean (CONSTRAINT known EXPECT (city IS NOT NULL OR gone) ON VIOLATION QUARANTINE) AS
    SELECT * FROM STREAM read_files('in', format => 'json', schema => 'id BIGINT, city STRING, gone BOOLEAN, seq BIGINT');

    CREATE STREAMING TABLE rejected AS SELECT id FROM STREAM(clean_quarantine);

    CREATE STREAMING TABLE homes TBLPROPERTIES ('write.target-file-size-bytes' = '100000')
    FLOW AUTO CDC FROM STREAM(clean) KEYS (id) APPLY AS DELETE WHEN gone SEQUENCE BY seq COLUMNS (id, city) STORED AS SCD TYPE 2;

    CREATE MATERIALIZED VIEW cities REFRESH POLICY INCREMENTAL STRICT AS
    SELECT city, count(*) AS people FROM homes WHERE __END_AT IS NULL GROUP BY city;";

const TABLES: [&str; 5] = [
    "SELECT * FROM clean",
    "SELECT * EXCEPT (_quarantined_at) FROM clean_quarantine",
    "SELECT * FROM rejected",
    "SELECT * FROM homes",
    "SELECT * FROM cities",
];

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
enum Command {
    FirstRun,
    LaterRun,
    FullRefresh,
    Maintain,
    Restore,
    // From here on they are repairs, which share most of their calls with the above.
    Delete,
    Purge,
    SkipFile,
    ReplaceFile,
    RetryQuarantine,
    Rename,
}

impl Command {
    fn pipeline(self) -> String {
        // A stream cannot follow a file that is replaced, so there it is a view.
        let replacing = "CREATE STREAMING TABLE clean (CONSTRAINT known EXPECT (city IS NOT NULL) ON VIOLATION QUARANTINE) AS
            SELECT * FROM STREAM read_files('in', format => 'json', onFileChange => 'replace');
            CREATE MATERIALIZED VIEW rejected AS SELECT id FROM clean_quarantine;
            CREATE MATERIALIZED VIEW homes AS SELECT id, max(seq) AS seq FROM clean GROUP BY id;
            CREATE MATERIALIZED VIEW cities AS SELECT DISTINCT city FROM clean;";
        match self {
            Self::ReplaceFile => replacing.to_owned(),
            Self::Rename => PIPELINE.replace("clean", "former"),
            _ => PIPELINE.to_owned(),
        }
    }

    /// What has happened since the last run.
    fn prepare(self, folder: &Folder) {
        let define = |sql: String| folder.write("transformations/pipeline.sql", &sql);
        match self {
            Self::Delete | Self::Purge => return,
            Self::SkipFile => folder.write("in/broken.json", "{"),
            Self::ReplaceFile => {
                folder.write_rows("in/1.json", [json!({"id": 9, "city": "c9", "seq": 1})])
            }
            Self::RetryQuarantine => define(PIPELINE.replace("OR gone", "OR gone OR id = 1")),
            Self::Rename => {
                define(PIPELINE.replace("QUARANTINE) AS", "QUARANTINE) RENAMED FROM former AS"))
            }
            _ => {}
        }
        add_day(folder, 2);
    }

    /// Whether a plain run leaves it undone, so that its user gives it again after a failure.
    fn is_repeated(self) -> bool {
        matches!(
            self,
            Self::Delete | Self::Purge | Self::SkipFile | Self::RetryQuarantine
        )
    }
}

fn add_day(folder: &Folder, day: i64) {
    let event = |id: i64| json!({"id": id, "city": (id != day).then(|| format!("c{}", (id + day) % 3)), "gone": id == 7 - day, "seq": day});
    folder.write_rows(
        &format!("in/{day}.json"),
        (0..if day == 0 { 12 } else { 4 })
            .chain([7 - day])
            .map(event),
    );
}

async fn perform(command: Command, project: &Arc<Project>, options: RunOptions) -> bool {
    let request = RefreshRequest {
        full_refresh_all: command == Command::FullRefresh,
        ..RefreshRequest::default()
    };
    let cancel = options.cancel.clone();
    project.repair(Repairs {
        skip_files: Vec::from_iter(
            (command == Command::SkipFile).then(|| "in/broken.json".to_owned()),
        ),
        retry_quarantine: Vec::from_iter(
            (command == Command::RetryQuarantine).then(|| "clean".to_owned()),
        ),
        ..Repairs::default()
    });
    let deletion = Deletion {
        table: "homes",
        condition: "id = 2",
        downstream: None,
        is_dry_run: false,
    };
    match command {
        Command::Maintain => cancel
            .run_until_cancelled(project.maintain(None, Some(Duration::ZERO), Some(1)))
            .await
            .is_some_and(|done| done.is_ok()),
        Command::Delete => cancel
            .run_until_cancelled(project.delete(deletion))
            .await
            .is_some_and(|done| done.is_ok()),
        Command::Purge => cancel
            .run_until_cancelled(project.purge())
            .await
            .is_some_and(|done| done.is_ok()),
        Command::Restore => cancel
            .run_until_cancelled(project.restore("clean", None))
            .await
            .is_some_and(|done| done.is_ok()),
        _ => try_run(project, &request, options)
            .await
            .is_ok_and(|report| {
                report
                    .datasets
                    .iter()
                    .filter_map(|dataset| dataset.error.as_ref())
                    .for_each(|error| println!("{error}"));
                report.status == Status::Succeeded
            }),
    }
}

async fn contents(folder: &Folder) -> Vec<Vec<String>> {
    let project = folder.project();
    futures::future::join_all(TABLES.map(|sql| rows(&project, sql))).await
}

fn copy_folder(from: &Path, to: &Path) {
    std::fs::remove_dir_all(to).ok();
    for entry in std::fs::read_dir(from)
        .into_iter()
        .flatten()
        .map(Result::unwrap)
    {
        std::fs::create_dir_all(to).unwrap();
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(std::fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

/// At depth 1 these are spread over the command's calls. From depth 60 on they are all of them.
fn faults(calls: Calls, spacing: u64) -> Vec<Fault> {
    let kinds = [
        (true, false, Aftermath::Crashes, 4),
        (true, true, Aftermath::Crashes, 4),
        (true, true, Aftermath::Recovers, 8),
        (true, false, Aftermath::Recovers, 20),
        (false, false, Aftermath::Recovers, 20),
    ];
    let spread = |(offset, (is_write, takes_effect, then, stride)): (
        usize,
        (bool, bool, Aftermath, u64),
    )| {
        let count = if is_write { calls.writes } else { calls.reads };
        let stride = (stride * spacing).div_ceil(depth()) as usize;
        (offset % stride..count)
            .step_by(stride)
            .map(move |call| Fault {
                call,
                is_write,
                takes_effect,
                then,
            })
    };
    let full_disks =
        (calls.writes / 2..calls.writes).step_by(40_u64.div_ceil(depth().min(4)) as usize);
    let full_disks = full_disks.map(|call| Fault {
        call,
        is_write: true,
        takes_effect: false,
        then: Aftermath::DiskIsFull,
    });
    kinds
        .into_iter()
        .enumerate()
        .flat_map(spread)
        .chain(full_disks)
        .collect()
}

fn survives_every_fault_in(command: Command) {
    block_on(async move {
        let folder = Folder::with_sql(&command.pipeline());
        for day in 0..if command == Command::FirstRun { 0 } else { 2 } {
            add_day(&folder, day);
            folder.run().await;
        }
        command.prepare(&folder);
        let (warehouse, saved) = (folder.path("warehouse"), folder.path("saved"));
        copy_folder(&warehouse, &saved);

        let (project, store) = folder.faulty_project(Fault::NEVER);
        assert!(perform(command, &project, RunOptions::default()).await);
        folder.run().await;
        let (expected, faults) = (
            contents(&folder).await,
            faults(store.calls(), if command < Command::Delete { 1 } else { 3 }),
        );
        assert!(expected.iter().all(|rows| !rows.is_empty()));

        for &fault in &faults {
            copy_folder(&saved, &warehouse);
            let (project, store) = folder.faulty_project(fault);
            let succeeded = perform(
                command,
                &project,
                RunOptions {
                    cancel: store.crashed.clone(),
                    ..RunOptions::default()
                },
            )
            .await;
            let is_run = matches!(command, Command::FirstRun | Command::LaterRun);
            assert!(
                succeeded || !is_run || fault.then != Aftermath::Recovers,
                "a run gave up after one passing fault: {fault:?}"
            );
            // A write that the crashed run had begun may still be under way.
            tokio::time::sleep(Duration::from_millis(5)).await;
            if command.is_repeated() && !succeeded {
                assert!(
                    perform(command, &folder.project(), RunOptions::default()).await,
                    "after {fault:?}"
                );
            }
            folder.run().await;
            assert_eq!(contents(&folder).await, expected, "after {fault:?}");
        }
        println!("{command:?}: {} fault points", faults.len());
    });
}

#[test]
fn a_first_run() {
    survives_every_fault_in(Command::FirstRun);
}

#[test]
fn a_later_run() {
    survives_every_fault_in(Command::LaterRun);
}

#[test]
fn a_full_refresh() {
    survives_every_fault_in(Command::FullRefresh);
}

#[test]
fn maintain() {
    survives_every_fault_in(Command::Maintain);
}

#[test]
fn restore() {
    survives_every_fault_in(Command::Restore);
}

#[test]
fn delete() {
    survives_every_fault_in(Command::Delete);
}

#[test]
fn purge() {
    survives_every_fault_in(Command::Purge);
}

#[test]
fn skipping_a_file() {
    survives_every_fault_in(Command::SkipFile);
}

#[test]
fn replacing_a_file() {
    survives_every_fault_in(Command::ReplaceFile);
}

#[test]
fn retrying_a_quarantine() {
    survives_every_fault_in(Command::RetryQuarantine);
}

#[test]
fn renaming_a_table() {
    survives_every_fault_in(Command::Rename);
}
