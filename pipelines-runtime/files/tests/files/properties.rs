//! Random files, read by these readers and by the `csv` and `serde_json` crates.

use arrow::array::{AsArray, RecordBatch};
use arrow::json::ArrayWriter;
use itertools::Itertools;
use rand::prelude::*;
use serde_json::{Map, Value, json};

use crate::support::{Project, RESCUE};

fn text(random: &mut StdRng) -> String {
    let pieces = [
        "a",
        "b",
        "7",
        " ",
        ",",
        ";",
        "\t",
        "\"",
        "\"\"",
        "\n",
        "\r\n",
        "\r",
        "\\",
        "é",
        "😀",
        "{",
        "}",
        "\u{1}",
        "a long run of plain letters",
    ];
    (0..random.random_range(0..6))
        .map(|_| *pieces.choose(random).unwrap())
        .collect()
}

fn cells(batches: &[RecordBatch]) -> Vec<Vec<String>> {
    let row = |batch: &RecordBatch, row| {
        batch
            .columns()
            .iter()
            .map(|column| column.as_string_view().value(row).to_owned())
            .collect()
    };
    batches
        .iter()
        .flat_map(|batch| (0..batch.num_rows()).map(move |index| row(batch, index)))
        .collect()
}

#[test]
fn csv_agrees_with_the_csv_crate() {
    for seed in 0..100 {
        let random = &mut StdRng::seed_from_u64(seed);
        let separator = *b",;\t".choose(random).unwrap();
        let mut writer = csv::WriterBuilder::new()
            .delimiter(separator)
            .terminator(
                *[csv::Terminator::CRLF, csv::Terminator::Any(b'\n')]
                    .choose(random)
                    .unwrap(),
            )
            .quote_style(
                *[csv::QuoteStyle::Necessary, csv::QuoteStyle::Always]
                    .choose(random)
                    .unwrap(),
            )
            .from_writer(Vec::new());
        let width = random.random_range(2..6);
        writer
            .write_record((0..width).map(|column| format!("c{column}")))
            .unwrap();
        // A few files are large enough to cross blocks and to be cut.
        for row in 0..if seed < 3 { 25_000 } else { 20 } {
            writer
                .write_record((1..width).map(|_| text(random)).chain([row.to_string()]))
                .unwrap();
        }
        let content = writer.into_inner().unwrap();
        let reference = csv::ReaderBuilder::new()
            .delimiter(separator)
            .from_reader(&content[..])
            .into_deserialize();
        let expected: Vec<Vec<String>> = reference.try_collect().unwrap();
        let mut project = Project::with("a.csv", &content);
        project.partitions = 4;
        assert!(
            cells(&project.batches(&[("inferColumnTypes", "false")]).unwrap()) == expected,
            "seed {seed}"
        );
    }
}

/// A value whose type follows from its key, so that one schema holds them all.
fn value(random: &mut StdRng, key: &str, depth: usize) -> Value {
    match key {
        _ if random.random_ratio(1, 8) => Value::Null,
        "n" => json!(random.random::<i64>() >> random.random_range(0..64)),
        "x" => json!(f64::from(random.random::<i32>()) / 8.0 + 0.0625),
        "yes" => json!(random.random::<bool>()),
        "list" => (0..random.random_range(0..4))
            .map(|_| value(random, "n", depth))
            .collect(),
        "objects" if depth < 2 => (0..random.random_range(0..3))
            .map(|_| object(random, depth + 1))
            .collect(),
        "object" if depth < 2 => object(random, depth + 1),
        _ => json!(text(random)),
    }
}

fn object(random: &mut StdRng, depth: usize) -> Value {
    let mut keys = vec![
        "n",
        "x",
        "yes",
        "list",
        "objects",
        "object",
        "s",
        "a \"key\" of more than sixteen bytes",
        "a \"key\" of more letters",
    ];
    if random.random_ratio(1, 4) {
        keys.shuffle(random);
    }
    keys.retain(|key| *key == "s" || random.random_ratio(4, 5));
    keys.into_iter()
        .map(|key| (key, value(random, key, depth)))
        .collect()
}

fn without_nulls(value: Value) -> Value {
    match value {
        Value::Object(members) => members
            .into_iter()
            .filter(|(_, value)| !value.is_null())
            .map(|(key, value)| (key, without_nulls(value)))
            .collect(),
        Value::Array(items) => items.into_iter().map(without_nulls).collect(),
        other => other,
    }
}

#[test]
fn json_agrees_with_serde_json() {
    for seed in 0..45 {
        let random = &mut StdRng::seed_from_u64(seed);
        let records = (0..if seed < 3 { 800 } else { 8 })
            .map(|_| object(random, 0))
            .collect_vec();
        let content = match seed % 3 {
            0 => records.iter().join("\n"),
            1 => records
                .iter()
                .map(|record| format!("{record:#}"))
                .join("\r\n"),
            _ => format!("{:#}", json!(records)),
        };
        let mut project = Project::with("a.json", content);
        project.partitions = 4;
        let mut writer = ArrayWriter::new(Vec::new());
        project
            .batches(&[])
            .unwrap()
            .iter()
            .for_each(|batch| writer.write(batch).unwrap());
        writer.finish().unwrap();
        let read: Value = serde_json::from_slice(&writer.into_inner()).unwrap();
        assert!(read == without_nulls(json!(records)), "seed {seed}");
    }
}

#[test]
fn damaged_json_is_broken_exactly_when_serde_json_says_so() {
    let random = &mut StdRng::seed_from_u64(1);
    let mut lines = Vec::new();
    while lines.len() < 3000 {
        let mut line = object(random, 2).to_string().chars().collect_vec();
        let at = random.random_range(2..line.len() - 1);
        match random.random_range(0..3) {
            0 => line.truncate(at),
            1 => drop(line.remove(at)),
            _ => line[at] = char::from(*b"\"\\,:[]{0-.e tn\t".choose(random).unwrap()),
        }
        let line = String::from_iter(line);
        let outcome =
            serde_json::from_str::<Map<String, Value>>(&line).map_err(|error| error.to_string());
        // An object with text after it is a record and a broken one, and a huge number is JSON.
        if !outcome.as_ref().is_err_and(|error| {
            error.contains("trailing characters") || error.contains("out of range")
        }) {
            lines.push((line, outcome.is_err()));
        }
    }
    let project = Project::with("a.json", lines.iter().map(|(line, _)| line).join("\n"));
    let rows = project.rows(&[("schema", "s STRING, n BIGINT, list ARRAY<BIGINT>"), RESCUE]);
    assert_eq!(rows.len(), lines.len());
    for (row, (line, is_broken)) in rows.iter().zip(lines) {
        assert_eq!(row.contains("_corrupt_record"), is_broken, "{line}");
    }
}

#[test]
fn a_damaged_file_reads_the_same_however_it_is_cut() {
    let schema = (
        "schema",
        "id INT, day DATE, at TIMESTAMP, n DECIMAL(9,2), s STRING",
    );
    for seed in 0..4 {
        let random = &mut StdRng::seed_from_u64(seed);
        let (name, head, record) = match seed % 2 {
            0 => (
                "a.csv",
                "id;day;at;n;s\n",
                "7;31 Jan 2024;1/31/2024 6:30 PM;(1 234.5);\"a;\n\"\"b\"\" and some more words\"\r\n",
            ),
            _ => (
                "a.json",
                "",
                "{\"id\":7,\"day\":\"2024-01-31\",\n\"s\":{\"k\":\n{\"a\":\"\\u00e9\"}\n},\"n\":\"12.5e1\"}\n",
            ),
        };
        let mut content = head.to_owned();
        while content.len() < 800_000 {
            let mut record = record.chars().collect_vec();
            if random.random_ratio(1, 3) {
                let at = random.random_range(0..record.len());
                record[at] = "\"\n\r;:-{}\\ 0é😀".chars().choose(random).unwrap();
            }
            content.extend(record);
        }
        let mut project = Project::with(name, content);
        project.with_metadata = true;
        let whole = project.batches(&[schema, RESCUE]).unwrap();
        project.partitions = 3;
        let cut = project.batches(&[schema, RESCUE]).unwrap();
        let joined = |batches: &[RecordBatch]| {
            arrow::compute::concat_batches(&whole[0].schema(), batches).unwrap()
        };
        assert!(
            cut.len() >= 3 && joined(&cut) == joined(&whole),
            "seed {seed}"
        );
    }
}
