//! Brings the rows of each key together, in order, without sorting by the key.

use std::cmp::Ordering;
use std::ops::Range;

use arrow::array::{ArrayRef, DynComparator, RecordBatch, UInt32Array, make_comparator};
use arrow::compute::{SortColumn, take_record_batch};
use arrow::datatypes::{Field, Schema};
use datafusion::physical_plan::aggregates::group_values::new_group_values;
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use crate::error::Result;

/// Compares the rows of a batch in some columns. NULL equals NULL.
pub(crate) struct RowComparer(Vec<DynComparator>);

impl RowComparer {
    pub fn sorting(columns: impl IntoIterator<Item = SortColumn>) -> Result<Self> {
        let comparator = |SortColumn { values, options }| {
            make_comparator(&values, &values, options.unwrap_or_default())
        };
        Ok(Self(
            columns
                .into_iter()
                .map(comparator)
                .collect::<Result<_, _>>()?,
        ))
    }

    pub fn within<'a>(columns: impl IntoIterator<Item = &'a ArrayRef>) -> Result<Self> {
        Self::sorting(columns.into_iter().map(ascending))
    }

    #[inline]
    pub fn compare(&self, left: usize, right: usize) -> Ordering {
        let mut orders = self.0.iter().map(|compare| compare(left, right));
        orders
            .find(|order| order.is_ne())
            .unwrap_or(Ordering::Equal)
    }

    pub fn same(&self, left: usize, right: usize) -> bool {
        self.compare(left, right).is_eq()
    }
}

pub(super) fn ascending(column: &ArrayRef) -> SortColumn {
    SortColumn {
        values: column.clone(),
        options: None,
    }
}

/// The places of `numbers` in order of their values, which are below `count`, and each value's range
/// among those. Places with one value keep their order.
pub(super) fn group_by_number(numbers: &[usize], count: usize) -> (Vec<u32>, Vec<Range<usize>>) {
    let mut next = vec![0_u32; count];
    numbers.iter().for_each(|number| next[*number] += 1);
    let mut end = 0;
    let to_range = |size: &mut u32| {
        let start = end;
        end += std::mem::replace(size, start);
        start as usize..end as usize
    };
    let (ranges, mut places) = (
        next.iter_mut().map(to_range).collect(),
        vec![0; numbers.len()],
    );
    for (place, number) in numbers.iter().enumerate() {
        places[next[*number] as usize] = place as u32;
        next[*number] += 1;
    }
    (places, ranges)
}

/// The number of each row's key, and how many keys there are.
fn numbered(keys: &[ArrayRef], rows: usize) -> Result<(Vec<usize>, usize)> {
    if keys.is_empty() {
        return Ok((vec![0; rows], 1));
    }
    let fields = keys
        .iter()
        .map(|key| Field::new("", key.data_type().clone(), true));
    let mut known = new_group_values(
        Schema::new(Vec::from_iter(fields)).into(),
        &GroupOrdering::None,
    )?;
    let mut numbers = Vec::with_capacity(rows);
    known.intern(keys, &mut numbers)?;
    Ok((numbers, known.len()))
}

/// Rows, each key's together.
pub(super) struct Arranged {
    pub rows: RecordBatch,
    pub groups: Vec<Range<usize>>,
}

impl Arranged {
    pub fn new(rows: &RecordBatch, keys: &[ArrayRef], order: &RowComparer) -> Result<Self> {
        Self::first(usize::MAX, rows, keys, order)
    }

    /// With the first `count` rows of each key alone.
    pub fn first(
        count: usize,
        rows: &RecordBatch,
        keys: &[ArrayRef],
        order: &RowComparer,
    ) -> Result<Self> {
        let (numbers, different) = numbered(keys, rows.num_rows())?;
        let (mut places, mut groups) = group_by_number(&numbers, different);

        let compare = |a: &u32, b: &u32| order.compare(*a as usize, *b as usize);
        let mut kept = 0;
        for group in &mut groups {
            let (all, length) = (&mut places[group.clone()], group.len().min(count));
            if length < all.len() {
                all.select_nth_unstable_by(length - 1, compare);
            }
            all[..length].sort_unstable_by(compare);
            if kept < group.start {
                places.copy_within(group.start..group.start + length, kept);
            }
            *group = kept..kept + length;
            kept += length;
        }
        places.truncate(kept);
        Ok(Self {
            rows: take_record_batch(rows, &UInt32Array::from(places))?,
            groups,
        })
    }
}
