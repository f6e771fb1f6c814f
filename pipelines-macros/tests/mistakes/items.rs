use pipelines_macros::*;

#[table]
async fn no_context() -> u8 { 0 }

#[materialized_view]
struct NoQuery;

#[table]
#[materialized_view]
async fn both(_: &()) -> u8 { 0 }

#[udf]
async fn waits(_: i64) -> i64 { 0 }

fn main() {}
