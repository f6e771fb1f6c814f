//! The DataFrame API in a Spark session.

use arrow::array::{AsArray, RecordBatch};
use arrow::datatypes::DataType;
use datafusion::functions_aggregate::expr_fn as stock;
use datafusion::prelude::{DataFrame, Expr, col, lit};
use pipelines_spark_sql::functions::*;

use crate::harness::{plan, run, session, table, texts};

fn frame(sql: &str) -> DataFrame {
    let state = session("Asia/Tokyo");
    DataFrame::new(state.clone(), plan(&state, sql).unwrap())
}

async fn failure(frame: datafusion::common::Result<DataFrame>) -> String {
    match frame {
        Ok(frame) => texts(frame).await.unwrap_err().to_string(),
        Err(error) => error.to_string(),
    }
}

#[test]
fn overflow_fails_and_integers_are_not_divided() {
    run(|| async {
        let big = || {
            frame(
                "SELECT * FROM VALUES (2147483647, 9223372036854775807), (-2147483648, 1) t(i, n)",
            )
        };
        for overflowing in [
            col("i") + lit(1),
            col("i") - lit(1),
            col("n") * lit(2),
            -col("i"),
        ] {
            assert!(
                failure(big().select([overflowing]))
                    .await
                    .contains("overflows")
            );
        }
        for total in [sum(col("n")), stock::sum(col("n"))] {
            assert!(
                failure(big().aggregate(vec![], vec![total.clone()]))
                    .await
                    .contains("overflows")
            );
            assert!(
                failure(big().select([over(total, [], [])]))
                    .await
                    .contains("overflows")
            );
        }
        assert!(
            failure(big().select([col("i") / lit(2)]))
                .await
                .contains("hint: use divide")
        );
        assert!(
            failure(big().select([cast(col("n"), DataType::Int32)]))
                .await
                .contains("cannot be cast to INT")
        );
        assert!(
            failure(big().select([sql_function("uper", [col("n")])]))
                .await
                .contains("did you mean `upper`?")
        );
    });
}

#[test]
fn decimals_are_rounded_and_not_cut_off() {
    run(|| async {
        let amounts =
            || frame("SELECT * FROM VALUES (2.00, 3.0), (0.00, 3.0), (0.00, 3.0) t(a, b)");
        assert_eq!(
            table(
                amounts()
                    .aggregate(
                        vec![],
                        vec![stock::avg(col("a")), avg(col("a")).alias("ours")]
                    )
                    .unwrap()
            )
            .await,
            "0.666667|0.666667"
        );
        let quotients = amounts()
            .limit(0, Some(1))
            .unwrap()
            .select([col("a") / col("b"), divide(lit(20), lit(24))]);
        assert_eq!(
            table(quotients.unwrap()).await,
            "0.666667|0.8333333333333334"
        );
    });
}

#[test]
fn functions_give_what_sql_gives() {
    run(|| async {
        let by_id = || [col("id").sort(true, true)];
        let pairs: Vec<(Expr, &str)> = vec![
            (round(divide(col("pay"), lit(3)), 1), "round(pay / 3, 1)"),
            (
                concat_ws("-", [upper(col("name")), col("boss")]),
                "concat_ws('-', upper(name), boss)",
            ),
            (
                date_format(try_to_timestamp(lit("1.2.2020 +00"), "d.M.yyyy X"), "HH"),
                "'09'",
            ),
            (
                to_json(r#struct([col("id"), col("pay").alias("p")])),
                "to_json(struct(id, pay p))",
            ),
            (field(named_struct([("A", col("id"))]), "a"), "id"),
            (coalesce([col("dept"), lit(0.5)]), "coalesce(dept, 0.5D)"),
            (year(current_date()), "year(current_date)"),
            (
                try_cast(col("name"), DataType::Int32),
                "try_cast(name AS INT)",
            ),
            (
                over(row_number(), [col("dept")], by_id()),
                "row_number() OVER (PARTITION BY dept ORDER BY id)",
            ),
            (
                over(lag(col("name"), 2), [], by_id()),
                "lag(name, 2) OVER (ORDER BY id)",
            ),
            (
                over(avg(col("pay")), [], by_id()),
                "avg(pay) OVER (ORDER BY id)",
            ),
        ];
        for (expr, sql) in pairs {
            let ours = frame("SELECT * FROM emp")
                .with_column("v", expr)
                .unwrap()
                .sort(by_id().into())
                .unwrap();
            let expected = table(frame(&format!("SELECT {sql} FROM emp ORDER BY id"))).await;
            assert_eq!(
                table(ours.select_columns(&["v"]).unwrap()).await,
                expected,
                "{sql}"
            );
        }
        let totals = vec![
            count_all(),
            count_distinct(col("pay")),
            avg(col("pay")),
            median(col("id")),
            max(col("score")),
            percentile(col("id"), 0.25),
        ];
        let grouped = frame("SELECT * FROM emp")
            .aggregate(vec![year(col("hired")).alias("y")], totals)
            .unwrap();
        let sql = "SELECT year(hired), count(*), count(DISTINCT pay), avg(pay), median(id), max(score), percentile(id, 0.25) FROM emp GROUP BY 1 ORDER BY 1";
        assert_eq!(
            table(grouped.sort(vec![col("y").sort(true, true)]).unwrap()).await,
            table(frame(sql)).await
        );
    });
}

#[test]
fn duplicates_can_be_dropped() {
    run(|| async {
        let events = || {
            frame(
                "SELECT * FROM VALUES (1, 1, 'old'), (1, 2, 'new'), (1, NULL, 'none'), (NULL, 1, 'x'), (NULL, 1, 'x') t(Id, v, s)",
            )
        };
        let newest = events()
            .keep_newest(&["id"], &["V"])
            .unwrap()
            .sort_by(vec![col("s")])
            .unwrap();
        assert_eq!(table(newest).await, "1|2|new\nNULL|1|x");
        assert_eq!(
            events()
                .drop_duplicates(&[])
                .unwrap()
                .count()
                .await
                .unwrap(),
            4
        );
        assert_eq!(
            events()
                .drop_duplicates(&["ID"])
                .unwrap()
                .count()
                .await
                .unwrap(),
            2
        );
        let halved = events()
            .filter_sql("s RLIKE '^o'")
            .unwrap()
            .with_column_sql("V", "v / 2")
            .unwrap();
        assert_eq!(table(halved).await, "1|0.5|old");
    });
}

#[test]
fn a_cast_works_outside_a_plan() {
    let input = RecordBatch::try_from_iter([(
        "s",
        std::sync::Arc::new(arrow::array::StringArray::from(vec![" 7 "])) as _,
    )])
    .unwrap();
    let schema = input.schema().try_into().unwrap();
    let physical = session("UTC")
        .create_physical_expr(
            pipelines_spark_sql::cast(col("s"), &DataType::Int32),
            &schema,
        )
        .unwrap();
    let result = physical.evaluate(&input).unwrap().into_array(1).unwrap();
    assert_eq!(
        result
            .as_primitive::<arrow::datatypes::Int32Type>()
            .value(0),
        7
    );
}
