//! Steps through JSON text, token by token. Beyond the standard, it reads `NaN` and `Infinity`.

use std::borrow::Cow;

use wide::u8x16;

use super::search::{equal, find};

/// How deep arrays and objects may nest.
pub const MAX_DEPTH: usize = 500;

/// Where the text stops being JSON. If that is its end, more text may put it right.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Fault {
    pub at: usize,
    pub expected: Expected,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Expected {
    Value,
    Object,
    Key,
    Colon,
    CommaOrBrace,
    CommaOrBracket,
    ClosingQuote,
    Escape,
    Digit,
    LessNesting,
}

/// Where a string's content lies in the text, without its quotes.
#[derive(Clone, Copy, Debug)]
pub struct Quoted {
    pub start: usize,
    pub end: usize,
    /// Whether the content is in need of [`unescape`].
    pub escaped: bool,
}

/// A place in JSON text.
#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub text: &'a str,
    pub at: usize,
}

impl<'a> Cursor<'a> {
    /// Moves past white space, and returns the next byte, or zero at the end of the text.
    #[inline(always)]
    pub fn peek(&mut self) -> u8 {
        loop {
            let byte = self.byte();
            if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
                return byte;
            }
            self.at += 1;
        }
    }

    #[inline(always)]
    pub fn rest(&self) -> &'a [u8] {
        &self.text.as_bytes()[self.at..]
    }

    /// The text from `start` up to the cursor.
    #[inline(always)]
    pub fn since(&self, start: usize) -> &'a str {
        &self.text[start..self.at]
    }

    /// Reads the string whose opening quote is at the cursor.
    #[inline(always)]
    pub fn string(&mut self) -> Result<Quoted, Fault> {
        let start = self.at + 1;
        let mut escaped = false;
        self.at = start;
        loop {
            self.at = find(self.text.as_bytes(), self.at, |chunk| {
                let control = chunk.min(u8x16::splat(0x1f)).simd_eq(chunk);
                equal(chunk, b'"') | equal(chunk, b'\\') | control
            });
            if self.byte() == b'"' {
                self.at += 1;
                return Ok(Quoted {
                    start,
                    end: self.at - 1,
                    escaped,
                });
            }
            self.at = self.after_escape()?;
            escaped = true;
        }
    }

    /// Reads the number, `true`, `false` or `null` at the cursor.
    #[inline(always)]
    pub fn literal(&mut self) -> Result<&'a str, Fault> {
        let start = self.at;
        match self.byte() {
            b'n' => self.word("null")?,
            b't' => self.word("true")?,
            b'f' => self.word("false")?,
            b'N' => self.word("NaN")?,
            b'-' | b'I' | b'0'..=b'9' => self.number()?,
            _ => return self.fault(Expected::Value),
        }
        Ok(self.since(start))
    }

    /// Moves to an object's next value and returns its key, or moves past the object's end.
    /// With `first`, the cursor is at the opening brace; otherwise it is after a value.
    #[inline]
    pub fn next_key(&mut self, first: bool) -> Result<Option<Quoted>, Fault> {
        if !self.next_member(first, b'}', Expected::CommaOrBrace)? {
            return Ok(None);
        }
        if self.peek() != b'"' {
            return self.fault(Expected::Key);
        }
        let key = self.string()?;
        if self.peek() != b':' {
            return self.fault(Expected::Colon);
        }
        self.at += 1;
        self.peek();
        Ok(Some(key))
    }

    /// Like [`Self::next_key`], for an array. Tells whether an item follows.
    #[inline]
    pub fn next_item(&mut self, first: bool) -> Result<bool, Fault> {
        self.next_member(first, b']', Expected::CommaOrBracket)
    }

    /// Checks the next value, which is inside `depth` arrays and objects, and returns its text.
    pub fn skip_value(&mut self, depth: usize) -> Result<&'a str, Fault> {
        let opening = self.peek();
        let start = self.at;
        let mut first = true;
        match opening {
            b'{' | b'[' if depth >= MAX_DEPTH => return self.fault(Expected::LessNesting),
            b'{' => {
                while self.next_key(std::mem::take(&mut first))?.is_some() {
                    self.skip_value(depth + 1)?;
                }
            }
            b'[' => {
                while self.next_item(std::mem::take(&mut first))? {
                    self.skip_value(depth + 1)?;
                }
            }
            b'"' => drop(self.string()?),
            _ => drop(self.literal()?),
        }
        Ok(self.since(start))
    }

    /// A key's name. One that is not valid Unicode stays as it was written.
    pub fn name(&self, key: Quoted) -> Cow<'a, str> {
        let content = &self.text[key.start..key.end];
        let mut name = String::new();
        match key.escaped && unescape(content, &mut name, None).is_some() {
            true => Cow::Owned(name),
            false => Cow::Borrowed(content),
        }
    }

    #[inline(always)]
    fn byte(&self) -> u8 {
        self.text.as_bytes().get(self.at).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn take(&mut self, byte: u8) -> bool {
        let found = self.byte() == byte;
        self.at += usize::from(found);
        found
    }

    fn fault<T>(&self, expected: Expected) -> Result<T, Fault> {
        Err(Fault {
            at: self.at,
            expected,
        })
    }

    #[inline(always)]
    fn next_member(&mut self, first: bool, closing: u8, expected: Expected) -> Result<bool, Fault> {
        self.at += usize::from(first);
        self.peek();
        if self.take(closing) {
            Ok(false)
        } else if first || self.take(b',') {
            Ok(true)
        } else {
            self.fault(expected)
        }
    }

    #[cold]
    fn after_escape(mut self) -> Result<usize, Fault> {
        if !self.take(b'\\') {
            return self.fault(Expected::ClosingQuote);
        }
        if self.take(b'u') {
            for _ in 0..4 {
                if !self.byte().is_ascii_hexdigit() {
                    return self.fault(Expected::Escape);
                }
                self.at += 1;
            }
        } else if !b"\"\\/bfnrt".iter().any(|&byte| self.take(byte)) {
            return self.fault(Expected::Escape);
        }
        Ok(self.at)
    }

    #[inline(always)]
    fn word(&mut self, word: &str) -> Result<(), Fault> {
        match word.bytes().all(|byte| self.take(byte)) {
            true => Ok(()),
            false => self.fault(Expected::Value),
        }
    }

    #[inline(always)]
    fn number(&mut self) -> Result<(), Fault> {
        self.take(b'-');
        if self.byte() == b'I' {
            return self.word("Infinity");
        }
        if !self.take(b'0') {
            self.digits()?;
        }
        if self.take(b'.') {
            self.digits()?;
        }
        if self.take(b'e') || self.take(b'E') {
            let _signed = self.take(b'+') || self.take(b'-');
            self.digits()?;
        }
        Ok(())
    }

    #[inline(always)]
    fn digits(&mut self) -> Result<(), Fault> {
        let start = self.at;
        self.at = find(self.text.as_bytes(), start, |chunk| {
            let value = chunk - u8x16::splat(b'0');
            value.max(u8x16::splat(10)).simd_eq(value)
        });
        match self.at > start {
            true => Ok(()),
            false => self.fault(Expected::Digit),
        }
    }
}

/// Replaces `out` with the value of a string that a [`Cursor`] has read. No Unicode text can hold
/// half a surrogate pair: that becomes `stand_in`, and without one gives `None`.
pub fn unescape(mut content: &str, out: &mut String, stand_in: Option<char>) -> Option<()> {
    let unit = |digits: &str| u16::from_str_radix(digits.get(..4)?, 16).ok();
    out.clear();
    while let Some((plain, escape)) = content.split_once('\\') {
        out.push_str(plain);
        let (character, length) = match *escape.as_bytes().first()? {
            b'b' => ('\u{8}', 1),
            b'f' => ('\u{c}', 1),
            b'n' => ('\n', 1),
            b'r' => ('\r', 1),
            b't' => ('\t', 1),
            b'u' => {
                let first = unit(&escape[1..])?;
                let second = escape[5..].strip_prefix("\\u").and_then(unit);
                let units = std::iter::once(first).chain(second);
                let character = char::decode_utf16(units).next()?.ok().or(stand_in)?;
                (character, character.len_utf16() * 6 - 1)
            }
            other => (char::from(other), 1),
        };
        out.push(character);
        content = &escape[length..];
    }
    out.push_str(content);
    Some(())
}
