//! Pairs equal rows of two sides off against each other.

use std::ops::Range;

use arrow::array::{ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;

use crate::error::Result;
use crate::plans::RowComparer;

/// The input has the columns that are compared, then one that is true on the first side, then any
/// others. It is grouped by a hash of those compared, so that they need not be of types that sort.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Cancel {
    pub compared: usize,
    /// The output has the first side's rows that found no partner, and the second side's that found
    /// none either, or with this, those that found one.
    pub keeps_partners: bool,
}

impl Cancel {
    pub(super) fn apply(
        &self,
        rows: &RecordBatch,
        groups: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let (comparer, is_first) = (
            RowComparer::within(&rows.columns()[..self.compared])?,
            rows.column(self.compared).as_boolean(),
        );
        let (mut kept, mut rest, mut equal) = (Vec::new(), Vec::new(), Vec::new());
        for group in groups {
            rest.extend(group.clone());
            // More than one round only when different rows have one hash.
            while let Some(&sample) = rest.first() {
                equal.extend(
                    rest.extract_if(.., |row| *row == sample || comparer.same(*row, sample)),
                );
                let (first, second) = (
                    equal.iter().filter(|row| is_first.value(**row)),
                    equal.iter().filter(|row| !is_first.value(**row)),
                );
                let pairs = first.clone().count().min(second.clone().count());
                let second = second
                    .enumerate()
                    .filter(|(place, _)| (*place < pairs) == self.keeps_partners)
                    .map(|(_, row)| row);
                kept.extend(first.skip(pairs).chain(second).map(|row| *row as u32));
                equal.clear();
            }
        }
        Ok(take_arrays(rows.columns(), &UInt32Array::from(kept), None)?)
    }
}
