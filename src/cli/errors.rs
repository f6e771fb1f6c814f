//! Shows why a command failed, to people and to programs.

use std::path::{Path, PathBuf};

use pipelines_core::Diagnostic;
use pipelines_runtime::Error;
use serde_json::json;

use super::Exit;
use super::args::Command;
use super::output::{counted, note, print};

#[derive(Default)]
pub struct Audience {
    /// The project's folder, once it is known.
    pub root: PathBuf,
    pub run_id: Option<String>,
    wants_json: bool,
    is_github: bool,
}

impl Audience {
    pub fn of(command: &Command) -> Self {
        Self {
            wants_json: command.run_args().is_some_and(|run| run.json),
            is_github: matches!(command, Command::DryRun { github: true, .. }),
            ..Self::default()
        }
    }

    pub fn tell(&self, error: &Error) -> Exit {
        let all = || error.diagnostics().iter();
        for diagnostic in all() {
            note(format!("{}\n", diagnostic.render(&self.root)));
            if self.is_github {
                print(annotation(diagnostic, &self.root)).ok();
            }
        }
        if all().len() > 1 {
            note(format!("Found {}.", counted(all().len() as u64, "error")));
        }
        if self.wants_json {
            let errors: Vec<_> = all().map(as_json).collect();
            print(json!({"run_id": self.run_id, "status": "failed", "datasets": [], "errors": errors})).ok();
        }
        match error {
            Error::Invalid(_) => Exit::Invalid,
            Error::Failed(_) => Exit::Failed,
        }
    }
}

fn as_json(error: &Diagnostic) -> serde_json::Value {
    let at = error.location.as_ref();
    let (file, line, column) = (
        at.map(|at| &*at.file),
        at.map(|at| at.line),
        at.map(|at| at.column),
    );
    json!({"message": error.message, "file": file, "line": line, "column": column, "hint": error.hint})
}

/// A workflow command. GitHub takes a file's path from the top of the checkout.
fn annotation(error: &Diagnostic, root: &Path) -> String {
    let as_data = |text: &str| {
        text.replace('%', "%25")
            .replace('\r', "%0D")
            .replace('\n', "%0A")
    };
    let checkout =
        std::fs::canonicalize(std::env::var_os("GITHUB_WORKSPACE").unwrap_or(".".into()))
            .unwrap_or_default();
    let place = error.location.as_ref().and_then(|at| {
        let file = at.path_from(root)?;
        let file = as_data(
            &file
                .strip_prefix(&checkout)
                .unwrap_or(&file)
                .to_string_lossy(),
        );
        Some(format!(
            " file={},line={},col={}",
            file.replace(':', "%3A").replace(',', "%2C"),
            at.line,
            at.column
        ))
    });
    format!(
        "::error{}::{}",
        place.unwrap_or_default(),
        as_data(&error.to_text())
    )
}
