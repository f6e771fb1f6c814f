//! The command line as clap knows it, with examples under each command's help.

use clap::builder::styling::Style;
use clap::{Command, CommandFactory};

use super::args::Cli;

/// Each suits the project that `init` makes.
#[rustfmt::skip]
const EXAMPLES: &[(&str, &str)] = &[
    ("init --name shop", "a project in SQL"),
    ("init --name mart --rust", "a project in Rust and SQL"),
    ("run", "does what new data calls for"),
    ("run --select +daily_revenue", "one table, and all that it reads"),
    ("run --env dev --conf landing=landing/orders", "in another environment, with a setting changed"),
    ("run --full-refresh orders", "reads a table's sources again"),
    ("run --continuous", "goes on as input arrives"),
    ("dry-run", "checks against the stored tables"),
    ("dry-run --offline --github", "in CI, with no credentials"),
    ("test", "every test"),
    ("test revenue", "those with `revenue` in their name or their file's"),
    ("report --out report.html", "a page to open in a browser"),
    ("plan --full-refresh orders", "how far a full refresh would reach"),
    ("graph --format mermaid", "to paste into a Markdown page"),
    ("query 'SELECT * FROM daily_revenue'", "as a table"),
    ("query 'SELECT * FROM event_log()' --format json", "what past runs did"),
    ("verify", "exits with 1 if a view differs from its query"),
    ("history orders", "the ids that `restore` and VERSION AS OF take"),
    ("restore orders", "undoes the table's last refresh"),
    ("maintain orders --older-than 1d --retain-last 3", "keeps less history, this once"),
    ("delete orders --where \"customer = 'east'\" --dry-run", "counts the rows first"),
    ("drop daily_revenue", "the next run builds it again if it is still defined"),
    ("completions bash", "source this in ~/.bashrc"),
    ("cluster scheduler", "on 127.0.0.1:50050"),
    ("cluster executor --slots 4", "one for each machine"),
];

pub fn command() -> Command {
    let heading = Style::new().bold().underline();
    Cli::command().mut_subcommands(|command| {
        let examples = EXAMPLES
            .iter()
            .filter(|(example, _)| example.split(' ').next() == Some(command.get_name()));
        let lines = String::from_iter(
            examples.map(|(example, why)| format!("\n  pipelines {example}  # {why}")),
        );
        command.after_help(format!("{heading}Examples:{heading:#}{lines}"))
    })
}

pub fn completions(shell: clap_complete::Shell) -> Vec<u8> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut command(), "pipelines", &mut script);
    script
}
