//! Offsets that expired before they were read.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use crate::Topics;

/// It is written `topic:partition:first-last`.
#[derive(Clone, Debug, PartialEq)]
pub struct Gap {
    pub topic: String,
    pub partition: i32,
    pub lost: Range<i64>,
}

impl Gap {
    /// Moves `read` past this, if it stands within it and none of it is `held` any more.
    pub fn pass_over(&self, read: &mut Topics, held: &Topics) -> bool {
        let first_held = held
            .get(&self.topic)
            .and_then(|topic| topic.partitions.get(&self.partition));
        let Some(topic) = read.get_mut(&self.topic) else {
            return false;
        };
        let next = topic
            .partitions
            .get(&self.partition)
            .map_or(0, |read| read.end);
        let is_gap =
            self.lost.contains(&next) && first_held.is_some_and(|held| held.start >= self.lost.end);
        if is_gap {
            topic
                .partitions
                .entry(self.partition)
                .or_insert(self.lost.end..self.lost.end)
                .end = self.lost.end;
        }
        is_gap
    }
}

impl fmt::Display for Gap {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(
            f,
            "{}:{}:{}-{}",
            self.topic,
            self.partition,
            self.lost.start,
            self.lost.end - 1
        )
    }
}

impl FromStr for Gap {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || {
            let (topic, rest) = text.split_once(':')?;
            let (partition, offsets) = rest.split_once(':')?;
            let (first, last) = offsets.split_once('-')?;
            let lost = first.parse().ok()?..last.parse::<i64>().ok()?.checked_add(1)?;
            let (topic, partition) = (topic.to_owned(), partition.parse().ok()?);
            (!lost.is_empty()).then_some(Self {
                topic,
                partition,
                lost,
            })
        };
        parse().ok_or("write TOPIC:PARTITION:FIRST-LAST, as the error that stopped the flow does")
    }
}
