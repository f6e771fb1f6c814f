//! Drives a real binary in a project of its own. The examples' tests use this too.
#![allow(dead_code)]

#[path = "harness/cluster.rs"]
mod cluster;

use std::fs;
use std::ops::Index;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub use cluster::Cluster;
use serde_json::Value;

pub struct Project {
    pub root: PathBuf,
    binary: PathBuf,
    /// What every command is run on. A project has one of its own when `TEST_ON_CLUSTER` is set.
    pub cluster: Option<Cluster>,
    _scratch: tempfile::TempDir,
}

pub struct Output {
    pub status: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

pub struct Report(pub Value);

impl Index<&str> for Report {
    type Output = Value;

    fn index(&self, name: &str) -> &Value {
        let is_named = |entry: &&Value| {
            entry["name"]
                .as_str()
                .unwrap()
                .trim_start_matches("default.")
                == name
        };
        self.0["datasets"]
            .as_array()
            .unwrap()
            .iter()
            .find(is_named)
            .unwrap_or_else(|| panic!("no {name} in {}", self.0))
    }
}

impl Report {
    /// Each expectation as `name passed/failed`.
    pub fn counts(&self, name: &str) -> Vec<String> {
        let counts = self[name]["expectations"].as_array().unwrap().iter();
        counts
            .map(|count| {
                format!(
                    "{} {}/{}",
                    count["name"].as_str().unwrap(),
                    count["passed"],
                    count["failed"]
                )
            })
            .collect()
    }
}

pub fn copy_folder(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap().is_dir() {
            true => copy_folder(&entry.path(), &to.join(entry.file_name())),
            false => drop(fs::copy(entry.path(), to.join(entry.file_name())).unwrap()),
        }
    }
}

impl Project {
    pub fn empty(binary: impl Into<PathBuf>) -> Self {
        let scratch = tempfile::tempdir().unwrap();
        // Paths with such characters are easily encoded once too often.
        let root = scratch.path().join("données 50% #1");
        fs::create_dir(&root).unwrap();
        let binary = binary.into();
        Self {
            root,
            cluster: std::env::var_os("TEST_ON_CLUSTER").map(|_| Cluster::start(&binary, 2)),
            binary,
            _scratch: scratch,
        }
    }

    pub fn copy_of(folder: impl AsRef<Path>, binary: impl Into<PathBuf>) -> Self {
        let project = Self::empty(binary);
        copy_folder(folder.as_ref(), &project.root);
        fs::remove_dir_all(project.root.join("warehouse")).ok();
        project
    }

    pub fn write(&self, file: &str, content: impl AsRef<[u8]>) {
        fs::create_dir_all(self.root.join(file).parent().unwrap()).unwrap();
        fs::write(self.root.join(file), content).unwrap();
    }

    pub fn sql(&self, text: impl AsRef<str>) {
        self.write("transformations/pipeline.sql", text.as_ref());
    }

    pub fn remove(&self, file: &str) {
        fs::remove_file(self.root.join(file)).unwrap();
    }

    pub fn rename(&self, from: &str, to: &str) {
        fs::rename(self.root.join(from), self.root.join(to)).unwrap();
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(&self.binary);
        // Under these, a cargo that the command starts would build ring again, and DataFusion with it.
        let is_of_test = |name: &String| {
            ["CARGO_PKG_", "CARGO_MANIFEST_", "OUT_DIR"]
                .iter()
                .any(|start| name.starts_with(start))
        };
        for name in std::env::vars().map(|(name, _)| name).filter(is_of_test) {
            command.env_remove(name);
        }
        command
            .envs(
                self.cluster
                    .iter()
                    .map(|cluster| ("PIPELINES_REMOTE", &cluster.url)),
            )
            .args(args)
            .current_dir(&self.root)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        command
    }

    pub fn start(&self, args: &[&str]) -> Child {
        self.command(args).spawn().unwrap()
    }

    pub fn finish(child: Child) -> Output {
        let output = child.wait_with_output().unwrap();
        let (stdout, stderr) = (
            String::from_utf8(output.stdout).unwrap(),
            String::from_utf8(output.stderr).unwrap(),
        );
        assert!(!stderr.contains("panicked"), "{stderr}");
        Output {
            status: output.status.code(),
            stdout,
            stderr,
        }
    }

    #[track_caller]
    pub fn exits(&self, status: i32, args: &[&str]) -> Output {
        let output = Self::finish(self.start(args));
        assert_eq!(output.status, Some(status), "{args:?}\n{}", output.stderr);
        output
    }

    #[track_caller]
    pub fn ok(&self, args: &[&str]) -> Output {
        self.exits(0, args)
    }

    #[track_caller]
    pub fn report(&self, status: i32, flags: &[&str]) -> Report {
        Report(
            serde_json::from_str(
                &self
                    .exits(status, &[&["run", "--json"], flags].concat())
                    .stdout,
            )
            .unwrap(),
        )
    }

    #[track_caller]
    pub fn run(&self, flags: &[&str]) -> Report {
        self.report(0, flags)
    }

    #[track_caller]
    pub fn refuses(&self, status: i32, args: &[&str], saying: &[&str]) {
        let stderr = self.exits(status, args).stderr;
        for words in saying {
            assert!(
                stderr.contains(words),
                "{words:?} is missing from:\n{stderr}"
            );
        }
    }

    /// The rows of a query as CSV lines, sorted.
    #[track_caller]
    pub fn rows(&self, sql: &str) -> Vec<String> {
        let mut rows: Vec<_> = self
            .ok(&["query", sql, "--format", "csv"])
            .stdout
            .lines()
            .skip(1)
            .map(str::to_owned)
            .collect();
        rows.sort();
        rows
    }

    #[track_caller]
    pub fn history(&self, table: &str) -> Vec<Value> {
        serde_json::from_str::<Value>(&self.ok(&["history", table, "--json"]).stdout).unwrap()["snapshots"].as_array().unwrap().clone()
    }

    pub fn version(&self, table: &str) -> String {
        self.history(table)[0]["version"].to_string()
    }

    /// The files in the `data` or `metadata` folder of a table in the default schema.
    pub fn files(&self, table: &str, part: &str) -> Vec<PathBuf> {
        let folder = fs::read_dir(self.root.join("warehouse/default").join(table).join(part));
        let mut files: Vec<_> = folder
            .into_iter()
            .flatten()
            .map(|entry| entry.unwrap().path())
            .collect();
        files.sort();
        files
    }
}
