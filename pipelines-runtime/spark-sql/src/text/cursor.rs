//! The unread rest of a date or time.

/// Only whole characters are consumed, so the rest is always text.
#[derive(Clone, Copy)]
pub(super) struct Cursor<'a>(pub &'a str);

impl<'a> Cursor<'a> {
    pub fn is_empty(self) -> bool {
        self.0.is_empty()
    }

    pub fn eat(&mut self, expected: char) -> bool {
        let rest = self.0.strip_prefix(expected);
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// Consumes `word` in any letter case.
    pub fn eat_word(&mut self, word: &str) -> bool {
        let split = self.0.split_at_checked(word.len());
        let found = split.filter(|(head, _)| head.eq_ignore_ascii_case(word));
        self.0 = found.map_or(self.0, |(_, rest)| rest);
        found.is_some()
    }

    pub fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> &'a str {
        let end = self.0.find(|ch| !wanted(ch)).unwrap_or(self.0.len());
        let (taken, rest) = self.0.split_at(end);
        self.0 = rest;
        taken
    }

    pub fn digits_ahead(self) -> usize {
        self.0.bytes().take_while(u8::is_ascii_digit).count()
    }

    /// A number of at least `min` and at most `max` digits. `max` is at most 18.
    pub fn number(&mut self, min: usize, max: usize) -> Option<i64> {
        let count = self.digits_ahead().min(max);
        if count < min {
            return None;
        }
        let (digits, rest) = self.0.split_at(count);
        self.0 = rest;
        Some((digits.bytes()).fold(0, |sum, digit| sum * 10 + i64::from(digit - b'0')))
    }

    /// The digits after a decimal point as microseconds. Finer ones are dropped.
    pub fn fraction(&mut self, max_digits: usize) -> i64 {
        let count = self.digits_ahead().min(max_digits);
        let kept = count.min(6);
        let micros = self.number(0, kept).unwrap_or(0) * 10_i64.pow(6 - kept as u32);
        self.0 = &self.0[count - kept..];
        micros
    }

    /// Consumes a sign, if there is one, and gives 1 or -1.
    pub fn sign(&mut self) -> i64 {
        if !self.eat('+') && self.eat('-') {
            -1
        } else {
            1
        }
    }
}
