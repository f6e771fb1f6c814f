//! Calls a kernel once for each different text, where its only varying argument has few.

use arrow::array::{Array, ArrayRef, AsArray, StringViewArray, UInt32Array};
use arrow::compute::take;
use datafusion::common::{HashMap, Result};

use super::{Batch, Body};

/// A text must stand for about this many rows to be worth looking up.
const ROWS_PER_TEXT: usize = 8;
/// How many more texts than that the first rows may bring.
const ALLOWANCE: usize = 64;

/// The first row of each different view, and each row's place among those. Equal views have equal
/// text, and equal text mostly has equal views: it is short, or it came from a dictionary.
fn few_views(texts: &StringViewArray) -> Option<(UInt32Array, UInt32Array)> {
    let (mut known, mut firsts) = (HashMap::<u128, u32>::default(), Vec::new());
    let mut places = Vec::with_capacity(texts.len());
    for (row, view) in texts.views().iter().enumerate() {
        let view = if texts.is_null(row) { u128::MAX } else { *view };
        match known.get(&view) {
            Some(place) => places.push(*place),
            None if firsts.len() > ALLOWANCE + row / ROWS_PER_TEXT => return None,
            None => {
                known.insert(view, firsts.len() as u32);
                places.push(firsts.len() as u32);
                firsts.push(row as u32);
            }
        }
    }
    Some((firsts.into(), places.into()))
}

/// `body` must give the same for the same arguments.
pub(super) fn call(body: &Body, batch: &Batch) -> Result<ArrayRef> {
    let mut varying = (batch.arrays.iter().enumerate()).filter(|(_, array)| array.len() > 1);
    if batch.rows > ALLOWANCE * ROWS_PER_TEXT
        && let (Some((place, array)), None) = (varying.next(), varying.next())
        && let Some((firsts, places)) = array.as_string_view_opt().and_then(few_views)
    {
        let mut arrays = batch.arrays.to_vec();
        arrays[place] = take(array, &firsts, None)?;
        let (arrays, rows) = (&arrays, firsts.len());
        return Ok(take(
            &body(&Batch {
                arrays,
                rows,
                ..*batch
            })?,
            &places,
            None,
        )?);
    }
    body(batch)
}
