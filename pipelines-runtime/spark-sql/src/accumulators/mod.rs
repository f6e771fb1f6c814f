//! The aggregate and window functions in which DataFusion's own would differ from Spark's.

mod moments;
mod nth_present;
mod replay;
mod sum;

pub(crate) use moments::{Moments, MomentsFunction};
pub(crate) use nth_present::NthPresent;
pub(crate) use replay::Replay;
pub(crate) use sum::Sum;
