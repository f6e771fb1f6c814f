//! A secret is only ever named in a definition. What uses it reads it from the environment.

use crate::Diagnostic;

/// What `secret('variable')` stands for in an option's value.
pub fn reference(variable: &str) -> String {
    format!("${{env:{variable}}}")
}

/// The environment variable that `value` names, if it is a [`reference`].
pub fn variable_in(value: &str) -> Option<&str> {
    value.strip_prefix("${env:")?.strip_suffix('}')
}

pub fn read(variable: &str) -> Result<String, Diagnostic> {
    let value = std::env::var(variable)
        .ok()
        .filter(|value| !value.is_empty());
    value.ok_or_else(|| {
        Diagnostic::new(format!("the secret `{variable}` is not set"))
            .hint("put it in the environment variable of that name")
    })
}
