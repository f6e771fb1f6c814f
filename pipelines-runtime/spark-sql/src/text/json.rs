//! What Spark's JSON library accepts beyond the standard.

/// Rewrites strings in single quotes, and further spellings of infinity.
pub fn standard_json(text: &str, allows_control_characters: bool) -> String {
    let mut json = String::with_capacity(text.len());
    let (mut rest, mut open) = (text, None);
    while let Some(character) = rest.chars().next() {
        let mut length = character.len_utf8();
        match (open, character) {
            (Some(_), '\\') => {
                length += rest[1..].chars().next().map_or(0, char::len_utf8);
                json.push_str(if rest.starts_with("\\'") {
                    "'"
                } else {
                    &rest[..length]
                });
            }
            (None, '"' | '\'') => {
                open = Some(character);
                json.push('"');
            }
            (Some(quote), _) if quote == character => {
                open = None;
                json.push('"');
            }
            (Some(_), '"') => json.push_str("\\\""),
            (Some(_), '\0'..' ') if allows_control_characters => {
                json.push_str(&format!("\\u{:04x}", character as u32))
            }
            (None, '+') if rest.starts_with("+I") => {}
            (None, 'I') if rest.starts_with("INF") => {
                length = "INF".len();
                json.push_str("Infinity");
            }
            _ => json.push(character),
        }
        rest = &rest[length..];
    }
    json
}
