//! Parquet from other writers.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Float64Type, Int32Type};
use parquet::arrow::ArrowWriter;
use parquet::data_type::{Int96, Int96Type};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::support::{PERMISSIVE, Project, RESCUE, gzip};

fn file(columns: &[(&str, &dyn Array)]) -> Vec<u8> {
    let batch = RecordBatch::try_from_iter(
        columns
            .iter()
            .map(|(name, array)| (name, make_array(array.to_data()))),
    )
    .unwrap();
    let properties = WriterProperties::builder()
        .set_max_row_group_row_count(Some(5000))
        .build();
    let mut writer = ArrowWriter::try_new(Vec::new(), batch.schema(), Some(properties)).unwrap();
    writer.write(&batch).unwrap();
    writer.into_inner().unwrap()
}

fn parquet(columns: &[(&str, &dyn Array)]) -> Project {
    Project::with("a.parquet", file(columns))
}

#[test]
fn foreign_types_become_sparks() {
    let project = parquet(&[
        (
            "zoned",
            &TimestampNanosecondArray::from(vec![1_000]).with_timezone("Asia/Tokyo"),
        ),
        ("local", &TimestampMillisecondArray::from(vec![-1])),
        ("big", &UInt64Array::from(vec![u64::MAX])),
        ("small", &UInt8Array::from(vec![255])),
        ("word", &DictionaryArray::<Int32Type>::from_iter(["a"])),
        ("time", &Time64MicrosecondArray::from(vec![1_000_000])),
        ("none", &NullArray::new(1)),
    ]);
    assert_eq!(
        project.columns(&[]),
        "zoned TIMESTAMP, local TIMESTAMP_NTZ, big DECIMAL(20,0), small SMALLINT, word STRING, time STRING, none STRING"
    );
    assert_eq!(
        project.rows(&[]),
        [
            "1970-01-01T00:00:00.000001Z|1969-12-31T23:59:59.999|18446744073709551615|255|a|00:00:01|NULL"
        ]
    );
    assert_eq!(
        project.rows(&[("schema", "local TIMESTAMP"), ("timeZone", "+01:00")]),
        ["1969-12-31T22:59:59.999Z"]
    );
}

#[test]
fn int96_is_an_instant_in_any_century() {
    let schema = Arc::new(parse_message_type("message m { required int96 at; }").unwrap());
    let mut writer = SerializedFileWriter::new(Vec::new(), schema, Arc::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    let last_julian_day = Int96::from(vec![0, 0, 5_373_484]);
    column
        .typed::<Int96Type>()
        .write_batch(&[last_julian_day], None, None)
        .unwrap();
    column.close().unwrap();
    group.close().unwrap();
    assert_eq!(
        Project::with("a.parquet", writer.into_inner().unwrap()).rows(&[]),
        ["9999-12-31T00:00:00Z"]
    );
}

#[test]
fn nanoseconds_are_dropped_only_on_request() {
    let project = parquet(&[(
        "at",
        &TimestampNanosecondArray::from(vec![0, 1_999]).with_timezone("UTC"),
    )]);
    project.refuses(
        &[],
        &["in/a.parquet, row 2: column `at`", "001999", "schemaHints"],
    );
    assert_eq!(
        project.rows(&[("schemaHints", "at TIMESTAMP")])[1],
        "1970-01-01T00:00:00.000001Z"
    );
    assert_eq!(
        project.rows(&[("schemaHints", "at STRING")])[1],
        "1970-01-01T00:00:00.000001999Z"
    );
}

#[test]
fn files_that_differ_are_merged_by_name() {
    let first = file(&[
        ("id", &Int32Array::from(vec![1])),
        ("n", &Int64Array::from(vec![7])),
        ("s", &Int32Array::from(vec![5])),
    ]);
    let second = file(&[
        ("S", &StringArray::from(vec!["x"])),
        ("n", &Float64Array::from(vec![0.5])),
        ("ID", &Int64Array::from(vec![1 << 40])),
    ]);
    let project = Project::with("k=1/a.parquet", first).and("k=2/b.parquet.gz", gzip(second));
    assert_eq!(
        project.columns(&[]),
        "id BIGINT, n DOUBLE, s STRING, k BIGINT"
    );
    assert_eq!(project.rows(&[]), ["1|7.0|5|1", "1099511627776|0.5|x|2"]);
    assert_eq!(project.batches(&[]).unwrap().len(), 1);
    let narrow = ("schema", "id INT, n INT, absent DATE");
    project.refuses(&[narrow], &["b.parquet.gz, row 1", "0.5"]);
    assert_eq!(
        project.rows(&[narrow, RESCUE])[1],
        r#"NULL|NULL|NULL|{"S":"x","n":0.5,"ID":1099511627776}"#
    );
    assert_eq!(
        project.rows(&[narrow, ("mode", "DROPMALFORMED")]),
        ["1|7|NULL"]
    );
    project.refuses(
        &[("schema", "other INT")],
        &["none of the declared columns"],
    );
}

#[test]
fn nested_values_are_checked_too() {
    let lists = ListArray::from_iter_primitive::<Float64Type, _, _>([
        Some(vec![Some(1.0)]),
        None,
        Some(vec![None, Some(2.5)]),
    ]);
    let field = Field::new("Ages", lists.data_type().clone(), true);
    let mut maps = MapBuilder::new(None, StringBuilder::new(), UInt8Builder::new());
    for value in 0..3 {
        maps.keys().append_value("k");
        maps.values().append_value(value);
        maps.append(true).unwrap();
    }
    let project = parquet(&[
        (
            "who",
            &StructArray::new(vec![field].into(), vec![Arc::new(lists)], None),
        ),
        ("m", &maps.finish()),
    ]);
    assert_eq!(
        project.columns(&[]),
        "who STRUCT<Ages: ARRAY<DOUBLE>>, m MAP<STRING, SMALLINT>"
    );
    assert_eq!(project.rows(&[])[2], "{Ages: [NULL, 2.5]}|{k: 2}");
    let schema = (
        "schema",
        "who STRUCT<name: STRING, ages: ARRAY<INT>>, m STRING",
    );
    project.refuses(&[schema], &["row 3: column `who.Ages[1]` holds 2.5"]);
    assert_eq!(
        project.rows(&[schema, PERMISSIVE])[0],
        r#"{name: NULL, ages: [1]}|{"k":0}"#
    );
}

#[test]
fn row_groups_are_shared_out() {
    let mut project = parquet(&[("id", &Int64Array::from_iter_values(0..100_000))]);
    (project.partitions, project.with_metadata) = (3, true);
    assert_eq!(
        project
            .plan(&[], None)
            .unwrap()
            .properties()
            .partitioning
            .partition_count(),
        3
    );
    let mut next = 0;
    for batch in project.batches(&[]).unwrap() {
        let expected = Int64Array::from_iter_values(next..next + batch.num_rows() as i64);
        assert_eq!(batch["id"].as_ref(), &expected as &dyn Array);
        assert_eq!(
            batch["_metadata"].as_struct()["row_index"].as_ref(),
            &expected as &dyn Array
        );
        next += batch.num_rows() as i64;
    }
    assert_eq!(next, 100_000);
}

#[test]
fn a_cut_file_is_refused() {
    let whole = file(&[("id", &Int64Array::from(vec![1]))]);
    Project::with("a.parquet", &whole[..whole.len() - 3])
        .refuses(&[], &["in/a.parquet", "not a readable Parquet file"]);
    Project::with("a.csv", whole).refuses(&[], &["this is a Parquet file"]);
}

#[test]
fn odd_values_are_not_lost() {
    let months = IntervalYearMonthArray::from(vec![14]);
    let project = parquet(&[
        ("span", &months),
        ("x", &Float64Array::from(vec![f64::NAN])),
    ]);
    project.refuses(&[], &["`span`", "INTERVAL"]);
    project.refuses(&[("schema", "x INT")], &["holds \"NaN\""]);
}
