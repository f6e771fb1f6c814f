//! Flows that change stored rows. Each ends in rows to add and addresses of rows to delete.

mod cdc;
mod difference;
mod lookup;
mod merge;
mod replace;

pub(crate) use cdc::CdcPlan;
pub(crate) use difference::{addresses_held, addresses_in, difference, partners, retract};
pub(crate) use lookup::{addressed, distinct_values, key_filter};
pub(crate) use merge::MergePlan;
