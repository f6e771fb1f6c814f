//! Builds a Rust project, and lets its binary take over the command.

use std::convert::Infallible;
use std::env;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use pipelines_core::Diagnostic;
use pipelines_runtime::Error;
use serde_json::Value;

/// Read by the attributes when they expand. Cargo keys its cache by a package's name and not its
/// folder, so without this two projects of one name could run each other's code.
const PROJECT_VARIABLE: &str = "PIPELINES_PROJECT";

pub fn build_and_run(root: &Path, profile: Option<&str>) -> Result<Infallible, Error> {
    let binary = build(root, profile.unwrap_or(env!("PIPELINES_PROFILE")))?;
    let error = Command::new(&binary).args(env::args_os().skip(1)).exec();
    Err(Error::failed(Diagnostic::new(format!(
        "cannot start {}: {error}",
        binary.display()
    ))))
}

fn build(root: &Path, profile: &str) -> Result<PathBuf, Error> {
    let mut cargo = Command::new(env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo.args([
        "build",
        "--bins",
        "--message-format=json-render-diagnostics",
        "--profile",
    ]);
    cargo.arg(if profile == "debug" { "dev" } else { profile });
    cargo
        .current_dir(root)
        .env(PROJECT_VARIABLE, root)
        .stdin(Stdio::null())
        .stderr(Stdio::inherit());
    if let Some(folder) = shared_target_folder() {
        cargo.env("CARGO_TARGET_DIR", folder);
    }
    let output = cargo.output().map_err(|error| {
        let diagnostic = Diagnostic::new(format!(
            "this is a Rust project, but cargo cannot be started: {error}"
        ));
        Error::failed(
            diagnostic.hint("install Rust, or run the project's own binary, built elsewhere"),
        )
    })?;
    if !output.status.success() {
        return Err(Error::invalid(
            Diagnostic::new("the project does not compile").hint("cargo's errors are above"),
        ));
    }
    let messages = serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .flatten();
    let binaries: Vec<_> = messages
        .filter_map(|message| message["executable"].as_str().map(PathBuf::from))
        .collect();
    let [binary] = binaries.try_into().map_err(|binaries: Vec<_>| {
        let diagnostic = Diagnostic::new(format!(
            "the crate has {} binaries, and a project has one",
            binaries.len()
        ));
        Error::invalid(diagnostic.hint("its src/main.rs holds `fn main() { pipelines::main() }`"))
    })?;
    Ok(binary)
}

/// All projects build in one folder, so that DataFusion is compiled once.
fn shared_target_folder() -> Option<PathBuf> {
    if let Some(chosen) = env::var_os("CARGO_TARGET_DIR") {
        return std::path::absolute(chosen).ok();
    }
    let cache = env::var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(|| Some(env::home_dir()?.join(".cache")))?;
    Some(cache.join("pipelines/target"))
}
