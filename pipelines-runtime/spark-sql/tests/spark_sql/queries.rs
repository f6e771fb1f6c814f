//! What a query says it reads, the plans that it gives, and its errors.

use std::sync::Arc;

use arrow::array::{
    ArrayRef, Int64Array, RecordBatch, StringArray, StructArray, TimestampNanosecondArray,
    UInt8Array,
};
use arrow::datatypes::{DataType, Field};
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{DataFusionError, Result};
use datafusion::logical_expr::{ColumnarValue, Expr, LogicalPlan, Volatility, create_udf};
use datafusion::prelude::{DataFrame, SessionContext};
use pipelines_spark_sql::{
    AsOf, Query, Target, function_names, is_builtin, parse_schema, plan_expression, type_name,
};

use crate::harness::{path, plan, run, session, table, texts};

/// Types that SQL does not work in, and names in mixed case.
fn foreign_input(context: &SessionContext) -> LogicalPlan {
    let names: ArrayRef = Arc::new(StringArray::from(vec!["a.json", "b.json"]));
    let metadata = StructArray::from(vec![(
        Arc::new(Field::new("file_name", DataType::Utf8, false)),
        names,
    )]);
    let columns: [(&str, ArrayRef); 5] = [
        ("OrderId", Arc::new(Int64Array::from(vec![1, 2]))),
        ("Status", Arc::new(StringArray::from(vec![" New", "paid"]))),
        ("n", Arc::new(UInt8Array::from(vec![200, 7]))),
        (
            "at",
            Arc::new(TimestampNanosecondArray::from(vec![0, 1000]).with_timezone("+01:00")),
        ),
        ("_metadata", Arc::new(metadata)),
    ];
    context
        .read_batch(RecordBatch::try_from_iter(columns).unwrap())
        .unwrap()
        .into_unoptimized_plan()
}

fn over_foreign_input(context: &SessionContext, sql: &str) -> Result<DataFrame> {
    let (query, state) = (Query::parse(sql)?, context.state());
    let plan = query.plan(
        &state,
        query
            .relations()
            .iter()
            .map(|_| foreign_input(context))
            .collect(),
    )?;
    Ok(DataFrame::new(state, plan))
}

#[test]
fn a_query_lists_what_it_reads() {
    let query = Query::parse(
        "WITH a AS (SELECT * FROM a), r AS (SELECT * FROM range(3))
         SELECT (SELECT max(x) FROM Sales.Orders VERSION AS OF 5432109876543210987), stream s
         FROM a, r, STREAM(b) WITH (skipChangeCommits = true) x, explode(array(1))
         JOIN STREAM read_files('in' || '/x', format => 'json', header => false, `a.b` => -1) f
         JOIN STREAM(READ_KAFKA(subscribe => 't')), STREAM c.d AS e, json.`/tmp/x`, stream,
           t TIMESTAMP AS OF current_timestamp() - INTERVAL 1 DAY",
    )
    .unwrap();
    let describe = |relation: &pipelines_spark_sql::Relation| {
        let target = match &relation.target {
            Target::Table(parts) => parts.join("/"),
            Target::Function { name, arguments } => format!("{name}{arguments:?}"),
        };
        let options = relation
            .options
            .iter()
            .map(|(name, value)| format!(" {name}={value}"));
        format!(
            "{}{target}{}",
            if relation.streaming { "~" } else { "" },
            options.collect::<String>()
        )
    };
    let found: Vec<_> = query.relations().iter().map(describe).collect();
    let expected = [
        "a",
        "Sales/Orders",
        "~b skipChangeCommits=true",
        r#"~read_files["in/x"] format=json header=false a.b=-1"#,
        "~read_kafka[] subscribe=t",
        "~c/d",
        "json//tmp/x",
        "stream",
        "t",
    ];
    assert_eq!(found, expected);
    assert_eq!(
        query.relations()[1].as_of,
        Some(AsOf::Version(5432109876543210987))
    );
    let Some(AsOf::Timestamp(time)) = &query.relations()[8].as_of else {
        panic!("no time")
    };
    plan_expression(
        &session("UTC"),
        time,
        &datafusion::common::DFSchema::empty(),
    )
    .unwrap();
}

#[test]
fn inputs_of_any_arrow_type_come_out_in_sparks() {
    run(|| async {
        let context = SessionContext::new_with_state(session("UTC"));
        let sql = "SELECT *, _metadata.file_name, n + n AS twice, lower(trim(STATUS)) s FROM STREAM read_files('x') ORDER BY orderid";
        let frame = over_foreign_input(&context, sql).unwrap();
        let columns: Vec<_> = (frame.schema().fields().iter())
            .map(|field| format!("{} {}", field.name(), field.data_type()))
            .collect();
        let expected = [
            "OrderId Int64",
            "Status Utf8View",
            "n Int16",
            "at Timestamp(µs, \"UTC\")",
            "file_name Utf8View",
            "twice Int16",
            "s Utf8View",
        ];
        assert_eq!(columns, expected);
        assert_eq!(
            table(frame).await,
            "1| New|200|1970-01-01 00:00:00|a.json|400|new\n2|paid|7|1970-01-01 00:00:00.000001|b.json|14|paid"
        );
        let stored =
            over_foreign_input(&context, "SELECT * FROM stored WHERE _metadata IS NOT NULL")
                .unwrap();
        assert_eq!(stored.schema().fields().len(), 5);
    });
}

#[test]
fn comparisons_with_constants_stay_plain_for_pruning() {
    let state = session("Asia/Tokyo");
    let schema = parse_schema(
        "i INT, n BIGINT, d DECIMAL(10,2), x DOUBLE, s STRING, day DATE, at TIMESTAMP",
    )
    .unwrap();
    let source = Arc::new(datafusion::logical_expr::LogicalTableSource::new(Arc::new(
        schema,
    )));
    let scan = datafusion::logical_expr::LogicalPlanBuilder::scan("t", source, None)
        .unwrap()
        .build()
        .unwrap();
    let conditions = [
        "i = '5'",
        "n > 3",
        "i < 3000000L",
        "d >= 5",
        "d < 2.5",
        "x > 0",
        "x <= 1.5",
        "s = 'a'",
        "s LIKE 'a%'",
        "i IN (1, 2, 3, 4)",
        "day >= '2024-01-01'",
        "day > current_date() - 7",
        "at < DATE '2024-01-01'",
        "at >= '2024-01-01 10:00' AND CAST(s AS INT) > 0",
    ];
    for condition in conditions {
        let query = Query::parse(&format!("SELECT * FROM t WHERE {condition}")).unwrap();
        let optimized = state
            .optimize(&query.plan(&state, vec![scan.clone()]).unwrap())
            .unwrap()
            .display_indent()
            .to_string();
        let filter = optimized.split_once("_filters=[").unwrap().1;
        let first = filter.split("), spark").next().unwrap();
        assert!(
            first.starts_with("t.") && !first.contains("spark.") && !first.contains("CAST"),
            "{condition} became {filter}"
        );
    }
}

#[test]
fn a_condition_guards_the_ones_that_could_fail() {
    run(|| async {
        let state = session("UTC");
        let guard = "s RLIKE '^0+7$'";
        for sql in [
            format!(
                "SELECT s FROM numerals WHERE {guard} AND CAST(s AS INT) > 1 AND CAST(s AS INT) < 9"
            ),
            format!(
                "SELECT s FROM (SELECT s, CAST(s AS INT) n FROM numerals WHERE {guard}) WHERE n > 1"
            ),
            format!("SELECT s FROM numerals WHERE NOT (NOT {guard} OR CAST(s AS INT) < 1)"),
            format!(
                "SELECT s FROM numerals JOIN range(9) ON {guard} AND CAST(s AS INT) > id + 7 - 1"
            ),
        ] {
            assert_eq!(
                table(DataFrame::new(state.clone(), plan(&state, &sql).unwrap())).await,
                "007",
                "{sql}"
            );
        }
    });
}

#[test]
fn the_clock_and_foreign_code_stay_visible() {
    run(|| async {
        let context = SessionContext::new_with_state(session("UTC"));
        let identity = Arc::new(|args: &[ColumnarValue]| Ok(args[0].clone()));
        context.register_udf(create_udf(
            "same",
            vec![DataType::Utf8],
            DataType::Utf8,
            Volatility::Immutable,
            identity,
        ));
        let traits = |sql: &str| {
            let (mut steady, mut builtin) = (true, true);
            let mut see = |expr: &Expr| {
                if let Expr::ScalarFunction(call) = expr {
                    steady &= call.func.signature().volatility == Volatility::Immutable;
                    builtin &= is_builtin(call.name());
                }
                Ok(TreeNodeRecursion::Continue)
            };
            let plan = plan(&context.state(), sql).unwrap();
            plan.apply(|node| node.apply_expressions(|expr| expr.apply(&mut see)))
                .unwrap();
            (steady, builtin)
        };
        assert_eq!(
            traits("SELECT upper('a'), to_date('2020'), transform(array(1), x -> x + 1)"),
            (true, true)
        );
        for unsteady in [
            "current_date",
            "unix_timestamp()",
            "uuid()",
            "transform(array(1), x -> rand())",
            "transform(array(1), x -> now())",
        ] {
            assert_eq!(
                traits(&format!("SELECT {unsteady}")),
                (false, true),
                "{unsteady}"
            );
        }
        assert_eq!(
            traits("SELECT transform(array('a'), x -> same(x))"),
            (true, false)
        );
        let frame = over_foreign_input(
            &context,
            "SELECT upper(SAME(status)), transform(array(n), x -> same(x)) FROM t WHERE n = 7",
        );
        assert_eq!(table(frame.unwrap()).await, "PAID|[7]");
    });
}

#[test]
fn errors_say_what_where_and_what_to_do() {
    run(|| async {
        let state = session("UTC");
        let cases = [
            (
                "SELECT id,\n  nmae FROM emp",
                "2:3 there is no column `nmae` / did you mean `name`?",
            ),
            (
                "SELECT e.pya FROM emp e",
                "1:8 there is no column `e.pya` / did you mean `e.pay`?",
            ),
            (
                "SELECT epm.id FROM emp",
                "1:8 there is no table or column `epm` here / did you mean `emp`?",
            ),
            (
                "SELECT lenght(name) FROM emp",
                "1:8 the function `lenght` is not supported / did you mean `length`?",
            ),
            (
                "SELECT array_has(a, 1) FROM lists",
                "1:8 the function `array_has` is not supported / did you mean `array_max`?",
            ),
            (
                "SELECT dept FROM emp e, dept d",
                "1:8 more than one column is called `dept` / write e.dept or d.dept",
            ),
            (
                "SELECT year(pay) FROM emp",
                "1:8 argument 1 of `year` must be DATE, not DECIMAL(10,2)",
            ),
            (
                "SELECT CAST(1 AS STRNG)",
                "1:18 `STRNG` is not a supported type / did you mean `STRING`?",
            ),
            (
                "SELECT 1 +",
                "1:11 expected an expression, but the text ends",
            ),
            (
                "DROP TABLE emp",
                "1:1 expected a query such as SELECT, found DROP",
            ),
            (
                "SELECT 1; SELECT 2",
                "1:11 expected the end of the text, found SELECT",
            ),
            (
                "SELECT name FROM emp GROUP BY id",
                "1:1 `name` is neither grouped by nor inside an aggregate / add it to GROUP BY, or write any_value(name)",
            ),
        ];
        for (sql, expected) in cases {
            let Err(DataFusionError::Diagnostic(found, _)) = plan(&state, sql) else {
                panic!("{sql} has no diagnostic")
            };
            let start = found.span.unwrap().start;
            let helps: String = found
                .helps
                .iter()
                .map(|help| format!(" / {}", help.message))
                .collect();
            assert_eq!(
                format!("{}:{} {}{helps}", start.line, start.column, found.message),
                expected
            );
        }
    });
}

#[test]
fn large_queries_run_and_huge_ones_are_refused() {
    run(|| async {
        let state = session("UTC");
        let chain = |part: &str, count| part.repeat(count);
        let doubling = |count| {
            (1..count)
                .map(|n| format!(", a{0} + a{0} a{n}", n - 1))
                .collect::<String>()
        };
        let sized = |scale: usize| {
            [
                format!("SELECT id{} FROM range(1)", chain(" + id", 400 * scale)),
                format!(
                    "SELECT id FROM range(1) WHERE id = 0{}",
                    chain(" OR id + 1 < 0", 300 * scale)
                ),
                format!(
                    "SELECT {}id{} FROM range(1)",
                    chain("abs((", 45 * scale),
                    chain("))", 45 * scale)
                ),
                format!(
                    "SELECT * FROM {}range(1){}",
                    chain("(SELECT * FROM ", 90 * scale),
                    chain(")", 90 * scale)
                ),
                format!("SELECT 0{}", chain(" UNION ALL SELECT 0", 200 * scale)),
                format!(
                    "SELECT {}0{}",
                    chain("CASE WHEN true THEN ", 90 * scale),
                    chain(" END", 90 * scale)
                ),
                format!("SELECT id a0{} FROM range(1)", doubling(8 * scale)),
                format!("SELECT {}0", chain("- ", 100 * scale)),
                format!(
                    "WITH t0 AS (SELECT 0){} SELECT * FROM t3",
                    (1..4 * scale)
                        .map(|n| format!(", t{n} AS (TABLE t{0} UNION ALL TABLE t{0})", n - 1))
                        .collect::<String>()
                ),
            ]
        };
        for sql in sized(1) {
            let rows = texts(DataFrame::new(state.clone(), plan(&state, &sql).unwrap()))
                .await
                .unwrap();
            assert_eq!(rows[0][0].as_deref(), Some("0"), "{sql:.60}");
        }
        for sql in sized(100) {
            assert!(plan(&state, &sql).is_err(), "{sql:.60}");
        }
    });
}

#[test]
fn schemas_keep_comments_and_not_null() {
    let schema = parse_schema("id BIGINT NOT NULL COMMENT 'key', `Who is` struct<name: string, tags array<map<string,int>>>").unwrap();
    assert!(!schema.field(0).is_nullable());
    assert_eq!(schema.field(0).metadata()["comment"], "key");
    assert_eq!(schema.field(1).name(), "Who is");
    assert_eq!(
        type_name(schema.field(1).data_type()),
        "STRUCT<name: STRING, tags: ARRAY<MAP<STRING, INT>>>"
    );
    assert!(parse_schema("a INT, A INT").is_err());
}

/// A name may be exposed only once it has been compared with Spark, and documented.
#[test]
fn every_function_is_in_the_answers_and_the_docs() {
    let files = std::fs::read_dir(path("tests/answers")).unwrap();
    let answers: String = files
        .map(|file| {
            std::fs::read_to_string(file.unwrap().path())
                .unwrap_or_default()
                .to_lowercase()
        })
        .collect();
    let docs = std::fs::read_to_string(path("../../docs/sql.md")).unwrap();
    let is_called = |name: &str| {
        [" ", "("]
            .iter()
            .any(|before| answers.contains(&format!("{before}{name}(")))
    };
    let untested: Vec<_> = function_names()
        .into_iter()
        .filter(|name| !is_called(name))
        .collect();
    let undocumented: Vec<_> = function_names()
        .into_iter()
        .filter(|name| !docs.contains(&format!("`{name}`")))
        .collect();
    assert_eq!((untested, undocumented), (vec![], vec![]));
}

#[test]
fn the_examples_in_the_docs_hold() {
    run(|| async {
        let (state, docs) = (
            session("UTC"),
            std::fs::read_to_string(path("../../docs/sql.md")).unwrap(),
        );
        let rows = docs
            .lines()
            .skip_while(|line| !line.starts_with("| Expression"))
            .skip(2);
        let examples: Vec<_> = rows.take_while(|line| !line.is_empty()).collect();
        assert!(!examples.is_empty());
        for example in examples {
            let cells: Vec<_> = example
                .split('|')
                .map(|cell| cell.trim().trim_matches('`'))
                .collect();
            let frame = DataFrame::new(
                state.clone(),
                plan(&state, &format!("SELECT {}", cells[1])).unwrap(),
            );
            let result = texts(frame)
                .await
                .map(|rows| rows[0][0].clone().unwrap_or("NULL".into()));
            assert_eq!(result.unwrap_or("error".into()), cells[2], "{example}");
        }
    });
}
