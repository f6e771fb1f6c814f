//! The aggregate functions in which DataFusion's own would differ from Spark's.

mod moments;
mod replay;
mod sum;

pub(crate) use moments::{Moments, MomentsFunction};
pub(crate) use replay::Replay;
pub(crate) use sum::Sum;
