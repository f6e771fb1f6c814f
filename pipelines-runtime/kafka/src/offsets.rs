//! Decides which offsets come next, from what a flow has read and what the topics hold.

use std::collections::BTreeMap;
use std::ops::Range;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::{KafkaError, Result};
use crate::source::{KafkaSource, Start};

/// By their names.
pub type Topics = BTreeMap<String, Topic>;

/// The offsets that a topic holds, or that have been read of it. It is a stored format.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Topic {
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub id: Option<String>,
    pub partitions: BTreeMap<i32, Range<i64>>,
}

impl Topic {
    /// True unless both have ids, and those differ.
    fn may_be(&self, other: &Self) -> bool {
        self.id.is_none() || other.id.is_none() || self.id == other.id
    }

    fn filled(&self) -> impl Iterator<Item = (&i32, &Range<i64>)> {
        self.partitions
            .iter()
            .filter(|(_, range)| !range.is_empty())
    }

    pub fn overlaps(&self, other: &Self) -> bool {
        let is_shared = |(partition, own): (&i32, &Range<i64>)| {
            let others = other.partitions.get(partition);
            others.is_some_and(|others| own.start.max(others.start) < own.end.min(others.end))
        };
        self.may_be(other) && self.filled().any(is_shared)
    }

    /// Whether `later` begins after offsets that this has not reached.
    pub fn leaves_gap_before(&self, later: &Self) -> bool {
        let is_behind = |(partition, own): (&i32, &Range<i64>)| {
            later
                .partitions
                .get(partition)
                .is_some_and(|later| later.start > own.end)
        };
        self.may_be(later) && self.partitions.iter().any(is_behind)
    }

    /// The first partition that has offsets which `other` lacks, and those offsets.
    pub fn first_missing_from(&self, other: Option<&Self>) -> Option<(i32, Range<i64>)> {
        let other = other.filter(|other| self.may_be(other));
        self.filled().find_map(|(partition, own)| {
            let missing = match other.and_then(|other| other.partitions.get(partition)) {
                None => own.clone(),
                Some(held) if own.start < held.start => own.start..held.start.min(own.end),
                Some(held) => held.end.max(own.start)..own.end,
            };
            (!missing.is_empty()).then_some((*partition, missing))
        })
    }
}

/// What one scan reads.
#[derive(Clone, Debug)]
pub struct Batch {
    pub unread: Topics,
    /// All that will have been read of the subscribed topics afterwards.
    pub read: Topics,
    /// Whether the cap left some offsets for another batch.
    pub has_more: bool,
}

impl Batch {
    /// `read` is `None` before a stream's first batch. Topics and partitions that appear after that
    /// are read from their first record.
    pub fn next(
        source: &KafkaSource,
        held: &Topics,
        read: Option<&Topics>,
        cap: Option<u64>,
    ) -> Result<Self> {
        let (mut unread, mut gaps) = (held.clone(), Vec::new());
        for (name, topic) in &mut unread {
            match read.map(|read| read.get(name)) {
                None => skip_to_start(name, topic, &source.start)?,
                Some(Some(earlier)) => gaps.extend(skip_read(name, topic, earlier)?),
                Some(None) => {}
            }
        }
        if !gaps.is_empty() {
            return Err(KafkaError::Expired(gaps));
        }
        let has_more = cap.is_some_and(|cap| share_out(cap, &mut unread));
        let mut all = unread.clone();
        for (name, topic) in &mut all {
            let earlier = read.and_then(|read| read.get(name));
            for (partition, earlier) in earlier.into_iter().flat_map(|earlier| &earlier.partitions)
            {
                topic
                    .partitions
                    .entry(*partition)
                    .or_insert(earlier.clone())
                    .start = earlier.start;
            }
        }
        Ok(Self {
            unread,
            read: all,
            has_more,
        })
    }

    /// An upper bound of the records: compaction and transactions leave gaps.
    pub fn offsets(&self) -> u64 {
        count(&self.unread)
    }
}

fn count(topics: &Topics) -> u64 {
    let ranges = topics.values().flat_map(|topic| topic.partitions.values());
    ranges.map(|range| (range.end - range.start) as u64).sum()
}

fn skip_to_start(name: &str, topic: &mut Topic, start: &Start) -> Result<()> {
    for (partition, held) in &mut topic.partitions {
        let wanted = match start {
            Start::Earliest => Some(-2),
            Start::Latest => Some(-1),
            Start::At(topics) => topics
                .get(name)
                .and_then(|offsets| offsets.get(partition))
                .copied(),
        };
        held.start = match wanted {
            Some(-2) => held.start,
            Some(-1) => held.end,
            Some(offset) if (held.start..=held.end).contains(&offset) => offset,
            _ => {
                return Err(KafkaError::option(
                    format!(
                        "startingOffsets has no offset that `{name}` partition {partition} holds"
                    ),
                    format!(
                        "give it one from {} to {}, or -2 for the earliest, or -1 for the latest",
                        held.start, held.end
                    ),
                ));
            }
        };
    }
    Ok(())
}

fn skip_read(name: &str, held: &mut Topic, earlier: &Topic) -> Result<Vec<crate::Gap>> {
    let (topic, mut gaps) = (|| name.to_owned(), Vec::new());
    if !held.may_be(earlier) {
        let describe = |(partition, read): (&i32, &Range<i64>)| {
            format!("partition {partition} up to offset {}", read.end)
        };
        let read = earlier.partitions.iter().take(5).map(describe).join(", ");
        return Err(KafkaError::Replaced {
            topic: topic(),
            read,
        });
    }
    for (&partition, read) in &earlier.partitions {
        let end = held.partitions.get(&partition).map_or(0, |held| held.end);
        if end < read.end {
            return Err(KafkaError::Shrunk {
                topic: topic(),
                partition,
                read: read.end,
                end,
            });
        }
    }
    for (&partition, held) in &mut held.partitions {
        let next = earlier
            .partitions
            .get(&partition)
            .map_or(0, |read| read.end);
        if next < held.start {
            gaps.push(crate::Gap {
                topic: topic(),
                partition,
                lost: next..held.start,
            });
        }
        held.start = next;
    }
    Ok(gaps)
}

/// Cuts the ranges to `cap` offsets in all, each by its size. False if they were within it.
fn share_out(cap: u64, unread: &mut Topics) -> bool {
    let (total, mut left) = (count(unread), cap);
    if total <= cap {
        return false;
    }
    for range in unread
        .values_mut()
        .flat_map(|topic| topic.partitions.values_mut())
    {
        let share = ((range.end - range.start) as u128 * u128::from(cap)).div_ceil(total.into());
        let taken = left.min(share as u64);
        (range.end, left) = (range.start + taken as i64, left - taken);
    }
    true
}
