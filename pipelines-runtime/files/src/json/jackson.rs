//! How Spark's JSON library rewrites JSON, which `from_json` has to match.

use pipelines_spark_sql::write_float;

use crate::issue::json_string;
use crate::syntax::json::{Cursor, Fault, unescape};

/// What Java prints for half a surrogate pair.
pub const HALF_SURROGATE: char = '?';

/// Appends the next value as Spark puts it in a STRING: without white space, and with each
/// fraction printed as a DOUBLE. The value has been checked, so its nesting is within the limit.
pub fn reprint(cursor: &mut Cursor, out: &mut String) -> Result<(), Fault> {
    let string = |content: &str| {
        let mut value = String::new();
        unescape(content, &mut value, Some(HALF_SURROGATE));
        json_string(&value)
    };
    let opening = cursor.peek();
    let start = out.len();
    match opening {
        b'{' => {
            out.push('{');
            while let Some(key) = cursor.next_key(out.len() == start + 1)? {
                out.extend((out.len() > start + 1).then_some(','));
                out.push_str(&string(&cursor.text[key.start..key.end]));
                out.push(':');
                reprint(cursor, out)?;
            }
            out.push('}');
        }
        b'[' => {
            out.push('[');
            while cursor.next_item(out.len() == start + 1)? {
                out.extend((out.len() > start + 1).then_some(','));
                reprint(cursor, out)?;
            }
            out.push(']');
        }
        b'"' => {
            let quoted = cursor.string()?;
            out.push_str(&string(&cursor.text[quoted.start..quoted.end]));
        }
        _ => match cursor.literal()? {
            "-0" => out.push('0'),
            literal => match literal.parse() {
                Ok(value) if literal.contains(['.', 'e', 'E', 'N', 'I']) => {
                    print_double(value, out)
                }
                _ => out.push_str(literal),
            },
        },
    }
    Ok(())
}

/// Java's form, in quotes where JSON has no such number.
fn print_double(value: f64, out: &mut String) {
    let quote = if value.is_finite() { "" } else { "\"" };
    out.push_str(quote);
    write_float(out, value);
    out.push_str(quote);
}
