//! A scheduler and its executors, as processes on loopback.

use std::io::{BufRead, BufReader};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

pub struct Cluster {
    pub url: String,
    pub scheduler: Child,
    pub executors: Vec<Child>,
    binary: PathBuf,
    /// Their working folder, and where they keep shuffled rows.
    pub folder: tempfile::TempDir,
}

/// Starts a part of a cluster, and waits for the first line that it says.
fn start(binary: &Path, folder: &Path, args: &[&str]) -> (Child, String) {
    let mut command = Command::new(binary);
    command
        .arg("cluster")
        .args(args)
        .current_dir(folder)
        .env("TMPDIR", folder);
    let mut child = command
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut line = String::new();
    BufReader::new(child.stderr.as_mut().unwrap())
        .read_line(&mut line)
        .unwrap();
    (child, line)
}

impl Cluster {
    pub fn start(binary: &Path, executors: usize) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (scheduler, line) = start(
            binary,
            folder.path(),
            &["scheduler", "--bind", "127.0.0.1:0"],
        );
        let mut cluster = Self {
            url: line
                .trim()
                .strip_prefix("Scheduler on ")
                .expect(&line)
                .to_owned(),
            scheduler,
            executors: Vec::new(),
            binary: binary.to_owned(),
            folder,
        };
        (0..executors).for_each(|_| cluster.add_executor());
        cluster
    }

    pub fn add_executor(&mut self) {
        let args = ["executor", "--scheduler", &self.url, "--slots", "1"];
        let (executor, line) = start(&self.binary, self.folder.path(), &args);
        self.executors.push(executor);
        assert!(line.starts_with("Executor on"), "{line}");
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for process in self.executors.iter_mut().chain([&mut self.scheduler]) {
            process.kill().ok();
            process.wait().ok();
        }
    }
}
