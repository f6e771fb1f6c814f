//! Compares our answers with those that Spark gave, which `tests/answers/record.py` keeps.

use std::panic::AssertUnwindSafe;

use arrow::datatypes::Schema;
use datafusion::common::Result;
use datafusion::execution::SessionState;
use datafusion::prelude::DataFrame;
use futures::FutureExt;
use pipelines_spark_sql::type_name;
use rand::prelude::*;
use serde_json::{Value, json};

use crate::harness::{path, plan, run, session, texts};

fn cases(file: &std::path::Path) -> Vec<Value> {
    let text = std::fs::read_to_string(file).unwrap();
    text.lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
fn the_sample_is_answered_as_spark_does() {
    run(|| async {
        let state = session("UTC");
        let mut faults = Vec::new();
        for case in cases(&path("tests/answers/sample.jsonl")) {
            let sql = case["sql"].as_str().unwrap();
            let ours =
                async { texts(DataFrame::new(state.clone(), plan(&state, sql)?)).await }.await;
            let answer = ours.as_ref().map_or(json!("error"), |rows| {
                rows.iter().map(|row| json!(row[0])).collect()
            });
            if answer != case["answer"] {
                faults.push(format!(
                    "{sql}\n  Spark: {}\n  ours:  {ours:?}",
                    case["answer"]
                ));
            }
        }
        assert!(faults.is_empty(), "{}", faults.join("\n"));
    });
}

/// What a query gives, in the form in which Spark's answers are kept.
async fn answer(state: &SessionState, sql: &str) -> Result<Value> {
    let frame = DataFrame::new(state.clone(), plan(state, sql)?);
    let promised = frame.schema().as_arrow().clone();
    let executed = frame.clone().create_physical_plan().await?.schema();
    let types = |schema: &Schema| {
        schema
            .fields()
            .iter()
            .map(|field| field.data_type().clone())
            .collect::<Vec<_>>()
    };
    assert_eq!(
        types(&promised),
        types(&executed),
        "the types changed in {sql}"
    );
    let names: Vec<_> = promised.fields().iter().map(|field| field.name()).collect();
    let types: Vec<_> = types(&promised)
        .iter()
        .map(|data_type| type_name(data_type).replace(' ', "").to_lowercase())
        .collect();
    Ok(json!({ "names": names, "types": types, "rows": texts(frame).await? }))
}

fn agree(sql: &str, spark: &Value, ours: &Value) -> bool {
    let is_ordered = sql
        .rsplit_once("ORDER BY")
        .is_some_and(|(_, keys)| keys.matches('(').count() == keys.matches(')').count());
    let rows = |answer: &Value| {
        let mut rows: Vec<_> = answer["rows"]
            .as_array()
            .into_iter()
            .flatten()
            .map(Value::to_string)
            .collect();
        if !is_ordered {
            rows.sort();
        }
        rows
    };
    // An expression without an alias need not be called just what Spark calls it.
    let same_name =
        |(index, name): (usize, &Value)| name.is_null() || *name == ours["names"][index];
    spark["types"] == ours["types"]
        && rows(spark) == rows(ours)
        && spark["names"]
            .as_array()
            .into_iter()
            .flatten()
            .enumerate()
            .all(same_name)
}

/// A case marked `refused` is one that Spark answers and we do not.
async fn fault(case: Value) -> Option<String> {
    let sql = case["sql"].as_str().unwrap();
    let state = session(case["zone"].as_str().unwrap_or("UTC"));
    let must_fail = case["error"].is_string() || case["refused"] == true;
    let (kind, ours) = match AssertUnwindSafe(answer(&state, sql)).catch_unwind().await {
        Err(_) => ("PANICS", String::new()),
        Ok(Ok(ours)) if must_fail => ("IS ANSWERED", ours.to_string()),
        Ok(Ok(ours)) if !agree(sql, &case, &ours) => ("DIFFERS", ours.to_string()),
        Ok(Err(error)) if !must_fail => ("IS REFUSED", error.to_string()),
        _ => return None,
    };
    Some(format!(
        "{}\n",
        json!({ "fault": kind, "ours": ours, "spark": case })
    ))
}

async fn check(topic: &str) {
    let mut faults = String::new();
    for case in cases(&path(&format!("tests/answers/{topic}.jsonl"))) {
        faults.extend(fault(case).await);
    }
    assert!(faults.is_empty(), "\n{faults}");
}

macro_rules! topics {
    ($($topic:ident)*) => {$(
        #[test]
        fn $topic() {
            run(|| check(stringify!($topic)));
        }
    )*};
}

topics! { numbers casts strings dates nested aggregates queries mixed }

/// Swaps words between the recorded queries, which mostly gives nonsense that must be refused.
#[test]
fn mangled_queries_never_panic() {
    run(|| async {
        let (state, mut rng) = (session("UTC"), StdRng::seed_from_u64(4));
        let topics = [
            "numbers",
            "casts",
            "strings",
            "dates",
            "nested",
            "aggregates",
            "queries",
            "mixed",
        ];
        let cases: Vec<_> = topics
            .iter()
            .flat_map(|topic| cases(&path(&format!("tests/answers/{topic}.jsonl"))))
            .collect();
        let queries: Vec<Vec<_>> = cases
            .iter()
            .map(|case| {
                case["sql"]
                    .as_str()
                    .unwrap()
                    .split_inclusive([' ', '(', ')', ','])
                    .collect()
            })
            .collect();
        let mut panics = Vec::new();
        for _ in 0..500 {
            let (mut words, other) = (
                queries.choose(&mut rng).unwrap().clone(),
                queries.choose(&mut rng).unwrap(),
            );
            let place = rng.random_range(0..words.len());
            let fits = |word: &&&str| word.chars().last() == words[place].chars().last();
            words[place] = other.iter().filter(fits).choose(&mut rng).unwrap_or(&"");
            let sql = words.concat();
            if AssertUnwindSafe(answer(&state, &sql))
                .catch_unwind()
                .await
                .is_err()
            {
                panics.push(sql);
            }
        }
        assert!(panics.is_empty(), "{panics:#?}");
    });
}
