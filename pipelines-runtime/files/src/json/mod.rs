//! JSON files, and `from_json`.

mod decode;
pub mod from_json;
mod jackson;
pub mod keys;
pub mod observe;
pub mod records;

use indexmap::IndexSet;

use crate::columns::{Lookup, Target};
use crate::error::Stop;
use crate::issue::Issue;
use crate::scan::rows::Rows;
use crate::split::{Position, Span};
use crate::syntax::json::{Cursor, Fault};
use crate::window::Window;
use decode::Decoder;
use records::Visitor;

/// Adds the records of `span` to `rows`. Tells whether there were objects, and none had a key of
/// the schema.
pub fn scan(window: &mut Window, span: Span, rows: &mut Rows) -> Result<bool, Stop> {
    rows.members.matched = false;
    let mut scan = Scan {
        decoder: Decoder::default(),
        rows,
        filled: 0,
        any_object: false,
    };
    scan.decoder.rescues = scan.rows.rescues();
    records::walk(window, span, &mut scan)?;
    Ok(scan.any_object && !scan.rows.members.matched)
}

/// Counts the records of `span`, and tells where it ends.
pub fn count(window: &mut Window, span: Span) -> Result<(Position, u64), Stop> {
    let mut count = Count(0);
    Ok((records::walk(window, span, &mut count)?, count.0))
}

/// The first few keys of the file in the window, if none of its keys is in the schema.
pub fn strange_keys(
    window: &mut Window,
    lookup: &Lookup,
) -> Result<Option<IndexSet<String>>, Stop> {
    let mut search = KeySearch {
        lookup,
        strangers: Some(IndexSet::new()),
    };
    match records::walk(window, Span::WHOLE, &mut search) {
        Ok(_) | Err(Stop::Cancelled) => Ok(search.strangers),
        Err(stop) => Err(stop),
    }
}

struct Scan<'a, 'b> {
    decoder: Decoder,
    rows: &'a mut Rows<'b>,
    filled: usize,
    any_object: bool,
}

impl Visitor for Scan<'_, '_> {
    #[inline(always)]
    fn object(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let row = self.rows.len();
        self.filled = self
            .decoder
            .object(cursor, &mut self.rows.members, row, 0)?;
        Ok(())
    }

    #[inline(always)]
    fn accept(&mut self, record: &str) -> Result<(), Stop> {
        self.any_object = true;
        self.rows
            .end_row(self.filled, record.len(), &mut self.decoder.issues)
    }

    fn discard(&mut self) {
        let row = self.rows.len();
        self.rows.members.truncate(row);
        self.decoder.issues.clear();
    }

    fn broken(&mut self, issue: Issue) -> Result<(), Stop> {
        self.rows.end_row(0, issue.json.len(), &mut vec![issue])
    }
}

struct Count(u64);

impl Visitor for Count {
    fn object(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        cursor.skip_value(0).map(drop)
    }

    fn accept(&mut self, _: &str) -> Result<(), Stop> {
        self.0 += 1;
        Ok(())
    }

    fn discard(&mut self) {}

    fn broken(&mut self, _: Issue) -> Result<(), Stop> {
        self.accept("")
    }
}

/// Cancels the walk at the first key that is in the schema.
struct KeySearch<'a> {
    lookup: &'a Lookup,
    strangers: Option<IndexSet<String>>,
}

impl Visitor for KeySearch<'_> {
    fn object(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let mut first = true;
        while let Some(key) = cursor.next_key(std::mem::take(&mut first))? {
            let name = cursor.name(key);
            match &mut self.strangers {
                _ if self.lookup.target(&name) != Target::Undeclared => self.strangers = None,
                Some(strangers) if strangers.len() < 20 => strangers.extend([name.into_owned()]),
                _ => {}
            }
            cursor.skip_value(1)?;
        }
        Ok(())
    }

    fn accept(&mut self, _: &str) -> Result<(), Stop> {
        self.strangers.as_ref().map(drop).ok_or(Stop::Cancelled)
    }

    fn discard(&mut self) {}

    fn broken(&mut self, _: Issue) -> Result<(), Stop> {
        Ok(())
    }
}
