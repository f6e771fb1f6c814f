//! Records where this crate came from, so that `init --rust` can depend on the same source.

use std::path::Path;
use std::process::Command;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let folder = std::env::var("CARGO_MANIFEST_DIR").expect("Cargo sets this");
    let source = registry_source(Path::new(&folder))
        .or_else(|| git_source(Path::new(&folder)))
        .unwrap_or_else(|| format!("path = {folder:?}"));
    println!("cargo::rustc-env=PIPELINES_SOURCE={source}");
    println!(
        "cargo::rustc-env=PIPELINES_PROFILE={}",
        std::env::var("PROFILE").expect("Cargo sets this")
    );
}

/// Cargo unpacks a registry's crates in `registry/src/REGISTRY`.
fn registry_source(folder: &Path) -> Option<String> {
    let is_unpacked = folder.ancestors().nth(2)?.ends_with("registry/src");
    is_unpacked.then(|| format!("version = \"={}\"", env!("CARGO_PKG_VERSION")))
}

/// Cargo checks a repository out in `git/checkouts/NAME/REVISION`, from a copy in `git/db/NAME`
/// whose `FETCH_HEAD` ends with the URL.
fn git_source(folder: &Path) -> Option<String> {
    let (name, checkouts) = (folder.parent()?.file_name()?, folder.ancestors().nth(2)?);
    let fetched =
        std::fs::read_to_string(checkouts.with_file_name("db").join(name).join("FETCH_HEAD"))
            .ok()?;
    let last_field = fetched.lines().next()?.rsplit('\t').next()?;
    let url = last_field
        .rsplit_once("' of ")
        .map_or(last_field, |(_, url)| url);
    // A password in the URL must not end up in users' projects.
    let url = match url
        .split_once("://")
        .and_then(|(scheme, rest)| Some((scheme, rest.split_once('@')?.1)))
    {
        Some((scheme, host)) if scheme.starts_with("http") => format!("{scheme}://{host}"),
        _ => url.to_owned(),
    };
    let head = Command::new("git")
        .args(["rev-parse", "HEAD"])
        .current_dir(folder)
        .output()
        .ok()?;
    let revision = String::from_utf8(head.stdout)
        .ok()
        .filter(|_| head.status.success())?;
    Some(format!("git = {url:?}, rev = {:?}", revision.trim()))
}
