//! The crate's tests, in one binary so that DataFusion is linked once.

mod answers;
mod data_frames;
mod harness;
mod queries;
mod text;
