//! Applies change events to one key at a time.
//!
//! A key's rows in the table are a function of its events, and the state keeps every event that may
//! still matter. So this works out the rows from the stored events, and again from those and the new
//! ones, and gives the difference. The order in which events came plays no part.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt8Array, UInt32Array,
};
use arrow::compute::take;
use arrow::datatypes::{DataType, Field, Schema};
use pipelines_core::Diagnostic;

use super::Grouping;
use super::newest::lacks_value;
use crate::error::{Fault, Result};
use crate::plans::RowComparer;
use crate::quality::describe_values;

/// The names of the columns that follow the table's own.
pub(crate) mod column {
    pub const SEQUENCE: &str = "__sequence";
    pub const IS_DELETE: &str = "__is_delete";
    pub const CONTENT: &str = "__content";
    pub const ORIGIN: &str = "__origin";
    pub const START: &str = "__START_AT";
    pub const END: &str = "__END_AT";
    pub const TO_TABLE: &str = "__to_table";
    pub const TO_STATE: &str = "__to_state";
    pub const FROM_TABLE: &str = "__from_table";
    pub const FROM_STATE: &str = "__from_state";
}

#[derive(Clone, Copy)]
pub(crate) enum Origin {
    Event,
    State,
    /// Only a key, an address and in SCD 2 the start, as its sequence.
    Table,
}

/// The input has the table's columns, then the sequence, whether the event is a delete, the hash of
/// its content, the row's origin, and the address of a stored row.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash)]
pub(crate) struct ApplyEvents {
    pub columns: usize,
    /// `None` in SCD 1.
    pub tracked: Option<Vec<usize>>,
    /// The columns in which NULL means "as before".
    pub filled: Vec<usize>,
}

/// A row of the table, as the events that its values come from.
#[derive(Clone, PartialEq)]
struct Version {
    start: usize,
    last: usize,
    end: Option<usize>,
    /// For each filled column, the last event with a value.
    filled: Vec<usize>,
}

/// One row of the output. It may do any of these at once.
struct Step {
    version: Version,
    to_table: bool,
    to_state: bool,
    from_table: Option<i64>,
    from_state: Option<i64>,
}

impl Step {
    fn nothing(row: usize) -> Self {
        let version = Version {
            start: row,
            last: row,
            end: None,
            filled: Vec::new(),
        };
        Self {
            version,
            to_table: false,
            to_state: false,
            from_table: None,
            from_state: None,
        }
    }
}

struct Events<'a> {
    rule: &'a ApplyEvents,
    grouping: &'a Grouping,
    rows: &'a RecordBatch,
    sequence: &'a ArrayRef,
    is_delete: &'a BooleanArray,
    content: &'a Int64Array,
    origin: &'a UInt8Array,
    address: &'a Int64Array,
    by_sequence: RowComparer,
    /// For each tracked column, its place among the filled ones if it is one.
    by_tracked: Vec<(Option<usize>, RowComparer)>,
}

impl ApplyEvents {
    /// Whether the state needs events' values. Without, their hash tells repeats from conflicts.
    pub fn keeps_values(&self) -> bool {
        self.tracked.is_some() || !self.filled.is_empty()
    }

    pub(super) fn output(&self, input: &Schema) -> Schema {
        let sequence = input.field(self.columns).data_type();
        let kept = input.fields()[..self.columns + 3]
            .iter()
            .map(|field| (field.name().as_str(), field.data_type()));
        let added = [
            (column::START, sequence),
            (column::END, sequence),
            (column::TO_TABLE, &DataType::Boolean),
            (column::TO_STATE, &DataType::Boolean),
            (column::FROM_TABLE, &DataType::Int64),
            (column::FROM_STATE, &DataType::Int64),
        ];
        Schema::new(Vec::from_iter(
            kept.chain(added)
                .map(|(name, data_type)| Field::new(name, data_type.clone(), true)),
        ))
    }

    pub(super) fn apply(
        &self,
        grouping: &Grouping,
        rows: &RecordBatch,
        groups: &[Range<usize>],
    ) -> Result<Vec<ArrayRef>> {
        let hidden = &rows.columns()[self.columns..];
        let tracked = |column: &usize| {
            Ok((
                self.filled.iter().position(|filled| filled == column),
                RowComparer::within([rows.column(*column)])?,
            ))
        };
        let events = Events {
            rule: self,
            grouping,
            rows,
            sequence: &hidden[0],
            is_delete: hidden[1].as_boolean(),
            content: hidden[2].as_primitive(),
            origin: hidden[3].as_primitive(),
            address: hidden[4].as_primitive(),
            by_sequence: RowComparer::within([&hidden[0]])?,
            by_tracked: self
                .tracked
                .iter()
                .flatten()
                .map(tracked)
                .collect::<Result<_>>()?,
        };
        let (mut steps, mut scratch) = (Vec::with_capacity(rows.num_rows()), Scratch::default());
        for group in groups {
            events.apply_key(group.clone(), &mut scratch, &mut steps)?;
        }
        self.columns_of(&steps, rows)
    }

    fn columns_of(&self, steps: &[Step], rows: &RecordBatch) -> Result<Vec<ArrayRef>> {
        let pick = |event: &dyn Fn(&Version) -> Option<usize>| {
            UInt32Array::from_iter(steps.iter().map(|step| Some(event(&step.version)? as u32)))
        };
        let last = pick(&|version| Some(version.last));
        let mut columns = Vec::new();
        for (index, column) in rows.columns()[..self.columns + 3].iter().enumerate() {
            columns.push(
                match self.filled.iter().position(|filled| *filled == index) {
                    Some(place) => take(
                        column,
                        &pick(&|version| Some(*version.filled.get(place).unwrap_or(&version.last))),
                        None,
                    )?,
                    None => take(column, &last, None)?,
                },
            );
        }
        let sequence = rows.column(self.columns);
        columns.extend([
            take(sequence, &pick(&|version| Some(version.start)), None)?,
            take(sequence, &pick(&|version| version.end), None)?,
            Arc::new(BooleanArray::from(Vec::from_iter(
                steps.iter().map(|step| step.to_table),
            ))),
            Arc::new(BooleanArray::from(Vec::from_iter(
                steps.iter().map(|step| step.to_state),
            ))),
            Arc::new(Int64Array::from_iter(
                steps.iter().map(|step| step.from_table),
            )),
            Arc::new(Int64Array::from_iter(
                steps.iter().map(|step| step.from_state),
            )),
        ]);
        Ok(columns)
    }
}

/// Reused from key to key.
#[derive(Default)]
struct Scratch {
    events: Vec<usize>,
    before: Vec<Version>,
    after: Vec<Version>,
}

impl Events<'_> {
    fn is(&self, row: usize, origin: Origin) -> bool {
        self.origin.value(row) == origin as u8
    }

    fn apply_key(
        &self,
        group: Range<usize>,
        scratch: &mut Scratch,
        steps: &mut Vec<Step>,
    ) -> Result<()> {
        let Scratch {
            events,
            before,
            after,
        } = scratch;
        self.distinct_events(group.clone(), events)?;
        if events.iter().all(|event| self.is(*event, Origin::State)) {
            return Ok(());
        }
        self.versions(
            events
                .iter()
                .copied()
                .filter(|event| self.is(*event, Origin::State)),
            before,
        );
        self.versions(events.iter().copied(), after);

        // Versions and stored rows are both in the order of their starts.
        let is_in = |version: &Version, others: &[Version]| match self.rule.tracked {
            Some(_) => others
                .binary_search_by_key(&version.start, |other| other.start)
                .is_ok_and(|found| others[found] == *version),
            None => others
                .iter()
                .any(|other| self.has_same_values(version, other)),
        };
        for row in group.filter(|row| self.is(*row, Origin::Table)) {
            let version = match self.rule.tracked {
                Some(_) => before
                    .binary_search_by(|version| self.by_sequence.compare(version.start, row))
                    .ok()
                    .map(|found| &before[found]),
                None => before.first(),
            };
            if !version.is_some_and(|version| is_in(version, after)) {
                steps.push(Step {
                    from_table: Some(self.address.value(row)),
                    ..Step::nothing(row)
                });
            }
        }
        let inserted = after.iter().filter(|version| !is_in(version, before));
        steps.extend(inserted.map(|version| Step {
            version: version.clone(),
            to_table: true,
            ..Step::nothing(version.last)
        }));

        let last_delete = events
            .iter()
            .rev()
            .find(|event| self.is_delete.value(**event));
        for &event in events.iter() {
            // In SCD 1, a late delete may still clear what an older event filled in.
            let matters = self.rule.tracked.is_some()
                || Some(&event) == events.last()
                || !self.rule.filled.is_empty()
                    && (Some(&event) == last_delete
                        || after.iter().any(|version| version.filled.contains(&event)));
            match (self.is(event, Origin::State), matters, steps.last_mut()) {
                (true, false, _) => steps.push(Step {
                    from_state: Some(self.address.value(event)),
                    ..Step::nothing(event)
                }),
                (false, true, Some(step))
                    if step.version.last == event && self.rule.filled.is_empty() =>
                {
                    step.to_state = true
                }
                (false, true, _) => steps.push(Step {
                    to_state: true,
                    ..Step::nothing(event)
                }),
                _ => {}
            }
        }
        Ok(())
    }

    fn has_same_values(&self, a: &Version, b: &Version) -> bool {
        match self.rule.filled.is_empty() {
            true => self.content.value(a.last) == self.content.value(b.last),
            false => (a.last, &a.filled) == (b.last, &b.filled),
        }
    }

    /// One event for each sequence, in order. Of repeats, the stored one is kept.
    fn distinct_events(&self, group: Range<usize>, events: &mut Vec<usize>) -> Result<()> {
        events.clear();
        if self
            .grouping
            .keys
            .iter()
            .any(|key| self.rows.column(*key).is_null(group.start))
        {
            return self.refuse(
                group.start,
                "an event's key is NULL",
                "drop or quarantine such events with an expectation",
            );
        }
        let mut conflict = None;
        for row in group.filter(|row| !self.is(*row, Origin::Table)) {
            if lacks_value(self.sequence, row) {
                return self.refuse(
                    row,
                    "an event's sequence is NULL",
                    "drop or quarantine such events with an expectation",
                );
            }
            match events
                .last_mut()
                .filter(|earlier| self.by_sequence.same(**earlier, row))
            {
                Some(earlier) => {
                    let deletes = (self.is_delete.value(*earlier), self.is_delete.value(row));
                    if deletes.0 != deletes.1
                        || !deletes.0 && self.content.value(*earlier) != self.content.value(row)
                    {
                        conflict = Some(row);
                    }
                    *earlier = if self.is(row, Origin::State) {
                        row
                    } else {
                        *earlier
                    };
                }
                None => events.push(row),
            }
        }
        match conflict.zip(events.last()) {
            Some((row, highest))
                if self.rule.keeps_values() || self.by_sequence.same(row, *highest) =>
            {
                self.refuse(
                    row,
                    "two different events have one key and one sequence",
                    "add a column to SEQUENCE BY that tells them apart",
                )
            }
            _ => Ok(()),
        }
    }

    /// The table's rows for these events. In SCD 1 that is one at most.
    fn versions(&self, events: impl Iterator<Item = usize>, versions: &mut Vec<Version>) {
        versions.clear();
        let mut open: Option<Version> = None;
        for event in events {
            let next = (!self.is_delete.value(event)).then(|| {
                let source = |(place, column): (usize, &usize)| match &open {
                    Some(before) if self.rows.column(*column).is_null(event) => {
                        before.filled[place]
                    }
                    _ => event,
                };
                Version {
                    start: event,
                    last: event,
                    end: None,
                    filled: self.rule.filled.iter().enumerate().map(source).collect(),
                }
            });
            open = match (open, next) {
                (Some(before), Some(next)) if self.tracks_same(&before, &next) => Some(Version {
                    start: before.start,
                    ..next
                }),
                (before, next) => {
                    versions.extend(
                        before
                            .filter(|_| self.rule.tracked.is_some())
                            .map(|before| Version {
                                end: Some(event),
                                ..before
                            }),
                    );
                    next
                }
            };
        }
        versions.extend(open);
    }

    fn tracks_same(&self, a: &Version, b: &Version) -> bool {
        self.by_tracked
            .iter()
            .all(|(filled, comparer)| match filled {
                Some(place) => comparer.same(a.filled[*place], b.filled[*place]),
                None => comparer.same(a.last, b.last),
            })
    }

    fn refuse(&self, row: usize, message: &str, hint: &str) -> Result<()> {
        let keys = self.grouping.keys.iter().map(|key| {
            (
                self.rows.schema_ref().field(*key).name().as_str(),
                self.rows.column(*key),
            )
        });
        let shown = describe_values(keys.chain([("sequence", self.sequence)]), row)?;
        Err(Fault::data(
            Diagnostic::new(format!("{message}\n{shown}")).hint(hint),
        ))
    }
}
