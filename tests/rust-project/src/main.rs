//! Every attribute and option in use. The setting `trouble` makes one function misbehave.

use std::sync::Arc;

use pipelines::arrow::array::{ArrayRef, AsArray};
use pipelines::arrow::datatypes::Float64Type;
use pipelines::datafusion::logical_expr::{Accumulator, AggregateUDF, Volatility, create_udaf};
use pipelines::datafusion::scalar::ScalarValue;
use pipelines::prelude::*;

/// People as they arrived.
#[expect_or_warn("first", "id < 3")]
#[table(
    schema = "id BIGINT, email STRING, day DATE, op STRING",
    partition_by = "bucket(2, id), month(day)",
    cluster_by = "email",
    properties("owner" = "sales")
)]
#[expect_or_drop("second", "id > 0")]
#[pipelines::expect_or_quarantine("third", "day IS NOT NULL")]
async fn people(ctx: &Context) -> Result<DataFrame> {
    ctx.stream_files("in")
        .format(Format::Csv)
        .schema("id INT, email STRING, day DATE, op STRING")
        .load()
        .await
}

#[flow(target = "people", once)]
fn founder(ctx: &Context) -> Result<DataFrame> {
    use pipelines::datafusion::prelude::SessionContext;
    ctx.conf("trouble")?;
    SessionContext::new()
        .read_empty()?
        .select([lit(100).alias("id"), lit("2020-01-01").alias("day")])
}

#[table(comment = "One row for each person")]
struct LatestPeople;

#[flow(
    target = "latest_people",
    mode = "merge",
    keys = "id",
    sequence_by = "day",
    delete_when = "s.op = 'D'"
)]
async fn upsert(ctx: &Context) -> Result<DataFrame> {
    ctx.stream("people").await
}

#[flow(
    target = "emails",
    mode = "cdc",
    keys = "id",
    sequence_by = "day",
    delete_when = "op = 'D'",
    columns = "* EXCEPT (day, op)",
    scd_type = 2,
    track_history = "email",
    ignore_null_updates
)]
async fn track(ctx: &Context) -> Result<DataFrame> {
    ctx.stream("people").await
}

#[flow(
    target = "counts",
    mode = "replace",
    replace_where = "label = '${trouble}'"
)]
async fn count_people(ctx: &Context) -> Result<DataFrame> {
    ctx.sql("SELECT '${trouble}' AS label, count(*) AS people FROM latest_people")
        .await
}

#[table]
async fn first_seen(ctx: &Context) -> Result<DataFrame> {
    ctx.stream_skipping_changes("latest_people")
        .await?
        .select([col("id")])
}

#[table(partition_by = "day")]
struct Days;

#[flow(target = "days", mode = "overwrite_partitions")]
async fn count_days(ctx: &Context) -> Result<DataFrame> {
    ctx.table("latest_people")
        .await?
        .aggregate(vec![col("day")], vec![count_all().alias("people")])
}

#[materialized_view(name = "marts.domains", refresh_policy = "incremental strict")]
async fn domains(ctx: &Context) -> Result<DataFrame> {
    let domain = ctx.call("domain_of", vec![col("email")])?;
    ctx.table("masked").await?.aggregate(
        vec![domain.alias("domain")],
        vec![sum(col("id")).alias("ids")],
    )
}

#[materialized_view]
async fn troubled(ctx: &Context) -> Result<DataFrame> {
    let people = ctx.table("people").await?;
    match ctx.conf("trouble")? {
        "panic" => panic!("out of ideas"),
        "udf" => people.select([ctx.call("explode_on", vec![col("id")])?.alias("id")]),
        "table" => ctx.table("peeple").await,
        "column" => people.select([col("emial")]),
        "division" => people.select([(col("id") / lit(2)).alias("half")]),
        "collect" => people.clone().count().await.map(|_| people),
        _ => people.select([col("id"), ctx.run_id().alias("run")]),
    }
}

#[udf]
fn mask(email: &str) -> Option<String> {
    email
        .split_once('@')
        .map(|(_, domain)| format!("***@{domain}"))
}

#[udf(name = "domain_of")]
fn domain(email: Option<&str>) -> &str {
    email
        .and_then(|email| email.split('@').nth(1))
        .unwrap_or("none")
}

#[udf]
fn halve(number: i64) -> Result<i64, String> {
    if number == 13 {
        Err("13 is unlucky".to_owned())
    } else {
        Ok(number / 2)
    }
}

#[udf]
fn explode_on(number: i64) -> i64 {
    panic!("cannot take {}", number.min(1))
}

#[udf]
fn product() -> AggregateUDF {
    let start = Arc::new(
        |_: pipelines::datafusion::logical_expr::function::AccumulatorArgs| {
            Ok(Box::new(Product(1.0)) as Box<dyn Accumulator>)
        },
    );
    create_udaf(
        "product",
        vec![DataType::Float64],
        DataType::Float64.into(),
        Volatility::Immutable,
        start,
        vec![DataType::Float64].into(),
    )
}

#[derive(Debug)]
struct Product(f64);

impl Accumulator for Product {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        self.0 *= values[0]
            .as_primitive::<Float64Type>()
            .iter()
            .flatten()
            .product::<f64>();
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.update_batch(states)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.0.into())
    }

    fn size(&self) -> usize {
        size_of::<Self>()
    }
}

fn main() {
    pipelines::main()
}

#[external_table(name = "crm.tiers", schema = "id BIGINT, tier STRING")]
struct Tiers;

#[materialized_view(renamed_from = "early_dates")]
#[expect_unique("one_a_day", "day")]
#[expect_table("few", "count(*) < 100")]
#[expect_or_drop("this_century", "year(day) >= 2000", fail_above_percent = 50)]
async fn dates(ctx: &Context) -> Result<DataFrame> {
    let signs = ctx.sql("SELECT ID, id < 0 AS is_odd FROM people").await?;
    let people = ctx
        .table("people")
        .await?
        .join_using(signs, JoinType::Full, &["id"])?;
    people.select_columns(&["day", "is_odd"])?.distinct()
}

#[cfg(test)]
mod tests {
    use pipelines::Test;

    #[test]
    fn checks_and_ceilings_fail_a_table() {
        Test::new()
            .given("people", "id,day\n1,2026-01-01\n-1,2026-01-01")
            .run_fails("dates", "one_a_day");
        Test::new()
            .given("people", "id,day\n1,1926-01-01")
            .run_fails("dates", "above 50%");
    }

    #[test]
    #[should_panic(expected = "missing: day = 2026-01-02\n  extra:   day = 2026-01-01")]
    fn other_rows_fail_a_test() {
        Test::new()
            .given("people", "id,day\n1,2026-01-01")
            .run("dates")
            .assert_rows("dates", "day\n2026-01-02");
    }
}
