//! `CREATE FLOW`.

use super::{Cursor, FileReader};
use crate::{Diagnostic, FlowMode, Sql};

impl<Q: From<Sql>> FileReader<'_, Q> {
    pub(super) fn create_flow(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let location = cursor.location();
        let name = cursor.identifier()?;
        if cursor.at(".") {
            return Err(Diagnostic::new("a flow's name has one part")
                .at(&location)
                .hint("a flow is in no schema; its target is"));
        }
        if cursor.eat("COMMENT") {
            cursor.string()?;
        }
        cursor.expect("AS")?;
        let usage = "write CREATE FLOW name AS INSERT [ONCE] INTO table BY NAME query";
        cursor.expect("INSERT").map_err(|error| error.hint(usage))?;
        let mut once = cursor.eat("ONCE");
        cursor.expect("INTO").map_err(|error| error.hint(usage))?;
        once |= cursor.eat("ONCE");
        let target_location = cursor.location();
        let target = self.namespace.qualify(&cursor.name()?).map_err(|error| error.at(&target_location))?;

        let mode = if once { FlowMode::AppendOnce } else { FlowMode::Append };
        let flow = cursor
            .expect("BY NAME")
            .map_err(|error| error.hint(usage))
            .and_then(|()| self.flow(cursor, &name, mode, &location));
        let flow = self.or_broken(&target, flow)?;
        self.found.flows.push((target, flow));
        Ok(())
    }
}
