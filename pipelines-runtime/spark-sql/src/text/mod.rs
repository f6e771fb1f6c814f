//! Reads single values from text as Spark does.

pub(crate) mod calendar;
mod cursor;
pub(crate) mod interval;
pub(crate) mod json;
pub(crate) mod number;
mod pattern;
mod zone;

pub use calendar::{parse_date, parse_timestamp};
pub use number::parse_decimal;
pub use pattern::DatePattern;
pub use zone::Zone;

/// Casts pass over white space and control characters at either end.
#[inline]
pub(crate) fn trim(text: &str) -> &str {
    let kept = |byte: u8| byte > b' ' && byte != 0x7f;
    match text.as_bytes() {
        [first, .., last] if kept(*first) && kept(*last) => text,
        _ => text.trim_matches(|ch: char| ch.is_ascii() && !kept(ch as u8)),
    }
}
