//! Seeded and exhaustive tests through the runtime's public API. `PIPELINES_TEST_DEPTH=n` makes them
//! `n` times as thorough.

mod cdc;
mod faults;
mod faulty_store;
mod incremental;
mod operators;
mod support;
