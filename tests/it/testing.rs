//! `pipelines test`.

use crate::{EVENTS, Project, TOTAL, events_with, project};

fn with_test(statements: &[&str], test: &str) -> Project {
    let project = project(statements);
    project.write("tests/cases.yml", test);
    project
}

#[test]
fn later_steps_go_on_from_earlier_ones_and_nothing_real_is_touched() {
    let events = events_with(
        "CONSTRAINT small EXPECT (n < 50) ON VIOLATION QUARANTINE, CONSTRAINT one UNIQUE (id)",
        "",
    );
    let project = with_test(
        &[&events, TOTAL],
        r#"
three runs:
  given: {in: {file: first.csv}}
  expect: {total: "n\n10", events_quarantine: "id,_rejection_reason\n2,small"}
  counts: {events: {small: {passed: 1, failed: 1}}}
  then:
    given: {./in/: '{"id": 3, "n": 5}'}
    expect: {total: "EVENTS,n\n2,15"}
    counts: {events: {small: {passed: 1, failed: 0}}}
    then:
      given: {in: "id,n\n3,6"}
      fails: {events: 2 rows have id = 3}
no rows:
  given: {events: ""}
  expect: {total: "events,n\n0,"}
"#,
    );
    project.write("tests/first.csv", "n;id\n10;1\n99;2\n");
    project.arrive("real", "7,7");
    assert_eq!(
        project.ok(&["test"]).stdout,
        "ok     three runs\nok     no rows\n"
    );
    assert_eq!(project.ok(&["test", "no r"]).stdout, "ok     no rows\n");
    assert!(!project.root.join("warehouse").exists());
}

#[test]
fn any_input_can_be_given_and_a_sink_sends_nothing() {
    let pipeline = "CREATE EXTERNAL TABLE crm.people (id BIGINT, zip STRING, tags ARRAY<STRING>);
        CREATE VIEW records AS SELECT CAST(key AS STRING) AS key, CAST(get_json_object(CAST(value AS STRING), '$.id') AS BIGINT) AS id
        FROM STREAM read_kafka(bootstrapServers => '127.0.0.1:1', subscribe => 'clicks');
        CREATE STREAMING TABLE seen AS SELECT key, zip, tags, rate / 3 AS third FROM STREAM(records) JOIN crm.people USING (id), rates;
        CREATE SINK out USING kafka OPTIONS (bootstrapServers = '127.0.0.1:1', topic = 'out');
        CREATE FLOW send AS INSERT INTO out BY NAME SELECT zip AS value FROM STREAM(seen);";
    let tests = r#"
a topic:
  given:
    clicks: '{"key": "k", "value": {"id": 1}}'
    crm.people: '{"id": 1, "zip": 123, "tags": ["a"]}'
    rates: {rows: "rate\n1", schema: rate DOUBLE}
  expect:
    seen: '{"key": "k", "zip": "123", "tags": ["a"], "third": 0.33333333333}'
    out: "value\n123"
a view:
  given: {records: "id\n1\n2", crm.people: "id,zip\n2,007", rates: "rate\n3"}
  expect: {seen: "key,zip,third\n,007,1"}
"#;
    with_test(&[pipeline], tests).ok(&["test"]);
}

#[test]
fn a_failure_says_what_is_wrong() {
    for (status, test, saying) in [
        (
            1,
            r#"{given: {in: "id,n\n1,1\n1,1"}, expect: {events: "id\n1\n2"}}"#,
            "missing: id = 2",
        ),
        (
            1,
            r#"{given: {in: "id,n\n1,1\n1,1"}, expect: {events: "id\n1"}}"#,
            "extra:   id = 1",
        ),
        (
            1,
            r#"{given: {in: "id,n\n1,1"}, expect: {events: ""}}"#,
            "extra:   id = 1, n = 1",
        ),
        (
            1,
            r#"{given: {inn: "id\n1"}, expect: {total: ""}}"#,
            "gives no rows for `in`, only for `inn`",
        ),
        (
            1,
            r#"{given: {events: "idd\n1"}, expect: {total: ""}}"#,
            "did you mean `id`",
        ),
        (
            1,
            r#"{given: {events: "n\nx"}, expect: {total: ""}}"#,
            "events: 001-rows.csv",
        ),
        (
            1,
            r#"{given: {events: "n\n1"}, expect: {total: "event\n1"}}"#,
            "did you mean `events`",
        ),
        (
            1,
            r#"{given: {events: "n\n1"}, expect: {events: "n\n1"}}"#,
            "is given",
        ),
        (
            1,
            r#"{given: {in: "n\n1"}, fails: {events: x}}"#,
            "should have failed",
        ),
        (
            1,
            r#"{given: {in: "n\n1"}, counts: {events: {x: {passed: 1, failed: 0}}}}"#,
            "no counts of `x`",
        ),
        (2, r#"{given: {in: "n\n1"}}"#, "without checking anything"),
        (2, "{expects: {}}", "did you mean `expect`"),
    ] {
        with_test(&[EVENTS, TOTAL], &format!("it: {test}")).refuses(status, &["test"], &[saying]);
    }
    project(&[EVENTS]).refuses(2, &["test"], &["no tests"]);
}
