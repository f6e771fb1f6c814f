//! What is done to joins beyond DataFusion's own planning.

mod spilling;

pub(super) use spilling::SpillJoins;
