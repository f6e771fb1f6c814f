//! `CREATE SINK`.

use super::{Cursor, FileReader};
use crate::{Dataset, DatasetKind, Diagnostic, Sql, TableOptions, secret};

const USAGE: &str =
    "write CREATE SINK name USING kafka OPTIONS (bootstrapServers = '…', topic = '…')";

impl<Q: From<Sql>> FileReader<'_, Q> {
    pub(super) fn create_sink(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let location = cursor.location();
        let name = self.namespace.qualify(&cursor.name()?);
        let name = name.map_err(|error| error.at(&location))?;
        let sink = cursor
            .expect("USING KAFKA OPTIONS")
            .map_err(|error| error.hint(USAGE))
            .and_then(|()| cursor.parenthesized(|cursor| cursor.separated(option)));
        let options = TableOptions {
            sink: self.or_broken(&name, sink)?,
            private: true,
            ..TableOptions::default()
        };
        self.found.datasets.push(Dataset {
            name,
            kind: DatasetKind::Sink,
            options,
            expectations: Vec::new(),
            flows: Vec::new(),
            location,
        });
        Ok(())
    }
}

fn option(cursor: &mut Cursor) -> Result<(String, String), Diagnostic> {
    let key = cursor.loose_text("an option", &["=>", "=", ",", ")"])?;
    let _ = cursor.eat("=>") || cursor.eat("=");
    let value = match cursor.eat("SECRET") {
        true => secret::reference(&cursor.parenthesized(Cursor::string)?),
        false => cursor.loose_text("a value", &[",", ")"])?,
    };
    Ok((key, value))
}
