//! One file of a source, open, and what can be done with it in any format.

use std::path::Path;

use crate::csv::{self, Layout};
use crate::error::{FileError, Place, Problem, Stop};
use crate::format::Format;
use crate::infer::seen::Seen;
use crate::infer::shape::{Fields, Shape};
use crate::listing::{folder_values, shown};
use crate::options::{Options, fold};
use crate::scan::rows::Rows;
use crate::source::FileSource;
use crate::split::{Position, Span};
use crate::store::{Opened, SourceFile};
use crate::window::Window;
use crate::{json, lines, parquet};

pub struct Input<'a> {
    pub options: &'a Options,
    pub file: &'a SourceFile,
    pub format: Format,
    pub opened: Opened,
}

impl<'a> Input<'a> {
    /// Opens `file` for `work`, and fails if afterwards it is not the file that was listed.
    pub fn with<T>(
        source: &'a FileSource,
        root: &Path,
        file: &'a SourceFile,
        work: impl FnOnce(&Self) -> Result<T, Stop>,
    ) -> Result<T, FileError> {
        let options = source.options();
        let path = || shown(source.base(), &root.join(&file.path));
        let open = || {
            let format = options
                .format
                .or_else(|| Format::of_path(&file.path))
                .ok_or(Problem::UnknownFormat)?;
            Ok(Self {
                options,
                file,
                format,
                opened: Opened::new(root, file)?,
            })
        };
        let input = open().map_err(|stop: Stop| stop.explain(path(), |_| None))?;
        let outcome = work(&input);
        // A file that is being written looks broken, so a change is the better explanation.
        input
            .opened
            .verify()
            .and(outcome)
            .map_err(|stop| stop.explain(path(), |at| Some(input.place(at))))
    }

    fn place(&self, at: u64) -> Place {
        match self.format {
            Format::Parquet => Place::Row(at + 1),
            _ => Place::Line(Window::line_at(&self.opened, self.options.encoding, at)),
        }
    }

    /// Adds the records of `span` to `rows`.
    pub fn scan(&self, window: &mut Window, span: Span, rows: &mut Rows) -> Result<(), Stop> {
        if self.format == Format::Parquet {
            return parquet::scan(&self.opened, span, self.options, rows);
        }
        let layout = self.enter(window, span)?;
        match self.format {
            Format::Csv => layout.map_or(Ok(()), |layout| {
                csv::scan(window, &layout, span.until, rows)
            }),
            Format::Json => match json::scan(window, span, rows)? {
                true if self.options.schema.is_some() => self.refuse_strange_json(window, rows),
                _ => Ok(()),
            },
            _ => lines::scan(
                window,
                span.until,
                self.text_column(),
                self.options.whole_text,
                rows,
            ),
        }
    }

    /// Counts the records of `span` in a text format, and tells where it ends.
    pub fn count(&self, window: &mut Window, span: Span) -> Result<(Position, u64), Stop> {
        let layout = self.enter(window, span)?;
        let count = match self.format {
            Format::Json => return json::count(window, span),
            Format::Csv => {
                layout.map_or(Ok(0), |layout| csv::count(window, &layout, span.until))?
            }
            _ => lines::count(window, span.until)?,
        };
        Ok((Position::at(window.offset()), count))
    }

    /// Adds what `span` shows of the columns to `fields`, and tells where it ends.
    pub fn observe(
        &self,
        window: &mut Window,
        span: Span,
        fields: &mut Fields,
    ) -> Result<Position, Stop> {
        match self.format {
            Format::Parquet => parquet::observe(&self.opened, fields)?,
            Format::Text => fields.add(lines::COLUMN, Shape::Scalar(Seen::TEXT)),
            Format::Json => {
                self.enter(window, span)?;
                return json::observe::observe(window, span, fields, self.options);
            }
            Format::Csv => {
                if let Some(layout) = self.enter(window, span)? {
                    csv::observe(window, &layout, span.until, fields, self.options)?;
                }
            }
        }
        Ok(Position::at(window.offset()))
    }

    /// Moves the window to the first record of `span`. A CSV file's header is read on the way.
    fn enter(&self, window: &mut Window, span: Span) -> Result<Option<Layout<'a>>, Stop> {
        window.open(&self.opened, self.options.encoding)?;
        let layout = match self.format {
            Format::Csv => Layout::read(window, &self.file.path, self.options)?,
            _ => None,
        };
        if let Some(from) = span.from {
            window.seek(&self.opened, from.offset)?;
        }
        Ok(layout)
    }

    /// No object of a span had a declared key. That is a fault if it goes for the whole file.
    fn refuse_strange_json(&self, window: &mut Window, rows: &Rows) -> Result<(), Stop> {
        self.enter(window, Span::WHOLE)?;
        match json::strange_keys(window, &rows.members.lookup)? {
            Some(keys) => Ok(rows.refuse_strangers(keys.iter().map(String::as_str))?),
            None => Ok(()),
        }
    }

    /// A text file's lines go to the first declared column that no folder gives.
    fn text_column(&self) -> &'a str {
        let is_folder =
            |name: &str| folder_values(&self.file.path).any(|(key, _)| fold(&key) == fold(name));
        let declared = self
            .options
            .schema
            .iter()
            .flat_map(|schema| schema.fields())
            .map(|field| field.name().as_str());
        declared
            .clone()
            .find(|name| fold(name) == lines::COLUMN)
            .or_else(|| declared.clone().find(|name| !is_folder(name)))
            .unwrap_or(lines::COLUMN)
    }
}
