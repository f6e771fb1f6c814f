//! The partitions, peers and frames of rows that are in a window's order.

use std::ops::Range;
use std::sync::Arc;

use arrow::compute::SortColumn;
use datafusion::logical_expr::window_state::WindowFrameContext;
use datafusion::logical_expr::{WindowFrame, WindowFrameBound, WindowFrameUnits};

use crate::error::Result;
use crate::plans::RowComparer;

/// Whether the frame can lose all its rows and then gain others. DataFusion's aggregates would go on
/// counting those that it lost.
pub(super) fn may_empty(frame: &WindowFrame) -> bool {
    let lies_to_one_side = matches!(frame.start_bound, WindowFrameBound::Following(_))
        || matches!(frame.end_bound, WindowFrameBound::Preceding(_));
    frame.units != WindowFrameUnits::Rows && lies_to_one_side && !frame.start_bound.is_unbounded()
}

pub(super) struct Partitions {
    pub ranges: Vec<Range<usize>>,
    order: Vec<SortColumn>,
    comparer: RowComparer,
}

impl Partitions {
    pub fn new(ranges: Vec<Range<usize>>, order: Vec<SortColumn>) -> Result<Self> {
        Ok(Self {
            ranges,
            comparer: RowComparer::sorting(order.clone())?,
            order,
        })
    }

    /// Each row, with its partition.
    pub fn rows(&self) -> impl Iterator<Item = (usize, &Range<usize>)> {
        (self.ranges.iter())
            .flat_map(|partition| partition.clone().map(move |row| (row, partition)))
    }

    /// The runs of rows in `partition` that tie in the order.
    pub fn peers(&self, partition: &Range<usize>) -> impl Iterator<Item = Range<usize>> {
        let Range { mut start, end } = *partition;
        std::iter::from_fn(move || {
            let first = (start < end).then_some(start)?;
            start = (first + 1..end)
                .find(|row| !self.comparer.same(first, *row))
                .unwrap_or(end);
            Some(first..start)
        })
    }

    /// One for each row. Neither their starts nor their ends ever go back.
    pub fn frames(&self, frame: &Arc<WindowFrame>) -> Result<Vec<Range<usize>>> {
        let bounds = [&frame.start_bound, &frame.end_bound];
        let [from_start, to_end] = bounds.map(WindowFrameBound::is_unbounded);
        let goes_by_peers = frame.units != WindowFrameUnits::Rows
            && bounds
                .iter()
                .all(|bound| bound.is_unbounded() || **bound == WindowFrameBound::CurrentRow);
        let mut frames = Vec::with_capacity(self.ranges.last().map_or(0, |last| last.end));
        for partition in &self.ranges {
            if from_start && to_end {
                frames.resize(partition.end, partition.clone());
            } else if goes_by_peers {
                for peers in self.peers(partition) {
                    let start = if from_start {
                        partition.start
                    } else {
                        peers.start
                    };
                    let end = if to_end { partition.end } else { peers.end };
                    frames.resize(peers.end, start..end);
                }
            } else {
                self.add_offset_frames(frame, partition, &mut frames)?;
            }
        }
        Ok(frames)
    }

    fn add_offset_frames(
        &self,
        frame: &Arc<WindowFrame>,
        partition: &Range<usize>,
        frames: &mut Vec<Range<usize>>,
    ) -> Result<()> {
        let by_value = self
            .order
            .iter()
            .filter(|_| frame.units != WindowFrameUnits::Rows);
        let (values, options): (Vec<_>, Vec<_>) = by_value
            .map(|by| {
                (
                    by.values.slice(partition.start, partition.len()),
                    by.options.unwrap_or_default(),
                )
            })
            .unzip();
        let (mut search, mut last) = (WindowFrameContext::new(frame.clone(), options), 0..0);
        for row in 0..partition.len() {
            last = search.calculate_range(&values, &last, partition.len(), row)?;
            frames.push(partition.start + last.start.min(last.end)..partition.start + last.end);
        }
        Ok(())
    }
}
