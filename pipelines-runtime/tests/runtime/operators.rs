//! Our windows, joins and aggregates against DataFusion's own, in memory and when they spill.

use std::sync::Arc;

use datafusion::physical_plan::displayable;
use datafusion::prelude::{DataFrame, SessionConfig};
use pipelines_runtime::Project;
use pipelines_runtime::spark_sql::{Settings, session_builder};
use rand::prelude::*;

use crate::support::{Folder, block_on, depth, rows, rows_of};

/// In `big`, a third of the rows have one `skewed` key, and `note` makes them too many for the least
/// memory. The others are small, for the many shapes of query.
const TABLES: &str = "
CREATE TEMPORARY VIEW made AS
SELECT id, nullif(pmod(hash(id), 9000), 7) AS k, if(id % 3 = 0, -1, pmod(hash(id, 1), 500)) AS skewed,
       nullif(pmod(hash(id, 2), 40), 0) AS n, CAST(nullif(pmod(hash(id, 3), 900), 5) / 8 AS DECIMAL(9, 3)) AS d,
       nullif(pmod(hash(id, 4), 9), 1) / 4 AS f, nullif(concat('text ', repeat('x', INT(id % 14)), id % 11), 'text 0') AS s
FROM range(70000);
CREATE MATERIALIZED VIEW big AS
SELECT *, concat(id, repeat('.', 400)) AS note, named_struct('s', s, 'all', array(s, 'one more long text')) AS nested FROM made;
CREATE MATERIALIZED VIEW a AS SELECT id, nullif(id % 23, 4) AS k, n, d, f, s FROM made WHERE id < 600;
CREATE MATERIALIZED VIEW b AS SELECT id, k % 30 AS k, n, s FROM made WHERE id < 90;
CREATE MATERIALIZED VIEW c AS SELECT id, k % 30 AS k, n, s FROM made WHERE id < 20;";

async fn built() -> Folder {
    let folder = Folder::with_sql(TABLES);
    folder.run().await;
    folder
}

async fn stock_rows(project: &Arc<Project>, sql: &str) -> Vec<String> {
    let frame = project.query(sql).await;
    let plan = frame
        .unwrap_or_else(|error| panic!("{sql}: {error}"))
        .into_parts()
        .1;
    let stock = session_builder(&Settings::default(), SessionConfig::new());
    rows_of(DataFrame::new(stock.unwrap().build(), plan), sql).await
}

async fn assert_agrees(projects: &[Arc<Project>], sql: &str) {
    let expected = stock_rows(&projects[0], sql).await;
    for project in projects {
        let ours = rows(project, sql).await;
        let difference = ours.iter().zip(&expected).find(|(a, b)| a != b);
        assert_eq!((ours.len(), difference), (expected.len(), None), "{sql}");
    }
}

fn pick<'a>(rng: &mut StdRng, choices: &'a str) -> &'a str {
    choices.split('|').choose(rng).unwrap()
}

fn random_window(rng: &mut StdRng) -> String {
    let keys = pick(rng, "k|k|k, s|k, n % 2|f");
    let order = pick(rng, "n|n DESC|n NULLS LAST|d DESC NULLS FIRST");
    let aggregate = pick(
        rng,
        "sum(n)|sum(d)|sum(f)|avg(d)|count(*)|count(s)|min(s)|max(d)|max(f)|sum(n) FILTER (WHERE f > 1)|bit_or(n)",
    );
    let (by_rows, by_range) = (
        pick(
            rng,
            "UNBOUNDED PRECEDING AND CURRENT ROW|2 PRECEDING AND 1 FOLLOWING|3 FOLLOWING AND 5 FOLLOWING\
             |9 PRECEDING AND 4 PRECEDING|CURRENT ROW AND UNBOUNDED FOLLOWING",
        ),
        pick(
            rng,
            "UNBOUNDED PRECEDING AND CURRENT ROW|CURRENT ROW AND CURRENT ROW|3 PRECEDING AND 2 FOLLOWING\
             |CURRENT ROW AND UNBOUNDED FOLLOWING|UNBOUNDED PRECEDING AND 2 PRECEDING",
        ),
    );
    let placed = pick(
        rng,
        "row_number()|lag(s)|lead(d, 3)|lag(n, 2, id)|ntile(3)|lead(n) IGNORE NULLS",
    );
    let edge = pick(
        rng,
        "first_value(s)|last_value(d)|nth_value(n, 2)|last(n, true)",
    );
    let rank = pick(rng, "rank()|dense_rank()|percent_rank()|cume_dist()");
    match rng.random_range(0..7) {
        0 => format!("{aggregate} OVER (PARTITION BY {keys})"),
        1 | 2 => format!(
            "{aggregate} OVER (PARTITION BY {keys} ORDER BY {order}, id ROWS BETWEEN {by_rows})"
        ),
        3 => format!(
            "{aggregate} OVER (PARTITION BY {keys} ORDER BY {order} RANGE BETWEEN {by_range})"
        ),
        4 => format!("{placed} OVER (PARTITION BY {keys} ORDER BY {order}, id)"),
        5 => {
            format!("{edge} OVER (PARTITION BY {keys} ORDER BY {order}, id ROWS BETWEEN {by_rows})")
        }
        _ => format!("{rank} OVER (PARTITION BY {keys} ORDER BY {order})"),
    }
}

fn random_joins(rng: &mut StdRng) -> String {
    let count = rng.random_range(2..5);
    let mut from = format!("{} t0", pick(rng, "a|b|c"));
    for table in 1..count {
        let mut other = || rng.random_range(0..table);
        let (keyed, compared) = (other(), other());
        let key = pick(rng, "id|id|k|n");
        let more = pick(
            rng,
            "|||AND t#.n = t@.n|AND t#.n < t@.k|AND t#.n + 1 > t@.n|AND t#.id < 40",
        );
        let more = more
            .replace('#', &table.to_string())
            .replace('@', &compared.to_string());
        let (kind, name) = (pick(rng, "||||LEFT|RIGHT|FULL"), pick(rng, "a|b|c|c"));
        from += &format!(" {kind} JOIN {name} t{table} ON t{table}.id = t{keyed}.{key} {more}");
    }
    let test = pick(
        rng,
        "true|t0.id IN (SELECT k FROM c)|t1.id IN (SELECT n FROM c WHERE id < 9)|t1.k NOT IN (SELECT id FROM c)\
         |EXISTS (SELECT 1 FROM c WHERE c.id = t0.id AND c.n > t1.n)|t1.s LIKE '%1'",
    );
    let last = count - 1;
    let columns = pick(rng, "*|count(*)|t0.s, t#.n|t1.id, t0.id").replace('#', &last.to_string());
    format!("SELECT {columns} FROM {from} WHERE {test}")
}

#[test]
fn random_windows_and_joins_give_what_datafusion_does() {
    block_on(async {
        let folder = built().await;
        let (projects, mut rng) = ([folder.project()], StdRng::seed_from_u64(6));
        for _ in 0..60 * depth() {
            let windows = [(); 3].map(|()| random_window(&mut rng)).join(", ");
            assert_agrees(&projects, &format!("SELECT id, {windows} FROM a")).await;
            assert_agrees(&projects, &random_joins(&mut rng)).await;
        }
    });
}

#[test]
fn a_range_that_empties_forgets_the_rows_that_it_had() {
    block_on(async {
        let folder = built().await;
        let project = folder.project();
        for aggregate in [
            "count(y.s)",
            "sum(y.d)",
            "max(y.s)",
            "bit_or(y.k)",
            "size(collect_list(y.s))",
            "count_if(y.f > 1)",
        ] {
            for (keys, same) in [("", "true"), ("PARTITION BY k", "x.k <=> y.k")] {
                let known = "WITH t AS (SELECT id, k, n * n AS n, d, f, s FROM a WHERE n IS NOT NULL AND id < 200)";
                let window =
                    format!("{keys} ORDER BY n RANGE BETWEEN 30 PRECEDING AND 1 PRECEDING");
                let (call, rest) = aggregate.split_once(')').unwrap();
                let over = format!("{known} SELECT id, {call}) OVER ({window}){rest} FROM t y");
                let joined = format!(
                    "{known} SELECT x.id, {aggregate} FROM t x LEFT JOIN t y ON {same} AND y.n BETWEEN x.n - 30 AND x.n - 1 GROUP BY x.id"
                );
                assert_eq!(
                    rows(&project, &over).await,
                    rows(&project, &joined).await,
                    "{over}"
                );
            }
        }
    });
}

#[test]
fn many_rows_give_the_same_in_memory_and_on_disk() {
    block_on(async {
        let folder = built().await;
        let projects = [folder.project(), folder.project()];
        projects[1].limit_memory(0);
        for query in [
            "SELECT note, max(s) AS s, count(*) AS n FROM big GROUP BY note",
            "SELECT k, count(DISTINCT note) AS notes, sum(f) AS f, min(d) AS d FROM big GROUP BY k",
            "SELECT s, n, grouping(n) AS g, sum(d) AS d, count(k) AS k FROM big GROUP BY CUBE (s, n)",
            "SELECT note, nested, sum(d) OVER (PARTITION BY skewed ORDER BY id) AS d FROM big",
            "SELECT note, rank() OVER (PARTITION BY k ORDER BY n) AS r, max(d) OVER (PARTITION BY k) AS d FROM big",
            "SELECT note FROM big QUALIFY row_number() OVER (PARTITION BY k ORDER BY n, id) <= 3",
            "SELECT note, nested FROM big QUALIFY row_number() OVER (PARTITION BY skewed ORDER BY id DESC) = 1",
            "SELECT x.note, y.nested, y.note AS other FROM big x FULL JOIN big y ON x.id = y.k AND x.n < y.n",
            "SELECT x.note, y.note AS other FROM big x JOIN big y ON x.skewed + 1 <=> y.id",
            "SELECT note FROM big x WHERE NOT EXISTS (SELECT 1 FROM big y WHERE y.k = x.id AND y.note > x.note)",
            "SELECT note FROM big ORDER BY s, id LIMIT 60000",
        ] {
            let digest = format!("SELECT count(*), sum(crc32(to_json(struct(*)))) FROM ({query})");
            assert_agrees(&projects, &digest).await;
        }
    });
}

#[test]
fn the_most_selective_join_comes_first_however_the_query_is_written() {
    block_on(async {
        let folder = built().await;
        let sql = "SELECT count(*) FROM big x JOIN big y ON x.k = y.k JOIN c ON c.id = y.id";
        let frame = folder.project().query(sql).await.unwrap();
        let plan = frame.create_physical_plan().await.unwrap();
        let text = displayable(&*plan).indent(false).to_string();
        let tables: Vec<_> = (text.lines())
            .filter_map(|line| line.split_once(", splits")?.0.rsplit('/').next())
            .collect();
        assert_eq!(tables, ["c", "big", "big"], "{text}");
        assert!(text.find("on=[(k@") < text.find("on=[(id@"), "{text}");
    });
}
