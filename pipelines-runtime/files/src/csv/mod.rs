//! CSV files.

mod header;
mod layout;

use itertools::Itertools;

use crate::columns::Target;
use crate::error::{Damage, Problem, Stop};
use crate::infer::seen::Seen;
use crate::infer::shape::Fields;
use crate::issue::{Issue, json_string};
use crate::options::{Mode, Options};
use crate::scan::rows::Rows;
use crate::syntax::csv::{Flaw, Form, line_break};
use crate::values::Token;
use crate::window::Window;
pub use layout::Layout;

/// Adds the rows that start before `until` to `rows`.
pub fn scan(window: &mut Window, layout: &Layout, until: u64, rows: &mut Rows) -> Result<(), Stop> {
    let targets = bind(layout, rows).map_err(|problem| problem.at(0).shifted(layout.offset))?;
    let (edits_values, rescues) = (layout.edits_values(), rows.rescues());
    let (mut cells, mut issues, mut unescaped) = (Vec::new(), Vec::new(), String::new());
    window.walk(until, |view, at| {
        let (text, Some((record, is_row))) = (view.text, layout.record(view, at, &mut cells)?)
        else {
            return Ok(None);
        };
        if !is_row {
            return Ok(Some(record.next));
        }
        if let Some(damage) = layout.damage(text, record, &cells) {
            issues.push(Issue::broken(damage, &text[at..record.end], at, at));
        }
        let mut filled = 0;
        for (index, (cell, target)) in cells.iter().zip(&targets).enumerate() {
            let issue = match *target {
                Target::Column(column) => {
                    let column = &mut rows.members.columns[column];
                    filled += 1;
                    let pushed =
                        if cell.start < cell.end && cell.form != Form::Escaped && !edits_values {
                            column.push_part(text, cell.start, cell.end, Token::Text)
                        } else {
                            column.push_option(layout.value(text, index, cell, &mut unescaped))
                        };
                    let Err(misfit) = pushed else { continue };
                    let value = layout
                        .value(text, index, cell, &mut unescaped)
                        .unwrap_or_default();
                    Issue::misfit(cell.start, json_string(value), misfit, &column.data_type)
                }
                Target::Undeclared if rescues => {
                    match layout.value(text, index, cell, &mut unescaped) {
                        Some(value) => Issue::undeclared(cell.start, json_string(value)),
                        None => continue,
                    }
                }
                _ => continue,
            };
            issues.push(issue.within(&layout.columns[index].name));
        }
        rows.end_row(filled, record.next - at, &mut issues)?;
        Ok(Some(record.next))
    })
}

/// Where each of the file's columns goes.
fn bind(layout: &Layout, rows: &Rows) -> Result<Vec<Target>, Problem> {
    let names = layout.columns.iter().map(|heading| heading.name.as_str());
    let targets = names
        .clone()
        .map(|name| rows.members.lookup.target(name))
        .collect_vec();
    let mut is_taken = vec![false; rows.members.columns.len()];
    for (target, name) in targets.iter().zip(names.clone()) {
        if let Target::Column(column) = *target
            && std::mem::replace(&mut is_taken[column], true)
        {
            return Err(Problem::RepeatedColumn(name.to_owned()));
        }
    }
    if targets.iter().all(|target| *target == Target::Undeclared) {
        rows.refuse_strangers(names)?;
    }
    Ok(targets)
}

/// Counts the rows that start before `until`.
pub fn count(window: &mut Window, layout: &Layout, until: u64) -> Result<u64, Stop> {
    let (mut cells, mut count) = (Vec::new(), 0);
    let quote = layout.dialect.quote.unwrap_or(b'\n');
    window.walk(until, |view, at| {
        let bytes = view.text.as_bytes();
        // A line that starts with a value and has no quote is one row, and need not be split.
        let found = match memchr::memchr3(b'\n', b'\r', quote, &bytes[at..]) {
            Some(length)
                if matches!(bytes[at + length], b'\n' | b'\r')
                    && layout.starts_value(bytes[at]) =>
            {
                line_break(bytes, at + length, view.last).map(|record| (record, true))
            }
            _ => layout.record(view, at, &mut cells)?,
        };
        Ok(found.map(|(record, is_row)| {
            count += u64::from(is_row);
            record.next
        }))
    })?;
    Ok(count)
}

/// Learns the columns from the header, and their types from the rows that start before `until`.
pub fn observe(
    window: &mut Window,
    layout: &Layout,
    until: u64,
    fields: &mut Fields,
    options: &Options,
) -> Result<(), Stop> {
    let places = layout
        .columns
        .iter()
        .map(|heading| fields.table.index(&heading.name))
        .collect_vec();
    fields.check_size()?;
    let mut is_settled = true;
    for (heading, &place) in layout.columns.iter().zip(&places) {
        if let Some(field) = fields.table.get_mut(place) {
            field.is_present |= !heading.is_made_up;
            is_settled &= field.is_present && field.shape.is_settled();
        }
    }
    if is_settled {
        // A chunk's end must still be found, for the next chunk to start there.
        return if until == u64::MAX {
            Ok(())
        } else {
            count(window, layout, until).map(drop)
        };
    }
    let (mut cells, mut unescaped) = (Vec::new(), String::new());
    window.walk(until, |view, at| {
        let Some((record, is_row)) = layout.record(view, at, &mut cells)? else {
            return Ok(None);
        };
        if !is_row {
            return Ok(Some(record.next));
        }
        if let Some(damage) = layout.damage(view.text, record, &cells) {
            let fails = options.mode() == Mode::FailFast;
            let stop =
                fails.then(|| Issue::broken(damage, &view.text[at..record.end], at, at).to_stop());
            return stop.flatten().map_or(Ok(Some(record.next)), Err);
        }
        for (index, (cell, &place)) in cells.iter().zip(&places).enumerate() {
            if let Some(field) = fields.table.get_mut(place)
                && !(field.is_present && field.shape.is_settled())
                && let Some(value) = layout.value(view.text, index, cell, &mut unescaped)
            {
                field.is_present |= !value.trim().is_empty();
                field.shape.learn(if options.leaves_as_text {
                    Seen::TEXT
                } else {
                    Seen::of(value, Token::Text, &options.spellings)
                });
            }
        }
        Ok(Some(record.next))
    })
}

fn damage(flaw: Flaw) -> Damage {
    match flaw {
        Flaw::UnclosedQuote => Damage::UnclosedQuote,
        Flaw::TextAfterQuote | Flaw::TooManyCells => Damage::TextAfterQuote,
    }
}
