//! What follows `CONSTRAINT`.

use super::{Cursor, check_condition};
use crate::{Action, Check, Dataset, Demand, Diagnostic, Expectation, Percent, Sql};

pub(super) fn parse<Q>(cursor: &mut Cursor, dataset: &mut Dataset<Q>) -> Result<(), Diagnostic> {
    let (location, name) = (cursor.location(), cursor.identifier()?);
    let demand = if cursor.eat("UNIQUE") {
        Demand::Unique(cursor.parenthesized(|cursor| cursor.separated(Cursor::identifier))?)
    } else if cursor.eat("EXPECT TABLE") {
        Demand::Holds(condition(cursor)?)
    } else if cursor.eat("EXPECT") {
        dataset.expectations.push(expectation(cursor, name)?);
        return Ok(());
    } else {
        return Err(cursor.expected("EXPECT, EXPECT TABLE or UNIQUE").hint(
            "CHECK (c) is EXPECT (c) ON VIOLATION FAIL UPDATE, and a key is UNIQUE (columns)",
        ));
    };
    if cursor.eat("ON VIOLATION") {
        let only =
            "a check of a whole table can only fail it; a row's expectation can drop or quarantine";
        cursor
            .expect("FAIL UPDATE")
            .map_err(|error| error.hint(only))?;
    }
    dataset.options.checks.push(Check {
        name,
        demand,
        location,
    });
    Ok(())
}

fn condition(cursor: &mut Cursor) -> Result<Sql, Diagnostic> {
    let condition = cursor.parenthesized(|cursor| cursor.text_until("a condition", &[")"]))?;
    check_condition(&condition).map(|()| condition)
}

fn expectation(cursor: &mut Cursor, name: String) -> Result<Expectation, Diagnostic> {
    let condition = condition(cursor)?;
    let action = if !cursor.eat("ON VIOLATION") {
        Action::Warn
    } else if cursor.eat("DROP ROW") {
        Action::Drop
    } else if cursor.eat("FAIL UPDATE") {
        Action::Fail
    } else if cursor.eat("QUARANTINE") {
        Action::Quarantine
    } else {
        return Err(cursor.expected("DROP ROW, FAIL UPDATE or QUARANTINE"));
    };
    let mut ceiling = None;
    if action != Action::Fail && cursor.eat("FAIL ABOVE") {
        let share = cursor.text_until("a number", &["PERCENT", "%", ",", ")"])?;
        ceiling = Some(Percent::parse(&share.text).map_err(|error| error.at(&share.location))?);
        cursor.expect("PERCENT")?;
    }
    Ok(Expectation {
        name,
        condition,
        action,
        ceiling,
    })
}
