use pipelines_macros::*;

#[flow]
async fn no_target(_: &()) -> u8 { 0 }

#[flow(target = "t", mode = "upsert")]
async fn unknown_mode(_: &()) -> u8 { 0 }

#[flow(target = "t", keys = "id")]
async fn option_of_another_mode(_: &()) -> u8 { 0 }

#[flow(target = "t", mode = "cdc", keys = "id")]
async fn no_sequence(_: &()) -> u8 { 0 }

#[flow(target = "t", mode = "merge", keys = "id", update_when = "t.a <>")]
async fn broken_condition(_: &()) -> u8 { 0 }

#[flow(target = "t", mode = "cdc", keys = "id", sequence_by = "n", scd_type = 3)]
async fn unknown_type(_: &()) -> u8 { 0 }

fn main() {}
