//! `CREATE FLOW`, and the `FLOW` clause of a streaming table.

use super::{Cursor, FileReader, auto_cdc, check_condition, merge};
use crate::{DatasetName, Diagnostic, Flow, FlowMode, Location, Sql};

const USAGE: &str = "a flow is INSERT [ONCE] INTO t BY NAME [REPLACE WHERE …] query, INSERT OVERWRITE t BY NAME query, \
                     MERGE INTO t … or AUTO CDC INTO t …";

#[derive(Clone, Copy, PartialEq)]
enum Verb {
    Insert,
    Overwrite,
    Merge,
    AutoCdc,
}

fn verb(cursor: &mut Cursor) -> Result<(Verb, bool), Diagnostic> {
    let verb = if cursor.eat("INSERT OVERWRITE") {
        Verb::Overwrite
    } else if cursor.eat("INSERT") {
        Verb::Insert
    } else if cursor.eat("MERGE") {
        Verb::Merge
    } else if cursor.eat("AUTO CDC") || cursor.eat("APPLY CHANGES") {
        Verb::AutoCdc
    } else {
        return Err(cursor.expected("INSERT, MERGE or AUTO CDC").hint(USAGE));
    };
    Ok((verb, cursor.eat("ONCE")))
}

impl<Q: From<Sql>> FileReader<'_, Q> {
    pub(super) fn create_flow(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let location = cursor.location();
        let name = cursor.identifier()?;
        if cursor.at(".") {
            return Err(Diagnostic::new("a flow's name has one part")
                .at(&location)
                .hint("a flow is in no schema; its target is"));
        }
        let renamed_from = cursor
            .eat("RENAMED FROM")
            .then(|| cursor.identifier())
            .transpose()?;
        if cursor.eat("COMMENT") {
            cursor.string()?;
        }
        cursor.expect("AS")?;
        let (verb, mut once) = verb(cursor)?;
        if verb != Verb::Overwrite {
            cursor.expect("INTO").map_err(|error| error.hint(USAGE))?;
        }
        once |= cursor.eat("ONCE");
        cursor.eat("TABLE");
        let target = self.table_name(cursor)?;
        let flow = self.flow_body(cursor, verb, &name, &target, &location);
        let flow = self.or_broken(&target, flow)?;
        self.found.flows.push((
            target,
            Flow {
                once,
                renamed_from,
                ..flow
            },
        ));
        Ok(())
    }

    /// What follows `FLOW` in the statement of the table that it writes to.
    pub(super) fn inline_flow(
        &self,
        cursor: &mut Cursor,
        table: &DatasetName,
        at: &Location,
    ) -> Result<Flow<Q>, Diagnostic> {
        let (verb, once) = verb(cursor)?;
        Ok(Flow {
            once,
            ..self.flow_body(cursor, verb, table.table(), table, at)?
        })
    }

    fn flow_body(
        &self,
        cursor: &mut Cursor,
        verb: Verb,
        name: &str,
        target: &DatasetName,
        at: &Location,
    ) -> Result<Flow<Q>, Diagnostic> {
        let (query, mode) = match verb {
            Verb::Merge => merge::parse(cursor, target.table())?,
            Verb::AutoCdc => auto_cdc::parse(cursor)?,
            Verb::Insert | Verb::Overwrite => {
                cursor
                    .expect("BY NAME")
                    .map_err(|error| error.hint(USAGE))?;
                let mode = match verb {
                    Verb::Overwrite => FlowMode::OverwritePartitions,
                    _ if cursor.eat("REPLACE WHERE") => {
                        let range = cursor.text_until(
                            "a condition",
                            &["SELECT", "WITH", "VALUES", "( SELECT", "( WITH"],
                        )?;
                        check_condition(&range)?;
                        FlowMode::Replace(range)
                    }
                    _ => FlowMode::Append,
                };
                (super::query(cursor)?, mode)
            }
        };
        Ok(self.flow(query, name, mode, at))
    }
}
