//! JSON lines, arrays and pretty-printed objects, plain or compressed.

use crate::support::{PERMISSIVE, Project, RESCUE, gzip};

const IDS: (&str, &str) = ("schema", "id BIGINT");

fn json(content: impl AsRef<[u8]>) -> Project {
    Project::with("a.json", content)
}

#[test]
fn records_are_found_in_any_layout() {
    let forms = [
        "{\"id\":1}\n{\"id\":2}\n",
        "\u{feff}{\"id\":1}\r\n  \r\n\u{feff}{\"ID\":2}",
        "{\"id\":1}{\"\\u0069d\":2}",
        "{\n  \"id\": 1,\n  \"x\": [\n    {}\n  ]\n}\n{\n  \"id\" : 2\n}\n",
        "[{\"id\":1},{\"id\":2}]",
        "[\n {\"id\": 1}\n]\n[]\n[{\"id\": 2},]\n",
        "{\"id\":\"1\"}\n{\"id\":2.0}\n",
    ];
    for form in forms {
        assert_eq!(json(form).rows(&[IDS]), ["1", "2"], "{form:?}");
    }
}

#[test]
fn nested_values_follow_the_schema() {
    let schema = "amount DECIMAL(20,2), who STRUCT<name: STRING, age: INT>, tags ARRAY<ARRAY<INT>>, m MAP<STRING, BOOLEAN>, raw STRING, b BINARY";
    let project = json(
        r#"{"amount": 123456789012345678.91, "who": {"NAME": "\u00e9\ud83d\ude00"}, "tags": [[1, null], null, []], "m": {"a": true, "A": null}, "raw": {"n": 1.50}, "b": "AAE="}
           {"who": null, "raw": 1e3}"#,
    );
    let first = r#"123456789012345678.91|{name: é😀, age: NULL}|[[1, NULL], NULL, []]|{a: true, A: NULL}|{"n": 1.50}|0001"#;
    assert_eq!(
        project.rows(&[("schema", schema)]),
        [first, "NULL|NULL|NULL|NULL|1e3|NULL"]
    );
}

#[test]
fn a_misfit_is_refused_rescued_or_made_null() {
    let schema = ("schema", "id INT, who STRUCT<ages: ARRAY<TINYINT>>");
    let project = json("{\"id\":1}\n{\"who\":{\"ages\":[1,\n300],\"x\":[]},\"id\":2.9}\n");
    project.refuses(
        &[schema],
        &[
            "in/a.json, line 3: column `who.ages[1]` holds 300",
            "TINYINT",
        ],
    );
    let rescued = r#"NULL|{ages: [1, NULL]}|{"who.ages[1]":300,"who.x":[],"id":2.9}"#;
    assert_eq!(project.rows(&[schema, RESCUE]), ["1|NULL|NULL", rescued]);
    assert_eq!(
        project.rows(&[schema, PERMISSIVE])[1],
        "NULL|{ages: [1, NULL]}"
    );
    json(r#"{"id":{"a":1}}"#).refuses(&[IDS], &[r#"holds {"a":1}"#]);
    json(r#"{"s":"\ud83d"}"#).refuses(&[], &["column `s`", r#"\ud83d"#]);
}

#[test]
fn a_repeated_key_loses_no_value() {
    let project = json(r#"{"id":1,"ID":2}"#);
    project.refuses(&[IDS], &["column `ID` holds 2", "already"]);
    assert_eq!(project.rows(&[IDS, RESCUE]), [r#"1|{"ID":2}"#]);
    assert_eq!(project.rows(&[IDS, ("readerCaseSensitive", "true")]), ["1"]);
    json(r#"{"m":{"a":1,"a":2}}"#).refuses(&[("schema", "m MAP<STRING, INT>")], &["already"]);
}

#[test]
fn a_broken_record_takes_no_neighbour_with_it() {
    let records = [
        r#"{"id":"#,
        r#"{"id":2,"s":"cut"#,
        r#"{"id":2,}"#,
        "{",
        "[INFO] up",
        "[1,2]",
        "7",
        "{\n  \"id\": 2\n  \"x\": [\n    {\"id\": 9}\n  ]\n}",
    ];
    for record in records {
        let project = json(format!(
            "{{\"id\":1}}\n{record}\n{{\"id\":3}}\n{{\"id\":4}}\n"
        ));
        project.refuses(&[IDS], &["in/a.json, line", "broken JSON"]);
        let rescued = format!("NULL|{}", serde_json::json!({ "_corrupt_record": record }));
        for options in [&[IDS, RESCUE][..], &[RESCUE]] {
            assert_eq!(
                project.rows(options),
                ["1|NULL", &rescued, "3|NULL", "4|NULL"]
            );
        }
    }
    json("{\"id\":1}\n{\"id\":\n{\"id\":3}\n{\"id\":4}\n").refuses(&[IDS], &["line 2"]);
}

#[test]
fn a_broken_array_fails_in_every_mode() {
    for cut in ["[{\"id\":1},", "[{\"id\":1},{\"id\"", "[{\"id\":1}\n"] {
        json(cut).refuses(&[IDS, RESCUE], &["before its JSON array is closed"]);
    }
    json("[{\"id\":1},\n{\"id\" 2}]").refuses(&[IDS, PERMISSIVE], &["line 2", "expected `:`"]);
    assert_eq!(
        json("[{\"id\":1},5,{\"id\":2}]").rows(&[IDS, PERMISSIVE]),
        ["1", "NULL", "2"]
    );
}

#[test]
fn a_file_with_none_of_the_columns_is_refused() {
    json("{\"data\":[{\"id\":1}]}").refuses(
        &[IDS],
        &["in/a.json", "none of the declared columns", "`data`"],
    );
    assert_eq!(
        json("{\"x\":1}\n{\"id\":null}").rows(&[IDS]),
        ["NULL", "NULL"]
    );
    assert!(json("[]").rows(&[IDS]).is_empty());
}

#[test]
fn compressed_files_are_read_whole_or_not_at_all() {
    let zstd = |text: &str| zstd::encode_all(text.as_bytes(), 1).unwrap();
    for (name, pack) in [
        (
            "a.json.gz",
            &(|text: &str| gzip(text)) as &dyn Fn(&str) -> Vec<u8>,
        ),
        ("a.JSONL.zst", &zstd),
    ] {
        let joined = [pack("{\"id\":1}\n"), pack("{\"id\":2}\n")].concat();
        assert_eq!(Project::with(name, &joined).rows(&[]), ["1", "2"]);
        for cut in [1, 8, 15] {
            Project::with(name, &joined[..joined.len() - cut])
                .refuses(&[IDS, PERMISSIVE], &[name, "cut short"]);
        }
    }
    Project::with("a.json.gz", gzip("{\"id\":1}\n{\"id\":true}")).refuses(&[IDS], &["line 2"]);
}

#[test]
fn nesting_and_columns_are_limited() {
    let nested = |depth| {
        format!(
            "{{\"id\":1,\"x\":{}{}}}",
            "[".repeat(depth),
            "]".repeat(depth)
        )
    };
    assert_eq!(json(nested(400)).rows(&[]).len(), 1);
    json(nested(100_000)).refuses(&[IDS], &["limit of 500 levels"]);
    let keys: String = (0..21_000).map(|key| format!("\"k{key}\":1,")).collect();
    let project = json(format!("{{\"m\":{{{keys}\"z\":1}}}}"));
    project.refuses(&[], &["limit of 20480", "MAP"]);
    assert_eq!(
        project.rows(&[("schemaHints", "m MAP<STRING, INT>")]).len(),
        1
    );
}
