//! How a table is partitioned: columns, or transforms of them.

use std::fmt;

use crate::sql::Cursor;
use crate::{Diagnostic, Location};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transform {
    Identity,
    Year,
    Month,
    Day,
    Hour,
    Bucket(u32),
    Truncate(u32),
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PartitionField {
    pub column: String,
    pub transform: Transform,
}

impl fmt::Display for PartitionField {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let column = &self.column;
        match self.transform {
            Transform::Identity => write!(f, "{column}"),
            Transform::Year => write!(f, "year({column})"),
            Transform::Month => write!(f, "month({column})"),
            Transform::Day => write!(f, "day({column})"),
            Transform::Hour => write!(f, "hour({column})"),
            Transform::Bucket(count) => write!(f, "bucket({count}, {column})"),
            Transform::Truncate(width) => write!(f, "truncate({width}, {column})"),
        }
    }
}

/// Parses a list such as `region, month(created_at), bucket(16, id)`.
pub fn parse_partitioning(text: &str, start: &Location) -> Result<Vec<PartitionField>, Diagnostic> {
    Cursor::parse_all(text, start, |cursor| cursor.separated(partition_field))
}

/// Parses a list such as `region, id`.
pub fn parse_column_names(text: &str, start: &Location) -> Result<Vec<String>, Diagnostic> {
    Cursor::parse_all(text, start, |cursor| cursor.separated(Cursor::identifier))
}

pub(crate) fn partition_field(cursor: &mut Cursor) -> Result<PartitionField, Diagnostic> {
    let start = cursor.location();
    let name = cursor.identifier()?;
    if !cursor.at("(") {
        return Ok(PartitionField {
            column: name,
            transform: Transform::Identity,
        });
    }
    cursor.parenthesized(|cursor| {
        let transform = match name.to_lowercase().trim_end_matches('s') {
            "year" => Transform::Year,
            "month" => Transform::Month,
            "day" | "date" => Transform::Day,
            "hour" => Transform::Hour,
            "bucket" => return sized_transform(cursor, Transform::Bucket),
            "truncate" => return sized_transform(cursor, Transform::Truncate),
            _ => {
                return Err(Diagnostic::new(format!("unknown partition transform `{name}`"))
                    .at(&start)
                    .hint("use year(c), month(c), day(c), hour(c), bucket(n, c) or truncate(n, c)"));
            }
        };
        Ok(PartitionField { column: cursor.identifier()?, transform })
    })
}

/// Engines differ on whether the number comes before the column, so both orders are taken.
fn sized_transform(
    cursor: &mut Cursor,
    transform: fn(u32) -> Transform,
) -> Result<PartitionField, Diagnostic> {
    let (size, column) = if cursor.at_number() {
        let size = cursor.positive_number()?;
        cursor.expect(",")?;
        (size, cursor.identifier()?)
    } else {
        let column = cursor.identifier()?;
        cursor.expect(",")?;
        (cursor.positive_number()?, column)
    };
    Ok(PartitionField {
        column,
        transform: transform(size),
    })
}
