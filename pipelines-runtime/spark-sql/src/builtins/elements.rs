//! Kernels whose results are made of their arguments' elements, whatever type those have.

use std::cell::OnceCell;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, NullBufferBuilder, new_empty_array, new_null_array};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Float32Type, Float64Type};
use arrow::row::{RowConverter, Rows, SortField};
use datafusion::common::{Result, exec_datafusion_err, exec_err};

use crate::kernel::{Batch, Builder, Outcome, Plain, Row};
use crate::nested::new_list;
use crate::types::{array_of, type_name};
use crate::value::Value;

const MAX_ELEMENTS: usize = 100_000_000;

/// An argument, and a place among its values or, for an array, among its elements.
pub(super) type Pick = (usize, usize);

/// Everything of the element type that a batch's arguments hold.
pub(super) struct Pool {
    /// One for each argument, and last a NULL.
    sources: Vec<ArrayRef>,
    nulls: Vec<Option<NullBuffer>>,
    keys: OnceCell<Option<Vec<Rows>>>,
}

impl Pool {
    fn new(batch: &Batch, element: &DataType) -> Self {
        let source = |array: &ArrayRef| match array.data_type() {
            own if own == element => Arc::clone(array),
            DataType::List(item) if item.data_type() == element => {
                Arc::clone(array.as_list::<i32>().values())
            }
            _ => new_empty_array(element),
        };
        let sources: Vec<_> = batch
            .arrays
            .iter()
            .map(source)
            .chain([new_null_array(element, 1)])
            .collect();
        Self {
            nulls: sources
                .iter()
                .map(|source| source.logical_nulls())
                .collect(),
            sources,
            keys: OnceCell::new(),
        }
    }

    pub fn null(&self) -> Pick {
        (self.sources.len() - 1, 0)
    }

    pub fn is_null(&self, (arg, at): Pick) -> bool {
        self.nulls[arg]
            .as_ref()
            .is_some_and(|nulls| nulls.is_null(at))
    }

    /// Gives bytes that compare as the elements do, with NULL first.
    pub fn keys<'a>(&'a self) -> Result<impl Fn(Pick) -> arrow::row::Row<'a> + Copy> {
        let element = self.sources[0].data_type();
        let keys = self.keys.get_or_init(|| {
            let converter = RowConverter::new(vec![SortField::new(element.clone())]).ok()?;
            (self
                .sources
                .iter()
                .map(|source| converter.convert_columns(&[with_one_zero(source)]).ok()))
            .collect()
        });
        let keys = keys.as_ref().ok_or_else(|| {
            exec_datafusion_err!("values of type {} cannot be compared", type_name(element))
        })?;
        Ok(|(arg, at): Pick| keys[arg].row(at))
    }

    /// The greatest or the least that is not NULL.
    pub fn extreme(
        &self,
        picks: impl Iterator<Item = Pick>,
        greatest: bool,
    ) -> Result<Option<Pick>> {
        let (key, present) = (self.keys()?, picks.filter(|pick| !self.is_null(*pick)));
        Ok(if greatest {
            present.max_by_key(|pick| key(*pick))
        } else {
            present.min_by_key(|pick| key(*pick))
        })
    }

    fn take(&self, picks: &[Pick]) -> Result<ArrayRef> {
        let sources: Vec<_> = self.sources.iter().map(AsRef::as_ref).collect();
        Ok(arrow::compute::interleave(&sources, picks)?)
    }
}

/// To Spark, -0.0 equals 0.0.
fn with_one_zero(array: &ArrayRef) -> ArrayRef {
    match (
        array.as_primitive_opt::<Float64Type>(),
        array.as_primitive_opt::<Float32Type>(),
    ) {
        (Some(doubles), _) => Arc::new(doubles.unary::<_, Float64Type>(|value| value + 0.0)),
        (_, Some(floats)) => Arc::new(floats.unary::<_, Float32Type>(|value| value + 0.0)),
        _ => Arc::clone(array),
    }
}

/// The elements of an array argument.
pub(super) fn picks(
    r: Row,
    arg: usize,
) -> impl DoubleEndedIterator<Item = Pick> + ExactSizeIterator + Clone {
    r.range(arg).map(move |at| (arg, at))
}

pub(super) fn checked_count(count: i128) -> Result<usize> {
    if count > MAX_ELEMENTS as i128 {
        return exec_err!("{count} array elements at once are over the limit of {MAX_ELEMENTS}");
    }
    Ok(count.max(0) as usize)
}

/// A kernel that gives an array. `body` adds its elements, or returns false for NULL.
pub(super) fn gather(
    call: Builder,
    element: DataType,
    body: impl Fn(Row, &Pool, &mut Vec<Pick>) -> Result<bool> + Send + Sync + 'static,
) -> Value {
    let sees_nulls = call.sees_nulls();
    call.arrays(array_of(element.clone()), move |batch| {
        let (reader, pool, wanted) = (
            batch.reader()?,
            Pool::new(batch, &element),
            batch.wanted_rows(sees_nulls),
        );
        let (mut all, mut own, mut lengths) =
            (Vec::new(), Vec::new(), Vec::with_capacity(batch.rows));
        let mut nulls = NullBufferBuilder::new(batch.rows);
        for index in 0..batch.rows {
            let is_wanted = wanted.as_ref().is_none_or(|wanted| wanted.is_valid(index));
            let valid = is_wanted && body(reader.row(index), &pool, &mut own)?;
            own.truncate(if valid { own.len() } else { 0 });
            nulls.append(valid);
            lengths.push(own.len());
            all.append(&mut own);
            checked_count(all.len() as i128)?;
        }
        new_list(
            OffsetBuffer::from_lengths(lengths),
            pool.take(&all)?,
            nulls.finish(),
        )
    })
}

/// A kernel that gives one element.
pub(super) fn choose(
    call: Builder,
    element: DataType,
    body: impl Fn(Row, &Pool) -> Result<Option<Pick>> + Send + Sync + 'static,
) -> Value {
    let sees_nulls = call.sees_nulls();
    call.arrays(element, move |batch| {
        let (reader, pool, wanted) = (
            batch.reader()?,
            Pool::new(batch, batch.returns),
            batch.wanted_rows(sees_nulls),
        );
        let chosen = (0..batch.rows).map(|index| {
            match wanted.as_ref().is_none_or(|wanted| wanted.is_valid(index)) {
                true => Ok(body(reader.row(index), &pool)?.unwrap_or(pool.null())),
                false => Ok(pool.null()),
            }
        });
        pool.take(&chosen.collect::<Result<Vec<_>>>()?)
    })
}

/// A kernel that tells something about the elements.
pub(super) fn inspect<O: Outcome>(
    call: Builder,
    element: DataType,
    body: impl Fn(Row, &Pool) -> Result<O> + Send + Sync + 'static,
) -> Value {
    call.infallible()
        .arrays(O::Plain::data_type(), move |batch| {
            let pool = Pool::new(batch, &element);
            batch.map(false, |r| body(r, &pool))
        })
}
