//! The fast way to read patterns in which every digit has a fixed place.

use super::Item;
use crate::text::calendar::{DAY, days_of, time_of};

const FIELDS: [(char, usize); 6] = [('y', 4), ('M', 2), ('d', 2), ('H', 2), ('m', 2), ('s', 2)];

#[derive(Debug, Clone)]
pub(super) struct FixedLayout {
    len: usize,
    separators: Vec<(usize, u8)>,
    /// Where each of `FIELDS` starts.
    starts: [Option<usize>; 6],
}

impl FixedLayout {
    pub fn of(items: &[Item]) -> Option<Self> {
        let (mut len, mut separators, mut starts) = (0, Vec::new(), [None; 6]);
        for item in items {
            len += match *item {
                Item::Literal(ch) if ch.is_ascii() => {
                    separators.push((len, ch as u8));
                    1
                }
                Item::Field(letter, count) => {
                    let field = FIELDS.iter().position(|field| *field == (letter, count))?;
                    starts[field].replace(len).is_none().then_some(count)?
                }
                _ => return None,
            };
        }
        Some(Self {
            len,
            separators,
            starts,
        })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The local time in microseconds.
    #[inline]
    pub fn read(&self, text: &str) -> Option<i64> {
        let text = text.as_bytes();
        let matches =
            |&(at, byte): &(usize, u8)| text[at] == byte || text[at].eq_ignore_ascii_case(&byte);
        if text.len() != self.len || !self.separators.iter().all(matches) {
            return None;
        }
        let pair = |at: usize| {
            let (tens, ones) = (text[at].wrapping_sub(b'0'), text[at + 1].wrapping_sub(b'0'));
            (tens < 10 && ones < 10).then(|| i64::from(tens * 10 + ones))
        };
        let field = |index: usize, default| self.starts[index].map_or(Some(default), pair);
        let year = match self.starts[0] {
            Some(at) => pair(at)? * 100 + pair(at + 2)?,
            None => 1970,
        };
        let days = days_of(year, field(1, 1)?, field(2, 1)?)?;
        Some(i64::from(days) * DAY + time_of(field(3, 0)?, field(4, 0)?, field(5, 0)?)?)
    }
}
