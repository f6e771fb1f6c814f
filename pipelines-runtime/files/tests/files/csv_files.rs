//! CSV as people save it, and text files.

use crate::support::{Options, PERMISSIVE, Project, RESCUE};

const CITIES: (&str, &str) = ("schema", "id BIGINT, city STRING");

fn csv(content: impl AsRef<[u8]>) -> Project {
    Project::with("a.csv", content)
}

#[test]
fn untidy_files_give_the_clean_result() {
    let forms = [
        "\u{feff}id,city\n1,Köln\n2,Омск\n",
        "id,city\r\n1,Köln\r\n2,Омск",
        "id,city\r1,Köln\r2,Омск\r",
        "city,id\nKöln,1\nОмск,2\n",
        " ID , City \n1,Köln\n2,Омск\n",
        "id, city\n1, Köln\n2, \"Омск\"\n",
        "id;city\n1;Köln\n2;Омск\n",
        "id\tcity\n1\tKöln\n2\tОмск\n",
        "\"id\";\"city\"\n\"1\";\"Köln\"\n\"2\";\"Омск\"\n",
        "\n;\nid;city\n1;Köln\n\n  \n;\n2;Омск\n;;;\n",
        "Cities, May 2026\n\nid;city\n1;Köln\n2;Омск\n",
        "\"The\" report,\ncity,all\n,\nid,city\n1,Köln\n2,Омск\n",
        "sep=|\nid|city\n1|Köln\n2|Омск\n",
        "id,city,\n1,Köln,\n2,Омск\n",
        "id,city\n1,Köln,\n2,Омск,\n",
        "id;size, in km;city\n1;3,5;Köln\n2;4;Омск\n",
        "\"a\nb\";id;city\nx;1;Köln\ny;2;Омск\n",
    ];
    for form in forms {
        assert_eq!(csv(form).rows(&[CITIES]), ["1|Köln", "2|Омск"], "{form:?}");
    }
}

#[test]
fn options_describe_other_dialects() {
    let cases: [(&str, Options, &str); 9] = [
        ("1,Köln\n", &[("header", "false")], "1|Köln"),
        ("id||city\n1||a|b\n", &[("delimiter", "||")], "1|a|b"),
        ("id§city\n1§°C\n", &[("SEP", "§")], "1|°C"),
        ("id,city\n1,'a,''b'\n", &[("quote", "'")], "1|a,'b"),
        ("id,city\n1,\"a\" b\n", &[("quote", "")], "1|\"a\" b"),
        (
            "id,city\n1,\"a\\\"b\\\\c\\d\"\n",
            &[("escape", "\\")],
            "1|a\"b\\c\\d",
        ),
        ("#x\nid,city\n#2,\"b\n1,a\n", &[("comment", "#")], "1|a"),
        (
            "id,city\nid,city\nNA,NA\n",
            &[("skipRows", "1"), ("nullValue", "NA")],
            "NULL|NULL",
        ),
        (
            "id,city\n1, a \n",
            &[
                ("ignoreLeadingWhiteSpace", "true"),
                ("ignoreTrailingWhiteSpace", "true"),
            ],
            "1|a",
        ),
    ];
    for (content, options, row) in cases {
        assert_eq!(
            csv(content).rows(&[&[CITIES], options].concat()),
            [row],
            "{content:?}"
        );
    }
}

#[test]
fn text_is_kept_as_it_is() {
    let rows =
        csv("id,city\n1,\n2,\"\"\n3,null\n4, a \n5,5\" disk\n6,\"a\r\n\"\"b\"\"\"\n\"\",x\n")
            .rows(&[CITIES]);
    assert_eq!(
        rows,
        [
            "1|NULL",
            "2|",
            "3|null",
            "4| a ",
            "5|5\" disk",
            "6|a\r\n\"b\"",
            "NULL|x"
        ]
    );
}

#[test]
fn other_encodings_are_marked_or_named() {
    let units = "\u{feff}id,city\n1,Омск\n".encode_utf16();
    assert_eq!(
        csv(units.clone().flat_map(u16::to_be_bytes).collect::<Vec<_>>()).rows(&[CITIES]),
        ["1|Омск"]
    );
    csv("id,city\n1,a\n"
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect::<Vec<_>>())
    .refuses(&[CITIES], &["encoding"]);
    let latin = csv(b"id,city\n1,Bonn\n2,K\xf6ln\n");
    latin.refuses(&[CITIES, PERMISSIVE], &["in/a.csv, line 3", "encoding"]);
    assert_eq!(
        latin.rows(&[CITIES, ("encoding", "ISO-8859-1")]),
        ["1|Bonn", "2|Köln"]
    );
    csv(b"PK\x03\x04\xff").refuses(&[CITIES], &["spreadsheet"]);
}

#[test]
fn columns_bind_file_by_file() {
    let project = csv("CITY,extra\nBonn,x\n")
        .and("b.csv", "id\n2\n")
        .and("c.csv", "id,city\n");
    assert_eq!(project.rows(&[CITIES]), ["NULL|Bonn", "2|NULL"]);
    assert_eq!(
        project.rows(&[CITIES, RESCUE]),
        [r#"NULL|Bonn|{"extra":"x"}"#, "2|NULL|NULL"]
    );
    csv("a,b\n1,city\n2,x\n").refuses(
        &[CITIES, RESCUE],
        &["in/a.csv", "none of the declared columns", "`a`"],
    );
    csv("id,city,ID\n1,a,2\n").refuses(&[CITIES], &["two columns named `ID`"]);
}

#[test]
fn an_error_names_the_line_in_the_file() {
    let project = csv("Title\r\n\r\ncity,id\r\n\"a\r\nb\",1\r\n\"c\r\nd\",x1\r\n");
    project.refuses(
        &[CITIES],
        &[
            "in/a.csv, line 7: column `id` holds \"x1\"",
            "BIGINT",
            "\nhint: ",
        ],
    );
}

#[test]
fn broken_records_are_refused_or_rescued() {
    let cases = [
        ("2,a,b", "number of values is 3", "2|a"),
        ("2,a,", "number of values is 3", "2|a"),
        ("2", "number of values is 1", "2|NULL"),
        ("2,\"a\"b", "text follows a closing quote", "2|NULL"),
        ("2,\"a", "never closed", "2|NULL"),
    ];
    for (record, reason, kept) in cases {
        let project = csv(format!("id,city\n1,x\n{record}\n3,y\n"));
        project.refuses(&[CITIES], &["line 3", reason, record]);
        let rescued = serde_json::json!({ "_corrupt_record": record });
        assert_eq!(
            project.rows(&[CITIES, RESCUE]),
            ["1|x|NULL", &format!("{kept}|{rescued}"), "3|y|NULL"]
        );
        assert_eq!(
            project.rows(&[CITIES, ("mode", "dropMalformed")]),
            ["1|x", "3|y"]
        );
        let schema = ("schema", "id BIGINT, city STRING, _corrupt_record STRING");
        assert_eq!(
            project.rows(&[schema, PERMISSIVE])[1],
            format!("{kept}|{record}")
        );
    }
}

#[test]
fn too_many_columns_are_refused() {
    csv("a,".repeat(30_000)).refuses(&[], &["limit of 20480"]);
    csv(format!("id,city\n{}", "1,".repeat(30_000)))
        .refuses(&[CITIES, PERMISSIVE], &["line 2", "limit of 20480"]);
}

#[test]
fn a_text_file_is_its_lines() {
    let project = Project::with("a.txt", "a,\"b\r\n\n c");
    assert_eq!(project.columns(&[]), "value STRING");
    assert_eq!(project.rows(&[]), ["a,\"b", "", " c"]);
    assert_eq!(
        project.rows(&[("wholeText", "true"), ("schema", "body STRING")]),
        ["a,\"b\r\n\n c"]
    );
}

#[test]
fn a_title_is_told_from_data_that_names_a_column() {
    for content in [
        "Cities, May 2026\n\nid,city\n1,Bonn\n",
        "Cities, May 2026\nid;city\n1;Bonn\n",
        "Cities\nid\n1\n",
    ] {
        assert_eq!(
            csv(content).rows(&[("schema", "id INT")]),
            ["1"],
            "{content:?}"
        );
    }
    let hints = ("schemaHints", "id INT, city STRING");
    assert_eq!(
        csv("from,to\nid,city\n").rows(&[hints]),
        ["id|city|NULL|NULL"]
    );
    assert_eq!(csv("word\nid\n").rows(&[hints]), ["id|NULL|NULL"]);
}
