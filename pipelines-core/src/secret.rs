//! A secret is only ever named in a definition. What uses it reads it from the environment.

/// What `secret('variable')` stands for in an option's value.
pub fn reference(variable: &str) -> String {
    format!("${{env:{variable}}}")
}

/// The environment variable that `value` names, if it is a [`reference`].
pub fn variable_in(value: &str) -> Option<&str> {
    value.strip_prefix("${env:")?.strip_suffix('}')
}
