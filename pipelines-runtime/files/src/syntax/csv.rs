//! Splits CSV text into records and cells.

use super::search::{equal, find};

/// The most columns that a file may have. It is Spark's limit, and above a spreadsheet's.
pub const MAX_COLUMNS: usize = 20_480;

/// The punctuation of a file. `quote` and `escape` are ASCII, and `separator` is not empty.
#[derive(Clone, Debug)]
pub struct Dialect {
    pub separator: String,
    pub quote: Option<u8>,
    /// Makes a quote literal inside quotes. Doubling the quote always does.
    pub escape: Option<u8>,
}

/// Where a cell's content lies in the text, without its quotes.
#[derive(Clone, Copy, Debug)]
pub struct Cell {
    pub start: usize,
    pub end: usize,
    pub form: Form,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Bare,
    Quoted,
    /// Quoted, and in need of [`Dialect::unescape`].
    Escaped,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Flaw {
    UnclosedQuote,
    TextAfterQuote,
    TooManyCells,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Record {
    /// Where the record's text ends, before its line break.
    pub end: usize,
    /// Where the next record starts.
    pub next: usize,
    pub flaw: Option<Flaw>,
}

impl Dialect {
    /// Fills `cells` from the record at `start`. `last` says that no more text follows; without
    /// it, a record that may go on gives `None`.
    ///
    /// A flawed record keeps the cells before the flaw and ends with the line on which the flawed
    /// cell starts, so that one stray quote does not swallow the records after it.
    #[inline]
    pub fn split(
        &self,
        text: &[u8],
        start: usize,
        last: bool,
        cells: &mut Vec<Cell>,
    ) -> Option<Record> {
        cells.clear();
        let separator = self.separator.as_bytes();
        let mut at = start;
        loop {
            let flawed = move |flaw| {
                Some(Record {
                    flaw: Some(flaw),
                    ..line(text, at, last)?
                })
            };
            if cells.len() == MAX_COLUMNS {
                return flawed(Flaw::TooManyCells);
            }
            let open = self.skip_spaces(text, at);
            let end = match self.quote {
                Some(quote) if text.get(open) == Some(&quote) => {
                    let Some(cell) = self.quoted(text, open + 1, quote) else {
                        return if last {
                            flawed(Flaw::UnclosedQuote)
                        } else {
                            None
                        };
                    };
                    let end = self.skip_spaces(text, cell.end + 1);
                    if !self.ends_cell(text, end) {
                        let cut_separator = !last && text.len() - end < separator.len();
                        return if cut_separator {
                            None
                        } else {
                            flawed(Flaw::TextAfterQuote)
                        };
                    }
                    cells.push(cell);
                    end
                }
                _ => {
                    let end = self.bare_end(text, at);
                    cells.push(Cell {
                        start: at,
                        end,
                        form: Form::Bare,
                    });
                    end
                }
            };
            match text.get(end) {
                None | Some(b'\n' | b'\r') => return line_break(text, end, last),
                Some(_) => at = end + separator.len(),
            }
        }
    }

    /// Replaces `out` with the value of a cell whose form is [`Form::Escaped`].
    pub fn unescape(&self, content: &str, out: &mut String) {
        let special = |byte: u8| Some(byte) == self.quote || Some(byte) == self.escape;
        let bytes = content.as_bytes();
        out.clear();
        let (mut copied, mut at) = (0, 0);
        while at + 1 < bytes.len() {
            if special(bytes[at]) && special(bytes[at + 1]) {
                out.push_str(&content[copied..at]);
                copied = at + 1;
                at += 1;
            }
            at += 1;
        }
        out.push_str(&content[copied..]);
    }

    #[inline(always)]
    fn skip_spaces(&self, text: &[u8], mut at: usize) -> usize {
        while text.get(at) == Some(&b' ') && !text[at..].starts_with(self.separator.as_bytes()) {
            at += 1;
        }
        at
    }

    #[inline(always)]
    fn ends_cell(&self, text: &[u8], at: usize) -> bool {
        match (text.get(at), self.separator.as_bytes()) {
            (None | Some(b'\n' | b'\r'), _) => true,
            (Some(byte), [separator]) => byte == separator,
            (_, separator) => text[at..].starts_with(separator),
        }
    }

    #[inline(always)]
    fn bare_end(&self, text: &[u8], mut at: usize) -> usize {
        let first = self.separator.as_bytes()[0];
        loop {
            at = find(text, at, |chunk| {
                equal(chunk, first) | equal(chunk, b'\n') | equal(chunk, b'\r')
            });
            if self.separator.len() == 1 || self.ends_cell(text, at) {
                return at;
            }
            at += 1;
        }
    }

    /// The cell whose content starts at `start`, or `None` if its quote is never closed.
    #[inline(always)]
    fn quoted(&self, text: &[u8], start: usize, quote: u8) -> Option<Cell> {
        let escape = self.escape.unwrap_or(quote);
        let (mut at, mut form) = (start, Form::Quoted);
        loop {
            at = find(text, at, |chunk| equal(chunk, quote) | equal(chunk, escape));
            let (byte, next) = (*text.get(at)?, text.get(at + 1).copied());
            if next == Some(quote) || (byte == escape && next == Some(escape)) {
                form = Form::Escaped;
                at += 2;
            } else if byte == quote {
                return Some(Cell {
                    start,
                    end: at,
                    form,
                });
            } else {
                at += 1;
            }
        }
    }
}

/// The rest of the line at `from`, which ends with LF, CRLF or CR.
pub fn line(text: &[u8], from: usize, last: bool) -> Option<Record> {
    let length = memchr::memchr2(b'\n', b'\r', &text[from..]);
    line_break(
        text,
        length.map_or(text.len(), |length| from + length),
        last,
    )
}

/// The record that ends at `end`, where there is a line break or no more text.
#[inline(always)]
pub fn line_break(text: &[u8], end: usize, last: bool) -> Option<Record> {
    let length = match text[end..] {
        [] | [b'\r'] if !last => return None,
        [] => 0,
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    };
    Some(Record {
        end,
        next: end + length,
        flaw: None,
    })
}
