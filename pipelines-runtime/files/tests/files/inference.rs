//! Inferred schemas, which change no value.

use crate::support::{Project, RESCUE};

fn column(values: &str) -> Project {
    Project::with("a.csv", format!("v\n{}\n", values.replace(' ', "\n")))
}

#[test]
fn a_type_holds_every_value_of_its_column() {
    let cases = [
        ("1 -20 9223372036854775807", "BIGINT"),
        ("1 2.50 1e-05 0.30000000000000004 NaN", "DOUBLE"),
        ("92233720368547758091 1", "DECIMAL(38,0)"),
        ("9007199254740993 0.5", "DECIMAL(38,1)"),
        ("123456789012345678.91", "DECIMAL(38,2)"),
        ("19.90 5.25", "DECIMAL(38,2)"),
        ("19.99 5.25", "DOUBLE"),
        ("true FALSE", "BOOLEAN"),
        ("2024-01-31", "DATE"),
        ("2024-01-31T10:00:00.123456+02:00", "TIMESTAMP"),
    ];
    for (values, data_type) in cases {
        assert_eq!(
            column(values).columns(&[]),
            format!("v {data_type}"),
            "{values}"
        );
        assert_eq!(column(values).rows(&[]).len(), values.split(' ').count());
    }
    let long = "1".repeat(39);
    for values in [
        "1 00501",
        "+15550100",
        "12E3",
        "04/05/2025",
        "2024-02-30",
        "1 true",
        "NaN",
        "1.5e999",
        &long,
        "2024-01-31T10:00:00.123456789",
        "2024-01-31 2024-01-31T10:00:00",
    ] {
        assert_eq!(column(values).columns(&[]), "v STRING", "{values}");
        assert_eq!(column(values).rows(&[]).join(" "), values);
    }
}

#[test]
fn a_later_value_that_the_known_type_would_alter_is_a_misfit() {
    let cases = [
        ("BIGINT", "00501"),
        ("BIGINT", "+1"),
        ("BIGINT", "2.5"),
        ("DOUBLE", "9007199254740993"),
        ("DECIMAL(38,2)", "0.125"),
        ("BOOLEAN", "1"),
        ("DATE", "31/01/2024"),
        ("DATE", "2024-01-31T10:00:00"),
    ];
    for (data_type, value) in cases {
        let project = column(value).knowing(&format!("v {data_type}"));
        project.refuses(&[], &["line 2", value, "schemaHints"]);
        assert_eq!(
            project.rows(&[RESCUE]),
            [format!("NULL|{{\"v\":\"{value}\"}}")]
        );
        assert_eq!(project.rows(&[("schemaHints", "v STRING")]), [value]);
    }
}

#[test]
fn json_keeps_its_own_types() {
    let project = Project::with(
        "a.json",
        r#"{"s":"1","n":1,"mixed":1.50,"o":{"a":[]},"none":null,"empty":{},"odd":[1]}
           {"N":2.5,"mixed":"x","o":{"A":[{"b":true}],"c":"2024-01-31"},"odd":{"a":1}}"#,
    );
    let columns = "s STRING, n DOUBLE, mixed STRING, o STRUCT<a: ARRAY<STRUCT<b: BOOLEAN>>, c: STRING>, none STRING, empty STRING, odd STRING";
    assert_eq!(project.columns(&[]), columns);
    assert_eq!(
        project.rows(&[])[0],
        "1|1.0|1.50|{a: [], c: NULL}|NULL|{}|[1]"
    );
    assert!(
        project
            .columns(&[("primitivesAsString", "true")])
            .contains("n STRING, mixed STRING, o STRUCT<a: ARRAY<STRUCT<b: STRING>>")
    );
}

#[test]
fn new_columns_join_the_known_ones_from_any_row() {
    let content = "{\"id\":1}\n".repeat(80_000) + r#"{"new":true,"WHO":{"age":3},"ID":2}"#;
    let project =
        Project::with("a.json", content).knowing("gone DATE, who STRUCT<name: STRING>, id INT");
    assert_eq!(
        project.columns(&[]),
        "gone DATE, who STRUCT<name: STRING, age: BIGINT>, id INT, new BOOLEAN"
    );
    assert_eq!(
        project.rows(&[])[80_000],
        "NULL|{name: NULL, age: 3}|2|true"
    );
}

#[test]
fn hints_fix_some_types_and_the_rest_may_stay_text() {
    let project = Project::with("a.csv", "Sales\nzip,n,day\n00501,1,31/01/2024\n");
    let hints = ("schemaHints", "DAY DATE, zip INT, later STRING");
    assert_eq!(
        project.columns(&[hints]),
        "zip INT, n BIGINT, day DATE, later STRING"
    );
    assert_eq!(project.rows(&[hints]), ["501|1|2024-01-31|NULL"]);
    assert_eq!(
        project.columns(&[hints, ("inferColumnTypes", "false")]),
        "zip INT, n STRING, day DATE, later STRING"
    );
    let source = project.source(&[hints, RESCUE]).unwrap();
    assert!(source.declared_schema().is_none());
    assert_eq!(source.hinted_schema().unwrap().fields().len(), 4);
    let nested = Project::with("a.json", r#"{"n":1.0,"o":{"a":1}}"#);
    assert_eq!(
        nested.rows(&[("cloudFiles.inferColumnTypes", "false")]),
        [r#"1.0|{"a":1}"#]
    );
}

#[test]
fn csv_columns_get_names() {
    let columns = |content: &str| Project::with("a.csv", content).columns(&[]);
    assert_eq!(
        columns(",a,A,b,\n0,1,2,3,\n"),
        "_c0 BIGINT, a1 BIGINT, A2 BIGINT, b BIGINT"
    );
    assert_eq!(
        columns("name, first;n\nx;1\n"),
        "name, first STRING, n BIGINT"
    );
    assert_eq!(
        Project::with("a.csv", "1;x\n").columns(&[("header", "false")]),
        "_c0 BIGINT, _c1 STRING"
    );
    Project::with("a.csv", "Cities, May 2026\n\nid,city\n1,Bonn\n")
        .refuses(&[], &["title", "skipRows"]);
    assert_eq!(
        columns("id,city\r\r\nx,Bonn\r\r\n1,Ulm\r\r\n"),
        "id STRING, city STRING"
    );
    let titled = Project::with("a.csv", "Report,,\n,,\na,b,c\n1,2,3\n");
    titled.refuses(&[], &["line 1", "title", "skipRows"]);
    assert_eq!(titled.rows(&[("skipRows", "1")]), ["1|2|3"]);
}

#[test]
fn spelling_options_apply_to_inference() {
    let project = Project::with("a.csv", "n;id;day\n1,5;1.234;01.02.2024\n");
    let options = [("decimalSeparator", ","), ("dateFormat", "dd.MM.yyyy")];
    assert_eq!(project.columns(&options), "n DOUBLE, id STRING, day DATE");
    assert_eq!(project.rows(&options), ["1.5|1.234|2024-02-01"]);
}

#[test]
fn without_files_nothing_is_known() {
    let source = Project::empty().source(&[RESCUE]).unwrap();
    assert!(
        source
            .infer_schema("in".as_ref(), &[], None)
            .unwrap()
            .is_none()
    );
}
