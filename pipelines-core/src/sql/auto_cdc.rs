//! What follows `AUTO CDC INTO t`.

use super::{Cursor, check_condition};
use crate::flow_mode::sequence;
use crate::{Cdc, ColumnList, Diagnostic, FlowMode, Sql};

const CLAUSES: [&str; 6] = [
    "APPLY AS",
    "SEQUENCE BY",
    "COLUMNS",
    "STORED AS",
    "TRACK HISTORY",
    "IGNORE NULL",
];

/// The source's query, and how its events are applied. The clauses come in any order.
pub(super) fn parse(cursor: &mut Cursor) -> Result<(Sql, FlowMode), Diagnostic> {
    cursor.expect("FROM")?;
    let query = cursor
        .text_until("a stream", &["KEYS ("])?
        .prefixed("SELECT * FROM ", "");
    let keys_at = cursor.location();
    cursor.expect("KEYS")?;
    let keys = cursor.parenthesized(|cursor| cursor.separated(Cursor::identifier))?;
    let (
        mut sequence_by,
        mut delete_when,
        mut columns,
        mut scd_type,
        mut tracked,
        mut ignore_nulls,
    ) = Default::default();
    while !cursor.is_done() {
        let at = cursor.location();
        let is_repeated = if cursor.eat("SEQUENCE BY") {
            set(
                &mut sequence_by,
                sequence(cursor.text_until("a column", &CLAUSES)?)?,
            )
        } else if cursor.eat("APPLY AS DELETE WHEN") {
            let condition = cursor.text_until("a condition", &CLAUSES)?;
            check_condition(&condition)?;
            set(&mut delete_when, condition)
        } else if cursor.eat("COLUMNS") {
            set(&mut columns, ColumnList::parse(cursor)?)
        } else if cursor.eat("STORED AS SCD TYPE") {
            set(&mut scd_type, cursor.text_until("1 or 2", &CLAUSES)?)
        } else if cursor.eat("TRACK HISTORY ON") {
            set(&mut tracked, (at.clone(), ColumnList::parse(cursor)?))
        } else if cursor.eat("IGNORE NULL UPDATES") {
            set(
                &mut ignore_nulls,
                if cursor.eat("ON") {
                    ColumnList::parse(cursor)?
                } else {
                    ColumnList::ALL
                },
            )
        } else {
            return Err(cursor.expected("SEQUENCE BY, APPLY AS DELETE WHEN, COLUMNS, STORED AS SCD TYPE, TRACK HISTORY ON or IGNORE NULL UPDATES"));
        };
        if is_repeated {
            return Err(Diagnostic::new("this clause is given twice").at(&at));
        }
    }
    let no_sequence = || {
        Diagnostic::new("AUTO CDC needs SEQUENCE BY")
            .at(&keys_at)
            .hint("name the column that puts a key's events in order")
    };
    let cdc = Cdc {
        keys,
        sequence_by: sequence_by.ok_or_else(no_sequence)?,
        delete_when,
        columns: columns.unwrap_or(ColumnList::ALL),
        tracked: Cdc::tracked(scd_type, tracked)?,
        ignore_nulls: ignore_nulls.unwrap_or(ColumnList::NONE),
    };
    Ok((query, FlowMode::Cdc(cdc)))
}

/// True if it was set already.
fn set<T>(clause: &mut Option<T>, value: T) -> bool {
    clause.replace(value).is_some()
}
