//! Reads text by any pattern, as strictly as Java does.

use chrono::{Datelike, NaiveDate};

use super::{Item, MONTHS};
use crate::text::Zone;
use crate::text::calendar::{DAY, days_of, time_of};
use crate::text::cursor::Cursor;

#[derive(Clone, Copy, Default)]
struct Fields {
    year: Option<i64>,
    month: Option<i64>,
    day: Option<i64>,
    day_of_year: Option<i64>,
    hour: Option<i64>,
    hour_of_half: Option<i64>,
    half: Option<i64>,
    minute: Option<i64>,
    second: Option<i64>,
    micros: Option<i64>,
    zone: Option<Zone>,
}

/// The local time in microseconds, and the zone if the text has one.
pub(super) fn read(items: &[Item], text: &str) -> Option<(i64, Option<Zone>)> {
    let (mut text, mut fields) = (Cursor(text), Fields::default());
    fields.read(items, &mut text)?;
    text.is_empty().then_some(())?;
    Some((fields.local_time()?, fields.zone))
}

impl Fields {
    fn read(&mut self, items: &[Item], text: &mut Cursor) -> Option<()> {
        for (index, item) in items.iter().enumerate() {
            match item {
                Item::Literal(ch) => text.eat_word(ch.encode_utf8(&mut [0; 4])).then_some(())?,
                Item::Field(letter, count) => {
                    self.read_field(*letter, *count, &items[index + 1..], text)?;
                }
                Item::Optional(inner) => {
                    let before = (*self, *text);
                    if self.read(inner, text).is_none() {
                        (*self, *text) = before;
                    }
                }
            }
        }
        Some(())
    }

    fn read_field(
        &mut self,
        letter: char,
        count: usize,
        later: &[Item],
        text: &mut Cursor,
    ) -> Option<()> {
        // A field of no fixed width leaves the digits that the fields right after it need.
        let widest = || {
            text.digits_ahead()
                .saturating_sub(fixed_digits(later))
                .min(9)
        };
        let width = if count == 1 || letter == 'D' || letter == 'y' && count > 2 {
            widest()
        } else {
            count
        };
        let mut number = || text.number(count, width);
        let (slot, value) = match (letter, count) {
            ('y', 2) => (&mut self.year, 2000 + number()?),
            ('y', _) if text.0.starts_with('-') || count > 3 && text.0.starts_with('+') => {
                let min_digits = count + usize::from(text.0.starts_with('+'));
                (&mut self.year, text.sign() * text.number(min_digits, 9)?)
            }
            ('y', 4..) if width > count => return None,
            ('y', _) => (&mut self.year, text.number(count, width)?),
            ('M' | 'L', 3) => (
                &mut self.month,
                1 + word(text, MONTHS.map(|name| &name[..3]))?,
            ),
            ('M' | 'L', 4) => (&mut self.month, 1 + word(text, MONTHS)?),
            ('a', _) => (&mut self.half, word(text, ["AM", "PM"])?),
            ('G', _) => return text.eat_word("AD").then_some(()),
            ('S', _) if text.digits_ahead() == 0 => return None,
            ('S', _) => (&mut self.micros, text.fraction(count)),
            ('V' | 'z', _) => {
                let name = text.take_while(|ch| ch.is_ascii_alphanumeric() || "/_+-:".contains(ch));
                let is_short = name.len() == 3
                    && name.ends_with('T')
                    && name != "GMT"
                    && !name.ends_with("ET");
                (letter == 'z' || !is_short).then_some(())?;
                self.zone = Some(Zone::find(name).or_else(|| summer_zone(name))?);
                return Some(());
            }
            ('X' | 'x' | 'Z', _) => {
                self.zone = Some(Zone::fixed(offset(letter, count, text)?));
                return Some(());
            }
            _ => {
                let value = text.number(count, width)?;
                let up_to = |last| (1..=last).contains(&value).then_some(value % last);
                match letter {
                    'M' | 'L' => (&mut self.month, value),
                    'd' => (&mut self.day, value),
                    'D' => (&mut self.day_of_year, value),
                    'H' => (&mut self.hour, value),
                    'k' => (&mut self.hour, up_to(24)?),
                    'h' => (&mut self.hour_of_half, up_to(12)?),
                    'K' => (&mut self.hour_of_half, (value < 12).then_some(value)?),
                    'm' => (&mut self.minute, value),
                    's' => (&mut self.second, value),
                    _ => return None,
                }
            }
        };
        (*slot.get_or_insert(value) == value).then_some(())
    }

    fn local_time(&self) -> Option<i64> {
        let year = self.year.unwrap_or(1970);
        let agrees = |field: Option<i64>, value| field.is_none_or(|given| given == value);
        let days = match self.day_of_year {
            None => days_of(year, self.month.unwrap_or(1), self.day.unwrap_or(1))?,
            Some(ordinal) => NaiveDate::from_yo_opt(year as i32, ordinal as u32)
                .filter(|date| agrees(self.month, date.month().into()))
                .filter(|date| agrees(self.day, date.day().into()))?
                .to_epoch_days(),
        };
        let by_half = self.half.unwrap_or(0) * 12 + self.hour_of_half.unwrap_or(0);
        let hour = self.hour.unwrap_or(by_half);
        (agrees(self.half, hour / 12) && agrees(self.hour_of_half, hour % 12)).then_some(())?;
        let time = time_of(hour, self.minute.unwrap_or(0), self.second.unwrap_or(0))?;
        Some(i64::from(days) * DAY + time + self.micros.unwrap_or(0))
    }
}

fn fixed_digits(items: &[Item]) -> usize {
    let width = |item: &Item| match *item {
        Item::Field('y' | 'M' | 'd' | 'H' | 'h' | 'm' | 's', 2) => Some(2),

        _ => None,
    };
    items.iter().map_while(width).sum()
}

fn word<const N: usize>(text: &mut Cursor, words: [&str; N]) -> Option<i64> {
    let index = words.iter().position(|word| text.eat_word(word))?;
    Some(index as i64)
}

fn summer_zone(name: &str) -> Option<Zone> {
    Zone::find(match name {
        "PDT" => "America/Los_Angeles",
        "MDT" => "America/Denver",
        "CDT" => "America/Chicago",
        "EDT" => "America/New_York",
        "CEST" => "Europe/Paris",
        _ => return None,
    })
}

/// An offset from UTC, in seconds.
fn offset(letter: char, count: usize, text: &mut Cursor) -> Option<i64> {
    let (takes_z, colon) = super::write::offset_style(letter, count);
    let signed = |text: &Cursor| text.0.starts_with(['+', '-']);
    if (letter, count) == ('Z', 4) {
        text.eat_word("GMT").then_some(())?;
        if !signed(text) {
            return Some(0);
        }
    }
    if takes_z && text.eat_word("Z") {
        return Some(0);
    }
    let sign = signed(text).then(|| text.sign())?;
    let hours = text.number(2, 2)?;
    (!colon || text.eat(':')).then_some(())?;
    let optional = count == 1 && letter != 'Z';
    let minutes = text.number(2, 2).or(optional.then_some(0))?;
    (minutes < 60 && hours * 60 + minutes <= 18 * 60).then_some(sign * (hours * 60 + minutes) * 60)
}
