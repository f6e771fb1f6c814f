//! Keeps one source row of each key for a merge: the newest, or the only one there is.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array};
use arrow::buffer::NullBuffer;
use arrow::compute::take_arrays;
use pipelines_core::Diagnostic;

use super::Grouping;
use crate::error::{Fault, Result};
use crate::plans::RowComparer;
use crate::quality::describe_values;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct Newest {
    /// For each key, its name and whether its NULL matches NULL.
    pub keys: Vec<(String, bool)>,
}

/// Where a sequence, or a part of a compound one, is NULL.
pub(super) fn missing_values(sequence: &ArrayRef) -> Option<NullBuffer> {
    let parts = sequence
        .as_struct_opt()
        .map_or(&[][..], |parts| parts.columns());
    parts.iter().fold(sequence.nulls().cloned(), |all, part| {
        NullBuffer::union(all.as_ref(), missing_values(part).as_ref())
    })
}

pub(super) fn is_null(nulls: &Option<NullBuffer>, row: usize) -> bool {
    nulls.as_ref().is_some_and(|nulls| nulls.is_null(row))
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
        let lacks_sequence = sequence.and_then(missing_values);
        let unmatchable = (keys().filter(|((_, null_matches), _)| !null_matches))
            .fold(None, |all, (_, column)| {
                NullBuffer::union(all.as_ref(), column.nulls())
            });
        let mut kept = Vec::with_capacity(groups.len());
        for group in groups {
            let newest = group.end - 1;
            if let Some(row) = group.clone().find(|row| is_null(&lacks_sequence, *row)) {
                return refuse(
                    row,
                    "a source row's sequence is NULL",
                    "drop or quarantine such rows with an expectation",
                );
            }
            // These rows match nothing, each other included.
            if is_null(&unmatchable, newest) {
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
