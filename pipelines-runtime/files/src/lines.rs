//! Text files, whose lines are the rows of one column.

use crate::columns::Target;
use crate::error::Stop;
use crate::issue::{Issue, json_string};
use crate::scan::rows::Rows;
use crate::syntax::csv::{Record, line};
use crate::values::Token;
use crate::window::{View, Window};

pub const COLUMN: &str = "value";

/// Adds the lines that start before `until` to the column `name`, or all the text as one row.
pub fn scan(
    window: &mut Window,
    until: u64,
    name: &str,
    whole_text: bool,
    rows: &mut Rows,
) -> Result<(), Stop> {
    let target = rows.members.lookup.target(name);
    let mut issues = Vec::new();
    window.walk(until, |View { text, last }, at| {
        let all = Record {
            end: text.len(),
            next: text.len(),
            flaw: None,
        };
        let Some(record) = (if whole_text {
            last.then_some(all)
        } else {
            line(text.as_bytes(), at, last)
        }) else {
            return Ok(None);
        };
        if let Target::Column(column) = target {
            let column = &mut rows.members.columns[column];
            if let Err(misfit) = column.push_part(text, at, record.end, Token::Text) {
                issues.push(
                    Issue::misfit(
                        at,
                        json_string(&text[at..record.end]),
                        misfit,
                        &column.data_type,
                    )
                    .within(name),
                );
            }
        }
        rows.end_row(
            usize::from(matches!(target, Target::Column(_))),
            record.next - at,
            &mut issues,
        )?;
        Ok(Some(record.next))
    })
}

/// Counts the lines that start before `until`.
pub fn count(window: &mut Window, until: u64) -> Result<u64, Stop> {
    let mut count = 0;
    window.walk(until, |View { text, last }, at| {
        Ok(line(text.as_bytes(), at, last)
            .inspect(|_| count += 1)
            .map(|record| record.next))
    })?;
    Ok(count)
}

/// The start of the first whole line in `bytes`.
pub fn next_start(bytes: &[u8]) -> Option<usize> {
    line(bytes, 0, false).map(|record| record.next)
}
