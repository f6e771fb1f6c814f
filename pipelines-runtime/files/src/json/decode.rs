//! Decodes JSON values straight into columns.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::jackson;
use super::keys::KeyId;
use crate::columns::{Column, Items, Members, Target, Values};
use crate::error::Misfit;
use crate::issue::Issue;
use crate::syntax::json::{Cursor, Fault, Quoted, unescape};
use crate::values::Token;

/// After a [`Fault`], the columns hold part of a record, and the caller must truncate them.
#[derive(Default)]
pub struct Decoder {
    /// The values of the current record that went into no column.
    pub issues: Vec<Issue>,
    /// Keys that the schema lacks are issues too.
    pub rescues: bool,
    /// As in Spark, a repeated key replaces its value, one misfit makes a whole array or map NULL,
    /// and JSON is printed anew to become a string.
    pub as_spark: bool,
    /// The latest array or map has an item that does not fit.
    is_spoiled: bool,
    unescaped: String,
}

impl Decoder {
    /// Decodes the object at the cursor into `row`, and tells how many columns got a value.
    pub fn object(
        &mut self,
        outer: &mut Cursor,
        members: &mut Members,
        row: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        let Members {
            columns,
            keys,
            lookup,
            matched,
            ..
        } = members;
        let mut cursor = *outer;
        let (mut previous, mut filled) = (KeyId::START, 0);
        while let Some((key, target)) =
            keys.next(&mut cursor, previous, |name| lookup.target(name))?
        {
            previous = key;
            let known_issues = self.issues.len();
            match target {
                Target::Column(index) if columns[index].len() == row => {
                    filled += 1;
                    self.value(&mut cursor, &mut columns[index], depth + 1)?;
                }
                Target::Column(index) => {
                    cursor.at = self.repeated(cursor, &mut columns[index], row, depth + 1)?
                }
                Target::Unused | Target::Undeclared => {
                    *matched |= target == Target::Unused;
                    cursor.at = self.pass_over(cursor, target, depth + 1)?;
                }
            }
            if self.issues.len() > known_issues {
                self.prefix_issues(known_issues, keys.name(key));
            }
        }
        *matched |= filled > 0;
        outer.at = cursor.at;
        Ok(filled)
    }

    /// Adds the next value, which is inside `depth` arrays and objects, to `column`.
    #[inline(always)]
    pub fn value(
        &mut self,
        cursor: &mut Cursor,
        column: &mut Column,
        depth: usize,
    ) -> Result<(), Fault> {
        let opening = cursor.peek();
        let start = cursor.at;
        let is_binary = matches!(column.values, Values::Binary(_));
        let outcome = match opening {
            b'"' => match cursor.string()? {
                quoted if quoted.escaped || is_binary => {
                    self.encoded_string(cursor.text, quoted, column)
                }
                quoted => column.push_part(cursor.text, quoted.start, quoted.end, Token::Text),
            },
            b'{' | b'[' => {
                cursor.at = self.nested(*cursor, column, depth)?;
                Ok(())
            }
            _ => {
                cursor.literal()?;
                if opening == b'n' || is_binary {
                    column.push_null();
                    if opening == b'n' {
                        Ok(())
                    } else {
                        Err(Misfit::Type)
                    }
                } else if self.as_spark && matches!(column.values, Values::Text(_)) {
                    self.reprinted(
                        Cursor {
                            at: start,
                            ..*cursor
                        },
                        column,
                    )?
                } else {
                    column.push_part(cursor.text, start, cursor.at, Token::Literal)
                }
            }
        };
        if let Err(misfit) = outcome {
            self.note(*cursor, start, misfit, column);
        }
        Ok(())
    }

    #[inline(never)]
    fn encoded_string(
        &mut self,
        text: &str,
        quoted: Quoted,
        column: &mut Column,
    ) -> Result<(), Misfit> {
        let stand_in = self.as_spark.then_some(jackson::HALF_SURROGATE);
        let is_unicode = unescape(
            &text[quoted.start..quoted.end],
            &mut self.unescaped,
            stand_in,
        )
        .is_some();
        match &mut column.values {
            Values::Binary(values) => {
                if is_unicode && let Ok(bytes) = BASE64_STANDARD.decode(&self.unescaped) {
                    values.push(bytes);
                    column.nulls.append_non_null();
                    return Ok(());
                }
            }
            _ if is_unicode => return column.push(&self.unescaped, Token::Text),
            _ => {}
        }
        column.push_null();
        Err(Misfit::Type)
    }

    #[inline(never)]
    fn reprinted(
        &mut self,
        mut cursor: Cursor,
        column: &mut Column,
    ) -> Result<Result<(), Misfit>, Fault> {
        self.unescaped.clear();
        jackson::reprint(&mut cursor, &mut self.unescaped)?;
        Ok(column.push(&self.unescaped, Token::Text))
    }

    /// Adds an object or an array, and returns where it ends.
    #[inline(never)]
    fn nested(
        &mut self,
        mut cursor: Cursor,
        column: &mut Column,
        depth: usize,
    ) -> Result<usize, Fault> {
        let (start, row) = (cursor.at, column.len());
        let was_spoiled = std::mem::take(&mut self.is_spoiled);
        match (cursor.peek(), &mut column.values) {
            (b'{', Values::Struct(members)) => {
                if self.object(&mut cursor, members, row, depth)? < members.columns.len() {
                    members.fill(row);
                }
                self.is_spoiled = false;
            }
            (b'[', Values::List(items)) => self.items(&mut cursor, items, depth)?,
            (b'{', Values::Map(entries)) => self.entries(&mut cursor, entries, depth)?,
            (_, Values::Text(builder)) => {
                cursor.skip_value(depth)?;
                if self.as_spark {
                    self.unescaped.clear();
                    jackson::reprint(
                        &mut Cursor {
                            at: start,
                            ..cursor
                        },
                        &mut self.unescaped,
                    )?;
                    builder.push(&self.unescaped, 0, self.unescaped.len());
                } else {
                    builder.push(cursor.text, start, cursor.at);
                }
            }
            _ => {
                cursor.skip_value(depth)?;
                column.push_null();
                self.note(cursor, start, Misfit::Type, column);
                return Ok(cursor.at);
            }
        }
        column.nulls.append_non_null();
        if self.as_spark && self.is_spoiled {
            column.truncate(row);
            column.push_null();
        }
        self.is_spoiled |= was_spoiled;
        Ok(cursor.at)
    }

    fn items(&mut self, cursor: &mut Cursor, items: &mut Items, depth: usize) -> Result<(), Fault> {
        let mut index = 0;
        while cursor.next_item(index == 0)? {
            let known_issues = self.issues.len();
            self.value(cursor, &mut items.column, depth + 1)?;
            if self.issues.len() > known_issues {
                self.prefix_issues(known_issues, &format!("[{index}]"));
            }
            index += 1;
        }
        items.close();
        Ok(())
    }

    fn entries(
        &mut self,
        cursor: &mut Cursor,
        entries: &mut Items,
        depth: usize,
    ) -> Result<(), Fault> {
        let Values::Struct(members) = &mut entries.column.values else {
            unreachable!("a map's entries are structs");
        };
        let [keys, values] = &mut members.columns[..] else {
            unreachable!("an entry is a key and a value");
        };
        let mut names = datafusion::common::HashSet::new();
        while let Some(key) = cursor.next_key(names.is_empty())? {
            let (name, known_issues, row, start) =
                (cursor.name(key), self.issues.len(), keys.len(), cursor.at);
            let is_new = names.insert(name.clone()) || self.as_spark;
            let fits = keys.push(&name, Token::Text).is_ok() && !keys.nulls.is_null(row);
            if is_new && fits {
                self.value(cursor, values, depth + 1)?;
                entries.column.nulls.append_non_null();
            } else {
                keys.truncate(row);
                cursor.skip_value(depth + 1)?;
                self.note(
                    *cursor,
                    start,
                    if is_new {
                        Misfit::Type
                    } else {
                        Misfit::Repeated
                    },
                    keys,
                );
            }
            if self.issues.len() > known_issues {
                self.prefix_issues(known_issues, &format!("[{}]", name));
            }
        }
        entries.close();
        Ok(())
    }

    #[cold]
    fn repeated(
        &mut self,
        mut cursor: Cursor,
        column: &mut Column,
        row: usize,
        depth: usize,
    ) -> Result<usize, Fault> {
        if self.as_spark {
            // The earlier value stays unless this one fits.
            let mut again = cursor;
            self.is_spoiled = false;
            self.value(&mut cursor, column, depth)?;
            column.truncate(if self.is_spoiled { row + 1 } else { row });
            if !self.is_spoiled {
                self.value(&mut again, column, depth)?;
            }
        } else {
            let start = cursor.at;
            cursor.skip_value(depth)?;
            self.note(cursor, start, Misfit::Repeated, column);
        }
        Ok(cursor.at)
    }

    #[inline]
    fn pass_over(
        &mut self,
        mut cursor: Cursor,
        target: Target,
        depth: usize,
    ) -> Result<usize, Fault> {
        let value = cursor.skip_value(depth)?;
        if self.rescues && target == Target::Undeclared && value != "null" {
            self.issues
                .push(Issue::undeclared(cursor.at, value.to_owned()));
        }
        Ok(cursor.at)
    }

    #[cold]
    fn note(&mut self, cursor: Cursor, start: usize, misfit: Misfit, column: &Column) {
        self.is_spoiled = true;
        self.issues.push(Issue::misfit(
            start,
            cursor.since(start).to_owned(),
            misfit,
            &column.data_type,
        ));
    }

    #[cold]
    fn prefix_issues(&mut self, from: usize, step: &str) {
        self.issues[from..]
            .iter_mut()
            .for_each(|issue| issue.prefix(step));
    }
}
