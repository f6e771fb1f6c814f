//! Finds the records of a JSON file: objects one after another, on one line or many, or in arrays.

use crate::error::{Damage, Problem, Stop, excerpt};
use crate::issue::Issue;
use crate::split::{Position, Span};
use crate::syntax::csv::line;
use crate::syntax::json::{Cursor, Expected, Fault};
use crate::window::{View, Window};

/// What is done with each record.
pub trait Visitor {
    /// Reads the object at the cursor. One of the other methods is called next.
    fn object(&mut self, cursor: &mut Cursor) -> Result<(), Fault>;
    /// The object was whole.
    fn accept(&mut self, record: &str) -> Result<(), Stop>;
    /// The object was cut short or broken, so what was read of it does not count.
    fn discard(&mut self);
    /// Follows [`Self::discard`], if more text cannot help.
    fn broken(&mut self, issue: Issue) -> Result<(), Stop>;
}

/// Visits the records from the window's place to the end of `span`, and tells where it stopped.
pub fn walk(window: &mut Window, span: Span, visitor: &mut impl Visitor) -> Result<Position, Stop> {
    let mut in_array = span.from.is_some_and(|from| from.in_array);
    window.walk(span.until, |view, at| {
        let bytes = view.text.as_bytes();
        let mut cursor = Cursor {
            text: view.text,
            at,
        };
        let fault = match bytes[at] {
            b'{' => match visitor.object(&mut cursor) {
                Ok(()) => {
                    visitor.accept(cursor.since(at))?;
                    return Ok(Some(
                        cursor.at + usize::from(bytes.get(cursor.at) == Some(&b'\n')),
                    ));
                }
                Err(fault) => fault,
            },
            b' ' | b'\t' | b'\n' | b'\r' | b',' => return Ok(Some(at + 1)),
            // Files that were joined keep their byte order marks.
            _ if view.text[at..].starts_with('\u{feff}') => return Ok(Some(at + 3)),
            b']' if in_array => {
                in_array = false;
                return Ok(Some(at + 1));
            }
            b'[' if !in_array => {
                cursor.at += 1;
                if matches!(cursor.peek(), b'{' | b']') {
                    in_array = true;
                    return Ok(Some(at + 1));
                }
                Fault {
                    at: cursor.at,
                    expected: Expected::Object,
                }
            }
            _ => Fault {
                at,
                expected: Expected::Object,
            },
        };
        visitor.discard();
        if fault.at == bytes.len() && !view.last {
            return Ok(None);
        }
        let Some(end) = broken_end(view, at, fault, in_array)? else {
            return Ok(None);
        };
        let record = view.text[at..end].trim_end();
        visitor.broken(Issue::broken(
            Damage::Json(fault.expected),
            record,
            at,
            fault.at.min(at + record.len()),
        ))?;
        Ok(Some(end))
    })?;
    let View { text, last } = window.view();
    if in_array && last && text.is_empty() {
        return Err(Problem::UnclosedArray
            .at(0)
            .shifted(window.offset().saturating_sub(1)));
    }
    Ok(Position {
        offset: window.offset(),
        in_array,
    })
}

/// Where the broken record at `start` ends, or `None` if that takes more text.
#[cold]
fn broken_end(
    view: View,
    start: usize,
    fault: Fault,
    in_array: bool,
) -> Result<Option<usize>, Stop> {
    let bytes = view.text.as_bytes();
    if in_array {
        // Only a well-formed value that is no object can be stepped over.
        let mut cursor = Cursor {
            text: view.text,
            at: start,
        };
        return match cursor.skip_value(0).map(|_| cursor.at) {
            Ok(end) | Err(Fault { at: end, .. }) if end == bytes.len() && !view.last => Ok(None),
            Ok(end) => Ok(Some(end)),
            Err(_) if fault.at == bytes.len() => Err(Problem::UnclosedArray.at(fault.at - 1)),
            Err(_) => {
                let near = view
                    .text
                    .floor_char_boundary(fault.at.saturating_sub(80).max(start));
                let problem = Problem::BrokenArray {
                    damage: Damage::Json(fault.expected),
                    excerpt: excerpt(&view.text[near..]),
                };
                Err(problem.at(fault.at))
            }
        };
    }
    let Some(mut found) = line(bytes, start, view.last) else {
        return Ok(None);
    };
    // A record that was printed over many lines goes on while they are indented.
    let is_pretty = matches!(view.text[start..found.end].trim_end(), "{" | "[");
    while is_pretty && (found.next < bytes.len() || !view.last) {
        if bytes
            .get(found.next)
            .is_some_and(|byte| !b" \t\r\n\"}]".contains(byte))
        {
            break;
        }
        match line(bytes, found.next, view.last) {
            Some(next) => found = next,
            None => return Ok(None),
        }
    }
    Ok(Some(found.next))
}

/// The first place in `bytes` that looks like the start of a record: a `{` after a `}`.
///
/// Outside an array it takes a line break between them and no comma. In well-formed JSON, only
/// the gap between two records looks like that.
pub fn likely_start(bytes: &[u8], in_array: bool) -> Option<usize> {
    memchr::memchr_iter(b'}', bytes).find_map(|close| {
        let after = &bytes[close + 1..];
        let gap = after
            .iter()
            .position(|&byte| !(byte.is_ascii_whitespace() || (in_array && byte == b',')))?;
        (after[gap] == b'{' && after[..gap].contains(if in_array { &b',' } else { &b'\n' }))
            .then_some(close + 1 + gap)
    })
}
