//! A Kafka topic of JSON events. The SQL in transformations/ shares one graph with these functions.

use pipelines::prelude::*;

#[temporary_view]
async fn messages(ctx: &Context) -> Result<DataFrame> {
    ctx.stream_kafka(ctx.conf("kafka")?)
        .subscribe("events")
        .load()
        .await
}

/// Each message, decoded.
#[table]
async fn bronze_events(ctx: &Context) -> Result<DataFrame> {
    ctx.sql(
        "SELECT event.* FROM (
           SELECT from_json(CAST(value AS STRING), 'event_id STRING, user_id STRING, kind STRING, amount DECIMAL(10,2), occurred_at TIMESTAMP') AS event
           FROM STREAM messages WHERE value IS NOT NULL)",
    )
    .await
}

/// One row for each event.
#[materialized_view]
#[expect_or_warn("amount_positive", "amount > 0")]
#[expect_or_drop("has_id", "event_id IS NOT NULL")]
#[expect_or_fail("has_user", "user_id IS NOT NULL")]
async fn silver_events(ctx: &Context) -> Result<DataFrame> {
    ctx.table("bronze_events")
        .await?
        .keep_newest(&["event_id"], &["occurred_at"])
}

#[flow(target = "enriched_events", mode = "append")]
async fn enrich_events(ctx: &Context) -> Result<DataFrame> {
    ctx.sql("SELECT * FROM STREAM(bronze_events) LEFT JOIN dim_customers USING (user_id)")
        .await
}

fn main() {
    pipelines::main()
}

#[test]
fn an_event_that_is_sent_twice_counts_once() {
    let record = r#"{"value": {"event_id": "e1", "user_id": "u1", "amount": 2.50}}"#;
    pipelines::Test::new()
        .given("events", &[record, record].join("\n"))
        .given_file("landing/customers.csv", "landing/customers.csv")
        .run("*")
        .assert_rows("gold_user_totals", "user_id,total\nu1,2.50")
        .assert_rows("enriched_events", "country\nNO\nNO");
}
