//! Partitions, batches and `_metadata`.

use std::sync::Arc;

use arrow::array::{Array, AsArray, RecordBatch};
use arrow::datatypes::Int64Type;
use datafusion::error::DataFusionError;
use datafusion::physical_plan::ExecutionPlan;
use itertools::Itertools;
use pipelines_files::{FileError, FileScanExec, MISFITS_METRIC};

use crate::support::{PERMISSIVE, Project, RESCUE, gzip, run, show};

const ROWS: i64 = 12_000;

fn numbers(batches: &[RecordBatch], column: impl Fn(&RecordBatch) -> &dyn Array) -> Vec<i64> {
    batches
        .iter()
        .flat_map(|batch| column(batch).as_primitive::<Int64Type>().values().to_vec())
        .collect()
}

fn row_indexes(batches: &[RecordBatch]) -> Vec<i64> {
    numbers(batches, |batch| {
        batch["_metadata"].as_struct()["row_index"].as_ref()
    })
}

fn records(record: impl Fn(i64) -> String) -> String {
    (0..ROWS).map(record).collect()
}

#[test]
fn a_large_file_is_cut_between_records() {
    let pad = "é".repeat(30);
    let files = [
        (
            "plain.csv",
            format!(
                "\u{feff}Title\nid;s\n{}",
                records(|id| format!("{id};{pad}\r\n;\r\n"))
            ),
        ),
        // Most line breaks are in quotes, and what follows them looks like a record.
        (
            "quoted.csv",
            format!(
                "id,s\n{}",
                records(|id| format!("{id},\"{}\"\n", "\n1,\"\"x\"\"".repeat(9)))
            ),
        ),
        (
            "lines.json",
            records(|id| format!("{{\"id\":{id},\"s\":\"{pad}}}\\n{{\"}}\n")),
        ),
        (
            "pretty.json",
            records(|id| format!("{{\n \"id\": {id},\n \"s\": [\n{{}},\n{{\"{pad}\":1}}]\n}}\n")),
        ),
        (
            "array.json",
            format!(
                "[{}]",
                records(|id| format!("{{\"id\":{id},\"s\":[{{}},{{}},{{\"{pad}\":1}},{{}}]}},"))
            ),
        ),
    ];
    for (name, content) in files {
        let mut project = Project::with(name, content);
        for (partitions, with_metadata) in [(2, true), (3, true), (3, false)] {
            (project.partitions, project.with_metadata) = (partitions, with_metadata);
            let plan = project
                .plan(&[("schemaHints", "id BIGINT, s STRING")], None)
                .unwrap();
            assert_eq!(
                plan.properties().partitioning.partition_count(),
                partitions,
                "{name}"
            );
            let batches = run(&plan).unwrap();
            assert!(
                numbers(&batches, |batch| &batch["id"])
                    .into_iter()
                    .eq(0..ROWS),
                "{name}"
            );
            assert!(
                !with_metadata || row_indexes(&batches).into_iter().eq(0..ROWS),
                "{name}"
            );
        }
    }
}

#[test]
fn an_error_in_a_later_part_names_its_line() {
    let mut project = Project::with(
        "a.csv",
        format!(
            "id,s\n{}x,y\n",
            records(|id| format!("{id},\"a\n{}\"\n", "b".repeat(60)))
        ),
    );
    project.partitions = 3;
    project.refuses(
        &[("schema", "id INT")],
        &[&format!("line {}:", 2 * ROWS + 2)],
    );
}

#[test]
fn a_part_without_the_declared_keys_is_no_error() {
    let mut project = Project::with(
        "a.json",
        records(|_| format!("{{\"s\":\"{}\"}}\n", "x".repeat(60))) + "{\"id\":1}",
    );
    project.partitions = 3;
    assert_eq!(project.rows(&[("schema", "id INT")]).len() as i64, ROWS + 1);
}

#[test]
fn batches_span_small_files() {
    let mut project = (0..30).fold(Project::empty(), |project, file| {
        project.and(&format!("{file:02}.csv.gz"), gzip("id\n1\nx\n3\n"))
    });
    project.with_metadata = true;
    let batches = project
        .batches(&[("schema", "id INT"), ("mode", "DROPMALFORMED")])
        .unwrap();
    assert_eq!(batches.len(), 1);
    assert_eq!(row_indexes(&batches), [0, 2].repeat(30));
    let (last, size) = (show(&batches).pop().unwrap(), gzip("id\n1\nx\n3\n").len());
    let root = project.folder.path().display();
    assert!(
        last.starts_with(&format!(
            "3|{{file_path: file://{root}/in/29.csv.gz, file_name: 29.csv.gz, file_size: {size},"
        )),
        "{last}"
    );
}

#[test]
fn a_projection_changes_no_row() {
    let project = Project::with("a.json", "{\"a\":1,\"b\":\"x\"}\n{\"a\":2,\"b\":3}\n");
    let rows = |option, projection: &[usize]| {
        show(
            &run(&project
                .plan(
                    &[("schema", "a INT, b INT"), option],
                    Some(projection.to_vec()),
                )
                .unwrap())
            .unwrap(),
        )
    };
    assert_eq!(rows(RESCUE, &[2, 0]), ["{\"b\":\"x\"}|1", "NULL|2"]);
    assert_eq!(rows(("mode", "DROPMALFORMED"), &[0]), ["2"]);
    assert_eq!(rows(PERMISSIVE, &[]), ["", ""]);
}

#[test]
fn what_permissive_loses_is_counted() {
    let project = Project::with(
        "a.json",
        "{\"a\":\"x\",\"b\":\"y\",\"other\":1}\nbroken\n{\"a\":1}\n",
    );
    for (option, count) in [(PERMISSIVE, 3), (RESCUE, 0)] {
        let plan = project
            .plan(&[("schema", "a INT, b INT"), option], None)
            .unwrap();
        run(&plan).unwrap();
        assert_eq!(
            plan.metrics()
                .unwrap()
                .sum_by_name(MISFITS_METRIC)
                .unwrap()
                .as_usize(),
            count
        );
    }
}

#[test]
fn a_file_that_changes_after_listing_fails_the_scan() {
    let project = Project::with("a.csv", "id\n1\n");
    let plan = project.plan(&[], None).unwrap();
    let _project = project.and("a.csv", "id\nx\n2\n");
    let DataFusionError::External(error) = run(&plan).unwrap_err() else {
        panic!("not a file's error")
    };
    assert!(error.downcast_ref::<FileError>().unwrap().is_passing());
    assert!(error.to_string().starts_with("in/a.csv changed"), "{error}");
}

#[test]
fn a_plan_travels_as_plain_data() {
    let mut project = Project::with("a.txt", records(|id| format!("{id:060}\n")));
    (project.partitions, project.with_metadata) = (2, true);
    let plan = project.plan(&[], None).unwrap();
    let scan = plan.downcast_ref::<FileScanExec>().unwrap();
    let shipped = serde_json::from_str(&serde_json::to_string(scan.plan()).unwrap()).unwrap();
    let rebuilt: Arc<dyn ExecutionPlan> =
        Arc::new(FileScanExec::try_new(shipped, scan.table_schema().clone()).unwrap());
    assert_eq!(run(&rebuilt).unwrap(), run(&plan).unwrap());
    assert_eq!(
        row_indexes(&run(&rebuilt).unwrap()),
        (0..ROWS).collect_vec()
    );
}

#[test]
fn a_batch_holds_little_more_than_its_values() {
    let project = Project::with(
        "a.json",
        records(|id| format!("{{\"s\":\"{id:020}\",\"other\":\"{id:0200}\"}}\n")),
    );
    for batch in project.batches(&[("schema", "s STRING")]).unwrap() {
        assert!(batch.get_array_memory_size() < batch.num_rows() * (16 + 20) * 4 / 3);
    }
}
