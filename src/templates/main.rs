use pipelines::prelude::*;

/// Each file in the landing folder is read once.
#[table]
#[expect_or_drop("positive_amount", "amount > 0")]
async fn orders(ctx: &Context) -> Result<DataFrame> {
    ctx.stream_files(ctx.conf("landing")?)
        .format(Format::Csv)
        .schema("order_id BIGINT, customer STRING, amount DECIMAL(10,2), placed_at TIMESTAMP")
        .load()
        .await
}

fn main() {
    pipelines::main()
}

#[test]
fn an_order_needs_a_positive_amount() {
    pipelines::Test::new()
        .given("landing/orders", "order_id,amount\n1,10.00\n2,-3.00")
        .run("orders")
        .assert_rows("orders", "order_id\n1");
}
