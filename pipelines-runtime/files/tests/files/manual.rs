//! The example in `docs/files.md`.

use datafusion::prelude::{SessionConfig, SessionContext};
use pipelines_files::{FileSource, metadata_field};
use pipelines_spark_sql::{Query, Settings, Target, session_builder};

use crate::support::{Project, show};

#[tokio::test]
async fn the_example_runs() {
    let manual = include_str!("../../../../docs/files.md");
    let query = Query::parse(
        manual
            .split("```")
            .nth(1)
            .unwrap()
            .trim_start_matches("sql"),
    )
    .unwrap();
    let relation = &query.relations()[0];
    let Target::Function { arguments, .. } = &relation.target else {
        panic!("it reads no files")
    };

    let project = Project::with("landing/orders/a.csv", "id,placed\n1,31/01/2024\n");
    let source = FileSource::new(
        &project.folder.path().join("in"),
        &arguments[0],
        &relation.options,
        "UTC",
    )
    .unwrap();
    let listing = source.list().unwrap();
    let mut schema =
        arrow::datatypes::SchemaBuilder::from(source.declared_schema().unwrap().as_ref());
    schema.push(metadata_field());

    let context = SessionContext::from(
        session_builder(&Settings::default(), SessionConfig::new())
            .unwrap()
            .build(),
    );
    let files = context
        .read_table(source.provider(&listing.root, listing.files, schema.finish().into()))
        .unwrap();
    let plan = query
        .plan(&context.state(), vec![files.into_unoptimized_plan()])
        .unwrap();
    let batches = context
        .execute_logical_plan(plan)
        .await
        .unwrap()
        .collect()
        .await
        .unwrap();
    assert_eq!(show(&batches), ["1|2024-01-31|a.csv"]);
}
