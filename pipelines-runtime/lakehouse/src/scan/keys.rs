//! A set of keys to look up in a table. Parquet has no index, so files and row groups are ruled out
//! by their bounds, and the key columns are read alone before any other.

use std::cmp::Ordering;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch, make_comparator};
use arrow::buffer::BooleanBuffer;
use arrow::compute::{SortOptions, sort};
use arrow::datatypes::{SchemaRef, UInt64Type};
use datafusion::common::hash_utils::{RandomState, with_hashes};
use datafusion::common::pruning::PruningStatistics;
use datafusion::common::{Column, HashSet};

use super::bounds::has_usable_bounds;
use crate::schema::{Matching, conform_batch, find};
use crate::{Result, Table};

/// NULL is a key like any other here.
#[derive(Debug)]
pub struct Keys {
    /// The key columns, as the table has them.
    pub(super) schema: SchemaRef,
    pub(super) values: RecordBatch,
    /// The values of each column in order, NULLs first, if its bounds can be used.
    sorted: Vec<Option<ArrayRef>>,
    hashes: HashSet<u64>,
    /// One bit for each slot of hashes. It fits the cache, and turns most rows away.
    filter: Vec<u64>,
}

impl Table {
    /// `values` has columns of this table, of its types or of ones that widen to them.
    pub fn keys(&self, values: &RecordBatch) -> Result<Keys> {
        let positions = values
            .schema_ref()
            .fields()
            .iter()
            .filter_map(|field| Some(find(self.columns.fields(), field.name())?.0));
        let fields =
            positions.map(|position| self.columns.field(position).clone().with_nullable(true));
        let schema = SchemaRef::new(arrow::datatypes::Schema::new(Vec::from_iter(fields)));
        Keys::new(conform_batch(values, &schema, Matching::ByName)?)
    }
}

fn slot(hash: u64, words: usize) -> (usize, u64) {
    ((hash >> 6) as usize & (words - 1), 1 << (hash & 63))
}

impl Keys {
    pub(super) fn new(values: RecordBatch) -> Result<Self> {
        let hashes: HashSet<u64> =
            with_hashes(values.columns(), &RandomState::default(), |hashes| {
                Ok(hashes.iter().copied().collect())
            })?;
        let mut filter = vec![0; (hashes.len() / 2).next_power_of_two()];
        for hash in &hashes {
            let (word, bit) = slot(*hash, filter.len());
            filter[word] |= bit;
        }
        let sorted = |column: &ArrayRef| {
            has_usable_bounds(column.data_type())
                .then(|| sort(column, None))
                .transpose()
        };
        let sorted = values
            .columns()
            .iter()
            .map(sorted)
            .collect::<Result<_, _>>()?;
        Ok(Keys {
            schema: values.schema(),
            values,
            sorted,
            hashes,
            filter,
        })
    }

    pub(super) fn len(&self) -> usize {
        self.hashes.len()
    }

    /// Which rows have one of the keys, or by a rare chance the same hash.
    pub(super) fn matches(&self, keys: &RecordBatch) -> Result<BooleanArray> {
        let is_known = |hash: u64| {
            let (word, bit) = slot(hash, self.filter.len());
            self.filter[word] & bit != 0 && self.hashes.contains(&hash)
        };
        let judge = |hashes: &[u64]| {
            Ok(BooleanBuffer::collect_bool(hashes.len(), |row| {
                is_known(hashes[row])
            }))
        };
        Ok(with_hashes(keys.columns(), &RandomState::default(), judge)?.into())
    }

    pub(super) fn prune(&self, bounds: &impl PruningStatistics, may_match: &mut [bool]) {
        if self.hashes.is_empty() {
            may_match.fill(false);
        }
        for (field, values) in self.schema.fields().iter().zip(&self.sorted) {
            if let Some(values) = values {
                prune_by(
                    values,
                    &Column::new_unqualified(field.name()),
                    bounds,
                    may_match,
                );
            }
        }
    }
}

fn prune_by(
    values: &ArrayRef,
    column: &Column,
    bounds: &impl PruningStatistics,
    may_match: &mut [bool],
) -> Option<()> {
    let (lows, highs, nulls) = (
        bounds.min_values(column)?,
        bounds.max_values(column)?,
        bounds.null_counts(column)?,
    );
    let to_low = make_comparator(values, &lows, SortOptions::default()).ok()?;
    let to_high = make_comparator(values, &highs, SortOptions::default()).ok()?;
    let nulls = nulls.as_primitive::<UInt64Type>();
    for (container, may_match) in may_match.iter_mut().enumerate() {
        let may_hold_null =
            values.null_count() > 0 && (nulls.is_null(container) || nulls.value(container) > 0);
        if may_hold_null || lows.is_null(container) || highs.is_null(container) {
            continue;
        }
        // The first value that is not below the container's lowest.
        let (mut first, mut end) = (values.null_count(), values.len());
        while first < end {
            let middle = first.midpoint(end);
            if to_low(middle, container) == Ordering::Less {
                first = middle + 1
            } else {
                end = middle
            }
        }
        *may_match &= first < values.len() && to_high(first, container) != Ordering::Greater;
    }
    Some(())
}
