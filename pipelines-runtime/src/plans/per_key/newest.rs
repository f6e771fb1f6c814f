//! Keeps one source row of each key for a merge: the newest, or the only one there is.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::compute::take_arrays;
use pipelines_core::Diagnostic;

use super::Grouping;
use crate::error::{Fault, Result};
use crate::plans::RowComparer;
use crate::quality::describe_values;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct Newest {
    /// For each key, its name and whether its NULL matches NULL.
    pub keys: Vec<(String, bool)>,
}

/// Whether a sequence, or a part of a compound one, is NULL.
pub(super) fn lacks_value(sequence: &ArrayRef, row: usize) -> bool {
    sequence.is_null(row)
        || sequence
            .as_struct_opt()
            .is_some_and(|parts| parts.columns().iter().any(|part| lacks_value(part, row)))
}

impl Newest {
    pub(super) fn apply(
        &self,
        grouping: &Grouping,
        rows: &RecordBatch,
        groups: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let sequence = grouping.order.map(|order| rows.column(order));
        let (by_sequence, by_content) = (
            RowComparer::within(sequence)?,
            RowComparer::within(rows.columns())?,
        );
        let keys = || {
            self.keys
                .iter()
                .zip(&grouping.keys)
                .map(|(key, index)| (key, rows.column(*index)))
        };
        let refuse = |row, message: &str, hint: &str| {
            let key = describe_values(
                keys().map(|((name, _), column)| (name.as_str(), column)),
                row,
            )?;
            Err(Fault::data(
                Diagnostic::new(format!("{message}\n{key}")).hint(hint),
            ))
        };
        let mut kept = Vec::with_capacity(groups.len());
        for group in groups {
            let newest = group.end - 1;
            if let Some(row) =
                sequence.and_then(|sequence| group.clone().find(|row| lacks_value(sequence, *row)))
            {
                return refuse(
                    row,
                    "a source row's sequence is NULL",
                    "drop or quarantine such rows with an expectation",
                );
            }
            // These rows match nothing, each other included.
            if keys().any(|((_, null_matches), column)| !null_matches && column.is_null(newest)) {
                kept.extend(group.clone().map(|row| row as u32));
                continue;
            }
            let mut rivals = (group.start..newest)
                .rev()
                .take_while(|row| by_sequence.same(*row, newest));
            if rivals.any(|row| !by_content.same(row, newest)) {
                return match sequence {
                    Some(_) => refuse(
                        newest,
                        "two different source rows have one key and one sequence",
                        "add a column to SEQUENCE BY that tells them apart",
                    ),
                    None => refuse(
                        newest,
                        "two different source rows have one key",
                        "say which is the newest with SEQUENCE BY",
                    ),
                };
            }
            kept.push(newest as u32);
        }
        Ok(take_arrays(rows.columns(), &UInt32Array::from(kept), None)?)
    }
}
