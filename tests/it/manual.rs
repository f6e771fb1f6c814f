//! The manual's SQL, commands and tables.

use std::process::{Command, Stdio};

use crate::broker::Broker;
use crate::{BINARY, Project, project};

fn page(name: &str) -> String {
    std::fs::read_to_string(format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

/// Each with the word after its opening fence.
fn blocks(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split("```")
        .skip(1)
        .step_by(2)
        .map(|block| block.split_once('\n').unwrap())
}

#[test]
fn the_statements_of_each_page_are_a_valid_pipeline() {
    for name in [
        "README",
        "docs/definitions",
        "docs/changing-rows",
        "docs/refresh",
        "docs/kafka",
    ] {
        let text = page(&format!("{name}.md"));
        let statements: Vec<_> = blocks(&text)
            .filter(|(kind, _)| *kind == "sql")
            .map(|(_, sql)| sql)
            .collect();
        assert!(!statements.is_empty(), "{name} has no SQL");
        project(&statements).ok(&["dry-run", "--conf", "day=2026-06-30"]);
    }
}

/// `shown` is the command and then lines of its output, in which `…` stands for anything.
fn run_in_shell(project: &mut Project, shown: &str) {
    let (command, output) = shown.split_once('\n').unwrap_or((shown, ""));
    if let Some(folder) = command.strip_prefix("cd ") {
        return project.root.push(folder);
    }
    let binaries = std::path::Path::new(BINARY).parent().unwrap().display();
    let mut shell = Command::new("sh");
    shell
        .args(["-c", command])
        .current_dir(&project.root)
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    shell.env(
        "PATH",
        format!("{binaries}:{}", std::env::var("PATH").unwrap()),
    );
    let done = Project::finish(shell.spawn().unwrap());
    let said = Vec::from_iter(
        [&done.stdout, &done.stderr]
            .iter()
            .flat_map(|text| text.split_whitespace()),
    )
    .join(" ");
    assert_eq!(
        done.status == Some(0),
        !output.contains("error: "),
        "{command}\n{said}"
    );
    for words in output.split(['\n', '…']) {
        let words = Vec::from_iter(words.split_whitespace()).join(" ");
        assert!(
            said.contains(&words),
            "{command}\n{words:?} is missing from:\n{said}"
        );
    }
}

/// Runs the `console` blocks. A block whose first line is a comment with a path becomes that file.
fn follow(project: &mut Project, text: &str) {
    for (kind, block) in blocks(text) {
        let first_line = block.lines().next().unwrap();
        if kind == "console" {
            format!("\n{block}")
                .split("\n$ ")
                .skip(1)
                .for_each(|shown| run_in_shell(project, shown));
        } else if let Some(file) = first_line
            .strip_prefix("-- ")
            .or(first_line.strip_prefix("# "))
        {
            project.write(file, block);
        }
    }
}

#[test]
fn the_tutorial_and_the_page_on_testing_can_be_followed() {
    for name in ["docs/tutorial.md", "docs/testing.md"] {
        follow(&mut Project::empty(BINARY), &page(name));
    }
}

#[test]
fn each_recipe_works() {
    let text = page("docs/recipes.md");
    let (start, recipes) = text.split_once("\n## ").unwrap();
    let failed = recipes.split("\n## ").filter(|recipe| {
        let follow_it = || {
            let mut project = Project::empty(BINARY);
            follow(&mut project, start);
            let Some((before, after)) = recipe.split_once("<!-- records expire -->") else {
                return follow(&mut project, recipe);
            };
            let broker = Broker::with(&[("clicks", 1)]);
            broker.send("clicks", 0..3);
            follow(
                &mut project,
                &before.replace("broker:9092", &broker.servers()),
            );
            broker.expire("clicks");
            follow(&mut project, after);
        };
        std::panic::catch_unwind(follow_it).is_err()
    });
    assert_eq!(
        Vec::from_iter(failed.flat_map(|recipe| recipe.lines().next())),
        [""; 0]
    );
}

/// Their SQL is accepted just where the table says "the same". Our Rust is in code that is compiled.
#[test]
fn the_tables_of_spellings_hold() {
    let (text, compiled) = (page("docs/moving.md"), page("docs/rust.md"));
    let project = project(&[]);
    let start = blocks(&text).find(|(kind, _)| *kind == "sql").unwrap().1;
    let is_accepted = |statement: &str| {
        project.sql(format!("{start}{statement}"));
        Project::finish(project.start(&["dry-run"])).status == Some(0)
    };
    let rust = String::from_iter(
        blocks(&text)
            .chain(blocks(&compiled))
            .filter(|(kind, _)| *kind == "rust")
            .map(|(_, code)| code),
    );
    let rows: Vec<_> = text
        .lines()
        .filter(|line| line.starts_with("| `"))
        .map(|line| Vec::from_iter(line[2..].split(" | ")))
        .collect();
    assert!(rows.len() > 20);
    for row in rows {
        let [theirs, ours] =
            [row[0], row[1]].map(|cell| cell.split('`').nth(1).unwrap_or_default());
        if theirs.starts_with("CREATE") || theirs.starts_with("APPLY") {
            assert_eq!(
                is_accepted(theirs),
                row[1].starts_with("the same"),
                "{theirs}"
            );
        }
        match ours.split_once(' ') {
            Some(("CREATE", _)) => assert!(is_accepted(ours), "{ours}"),
            Some(("pipelines", flags)) => {
                project.sql(start);
                project.write("in/a.json", r#"{"id": 1}"#);
                project.ok(&Vec::from_iter(flags.split(' ')));
            }
            _ => assert!(ours.split('…').all(|part| rust.contains(part)), "{ours}"),
        }
    }
}
