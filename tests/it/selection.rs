//! `--select`, `--env`, help, completions and annotations.

use crate::{BINARY, EVENTS, Project, TOTAL, project};

#[test]
fn plus_follows_edges_and_wildcards_match_names() {
    let project = project(&[
        EVENTS,
        "CREATE VIEW large AS SELECT * FROM events WHERE n > 5;
         CREATE MATERIALIZED VIEW gold.a AS SELECT * FROM large;
         CREATE MATERIALIZED VIEW gold.b AS SELECT * FROM gold.a;
         CREATE MATERIALIZED VIEW apart AS SELECT 1 AS one;",
    ]);
    project.arrive("a", "1,10");
    for (flags, wanted) in [
        ("--select +gold.a", "events gold.a"),
        ("--select large+", "gold.a gold.b"),
        ("--select +GOLD.A+", "events gold.a gold.b"),
        ("--select gold.*,apart", "gold.a gold.b apart"),
        ("--select a*", "gold.a apart"),
        ("--exclude gold.a+", "events apart"),
        (
            "--select events+ --exclude *.b --full-refresh apart",
            "events gold.a apart",
        ),
    ] {
        let report = project.run(&Vec::from_iter(flags.split(' '))).0;
        let names = report["datasets"]
            .as_array()
            .unwrap()
            .iter()
            .map(|dataset| dataset["name"].as_str().unwrap());
        assert_eq!(
            Vec::from_iter(names).join(" ").replace("default.", ""),
            wanted,
            "{flags}"
        );
    }
    let report = project.run(&["--select", "gold.b", "--full-refresh-all"]);
    assert_eq!(report["gold.b"]["refresh"], "full");
    for (selector, saying) in [
        ("+evnts", "did you mean `events`"),
        ("silver.*", "no dataset matches"),
        ("large", "NAME+"),
    ] {
        project.refuses(2, &["run", "--select", selector], &[saying]);
    }
}

#[test]
fn an_environment_has_its_own_storage_and_never_the_usual_catalog() {
    let project =
        project(&["CREATE MATERIALIZED VIEW v AS SELECT '${a}' AS a, '${b}' AS b, '${c}' AS c;"]);
    project.write(
        "pipeline.yml",
        "name: test\nrest_catalog: {uri: 'no address'}\nconfiguration: {a: usual, b: usual, c: usual}\n\
         environments:\n  dev: {storage: dev, configuration: {b: dev, c: dev}}\n",
    );
    project.run(&["--env", "dev", "--conf", "c=flag"]);
    let mut query = project.command(&["query", "SELECT * FROM v", "--format", "csv"]);
    let rows = Project::finish(query.env("PIPELINES_ENV", "dev").spawn().unwrap()).stdout;
    assert_eq!(rows, "a,b,c\nusual,dev,flag\n");
    assert!(
        project.root.join("dev/default/v").exists() && !project.root.join("warehouse").exists()
    );
    project.refuses(2, &["run", "--env", "deb"], &["did you mean `dev`"]);
}

#[test]
fn each_command_has_examples_that_run() {
    let mut project = Project::empty(BINARY);
    project.ok(&["init", "--name", "first"]);
    project.root.push("first");
    let help = project.ok(&["--help"]).stdout;
    let commands = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    for command in commands
        .map_while(|line| line.split_whitespace().next())
        .filter(|name| *name != "help")
    {
        let help = project.ok(&[command, "--help"]).stdout;
        let examples = help.split_once("Examples:\n").expect(command).1;
        assert!(examples.contains("pipelines"), "{command}");
        for example in examples.lines() {
            let mut words = shlex::split(example).unwrap();
            // These would not end.
            words.extend(
                (command == "cluster" || example.contains("--continuous"))
                    .then(|| "--help".to_owned()),
            );
            project.ok(&Vec::from_iter(words[1..].iter().map(String::as_str)));
        }
    }
    assert!(
        project
            .ok(&["completions", "zsh"])
            .stdout
            .contains("--retry-quarantine")
    );
}

#[test]
fn errors_become_annotations_on_their_files() {
    let project = project(&[EVENTS, &TOTAL.replace("sum(n)", "sum(`5%\n::n`)")]);
    let mut check = project.command(&["dry-run", "--offline", "--github"]);
    let output = Project::finish(
        check
            .env("GITHUB_WORKSPACE", project.root.parent().unwrap())
            .spawn()
            .unwrap(),
    );
    assert_eq!((output.status, output.stdout.lines().count()), (Some(2), 1));
    assert!(
        output
            .stdout
            .starts_with("::error file=données 50%25 #1/transformations/pipeline.sql,line=2,col="),
        "{}",
        output.stdout
    );
    assert!(output.stdout.contains("5%25%0A::n"), "{}", output.stdout);
}
