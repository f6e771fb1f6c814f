use pipelines_macros::*;

#[expect_or_drop("positive", "amount >")]
#[materialized_view]
#[expect_or_warn("Positive", "amount > 0")]
async fn broken_and_repeated(_: &()) -> u8 { 0 }

#[table]
#[expect_or_fail("amount > 0")]
async fn unnamed(_: &()) -> u8 { 0 }

#[expect_or_warn("positive", "amount > 0")]
async fn alone(_: &()) -> u8 { 0 }

fn main() {}
