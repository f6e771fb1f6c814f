#[path = "../../it/harness.rs"]
mod harness;

use harness::Project;

fn project() -> Project {
    let project = Project::copy_of(
        env!("CARGO_MANIFEST_DIR"),
        env!("CARGO_BIN_EXE_rust-project"),
    );
    project.write(
        "in/a.csv",
        "id,email,day,op\n1,a@x.org,2026-01-01,\n2,b@y.org,2026-01-01,\n-1,,2026-01-01,\n3,c,,\n",
    );
    project
}

#[test]
fn rust_and_sql_share_one_graph_and_their_functions() {
    let project = project();
    let report = project.run(&[]);
    assert_eq!(
        report.counts("people"),
        ["first 3/2", "second 4/1", "third 4/1"]
    );
    assert_eq!(report.counts("masked"), ["hidden 2/1"]);
    assert_eq!(
        project.rows("SELECT * FROM masked"),
        [
            "1,***@x.org,0,200.0",
            "100,,50,200.0",
            "2,***@y.org,1,200.0"
        ]
    );
    assert_eq!(
        project.rows("SELECT DISTINCT run FROM troubled"),
        [report.0["run_id"].as_str().unwrap()]
    );
    assert_eq!(project.run(&[])["masked"]["refresh"], "unchanged");

    project.write(
        "in/b.csv",
        "id,email,day,op\n1,a@y.org,2026-02-01,\n1,,2026-02-02,\n2,,2026-02-01,D\n",
    );
    assert_eq!(project.run(&[])["marts.domains"]["refresh"], "incremental");
    assert_eq!(
        project.rows("SELECT * FROM marts.domains"),
        ["none,103", "x.org,1", "y.org,3"]
    );
    assert_eq!(
        project.rows("SELECT id, day FROM latest_people"),
        ["1,2026-02-02", "100,2020-01-01"]
    );
    assert_eq!(
        project.rows("SELECT * FROM emails WHERE id < 3"),
        [
            "1,a@x.org,2026-01-01,2026-02-01",
            "1,a@y.org,2026-02-01,",
            "2,b@y.org,2026-01-01,2026-02-01"
        ]
    );
    assert_eq!(project.rows("SELECT * FROM first_seen"), ["1", "100", "2"]);
    assert_eq!(project.rows("SELECT * FROM counts"), ["none,2"]);
    assert_eq!(
        project.rows("SELECT * FROM days"),
        ["2020-01-01,1", "2026-01-01,2", "2026-02-02,1"]
    );

    let metadata = std::fs::read_to_string(
        project
            .root
            .join("warehouse/default/people/metadata/v1.metadata.json"),
    )
    .unwrap();
    for expected in [
        r#""comment":"People as they arrived.""#,
        r#""owner":"sales""#,
        r#""transform":"bucket[2]""#,
        r#""direction":"asc""#,
    ] {
        assert!(
            metadata.contains(expected),
            "{expected} is not in {metadata}"
        );
    }
}

#[test]
fn a_panic_or_an_error_in_users_code_fails_that_flow_alone() {
    let project = project();
    for (trouble, saying) in [
        ("panic", "out of ideas"),
        ("udf", "`explode_on`: stopped by a panic: cannot take 1"),
    ] {
        let report = project.report(1, &["--conf", &format!("trouble={trouble}")]);
        let error = report["troubled"]["error"].as_str().unwrap();
        assert!(
            error.contains(saying) && error.contains("src/main.rs:"),
            "{error}"
        );
        assert_eq!(report["marts.domains"]["status"], "succeeded");
    }
    project.write("in/b.csv", "id,day\n13,2026-03-01\n");
    project.refuses(1, &["run"], &["`halve`: 13 is unlucky"]);
}

#[test]
fn mistakes_in_a_function_are_placed_and_explained() {
    for (trouble, saying) in [
        ("table", "did you mean `people`?"),
        ("column", "did you mean `email`?"),
        ("division", "divide(a, b)"),
        ("collect", "only describes its rows"),
    ] {
        project().refuses(
            2,
            &["dry-run", "--conf", &format!("trouble={trouble}")],
            &["default.troubled", "src/main.rs:", saying],
        );
    }
}

#[test]
fn only_a_cluster_of_the_same_build_is_given_work() {
    let mut project = project();
    let own = std::path::Path::new(env!("CARGO_BIN_EXE_rust-project"));
    project.cluster = Some(harness::Cluster::start(own, 1));
    project.run(&[]);
    assert_eq!(project.rows("SELECT mask('a@b') FROM range(1)"), ["***@b"]);

    let url = project.cluster.as_ref().unwrap().url.clone();
    let other = Project::empty(own.with_file_name("pipelines"));
    other.write("pipeline.yml", "name: other\n");
    other.refuses(1, &["run", "--remote", &url], &[&url, "other code"]);
    other.refuses(
        1,
        &["cluster", "executor", "--scheduler", &url],
        &[&url, "other code"],
    );
}
