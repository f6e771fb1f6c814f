//! Putting a table right without a full refresh, as a part of a run.

mod origins;
mod replace;
mod retry;
mod untraced;

use std::path::PathBuf;

use itertools::Itertools;
pub(crate) use origins::{
    ORIGIN, ORIGINS, forget_origins, origin_destinations, traced, traces_files,
};
use pipelines_core::{DatasetId, Diagnostic, find_table};
use pipelines_kafka::Gap;
use serde::Serialize;

use crate::Project;
use crate::error::{Error, Fault};
use crate::resolve::Validated;
use crate::run::{DatasetReport, Status};

/// What a run is asked to put right.
#[derive(Clone, Debug, Default)]
pub struct Repairs {
    /// From the project's folder.
    pub skip_files: Vec<String>,
    pub skip_offsets: Vec<Gap>,
    /// The tables whose quarantined rows are judged again.
    pub retry_quarantine: Vec<String>,
}

/// One that was made.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Repair {
    pub kind: RepairKind,
    pub subject: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum RepairKind {
    SkipFile,
    SkipOffsets,
    ReplaceFile,
    RetryQuarantine,
    Rename,
    Delete,
    Purge,
}

impl RepairKind {
    pub(crate) fn of(self, subject: impl ToString) -> Repair {
        Repair {
            kind: self,
            subject: subject.to_string(),
        }
    }
}

impl std::fmt::Display for RepairKind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Repairs {
    pub(crate) fn skipped_paths(&self, project: &Project) -> Vec<PathBuf> {
        let resolve = |path: &String| pipelines_files::resolve_path(&project.spec.root, path).ok();
        self.skip_files.iter().filter_map(resolve).collect()
    }

    pub(crate) fn retries(&self, project: &Project, id: DatasetId) -> bool {
        let mut tables = self.retry_quarantine.iter();
        tables.any(|name| find_table(name, &project.pipeline, &project.spec.namespace) == Ok(id))
    }

    /// `fault`, which also says how to do without the file that it is of.
    pub(crate) fn offer_skip(&self, fault: Fault) -> Fault {
        let Some(file) = fault.file.clone() else {
            return fault;
        };
        let flag =
            |file: &String| format!("--skip-file {}", shlex::try_quote(file).unwrap_or_default());
        let flags = self
            .skip_files
            .iter()
            .chain([&file])
            .unique()
            .map(flag)
            .join(" ");
        let offer = |diagnostic: Diagnostic| {
            let others = diagnostic
                .hint
                .clone()
                .unwrap_or("correct the file".to_owned());
            diagnostic.hint(format!(
                "{others}; or do without the file by `pipelines run {flags}`"
            ))
        };
        Fault {
            file: None,
            ..fault.map(offer)
        }
    }

    pub(crate) fn warn_of_unused(&self, project: &Project, reports: &[DatasetReport]) {
        if reports
            .iter()
            .any(|report| report.status != Status::Succeeded)
        {
            return;
        }
        let made = || reports.iter().flat_map(|report| &report.tally.repairs);
        let resolve = |path| pipelines_files::resolve_path(&project.spec.root, path).ok();
        for file in &self.skip_files {
            if !made().any(|made| {
                made.kind == RepairKind::SkipFile && resolve(&made.subject) == resolve(file)
            }) {
                project.warn(Diagnostic::new(format!(
                    "{file} was not skipped, since no flow was about to read it"
                )));
            }
        }
        for gap in self
            .skip_offsets
            .iter()
            .filter(|gap| !made().contains(&RepairKind::SkipOffsets.of(gap)))
        {
            project.warn(Diagnostic::new(format!(
                "{gap} was not skipped, since no flow was stopped by it"
            )));
        }
    }
}

impl Validated {
    pub(crate) fn check_repairs(&self) -> Result<(), Error> {
        let (project, repairs) = (&self.project, self.project.repairs());
        for name in &repairs.retry_quarantine {
            let id = find_table(name, &project.pipeline, &project.spec.namespace)
                .map_err(Error::invalid)?;
            let refusal = match (self.selection.get(id), project.pipeline[id].kind) {
                (None, _) => (
                    "it is not among the tables that are refreshed",
                    "add it to those",
                ),
                (_, pipelines_core::DatasetKind::MaterializedView) => (
                    "a materialized view's quarantine always follows its rules",
                    "a plain run does it",
                ),
                _ => continue,
            };
            let diagnostic = Diagnostic::new(format!(
                "the quarantine of `{name}` cannot be retried: {}",
                refusal.0
            ));
            return Err(Error::invalid(diagnostic.hint(refusal.1)));
        }
        // With a slip in the path, the run would read the very file that it is meant to leave out.
        let paths = repairs.skipped_paths(project);
        match paths
            .iter()
            .find(|path| path.is_absolute() && !path.is_file())
        {
            Some(path) => Err(Error::invalid(
                Diagnostic::new(format!("there is no file {} to skip", path.display()))
                    .hint("a relative path starts at the project's folder"),
            )),
            None => Ok(()),
        }
    }
}
