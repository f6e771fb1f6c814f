//! `init`: writes a new project from the templates.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use pipelines_core::Diagnostic;
use pipelines_runtime::Error;

use super::output::note;

type File = (&'static str, &'static str);

const COMMON: [File; 5] = [
    (
        "tests/revenue.yml",
        include_str!("../templates/revenue.yml"),
    ),
    ("pipeline.yml", include_str!("../templates/pipeline.yml")),
    (
        ".gitignore",
        "/warehouse\n/dev-warehouse\n/report.html\n/target\n",
    ),
    (
        "landing/orders/day-1.csv",
        include_str!("../templates/day-1.csv"),
    ),
    (
        "transformations/revenue.sql",
        include_str!("../templates/revenue.sql"),
    ),
];
const SQL: [File; 1] = [(
    "transformations/orders.sql",
    include_str!("../templates/orders.sql"),
)];
const RUST: [File; 3] = [
    ("src/main.rs", include_str!("../templates/main.rs")),
    ("Cargo.toml", include_str!("../templates/manifest.toml")),
    // The versions that this binary was built with, so that projects share what is compiled.
    ("Cargo.lock", include_str!("../../Cargo.lock")),
];

pub fn create_project(name: &str, rust: bool) -> Result<(), Error> {
    check_name(name, rust).map_err(Error::invalid)?;
    let folder = Path::new(name);
    let unwritable = |error: std::io::Error| match error.kind() {
        ErrorKind::AlreadyExists => Error::failed(
            Diagnostic::new(format!("`{name}` already exists")).hint("choose another name"),
        ),
        _ => Error::failed(Diagnostic::new(format!("cannot create `{name}`: {error}"))),
    };
    fs::create_dir(folder).map_err(unwritable)?;
    for (path, template) in COMMON.iter().chain(if rust { &RUST[..] } else { &SQL[..] }) {
        let (file, content) = (
            folder.join(path),
            template
                .replace("{{name}}", name)
                .replace("{{source}}", env!("PIPELINES_SOURCE")),
        );
        fs::create_dir_all(file.parent().unwrap_or(folder))
            .and_then(|()| fs::write(file, content))
            .map_err(unwritable)?;
    }
    note(format!(
        "Created {name}/. Next:\n\n    cd {name}\n    pipelines run\n    pipelines query \"SELECT * FROM daily_revenue\""
    ));
    Ok(())
}

fn check_name(name: &str, rust: bool) -> Result<(), Diagnostic> {
    let is_plain = name.starts_with(char::is_alphabetic)
        && name
            .chars()
            .all(|c| c.is_alphanumeric() || "_-".contains(c));
    if !is_plain {
        return Err(Diagnostic::new(format!("`{name}` cannot name a project"))
            .hint("start with a letter, and use letters, digits, `_` and `-`"));
    }
    if rust && ["pipelines", "build", "deps", "examples", "incremental"].contains(&name) {
        return Err(
            Diagnostic::new(format!("Cargo keeps the name `{name}` for something else"))
                .hint("choose another name"),
        );
    }
    Ok(())
}
