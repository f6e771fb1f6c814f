use pipelines::prelude::*;

/// New orders, checked while they are still text. The rest go to `silver.orders_quarantine`.
#[temporary_view]
#[expect_or_quarantine("has_id", "try_cast(order_id AS BIGINT) IS NOT NULL")]
#[expect_or_quarantine("has_customer", "customer_id IS NOT NULL")]
#[expect_or_quarantine("numeric_amount", "try_cast(amount AS DECIMAL(10,2)) IS NOT NULL")]
async fn checked_orders(ctx: &Context) -> Result<DataFrame> {
    ctx.stream("bronze.orders").await
}

/// The newest state of each order.
#[table(name = "silver.orders", partition_by = "month(created_at)")]
struct Orders;

// `_ingested_at` is the same for a whole run, so a row's place in the files tells which is newest.
#[flow(
    target = "silver.orders",
    mode = "merge",
    keys = "order_id",
    sequence_by = "_source_file, _row_index",
    update_when = "t.status IS DISTINCT FROM s.status OR t.amount <> s.amount"
)]
async fn upsert_orders(ctx: &Context) -> Result<DataFrame> {
    let status = lower(trim(col("status")));
    let (amount, zero) = (
        cast(col("amount"), DataType::Decimal128(10, 2)),
        cast(lit(0), DataType::Decimal128(10, 2)),
    );
    let is_refund = status
        .clone()
        .eq(lit("cancelled"))
        .and(amount.clone().lt(zero.clone()));
    let spellings = ["yyyy-MM-dd HH:mm:ss", "dd-MM-yyyy HH:mm:ss"];
    ctx.stream("checked_orders").await?.select([
        cast(col("order_id"), DataType::Int64).alias("order_id"),
        col("customer_id"),
        status.alias("status"),
        when(is_refund, zero).otherwise(amount)?.alias("amount"),
        coalesce(spellings.map(|spelling| try_to_timestamp(col("created_at"), spelling)))
            .alias("created_at"),
        col("_source_file"),
        col("_row_index"),
        current_timestamp().alias("_silver_processed_at"),
    ])
}

#[test]
fn the_newest_sound_row_of_an_order_is_kept() {
    pipelines::Test::new()
        .given(
            "landing/orders",
            "order_id,customer_id,status,amount,created_at
             1,a,pending,5.00,2026-05-23 10:00:00
             1,a, Confirmed,5.00,23-05-2026 10:00:00
             2,b,pending,N/A,2026-05-23 11:00:00",
        )
        .run("silver.orders")
        .assert_rows(
            "silver.orders",
            "order_id,status,created_at\n1,confirmed,2026-05-23 10:00:00",
        )
        .assert_rows(
            "silver.orders_quarantine",
            "order_id,_rejection_reason\n2,numeric_amount",
        )
        .assert_counts("silver.orders", "numeric_amount", 2, 1)
        .given(
            "landing/orders",
            "order_id,customer_id,status,amount\n1,a,cancelled,-5.00",
        )
        .run("silver.orders")
        .assert_rows("silver.orders", "order_id,status,amount\n1,cancelled,0.00");
}
