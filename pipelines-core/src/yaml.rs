//! YAML files, with their errors as diagnostics.

use serde::de::DeserializeOwned;

use crate::{Diagnostic, Location, did_you_mean};

pub(crate) fn parse<T: DeserializeOwned>(
    text: &str,
    what: &str,
    start: &Location,
) -> Result<T, Diagnostic> {
    let text = text.trim_start_matches('\u{feff}');
    // Only a `Value` refuses a key that is given twice.
    let parsed = serde_norway::from_str::<serde_norway::Value>(text)
        .and_then(|_| serde_norway::from_str(text));
    parsed.map_err(|error| describe(&error, what, start))
}

fn describe(error: &serde_norway::Error, what: &str, start: &Location) -> Diagnostic {
    let text = error.to_string();
    let message = text.split(" at line ").next().unwrap_or(&text);
    let place = error
        .location()
        .map(|at| start.within(at.line() as u64, at.column() as u64));
    let mut diagnostic = Diagnostic::new(format!(
        "invalid {what}: {}",
        message.replace("field `", "key `")
    ));
    if let Some((_, keys)) = message.split_once("unknown field `") {
        let mut keys = keys.split('`').step_by(2);
        diagnostic.hint = keys.next().and_then(|unknown| did_you_mean(unknown, keys));
    }
    diagnostic.at(place.as_ref().unwrap_or(start))
}
