//! What can go wrong, and how it is told to the user.

use std::io;

use datafusion::error::DataFusionError;
use thiserror::Error;

use crate::syntax::csv::MAX_COLUMNS;
use crate::syntax::json::{Expected, MAX_DEPTH};
use crate::window::MAX_RECORD_BYTES;

pub type Result<T, E = FileError> = std::result::Result<T, E>;

const KEEP_GOING: &str = "set rescuedDataColumn => '_rescued_data' to keep it there, \
                          or mode => 'PERMISSIVE' to read it as NULL";

/// A failure to set up, list or read a file source. Paths are as the user would write them.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum FileError {
    #[error("unknown option `{name}`{}", suggestion.map(|name| format!("\nhint: did you mean `{name}`?")).unwrap_or_default())]
    UnknownOption {
        name: String,
        suggestion: Option<&'static str>,
    },
    #[error("option `{name}` cannot be '{value}': {reason}")]
    InvalidOption {
        name: String,
        value: String,
        reason: String,
    },
    #[error("cannot read from '{path}': {reason}")]
    InvalidPath { path: String, reason: String },
    #[error(
        "the path '{path}' does not exist\nhint: a relative path starts at the project's folder"
    )]
    NotFound { path: String },
    #[error("cannot read {path}: {cause}")]
    Io { path: String, cause: io::Error },
    #[error(
        "{path} changed while it was being read\nhint: write a file under a name that ends in .tmp, and rename it when it is complete"
    )]
    Changed { path: String },
    #[error("{path}{}: {problem}", place.as_ref().map(|place| format!(", {place}")).unwrap_or_default())]
    Content {
        path: String,
        place: Option<Place>,
        problem: Box<Problem>,
    },
}

impl FileError {
    /// Whether this is an I/O fault, or a file that changed while it was read: worth a retry.
    pub fn is_passing(&self) -> bool {
        match self {
            Self::Io { cause, .. } => cause.kind() != io::ErrorKind::PermissionDenied,
            Self::Changed { .. } => true,
            _ => false,
        }
    }
}

impl From<FileError> for DataFusionError {
    fn from(error: FileError) -> Self {
        Self::External(Box::new(error))
    }
}

/// A place in a file, counted from 1.
#[derive(Debug, Error)]
pub enum Place {
    #[error("line {0}")]
    Line(u64),
    #[error("row {0}")]
    Row(u64),
}

/// What is wrong with a file's content.
#[derive(Debug, Error)]
#[non_exhaustive]
pub enum Problem {
    #[error("column `{column}` holds {value}, {}", misfit.explain(type_name))]
    Misfit {
        column: String,
        value: String,
        type_name: String,
        misfit: Misfit,
    },
    #[error("{damage}: {excerpt}\nhint: {}{KEEP_GOING}", damage.remedy())]
    BrokenRecord { damage: Damage, excerpt: String },
    #[error(
        "{damage}: {excerpt}\nhint: correct the file; in a JSON array, no record after this can be found"
    )]
    BrokenArray { damage: Damage, excerpt: String },
    #[error(
        "in the header, {damage}: {excerpt}\nhint: correct the header, set skipRows to pass over a title, or quote => '' if quotes are plain text"
    )]
    BrokenHeader { damage: Damage, excerpt: String },
    #[error(
        "the file ends before its JSON array is closed\nhint: it may have been cut short; copy it again"
    )]
    UnclosedArray,
    #[error(
        "the file has none of the declared columns ({declared}); it starts with {found}\nhint: check the schema and the format, header, sep and encoding options, or leave the file out with pathGlobFilter"
    )]
    NoDeclaredColumn { declared: String, found: String },
    #[error("there are two columns named `{0}`\nhint: rename one of them in the file")]
    RepeatedColumn(String),
    #[error(
        "this looks like a title, not a header: {0}\nhint: declare a schema, or set skipRows to the number of lines above the header (0 if this is the header)"
    )]
    TitleForHeader(String),
    #[error(
        "the text is not {0}\nhint: name the file's encoding, as in encoding => 'windows-1252'"
    )]
    Encoding(&'static str),
    #[error("a record is longer than the limit of {} MiB\nhint: look for a quote or bracket that is never closed, or write the data as one record a line", MAX_RECORD_BYTES >> 20)]
    RecordTooLong,
    #[error(
        "there are more columns than the limit of {MAX_COLUMNS}\nhint: if the keys of a JSON object are data, give it a MAP type with schemaHints"
    )]
    TooManyColumns,
    #[error("the compressed data is cut short or damaged ({0})\nhint: copy the file again")]
    Compression(io::Error),
    #[error(
        "this is {0}, which cannot be read as text\nhint: set the right format or unpack the file (gzip and zstd are read as they are), or leave it out with pathGlobFilter"
    )]
    NotText(&'static str),
    #[error(
        "not a readable Parquet file ({0})\nhint: copy the file again, or leave it out with pathGlobFilter"
    )]
    Parquet(String),
    #[error(
        "column `{0}` is a Parquet INTERVAL, which no table can hold\nhint: declare a schema that leaves it out"
    )]
    Interval(String),
    #[error(
        "the file's name does not tell its format\nhint: set format => 'csv', 'json', 'parquet' or 'text'"
    )]
    UnknownFormat,
    #[error(transparent)]
    Arrow(arrow::error::ArrowError),
}

/// Why a value does not fit its column.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Misfit {
    Type,
    Date,
    Number,
    /// The column's type was inferred, and would change the value.
    Altered,
    Rounded,
    Nanoseconds,
    AmbiguousDate,
    AmbiguousNumber,
    /// The column has decimal commas, and also a value like `1.234`.
    MixedMarks,
    /// The object gives this key twice.
    Repeated,
}

impl Misfit {
    fn explain(self, type_name: &str) -> String {
        let pattern = match type_name {
            "DATE" => "dateFormat => 'dd/MM/yyyy'",
            _ => "timestampFormat => 'dd/MM/yyyy HH:mm:ss'",
        };
        let mark =
            "say which the decimal mark is: decimalSeparator => ',' for a decimal comma, or '.'";
        match self {
            Self::Type => format!("which does not fit {type_name}\nhint: correct the value or the column's type, or {KEEP_GOING}"),
            Self::Date => format!("which does not fit {type_name}\nhint: give its pattern, as in {pattern}, or {KEEP_GOING}"),
            Self::Number => format!("which does not fit {type_name}\nhint: correct the value or the column's type, name a word for no value with nullValue, or {KEEP_GOING}"),
            Self::Altered => format!("which the inferred type {type_name} cannot hold unchanged\nhint: give the column another type with schemaHints, or {KEEP_GOING}"),
            Self::Rounded => format!("which {type_name} would round\nhint: give the column more decimal places, or {KEEP_GOING}"),
            Self::Nanoseconds => format!("which is finer than the microseconds of {type_name}\nhint: with schemaHints, declare the column as {type_name} to drop the nanoseconds, or as STRING to keep them"),
            Self::AmbiguousDate => format!("which can be read as more than one date\nhint: give its pattern, as in {pattern}"),
            Self::AmbiguousNumber => format!("which can be read as more than one number\nhint: {mark}"),
            Self::MixedMarks => format!("but an earlier value has the other decimal mark\nhint: {mark}"),
            Self::Repeated => "but the record has already given it a value\nhint: set rescuedDataColumn => '_rescued_data' to keep both".to_owned(),
        }
    }
}

/// How a record is broken.
#[derive(Clone, Copy, Debug, Error)]
pub enum Damage {
    #[error("broken JSON, expected {}", describe(*.0))]
    Json(Expected),
    #[error("a quote is never closed")]
    UnclosedQuote,
    #[error("text follows a closing quote")]
    TextAfterQuote,
    #[error("the number of values is {found}, but the number of columns is {expected}")]
    Width { found: usize, expected: usize },
}

impl Damage {
    fn remedy(self) -> &'static str {
        match self {
            Self::Json(_) => "correct the record, or ",
            Self::UnclosedQuote | Self::TextAfterQuote => {
                "set escape => '\\\\' if quotes are written as \\\", or quote => '' if they are plain text; or "
            }
            Self::Width { .. } => {
                "quote values that hold the separator, set skipRows if there is a title, or "
            }
        }
    }
}

fn describe(expected: Expected) -> String {
    let text = match expected {
        Expected::Value => "a value",
        Expected::Object => "an object",
        Expected::Key => "a key in double quotes",
        Expected::Colon => "`:`",
        Expected::CommaOrBrace => "`,` or `}`",
        Expected::CommaOrBracket => "`,` or `]`",
        Expected::ClosingQuote => "a closing quote (line breaks and tabs must be escaped)",
        Expected::Escape => "a valid escape after `\\`",
        Expected::Digit => "a digit",
        Expected::LessNesting => {
            return format!("nesting no deeper than the limit of {MAX_DEPTH} levels");
        }
    };
    text.to_owned()
}

/// The start of `text`, on one line and short enough for a message.
pub(crate) fn excerpt(text: &str) -> String {
    let mut characters = text.chars();
    let mut shown = String::new();
    for character in characters.by_ref().take(120) {
        match character.is_control() {
            true => shown.extend(character.escape_debug()),
            false => shown.push(character),
        }
    }
    shown.extend(characters.next().map(|_| '…'));
    shown
}

/// Why reading a file stopped early. [`Stop::explain`] adds the path and the line.
#[derive(Debug)]
pub(crate) enum Stop {
    Io(io::Error),
    Changed,
    /// Nobody waits for the rows any more.
    Cancelled,
    /// `at` is an offset in the decoded text, or a row of a Parquet file.
    Bad {
        at: Option<u64>,
        problem: Box<Problem>,
    },
}

impl Problem {
    pub(crate) fn at(self, at: usize) -> Stop {
        Stop::Bad {
            at: Some(at as u64),
            problem: Box::new(self),
        }
    }
}

impl Stop {
    pub(crate) fn explain(
        self,
        path: String,
        place: impl FnOnce(u64) -> Option<Place>,
    ) -> FileError {
        match self {
            Self::Io(cause) => FileError::Io { path, cause },
            Self::Changed => FileError::Changed { path },
            Self::Cancelled => FileError::Io {
                path,
                cause: io::ErrorKind::BrokenPipe.into(),
            },
            Self::Bad { at, problem } => FileError::Content {
                path,
                place: at.and_then(place),
                problem,
            },
        }
    }

    /// Makes a place that was counted from `base` count from the start of the file.
    pub(crate) fn shifted(self, base: u64) -> Self {
        match self {
            Self::Bad { at, problem } => Self::Bad {
                at: at.map(|at| at + base),
                problem,
            },
            other => other,
        }
    }
}

impl From<Problem> for Stop {
    fn from(problem: Problem) -> Self {
        Self::Bad {
            at: None,
            problem: Box::new(problem),
        }
    }
}

impl From<io::Error> for Stop {
    fn from(error: io::Error) -> Self {
        Self::Io(error)
    }
}

impl From<arrow::error::ArrowError> for Stop {
    fn from(error: arrow::error::ArrowError) -> Self {
        Problem::Arrow(error).into()
    }
}
