//! `from_json` against Spark's answers.

use datafusion::error::Result;
use datafusion::prelude::{SessionConfig, SessionContext};
use pipelines_files::from_json_udf;
use pipelines_spark_sql::{Query, Settings, session_builder};

use crate::support::show;

/// Each line is JSON text, a schema, and what pyspark 4.3 gave, cast to STRING.
const ANSWERS: &str = include_str!("from_json.jsonl");

async fn query(sql: &str) -> Result<Vec<String>> {
    let context =
        SessionContext::from(session_builder(&Settings::default(), SessionConfig::new())?.build());
    context.register_udf(from_json_udf("UTC")?);
    let plan = Query::parse(sql)?.plan(&context.state(), Vec::new())?;
    Ok(show(
        &context.execute_logical_plan(plan).await?.collect().await?,
    ))
}

#[tokio::test]
async fn it_answers_as_spark_does() {
    let mut wrong = Vec::new();
    for line in ANSWERS.lines() {
        let (text, schema, answer): (Option<String>, String, Option<String>) =
            serde_json::from_str(line).unwrap();
        let text = text.map_or("NULL".to_owned(), |text| {
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
        });
        let rows = query(&format!(
            "SELECT CAST(from_json({text}, '{schema}') AS STRING)"
        ))
        .await;
        if rows.as_ref().map_or("ERROR", |rows| &rows[0]) != answer.as_deref().unwrap_or("NULL") {
            wrong.push(format!("{line} gave {rows:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn a_bad_row_leaves_its_neighbours_whole() {
    let sql = r#"SELECT from_json(j, 'a ARRAY<STRING>') FROM VALUES ('{"a":["a long first string"]}'), ('{"a":["a long cut string",'), (NULL), ('{"a":["a long last string"]}') AS t(j)"#;
    assert_eq!(
        query(sql).await.unwrap(),
        [
            "{a: [a long first string]}",
            "{a: NULL}",
            "NULL",
            "{a: [a long last string]}"
        ]
    );
}

#[tokio::test]
async fn it_takes_options() {
    let sql =
        r#"SELECT from_json('{"d":"26/08/2015"}', 'd DATE', map('dateFormat', 'dd/MM/yyyy'))"#;
    assert_eq!(query(sql).await.unwrap(), ["{d: 2015-08-26}"]);
    let error = query(r#"SELECT from_json('{"a":"x"}', 'a INT', map('mode', 'FAILFAST'))"#)
        .await
        .unwrap_err();
    assert!(
        error.to_string().contains(r#"cannot read {"a":"x"}"#),
        "{error}"
    );
}
