//! Random queries over random histories. After each run, a view must equal its query, and must not
//! have been recomputed to get there.

use std::time::Duration;

use pipelines_core::RefreshRequest;
use pipelines_runtime::{RefreshKind, RunOptions, Verdict};
use rand::prelude::*;
use serde_json::json;

use crate::faulty_store::{Aftermath, Fault};
use crate::support::{Folder, block_on, depth, rows, try_run};

const VIEWS: usize = 10;
const RUNS: usize = 7;

/// Each takes relations of `k BIGINT, s STRING, n BIGINT` and gives one, so any can follow any.
const OPERATORS: &[&str] = &[
    "SELECT k, s, n FROM {a} WHERE n > 2 OR s = 'a'",
    "SELECT n % 3 AS k, upper(s) AS s, k + n AS n FROM {a}",
    "SELECT k, s, e AS n FROM {a} LATERAL VIEW explode(array(n, k)) x AS e",
    "SELECT k, s, e AS n FROM {a} LATERAL VIEW OUTER explode(CASE WHEN n > 4 THEN array(n, 1L) END) x AS e",
    "SELECT * FROM {a} UNION ALL SELECT * FROM {b}",
    "SELECT * FROM {a} UNION SELECT * FROM {b}",
    "SELECT * FROM {a} EXCEPT SELECT * FROM {b}",
    "SELECT * FROM {a} EXCEPT ALL SELECT * FROM {b}",
    "SELECT * FROM {a} INTERSECT SELECT * FROM {b}",
    "SELECT l.k, r.s, l.n FROM {a} l JOIN {b} r ON l.k = r.k AND l.s = r.s",
    "SELECT l.k, r.s, r.n FROM {a} l JOIN {a} r ON l.n = r.k AND l.k < r.n",
    "SELECT r.k, l.s, r.n FROM {a} l LEFT JOIN {b} r ON l.n = r.k AND r.n > 3",
    "SELECT l.k, r.s, r.n FROM {a} l RIGHT JOIN {b} r ON l.k + 1 = r.n",
    "SELECT coalesce(l.k, r.k) AS k, l.s, r.n FROM {a} l FULL JOIN {b} r ON l.k = r.k AND l.n = r.n",
    "SELECT l.k, r.s, l.n FROM {a} l JOIN {b} r ON l.k <=> r.k AND l.n <=> r.n",
    "SELECT * FROM {a} l LEFT SEMI JOIN {b} r ON l.k = r.k AND l.n < r.n",
    "SELECT * FROM {a} l LEFT ANTI JOIN {b} r ON l.n = r.k",
    "SELECT * FROM {a} l WHERE EXISTS (SELECT 1 FROM {b} r WHERE r.k = l.k AND r.s = 'a') OR l.n = 1",
    "SELECT * FROM {a} WHERE n NOT IN (SELECT k FROM {b} WHERE n > 7)",
    "SELECT * FROM {a} WHERE n >= (SELECT max(k) FROM {b})",
    "SELECT k, s, (SELECT count(*) FROM {b} r WHERE r.k = l.k) AS n FROM {a} l",
    "SELECT k, s, sum(n) AS n FROM {a} GROUP BY k, s",
    "SELECT count(n) AS k, s, count(*) AS n FROM {a} GROUP BY s HAVING count(*) > 1",
    "SELECT k, max(s) AS s, min(n) AS n FROM {a} GROUP BY k",
    "SELECT k, CAST(avg(CAST(n AS DECIMAL(10, 2))) AS STRING) AS s, sum(n) FILTER (WHERE s = 'a') AS n FROM {a} GROUP BY k",
    "SELECT k, CAST(avg(n) AS STRING) AS s, CAST(sum(n * 0.5D) AS BIGINT) AS n FROM {a} GROUP BY k",
    "SELECT k % 2 AS k, CAST(median(n) AS STRING) AS s, bit_or(n) AS n FROM {a} GROUP BY k % 2",
    "SELECT k, array_join(sort_array(collect_set(s)), '') AS s, count_if(n > 4) AS n FROM {a} GROUP BY k",
    "SELECT count(*) AS k, 'all' AS s, sum(n) AS n FROM {a} WHERE n > 7",
    "SELECT min(k) AS k, max(s) AS s, count(DISTINCT n) AS n FROM {a} WHERE k > 3",
    "SELECT count(DISTINCT k) AS k, s, sum(n) AS n FROM {a} GROUP BY s",
    "SELECT count(DISTINCT k) AS k, s, count(DISTINCT n) AS n FROM {a} GROUP BY s",
    "SELECT k, 'x' AS s, count(DISTINCT s) AS n FROM {a} GROUP BY k",
    "SELECT DISTINCT k, s, 1L AS n FROM {a}",
    "SELECT k, s, sum(n) + grouping_id() AS n FROM {a} WHERE n > 5 GROUP BY ROLLUP (k, s)",
    "SELECT k, s, max(n) AS n FROM {a} GROUP BY CUBE (k, s)",
    "SELECT k, s, count(DISTINCT n) AS n FROM {a} GROUP BY GROUPING SETS ((k), (s))",
    "SELECT k, s, n FROM (SELECT *, row_number() OVER (PARTITION BY k ORDER BY n DESC, s) AS place FROM {a}) WHERE place = 1",
    "SELECT k, s, n FROM {a} QUALIFY row_number() OVER (PARTITION BY k, s ORDER BY n) = 1",
    "SELECT k, s, n FROM {a} QUALIFY row_number() OVER (PARTITION BY s ORDER BY n, k) <= 3",
    "SELECT k, s, sum(n) OVER (PARTITION BY s ORDER BY k) AS n FROM {a}",
    "SELECT CAST(rank() OVER (PARTITION BY k % 2 ORDER BY n) AS BIGINT) AS k, s, lag(n) OVER (PARTITION BY s ORDER BY n, k) AS n FROM {a}",
    "SELECT * FROM {a} ORDER BY n",
];

fn random_query(random: &mut StdRng, leaves: &[String], depth: usize) -> String {
    let mut operand = || match depth > 1 && random.random_bool(0.6) {
        true => format!("({})", random_query(random, leaves, depth - 1)),
        false => leaves.choose(random).unwrap().clone(),
    };
    let (a, b) = (operand(), operand());
    OPERATORS
        .choose(random)
        .unwrap()
        .replace("{a}", &a)
        .replace("{b}", &b)
}

fn sources(file_size: u64) -> String {
    let read = |folder: &str| {
        format!(
            "STREAM read_files('{folder}', format => 'json', schema => 'id INT, k BIGINT, s STRING, n BIGINT, gone BOOLEAN, seq INT')"
        )
    };
    let changing = |name: &str| {
        format!(
            "CREATE STREAMING TABLE {name}_rows TBLPROPERTIES ('write.target-file-size-bytes' = '{file_size}')
             FLOW AUTO CDC FROM {} KEYS (id) APPLY AS DELETE WHEN gone SEQUENCE BY seq;
             CREATE VIEW {name} AS SELECT k, s, n FROM {name}_rows;\n",
            read(name)
        )
    };
    format!(
        "{}{}CREATE STREAMING TABLE log AS SELECT k, s, n FROM {};\n",
        changing("facts"),
        changing("dims"),
        read("log")
    )
}

fn add_events(folder: &Folder, random: &mut StdRng, run: usize) {
    for (table, ids) in [("facts", 30), ("dims", 8), ("log", 10)] {
        let count = if run == 0 {
            ids
        } else {
            random.random_range(0..5)
        };
        let event = |index: usize| {
            let mut sometimes = |value: serde_json::Value| {
                if random.random_bool(0.12) {
                    json!(null)
                } else {
                    value
                }
            };
            let (k, s, n) = (
                sometimes(json!(0)),
                sometimes(json!(0)),
                sometimes(json!(0)),
            );
            json!({
                "id": random.random_range(0..ids),
                "k": k.as_i64().map(|_| random.random_range(0..6)),
                "s": s.as_i64().map(|_| ["a", "b", "c"].choose(random)),
                "n": n.as_i64().map(|_| random.random_range(0..10)),
                "gone": run > 0 && random.random_bool(0.3),
                "seq": run * 100 + index,
            })
        };
        folder.write_rows(&format!("{table}/{run}.json"), (0..count).map(event));
    }
}

/// Returns how many refreshes were incremental.
async fn check_history(seed: u64) -> usize {
    let mut random = StdRng::seed_from_u64(seed);
    let mut leaves = ["facts", "facts", "dims", "log"]
        .map(str::to_owned)
        .to_vec();
    let (mut sql, mut checks) = (
        sources(if seed.is_multiple_of(2) {
            100_000
        } else {
            1 << 27
        }),
        Vec::new(),
    );
    for index in 0..VIEWS {
        let query = random_query(&mut random, &leaves, 1 + index % 3);
        let (mut rules, mut kept) = ("", "true");
        if index % 4 == 3 {
            rules = "(CONSTRAINT small EXPECT (n < 8) ON VIOLATION QUARANTINE, CONSTRAINT named EXPECT (s IS NOT NULL) ON VIOLATION DROP ROW)";
            kept = "n < 8 AND s IS NOT NULL";
            checks.push((
                format!("SELECT k, s, n FROM v{index}_quarantine"),
                format!("SELECT * FROM ({query}) WHERE (n < 8) IS NOT TRUE"),
            ));
        }
        sql += &format!(
            "CREATE MATERIALIZED VIEW v{index} {rules} REFRESH POLICY INCREMENTAL STRICT AS {query};\n"
        );
        checks.push((
            format!("SELECT * FROM v{index}"),
            format!("SELECT * FROM ({query}) WHERE {kept}"),
        ));
        leaves.extend((index % 3 == 0).then(|| format!("v{index}")));
    }
    let (folder, mut incremental) = (Folder::with_sql(&sql), 0);
    let only_views = RefreshRequest {
        refresh: (0..VIEWS).map(|index| format!("v{index}")).collect(),
        ..RefreshRequest::default()
    };

    for run in 0..RUNS {
        add_events(&folder, &mut random, run);
        let mut request = RefreshRequest::default();
        match if run < 2 {
            9
        } else {
            random.random_range(0..8)
        } {
            0 => {
                // The views fall behind, across a compaction and an expiry.
                folder
                    .run_some(&RefreshRequest {
                        refresh: vec!["facts_rows".to_owned(), "log".to_owned()],
                        ..request.clone()
                    })
                    .await;
                folder
                    .project()
                    .maintain(None, Some(Duration::ZERO), Some(1))
                    .await
                    .unwrap();
                add_events(&folder, &mut random, run + RUNS);
            }
            1 if folder.project().restore("facts_rows", None).await.is_ok() => {
                request = only_views.clone()
            }
            2 => {
                let (project, store) = folder.faulty_project(Fault {
                    call: random.random_range(0..120),
                    is_write: true,
                    takes_effect: true,
                    then: Aftermath::Crashes,
                });
                try_run(
                    &project,
                    &request,
                    RunOptions {
                        cancel: store.crashed.clone(),
                        ..RunOptions::default()
                    },
                )
                .await
                .ok();
            }
            _ => {}
        }
        println!("seed {seed}, run {run}");
        for view in folder
            .run_some(&request)
            .await
            .datasets
            .iter()
            .filter(|dataset| run > 0 && dataset.name.starts_with("default.v"))
        {
            assert_ne!(
                view.refresh,
                Some(RefreshKind::Full),
                "seed {seed}, run {run}, {}: {}\n{sql}",
                view.name,
                view.reason
            );
            incremental += usize::from(view.refresh == Some(RefreshKind::Incremental));
        }
        let project = folder.project();
        for (stored, query) in &checks {
            assert_eq!(
                rows(&project, stored).await,
                rows(&project, query).await,
                "seed {seed}, run {run}: {stored} should be {query}"
            );
        }
    }
    let verified = folder
        .project()
        .validate(&RefreshRequest::default())
        .await
        .unwrap()
        .verify()
        .await
        .unwrap();
    assert!(
        !verified
            .iter()
            .any(|view| matches!(view.verdict, Verdict::Differs { .. })),
        "seed {seed}: {verified:?}"
    );
    incremental
}

#[test]
fn views_follow_any_history_incrementally() {
    let first = std::env::var("PIPELINES_TEST_SEED").map_or(0, |seed| seed.parse().unwrap());
    let incremental: usize = (first..first + 4 * depth())
        .map(|seed| block_on(check_history(seed)))
        .sum();
    println!("{incremental} incremental refreshes");
    assert!(incremental > 100);
}

#[test]
fn every_operator_has_a_rule() {
    block_on(async {
        let view = |(index, operator): (usize, &&str)| {
            format!(
                "CREATE MATERIALIZED VIEW v{index} REFRESH POLICY INCREMENTAL STRICT AS {};\n",
                operator.replace("{a}", "facts").replace("{b}", "dims")
            )
        };
        let folder = Folder::with_sql(
            &(sources(1 << 27) + &String::from_iter(OPERATORS.iter().enumerate().map(view))),
        );
        folder
            .project()
            .dry_run(&RefreshRequest::default())
            .await
            .map(drop)
            .unwrap_or_else(|errors| panic!("{errors}"));
    });
}
