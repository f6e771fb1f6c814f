//! The datasets of `../transformations`, as Rust functions.

use pipelines::prelude::*;

#[table]
async fn bronze_orders(ctx: &Context) -> Result<DataFrame> {
    let columns = "order_id STRING, version BIGINT, customer_id STRING, status STRING, \
        amount STRING, created_at STRING, channel STRING";
    let files = ctx.stream_files("landing/orders").format(Format::Json);
    let events = files.schema(columns).with_metadata().load().await?;
    events
        .with_column("_source_file", field(col("_metadata"), "file_name"))?
        .drop_columns(&["_metadata"])
}

#[materialized_view]
async fn customers(ctx: &Context) -> Result<DataFrame> {
    let columns = "customer_id STRING, customer_name STRING, city STRING, segment STRING";
    let file = ctx.read_files("landing/customers.csv").format(Format::Csv);
    file.schema(columns).load().await
}

#[materialized_view]
#[expect_or_drop("has_customer", "customer_id IS NOT NULL")]
#[expect_or_drop("has_amount", "amount IS NOT NULL")]
async fn silver_orders(ctx: &Context) -> Result<DataFrame> {
    let created_at = ["yyyy-MM-dd HH:mm:ss", "dd-MM-yyyy HH:mm:ss"]
        .map(|pattern| try_to_timestamp(col("created_at"), pattern));
    let events = ctx.table("bronze_orders").await?;
    events.keep_newest(&["order_id"], &["version"])?.select([
        cast(col("order_id"), DataType::Int64).alias("order_id"),
        col("customer_id"),
        lower(trim(col("status"))).alias("status"),
        try_cast(col("amount"), DataType::Decimal128(10, 2)).alias("amount"),
        coalesce(created_at).alias("created_at"),
        col("channel"),
    ])
}

#[temporary_view]
async fn confirmed_orders(ctx: &Context) -> Result<DataFrame> {
    let customers = ctx.table("customers").await?;
    let segments = customers.select([col("customer_id").alias("id"), col("segment")])?;
    ctx.table("silver_orders")
        .await?
        .filter(col("status").eq(lit("confirmed")))?
        .join(segments, JoinType::Left, &["customer_id"], &["id"], None)?
        .with_column("order_date", cast(col("created_at"), DataType::Date32))
}

#[materialized_view]
async fn gold_daily_segment(ctx: &Context) -> Result<DataFrame> {
    ctx.table("confirmed_orders").await?.aggregate(
        vec![col("order_date"), col("segment")],
        vec![
            sum(col("amount")).alias("revenue"),
            count_all().alias("orders"),
            count_distinct(col("customer_id")).alias("unique_customers"),
        ],
    )
}

#[materialized_view]
async fn gold_rollup(ctx: &Context) -> Result<DataFrame> {
    ctx.sql(
        "SELECT order_date, channel, grouping(order_date) + grouping(channel) AS level,
                sum(amount) AS revenue, count(*) AS orders
         FROM confirmed_orders GROUP BY ROLLUP (order_date, channel)",
    )
    .await
}

#[materialized_view]
async fn gold_customer_totals(ctx: &Context) -> Result<DataFrame> {
    ctx.table("silver_orders").await?.aggregate(
        vec![col("customer_id")],
        vec![
            sum(col("amount")).alias("lifetime_value"),
            count_all().alias("orders"),
        ],
    )
}

fn main() {
    pipelines::main()
}
