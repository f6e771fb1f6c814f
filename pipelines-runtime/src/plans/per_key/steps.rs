//! The output of applying change events: rows that go to the table or the state, or name one that leaves.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, Int64Builder, RecordBatch, UInt32Array, UInt32Builder};
use arrow::compute::take;

use super::cdc::{ApplyEvents, Version};
use crate::error::Result;

/// A column for each part of a [`Version`], and for what is done with it.
#[derive(Default)]
pub(super) struct Steps {
    start: Vec<u32>,
    last: Vec<u32>,
    end: UInt32Builder,
    filled: Vec<Vec<u32>>,
    to_table: Vec<bool>,
    to_state: Vec<bool>,
    /// Each with its step.
    from_table: Vec<(usize, i64)>,
    from_state: Vec<(usize, i64)>,
}

fn addresses(known: Vec<(usize, i64)>, steps: usize) -> ArrayRef {
    let (mut column, mut filled) = (Int64Builder::with_capacity(steps), 0);
    for (step, address) in known {
        column.append_nulls(step - filled);
        column.append_value(address);
        filled = step + 1;
    }
    column.append_nulls(steps - filled);
    Arc::new(column.finish())
}

impl Steps {
    pub fn new(filled_columns: usize) -> Self {
        Self {
            filled: vec![Vec::new(); filled_columns],
            ..Self::default()
        }
    }

    pub fn insert(&mut self, version: &Version, also_to_state: bool) {
        self.push(version, true, also_to_state);
    }

    pub fn add_to_state(&mut self, event: usize) {
        self.push_row(event, true);
    }

    pub fn delete_from_table(&mut self, row: usize, address: i64) {
        self.from_table.push((self.last.len(), address));
        self.push_row(row, false);
    }

    pub fn delete_from_state(&mut self, event: usize, address: i64) {
        self.from_state.push((self.last.len(), address));
        self.push_row(event, false);
    }

    fn push_row(&mut self, row: usize, to_state: bool) {
        let version = Version {
            start: row,
            last: row,
            end: None,
            filled: Vec::new(),
        };
        self.push(&version, false, to_state);
    }

    #[inline]
    fn push(&mut self, version: &Version, to_table: bool, to_state: bool) {
        self.start.push(version.start as u32);
        self.last.push(version.last as u32);
        self.end.append_option(version.end.map(|end| end as u32));
        for (place, rows) in self.filled.iter_mut().enumerate() {
            rows.push(*version.filled.get(place).unwrap_or(&version.last) as u32);
        }
        self.to_table.push(to_table);
        self.to_state.push(to_state);
    }

    /// As [`ApplyEvents::output`] has them.
    pub fn into_columns(mut self, rule: &ApplyEvents, rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let (last, mut columns) = (UInt32Array::from(self.last), Vec::new());
        for (index, column) in rows.columns()[..rule.columns + 3].iter().enumerate() {
            let place = rule.filled.iter().position(|filled| *filled == index);
            let own = place.map(|place| UInt32Array::from(std::mem::take(&mut self.filled[place])));
            columns.push(take(column, own.as_ref().unwrap_or(&last), None)?);
        }
        let sequence = rows.column(rule.columns);
        columns.extend([
            take(sequence, &UInt32Array::from(self.start), None)?,
            take(sequence, &self.end.finish(), None)?,
            Arc::new(BooleanArray::from(self.to_table)),
            Arc::new(BooleanArray::from(self.to_state)),
            addresses(self.from_table, last.len()),
            addresses(self.from_state, last.len()),
        ]);
        Ok(columns)
    }
}
