use pipelines_macros::*;

#[table(partiton_by = "day")]
async fn misspelt(_: &()) -> u8 { 0 }

#[materialized_view(name = "a.b.c.d", partition_by = "week(day)", schema = "id", refresh_policy = "often")]
async fn invalid(_: &()) -> u8 { 0 }

#[temporary_view(name = "gold.view")]
async fn qualified(_: &()) -> u8 { 0 }

#[table(name = "a", name = "b")]
async fn twice(_: &()) -> u8 { 0 }

#[table(properties = "a=b")]
async fn properties(_: &()) -> u8 { 0 }

fn main() {
    // The functions are still there, so no further errors follow.
    let _ = (misspelt, invalid, qualified, twice, properties);
}
