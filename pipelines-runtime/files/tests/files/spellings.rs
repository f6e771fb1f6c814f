//! Dates and numbers in declared columns.

use crate::support::{Options, PERMISSIVE, Project};

fn column(values: &[&str]) -> Project {
    Project::with("a.csv", format!("v\n\"{}\"\n", values.join("\"\n\"")))
}

#[track_caller]
fn reads(data_type: &str, options: Options, spellings: &[&str], value: &str) {
    let schema = format!("v {data_type}");
    for spelling in spellings {
        assert_eq!(
            column(&[spelling]).rows(&[&[("schema", schema.as_str())], options].concat()),
            [value],
            "{spelling}"
        );
    }
}

#[track_caller]
fn refuses(data_type: &str, spellings: &[&str], remedy: &str) {
    for spelling in spellings {
        column(&[spelling]).refuses(
            &[("schema", &format!("v {data_type}"))],
            &["line 2", spelling, remedy],
        );
    }
}

#[test]
fn dates_with_one_meaning_are_read() {
    let spellings = [
        "2024-01-31",
        " 2024-1-31 ",
        "2024/01/31",
        "20240131",
        "31/01/2024",
        "1/31/2024",
        "31.01.2024",
        "31 Jan 2024",
        "31-JAN-2024",
        "January 31st, 2024",
        "Wed, 31 Jan 2024",
        "2024-01-31 00:00:00",
        "2024-01-31T00:00:00.000Z",
        "1/31/2024 12:00 AM",
    ];
    reads("DATE", &[], &spellings, "2024-01-31");
    reads("DATE", &[], &["05/05/2024"], "2024-05-05");
    reads(
        "DATE",
        &[("dateFormat", "dd/MM/yyyy")],
        &["01/02/2024", "2024-02-01"],
        "2024-02-01",
    );
    refuses(
        "DATE",
        &[
            "01/02/2024",
            "31/01/24",
            "45306",
            "2024",
            "2024-01",
            "2024-02-30",
            "13/13/2024",
            "2024-01-31 10:30:00",
            "é",
        ],
        "dateFormat",
    );
}

#[test]
fn times_with_one_meaning_are_read() {
    let spellings = [
        "2024-01-31 18:30:00",
        "2024-01-31T18:30",
        "2024-01-31T20:30:00+02:00",
        "31/01/2024 18:30",
        "1/31/2024 6:30:00 PM",
        "Wed, 31 Jan 2024 18:30:00 GMT",
        "2024-01-31 20:30:00 +0200",
    ];
    reads("TIMESTAMP", &[], &spellings, "2024-01-31T18:30:00Z");
    reads(
        "TIMESTAMP",
        &[("timeZone", "Asia/Tokyo")],
        &["2024-01-31 09:00:00"],
        "2024-01-31T00:00:00Z",
    );
    reads(
        "TIMESTAMP",
        &[("timestampFormat", "MM/dd/yyyy HH:mm")],
        &["01/02/2024 10:00"],
        "2024-01-02T10:00:00Z",
    );
    reads(
        "TIMESTAMP_NTZ",
        &[("timeZone", "Asia/Tokyo")],
        &["2024-01-31 09:00:00,5"],
        "2024-01-31T09:00:00.500",
    );
    refuses(
        "TIMESTAMP",
        &["01/02/2024 10:00", "1706725800", "10:30:00"],
        "timestampFormat",
    );
    refuses(
        "TIMESTAMP_NTZ",
        &["2024-01-31T20:30:00+02:00"],
        "TIMESTAMP_NTZ",
    );
}

#[test]
fn numbers_with_one_meaning_are_read() {
    reads(
        "DECIMAL(9,2)",
        &[],
        &[
            "1234.5",
            "+1234.500",
            "1.2345E+03",
            "1,234.50",
            "1.234,5",
            "1234,5",
            "1\u{a0}234,50",
            "1'234.5",
        ],
        "1234.50",
    );
    reads(
        "DOUBLE",
        &[],
        &["-7.25", "−7.25", "(7.25)", "7.25-", "-7,25"],
        "-7.25",
    );
    reads(
        "INT",
        &[],
        &[
            "1234567",
            "01234567",
            "1234567.0",
            "1,234,567",
            "12,34,567",
            "1.234.567",
            "1 234 567",
        ],
        "1234567",
    );
    reads(
        "BIGINT",
        &[],
        &["-9223372036854775808"],
        "-9223372036854775808",
    );
    reads("BOOLEAN", &[], &["TRUE", "yes", "1"], "true");
    reads(
        "DOUBLE",
        &[("decimalSeparator", ",")],
        &["1.234", "1234,0"],
        "1234.0",
    );
    reads("DOUBLE", &[("locale", "de-DE")], &["1,234"], "1.234");
    reads("INT", &[("decimalSeparator", ".")], &["1,234"], "1234");
}

#[test]
fn other_numbers_are_refused() {
    refuses("DOUBLE", &["1,234", "-12,500"], "decimalSeparator");
    refuses("INT", &["1.000", "1,000"], "decimalSeparator");
    refuses(
        "INT",
        &["2.9", "2147483648", "12 kg", "1,2,3", "-", "()", "."],
        "INT",
    );
    refuses(
        "DOUBLE",
        &["1e999", "1e-999", "n/a", "1.2.3", "$5", "-", ",", "e5"],
        "DOUBLE",
    );
    refuses("DECIMAL(4,2)", &["1.0051"], "round");
    refuses("DECIMAL(4,2)", &["100"], "DECIMAL(4,2)");
}

#[test]
fn a_point_is_not_trusted_beside_decimal_commas() {
    let schema = ("schema", "v DOUBLE");
    assert_eq!(
        column(&["1.234", "1,234.5"]).rows(&[schema]),
        ["1.234", "1234.5"]
    );
    column(&["1.234", "12,5"]).refuses(&[schema, PERMISSIVE], &["line 3", "decimalSeparator"]);
    column(&["12,5", "1.234"]).refuses(&[schema], &["line 3", "decimalSeparator"]);
    assert_eq!(
        column(&["12,5"]).and("b.csv", "v\n1.234\n").rows(&[schema]),
        ["12.5", "1.234"]
    );
}

#[test]
fn a_date_against_the_pattern_is_refused() {
    column(&["01/31/2024"]).refuses(
        &[("schema", "v DATE"), ("dateFormat", "dd/MM/yyyy")],
        &["01/31/2024", "dateFormat"],
    );
}
