//! Learns the columns of JSON records.

use super::keys::KeyId;
use super::records::{self, Visitor};
use crate::error::Stop;
use crate::infer::seen::Seen;
use crate::infer::shape::{Fields, MAX_INFERRED_DEPTH, Shape};
use crate::issue::Issue;
use crate::options::{Mode, Options};
use crate::split::{Position, Span};
use crate::syntax::json::{Cursor, Fault};
use crate::values::Token;
use crate::window::Window;

pub fn observe(
    window: &mut Window,
    span: Span,
    fields: &mut Fields,
    options: &Options,
) -> Result<Position, Stop> {
    let learner = Learner {
        options,
        learns: false,
        is_news: false,
    };
    records::walk(window, span, &mut Observer { fields, learner })
}

/// A record must not count until it is known to be whole. So it is first only compared with what
/// is known, and read a second time if it holds news, which few do.
struct Observer<'a> {
    fields: &'a mut Fields,
    learner: Learner<'a>,
}

struct Learner<'a> {
    options: &'a Options,
    learns: bool,
    is_news: bool,
}

impl Visitor for Observer<'_> {
    fn object(&mut self, cursor: &mut Cursor) -> Result<(), Fault> {
        let mut again = *cursor;
        (self.learner.learns, self.learner.is_news) = (false, false);
        self.learner.object(cursor, self.fields, 0)?;
        self.learner.learns = true;
        match self.learner.is_news {
            true => self.learner.object(&mut again, self.fields, 0),
            false => Ok(()),
        }
    }

    fn accept(&mut self, _: &str) -> Result<(), Stop> {
        if self.learner.is_news {
            self.fields.check_size()
        } else {
            Ok(())
        }
    }

    fn discard(&mut self) {}

    fn broken(&mut self, issue: Issue) -> Result<(), Stop> {
        let fails = self.learner.options.mode() == Mode::FailFast;
        fails.then(|| issue.to_stop()).flatten().map_or(Ok(()), Err)
    }
}

impl Learner<'_> {
    fn object(
        &mut self,
        cursor: &mut Cursor,
        fields: &mut Fields,
        depth: usize,
    ) -> Result<(), Fault> {
        let Fields { keys, table } = fields;
        let mut previous = KeyId::START;
        while let Some((key, index)) = keys.next(cursor, previous, |name| table.index(name))? {
            previous = key;
            let Some(field) = table.get_mut(index) else {
                self.is_news = true;
                cursor.skip_value(depth + 1)?;
                continue;
            };
            if !field.is_present {
                self.is_news = true;
                field.is_present = self.learns;
            }
            self.value(cursor, &mut field.shape, depth + 1)?;
        }
        Ok(())
    }

    #[inline]
    fn value(&mut self, cursor: &mut Cursor, shape: &mut Shape, depth: usize) -> Result<(), Fault> {
        let opening = cursor.peek();
        let is_nested = matches!(opening, b'{' | b'[');
        let seen = match (opening, &mut *shape) {
            (b'{', Shape::Struct { fields, .. }) => return self.object(cursor, fields, depth),
            (b'[', Shape::List { item, .. }) => return self.items(cursor, item, depth),
            (b'{' | b'[', Shape::Unknown) if depth <= MAX_INFERRED_DEPTH => {
                self.is_news = true;
                if !self.learns {
                    return cursor.skip_value(depth).map(drop);
                }
                *shape = match opening {
                    b'{' => Shape::Struct {
                        fields: Box::new(Fields::nested()),
                        is_fixed: false,
                    },
                    _ => Shape::List {
                        item: Box::new(Shape::Unknown),
                        is_fixed: false,
                    },
                };
                return self.value(cursor, shape, depth);
            }
            _ if is_nested => cursor.skip_value(depth).map(|_| Seen::TEXT)?,
            (b'"', _) => cursor.string().map(|_| Seen::TEXT)?,
            (b'n', _) => return cursor.literal().map(drop),
            _ if self.options.leaves_as_text => cursor.literal().map(|_| Seen::TEXT)?,
            _ => Seen::of(cursor.literal()?, Token::Literal, &self.options.spellings),
        };
        if shape.would_learn(seen) {
            self.is_news = true;
            if self.learns {
                shape.merge(Shape::Scalar(seen));
            }
        }
        Ok(())
    }

    fn items(&mut self, cursor: &mut Cursor, item: &mut Shape, depth: usize) -> Result<(), Fault> {
        let mut first = true;
        while cursor.next_item(std::mem::take(&mut first))? {
            self.value(cursor, item, depth + 1)?;
        }
        Ok(())
    }
}
