use pipelines::prelude::*;

#[temporary_view]
async fn confirmed_orders(ctx: &Context) -> Result<DataFrame> {
    ctx.table("silver.orders")
        .await?
        .filter(col("status").eq(lit("confirmed")))?
        .with_column("order_date", to_date(col("created_at")))
}

/// Confirmed orders by day.
#[materialized_view(name = "gold.daily_revenue")]
#[expect_or_fail("no_negative_revenue", "revenue >= 0")]
async fn daily_revenue(ctx: &Context) -> Result<DataFrame> {
    ctx.table("confirmed_orders").await?.aggregate(
        vec![col("order_date")],
        vec![
            sum(col("amount")).alias("revenue"),
            count_all().alias("orders"),
            round(avg(col("amount")), 2).alias("average_order"),
            count_distinct(col("customer_id")).alias("customers"),
        ],
    )
}

/// Confirmed orders by day and customer segment.
#[materialized_view(name = "gold.segment_revenue")]
async fn segment_revenue(ctx: &Context) -> Result<DataFrame> {
    ctx.sql(
        "SELECT order_date, coalesce(segment, 'unknown') AS segment, sum(amount) AS revenue,
                round(sum(amount) / count(DISTINCT customer_id), 2) AS revenue_per_customer,
                current_timestamp() AS _updated_at
         FROM confirmed_orders LEFT JOIN bronze.customers USING (customer_id)
         GROUP BY 1, 2",
    )
    .await
}

/// Revenue by day and customer, with each day's total and the grand total.
#[materialized_view(name = "gold.revenue_rollup")]
async fn revenue_rollup(ctx: &Context) -> Result<DataFrame> {
    ctx.sql(
        "SELECT order_date, customer_id, sum(amount) AS revenue,
                CASE grouping_id() WHEN 0 THEN 'detail' WHEN 1 THEN 'day' ELSE 'total' END AS level
         FROM confirmed_orders
         GROUP BY ROLLUP (order_date, customer_id)",
    )
    .await
}

#[test]
fn negative_revenue_is_never_published() {
    pipelines::Test::new()
        .given_typed(
            "silver.orders",
            "customer_id STRING, status STRING, amount DECIMAL(10,2), created_at TIMESTAMP",
            "status,amount\nconfirmed,-1.00\npending,5.00",
        )
        .run_fails("gold.daily_revenue", "no_negative_revenue");
}
