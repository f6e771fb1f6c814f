//! Paths, folders and options.

use pipelines_files::content_hash;

use crate::support::Project;

fn listed(project: &mut Project, path: &str, options: &[(&str, &str)]) -> Vec<String> {
    project.path = path.to_owned();
    let listing = project.source(options).unwrap().list().unwrap();
    listing.files.into_iter().map(|file| file.path).collect()
}

#[test]
fn only_ordinary_files_are_listed() {
    let names = [
        "b#1 %20.csv",
        "a/x.csv",
        "_k=1/y.csv",
        ".hidden",
        "_SUCCESS",
        "_temporary/z.csv",
        "c.csv.part",
        "c.TMP",
        "c.crdownload",
    ];
    let mut project = names
        .iter()
        .fold(Project::with("empty.csv", ""), |project, name| {
            project.and(name, "v\n1\n")
        });
    assert_eq!(
        listed(&mut project, "./in/", &[]),
        ["_k=1/y.csv", "a/x.csv", "b#1 %20.csv"]
    );
    assert_eq!(
        listed(&mut project, "in", &[("pathGlobFilter", "x.*")]),
        ["a/x.csv"]
    );
    assert_eq!(
        listed(&mut project, "in", &[("recursiveFileLookup", "false")]),
        ["_k=1/y.csv", "b#1 %20.csv"]
    );
    let url = format!(
        "file://{}/in/b%231%20%2520.csv",
        project.folder.path().display()
    );
    assert_eq!(listed(&mut project, &url, &[]), ["b#1 %20.csv"]);
}

#[test]
fn globs_match_files_and_folders() {
    let names = [
        "a.csv",
        "a.json",
        "2024/b.csv",
        "2024/01/c.csv",
        "2025/d.csv",
        "x [1]/e.csv",
    ];
    let mut project = names
        .iter()
        .fold(Project::empty(), |project, name| project.and(name, "1"));
    assert_eq!(listed(&mut project, "in/*.csv", &[]), ["a.csv"]);
    assert_eq!(
        listed(&mut project, "in/202?/*.csv", &[]),
        ["2024/b.csv", "2025/d.csv"]
    );
    assert_eq!(
        listed(&mut project, "in/{2024,2026}", &[]),
        ["2024/01/c.csv", "2024/b.csv"]
    );
    assert_eq!(
        listed(&mut project, "in/2024/**/*.csv", &[]),
        ["01/c.csv", "b.csv"]
    );
    assert_eq!(listed(&mut project, "in/x [1]/*", &[]), ["e.csv"]);
    assert!(listed(&mut project, "in/*.parquet", &[]).is_empty());
    for missing in ["out", "out/*.csv", "in/a.csv/b", "in/x [2]/e.csv"] {
        project.path = missing.to_owned();
        project.refuses(&[], &[&format!("'{missing}' does not exist")]);
    }
}

#[test]
fn folders_give_columns() {
    let project = Project::with("year=2024/zip=00501/city=S%C3%A3o Paulo/a.csv", "id\n1\n").and(
        "year=2025/zip=__HIVE_DEFAULT_PARTITION__/city=x/b.json",
        r#"{"id":2,"city":"own"}"#,
    );
    assert_eq!(
        project.columns(&[]),
        "id BIGINT, city STRING, year BIGINT, zip STRING"
    );
    assert_eq!(
        project.rows(&[]),
        ["1|São Paulo|2024|00501", "2|own|2025|NULL"]
    );
    assert_eq!(
        project.rows(&[("schema", "YEAR INT, id INT")]),
        ["2024|1", "2025|2"]
    );
    project.refuses(
        &[("schema", "id INT, year BOOLEAN")],
        &["a.csv: column `year` holds \"2024\""],
    );
}

#[test]
fn bad_options_are_explained() {
    let project = Project::with("a.dat", "v\n1\n");
    project.refuses(&[], &["in/a.dat", "format => 'csv'"]);
    project.refuses(
        &[("delimeter", ";")],
        &["unknown option `delimeter`", "did you mean `delimiter`?"],
    );
    project.refuses(
        &[("format", "xml")],
        &["'csv', 'json', 'parquet' or 'text'"],
    );
    project.refuses(&[("header", "maybe")], &["`header`", "'true' or 'false'"]);
    project.refuses(&[("schema", "a INT, A INT")], &["twice"]);
    project.refuses(&[("encoding", "klingon")], &["klingon"]);
    assert!(
        project
            .source(&[("cloudFiles.allowOverwrites", "TRUE")])
            .unwrap()
            .on_change()
            == pipelines_files::OnChange::Append
    );
}

#[test]
fn a_hash_is_of_the_content_that_was_listed() {
    let project = Project::with("a", "same")
        .and("b", "same")
        .and("c", "other");
    let listing = project.source(&[]).unwrap().list().unwrap();
    let hash = |index: usize| content_hash(&listing.root, &listing.files[index]);
    assert_eq!(hash(0).unwrap(), twox_hash::XxHash3_128::oneshot(b"same"));
    assert_eq!(hash(0).unwrap(), hash(1).unwrap());
    let _project = project.and("c", "changed");
    assert!(hash(2).unwrap_err().is_passing());
}
