//! Applies change events to one key at a time.
//!
//! A key's rows in the table are a function of its events, and the state keeps every event that may
//! still matter. So this works out the rows from the stored events, and again from those and the new
//! ones, and gives the difference. The order in which events came plays no part.

use std::ops::Range;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int64Array, RecordBatch, UInt8Array};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Schema};
use pipelines_core::Diagnostic;

use super::Grouping;
use super::newest::{is_null, missing_values};
use super::steps::Steps;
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
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Hash, serde::Serialize, serde::Deserialize)]
pub(crate) struct ApplyEvents {
    pub columns: usize,
    /// `None` in SCD 1.
    pub tracked: Option<Vec<usize>>,
    /// The columns in which NULL means "as before".
    pub filled: Vec<usize>,
}

/// A row of the table, as the events that its values come from.
#[derive(Clone, PartialEq)]
pub(super) struct Version {
    pub start: usize,
    pub last: usize,
    pub end: Option<usize>,
    /// For each filled column, the last event with a value.
    pub filled: Vec<usize>,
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
    lacks_keys: Option<NullBuffer>,
    lacks_sequence: Option<NullBuffer>,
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
            lacks_keys: (grouping.keys.iter()).fold(None, |all, key| {
                NullBuffer::union(all.as_ref(), rows.column(*key).nulls())
            }),
            lacks_sequence: missing_values(&hidden[0]),
            by_sequence: RowComparer::within([&hidden[0]])?,
            by_tracked: self
                .tracked
                .iter()
                .flatten()
                .map(tracked)
                .collect::<Result<_>>()?,
        };
        let (mut steps, mut scratch) = (Steps::new(self.filled.len()), Scratch::default());
        for group in groups {
            events.apply_key(group.clone(), &mut scratch, &mut steps)?;
        }
        steps.into_columns(self, rows)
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
        steps: &mut Steps,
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
                steps.delete_from_table(row, self.address.value(row));
            }
        }
        let inserted = after.iter().filter(|version| !is_in(version, before));
        let mut inserted = inserted.peekable();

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
            let is_stored = self.is(event, Origin::State);
            let mut to_state = matters && !is_stored;
            if let Some(version) = inserted.next_if(|version| version.last == event) {
                // One row does for both, unless it has values from other events.
                let is_event_itself = self.rule.filled.is_empty();
                steps.insert(version, to_state && is_event_itself);
                to_state &= !is_event_itself;
            }
            if to_state {
                steps.add_to_state(event);
            } else if is_stored && !matters {
                steps.delete_from_state(event, self.address.value(event));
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
        if is_null(&self.lacks_keys, group.start) {
            return self.refuse(
                group.start,
                "an event's key is NULL",
                "drop or quarantine such events with an expectation",
            );
        }
        let mut conflict = None;
        for row in group.filter(|row| !self.is(*row, Origin::Table)) {
            if is_null(&self.lacks_sequence, row) {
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
    fn versions(
        &self,
        mut events: impl DoubleEndedIterator<Item = usize>,
        versions: &mut Vec<Version>,
    ) {
        versions.clear();
        let (newest, mut open) = (events.next_back(), None::<Version>);
        for event in events
            .take_while(|_| self.rule.keeps_values())
            .chain(newest)
        {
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
                    filled: match self.rule.filled[..] {
                        [] => Vec::new(),
                        ref filled => filled.iter().enumerate().map(source).collect(),
                    },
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
