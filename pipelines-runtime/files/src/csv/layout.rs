//! What a CSV file's header says about its rows.

use std::ops::RangeInclusive;

use itertools::Itertools;

use super::header::{self, Header};
use crate::error::{Damage, Problem, Stop};
use crate::listing::folder_values;
use crate::options::{Options, fold};
use crate::syntax::csv::{Cell, Dialect, Flaw, Form, Record, line};
use crate::values::trim;
use crate::window::{View, Window};

pub struct Layout<'a> {
    pub dialect: Dialect,
    pub columns: Vec<Heading>,
    /// The offset of the header in the file's text.
    pub offset: u64,
    /// How many cells a row may have. Some programs end each row with a separator.
    widths: RangeInclusive<usize>,
    /// The header has a space after each separator, so those spaces belong to no value.
    is_spaced: bool,
    options: &'a Options,
}

pub struct Heading {
    pub name: String,
    /// The name was made up, for an empty cell of the header.
    pub is_made_up: bool,
}

impl<'a> Layout<'a> {
    /// Moves the window to the first row of data. Gives `None` if the file has no rows at all.
    pub fn read(
        window: &mut Window,
        path: &str,
        options: &'a Options,
    ) -> Result<Option<Self>, Stop> {
        let Some(header) = header::read(window, options)? else {
            return Ok(None);
        };
        let (names, first_row) = match options.csv.headless {
            true => (positional_names(&header, path, options), &header.cells),
            false => (
                header
                    .cells
                    .iter()
                    .map(|cell| cell.trim().to_owned())
                    .collect(),
                &header.below,
            ),
        };
        let named = names
            .iter()
            .rposition(|name| !name.is_empty())
            .map_or(0, |last| last + 1);
        let has_empty_tail = first_row
            .iter()
            .skip(names.len())
            .all(|cell| cell.trim().is_empty());
        let widest = if has_empty_tail {
            names.len().max(first_row.len())
        } else {
            names.len()
        };
        let is_spaced =
            header.cells.len() > 1 && header.cells[1..].iter().all(|cell| cell.starts_with(' '));
        Ok(Some(Self {
            columns: headings(names, options),
            offset: header.offset,
            widths: named..=widest,
            is_spaced: is_spaced && !options.csv.headless && options.csv.trim_start.is_none(),
            dialect: header.dialect,
            options,
        }))
    }

    /// Splits the record at `at`, and tells whether it is a row: no comment, and not empty.
    #[inline(always)]
    pub fn record(
        &self,
        view: View,
        at: usize,
        cells: &mut Vec<Cell>,
    ) -> Result<Option<(Record, bool)>, Stop> {
        let bytes = view.text.as_bytes();
        if Some(bytes[at]) == self.options.csv.comment {
            return Ok(line(bytes, at, view.last).map(|record| (record, false)));
        }
        match self.dialect.split(bytes, at, view.last, cells) {
            Some(Record {
                flaw: Some(Flaw::TooManyCells),
                ..
            }) => Err(Problem::TooManyColumns.at(at)),
            record => Ok(record.map(|record| {
                (
                    record,
                    record.flaw.is_some() || !cells.iter().all(|cell| is_blank(view.text, cell)),
                )
            })),
        }
    }

    #[inline(always)]
    pub fn damage(&self, text: &str, record: Record, cells: &[Cell]) -> Option<Damage> {
        if let Some(flaw) = record.flaw {
            return Some(super::damage(flaw));
        }
        let expected = self.columns.len();
        let is_blank = |cell: &Cell| trim(&text[cell.start..cell.end]).is_empty();
        let fits = cells.len() == expected
            || (self.widths.contains(&cells.len()) && cells.iter().skip(expected).all(is_blank));
        (!fits).then_some(Damage::Width {
            found: cells.len(),
            expected,
        })
    }

    /// Whether a line that starts with `byte` is sure to be neither empty nor a comment.
    pub fn starts_value(&self, byte: u8) -> bool {
        byte.is_ascii_graphic()
            && byte != self.dialect.separator.as_bytes()[0]
            && Some(byte) != self.options.csv.comment
    }

    /// Whether [`Self::value`] does more than unescape cells and find the empty ones.
    pub fn edits_values(&self) -> bool {
        let csv = &self.options.csv;
        self.is_spaced || csv.trim_start == Some(true) || csv.trim_end || csv.null_value.is_some()
    }

    /// The value of the cell in column `index`, or `None` for NULL.
    #[inline]
    pub fn value<'t>(
        &self,
        text: &'t str,
        index: usize,
        cell: &Cell,
        unescaped: &'t mut String,
    ) -> Option<&'t str> {
        let csv = &self.options.csv;
        let mut value = &text[cell.start..cell.end];
        match cell.form {
            Form::Quoted => {}
            Form::Escaped => {
                self.dialect.unescape(value, unescaped);
                value = unescaped;
            }
            Form::Bare => {
                if csv.trim_start.unwrap_or(self.is_spaced && index > 0) {
                    value = value.trim_start();
                }
                if csv.trim_end {
                    value = value.trim_end();
                }
                if value.is_empty() {
                    return None;
                }
            }
        }
        (csv.null_value.as_deref() != Some(value)).then_some(value)
    }
}

#[inline(always)]
fn is_blank(text: &str, cell: &Cell) -> bool {
    cell.form == Form::Bare && trim(&text[cell.start..cell.end]).is_empty()
}

/// Without a header, the cells are the declared columns in order, but for those from elsewhere.
fn positional_names(header: &Header, path: &str, options: &Options) -> Vec<String> {
    let Some(schema) = &options.schema else {
        return (0..header.cells.len())
            .map(|index| format!("_c{index}"))
            .collect();
    };
    let folders = folder_values(path).map(|(key, _)| fold(&key)).collect_vec();
    let names = schema.fields().iter().map(|field| field.name().clone());
    names
        .filter(|name| {
            !folders.contains(&fold(name))
                && !options.is_rescued_column(name)
                && !options.is_corrupt_column(name)
        })
        .collect()
}

/// As in Spark, an unnamed column is `_c` and its position, and a repeated name gains its
/// position. A declared name that is repeated stays so, and is refused when it is bound.
fn headings(names: Vec<String>, options: &Options) -> Vec<Heading> {
    let counts = options
        .schema
        .is_none()
        .then(|| names.iter().map(|name| fold(name)).counts());
    let heading = |(index, name): (usize, String)| match &counts {
        _ if name.is_empty() => Heading {
            name: format!("_c{index}"),
            is_made_up: true,
        },
        Some(counts) if counts[&fold(&name)] > 1 => Heading {
            name: format!("{name}{index}"),
            is_made_up: false,
        },
        _ => Heading {
            name,
            is_made_up: false,
        },
    };
    names.into_iter().enumerate().map(heading).collect()
}
