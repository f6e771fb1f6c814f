//! A fault in SQL text, and its place.

use sqlparser::parser::ParserError;
use sqlparser::tokenizer::Location;

/// Text that is not Spark SQL. Lines and columns count from 1.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message} (line {line}, column {column})")]
pub struct SyntaxError {
    pub message: String,
    pub line: u64,
    pub column: u64,
}

impl SyntaxError {
    pub(super) fn at(message: impl Into<String>, place: Location) -> Self {
        Self {
            message: message.into(),
            line: place.line.max(1),
            column: place.column.max(1),
        }
    }

    /// sqlparser puts the place at the end of its message, and gives none for the end of the text.
    pub(super) fn from_parser(error: ParserError, end: Option<Location>) -> Self {
        let text = match error {
            ParserError::TokenizerError(text) | ParserError::ParserError(text) => text,
            ParserError::RecursionLimitExceeded => "the SQL is nested too deeply".to_owned(),
        };
        let (message, place) =
            split_place(&text).unwrap_or((&text, end.unwrap_or_else(Location::empty)));
        let message = message
            .replacen("Expected: ", "expected ", 1)
            .replacen("found: EOF", "but the text ends", 1)
            .replacen("found: ", "found ", 1);
        Self::at(message, place)
    }
}

fn split_place(text: &str) -> Option<(&str, Location)> {
    let (message, place) = text.rsplit_once(" at Line: ")?;
    let (line, column) = place.split_once(", Column: ")?;
    let place = Location::new(line.parse().ok()?, column.parse().ok()?);
    Some((message, place))
}

impl From<ParserError> for SyntaxError {
    fn from(error: ParserError) -> Self {
        Self::from_parser(error, None)
    }
}
