//! What follows `MERGE INTO t`.

use super::{Cursor, check_condition};
use crate::flow_mode::sequence;
use crate::{Diagnostic, FlowMode, Merge, MergeAction, MergeCase, MergeClause, Sql};

const CLAUSE_STARTS: [&str; 2] = ["WHEN MATCHED", "WHEN NOT MATCHED"];

/// The source's query, and how it is merged.
pub(super) fn parse(cursor: &mut Cursor, table: &str) -> Result<(Sql, FlowMode), Diagnostic> {
    let target_alias = alias(cursor, "USING")?.unwrap_or_else(|| table.to_owned());
    cursor.expect("USING")?;
    let (query, source_alias) = if cursor.at("(") {
        let query = cursor.parenthesized(|cursor| cursor.text_until("a query", &[")"]))?;
        (query, alias(cursor, "ON")?)
    } else {
        (
            cursor
                .text_until("a table or a query", &["ON"])?
                .prefixed("SELECT * FROM ", ""),
            cursor.last_name(),
        )
    };
    cursor.expect("ON")?;
    let on = expression(cursor, &["SEQUENCE BY"])?;
    let sequence_by = cursor
        .eat("SEQUENCE BY")
        .then(|| sequence(cursor.text_until("a column", &CLAUSE_STARTS)?))
        .transpose()?;
    let mut clauses = vec![clause(cursor)?];
    while !cursor.is_done() {
        clauses.push(clause(cursor)?);
    }
    let source_alias = source_alias.unwrap_or_else(|| "source".to_owned());
    Ok((
        query,
        FlowMode::Merge(Merge {
            target_alias,
            source_alias,
            on,
            sequence_by,
            clauses,
        }),
    ))
}

fn alias(cursor: &mut Cursor, next_word: &str) -> Result<Option<String>, Diagnostic> {
    (cursor.eat("AS") || !cursor.at(next_word))
        .then(|| cursor.identifier())
        .transpose()
}

/// Ends at one of `stops`, or where the next clause starts.
fn expression(cursor: &mut Cursor, stops: &[&str]) -> Result<Sql, Diagnostic> {
    let sql = cursor.text_until("an expression", &[stops, &CLAUSE_STARTS].concat())?;
    check_condition(&sql).map(|()| sql)
}

fn clause(cursor: &mut Cursor) -> Result<MergeClause, Diagnostic> {
    let case = if cursor.eat("WHEN MATCHED") {
        MergeCase::Matched
    } else if cursor.eat("WHEN NOT MATCHED BY SOURCE") {
        MergeCase::NotMatchedBySource
    } else if cursor.eat("WHEN NOT MATCHED BY TARGET") || cursor.eat("WHEN NOT MATCHED") {
        MergeCase::NotMatched
    } else {
        return Err(cursor.expected("WHEN MATCHED or WHEN NOT MATCHED"));
    };
    let condition = cursor
        .eat("AND")
        .then(|| expression(cursor, &["THEN UPDATE", "THEN DELETE", "THEN INSERT"]))
        .transpose()?;
    cursor.expect("THEN")?;
    let action = match case {
        MergeCase::NotMatched if cursor.eat("INSERT *") => MergeAction::SetAll,
        MergeCase::NotMatched => insert(cursor)?,
        _ if cursor.eat("DELETE") => MergeAction::Delete,
        MergeCase::Matched if cursor.eat("UPDATE SET *") => MergeAction::SetAll,
        _ if cursor.eat("UPDATE SET") => MergeAction::Set(cursor.separated(assignment)?),
        _ => return Err(cursor.expected("UPDATE SET or DELETE")),
    };
    Ok(MergeClause {
        case,
        condition,
        action,
    })
}

/// A column of the target, with or without the target's alias before it.
fn column(cursor: &mut Cursor) -> Result<String, Diagnostic> {
    Ok(cursor.name()?.join("."))
}

fn assignment(cursor: &mut Cursor) -> Result<(String, Sql), Diagnostic> {
    let column = column(cursor)?;
    cursor.expect("=")?;
    Ok((column, expression(cursor, &[","])?))
}

fn insert(cursor: &mut Cursor) -> Result<MergeAction, Diagnostic> {
    cursor.expect("INSERT")?;
    let columns = cursor.parenthesized(|cursor| cursor.separated(column))?;
    let at = cursor.location();
    cursor.expect("VALUES")?;
    let values = cursor
        .parenthesized(|cursor| cursor.separated(|cursor| expression(cursor, &[",", ")"])))?;
    if columns.len() != values.len() {
        return Err(Diagnostic::new(format!(
            "INSERT names {} columns and has {} values",
            columns.len(),
            values.len()
        ))
        .at(&at));
    }
    Ok(MergeAction::Set(columns.into_iter().zip(values).collect()))
}
