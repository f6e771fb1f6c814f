//! LIKE and regular expressions.

use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_datafusion_err, exec_err, plan_err};
use datafusion::logical_expr::{Expr, Like};
use fancy_regex::{Captures, Regex};

use super::java_regex::{JavaRegex, gave_up};
use super::{Call, Definition, call, def};
use crate::kernel::{Outcome, Plain, Row, kernel};
use crate::types::STRING;
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("like ilike", r"string string string=\", like),
    def("rlike|regexp|regexp_like", "string string", |c| {
        with_regex(c, |r, regex| regex.is_match(r.text(0)).map_err(gave_up))
    }),
    def("regexp_extract", "string string int=1", |c| {
        with_regex(c, |r, regex| match matches(regex, r.text(0)).next() {
            Some(found) => group(&found?, r.int(2)),
            None => Ok(String::new()),
        })
    }),
    def("regexp_extract_all", "string string int=1", |c| {
        with_regex(c, |r, regex| {
            matches(regex, r.text(0))
                .map(|found| group(&found?, r.int(2)).map(Some))
                .collect::<Result<Vec<_>>>()
        })
    }),
    def("regexp_count", "string string", |c| {
        call(
            "size",
            [call(
                "regexp_extract_all",
                [c.arg(0), c.arg(1), Value::literal(0)],
            )?],
        )
    }),
    def("regexp_substr", "string string", |c| {
        call(
            "nullif",
            [
                call("regexp_extract", [c.arg(0), c.arg(1), Value::literal(0)])?,
                Value::literal(""),
            ],
        )
    }),
    def("regexp_instr", "string string", |c| {
        with_regex(c, |r, regex| {
            let found = regex.find(r.text(0)).map_err(gave_up)?;
            Ok(found.map_or(0, |found| {
                r.text(0)[..found.start()].encode_utf16().count() as i32 + 1
            }))
        })
    }),
    def("regexp_replace", "string string string int=1", |c| {
        with_regex(c, |r, regex| {
            let (text, mut out, mut copied) = (r.text(0), String::new(), 0);
            let from = match r.int(3) {
                ..1 => return exec_err!("`regexp_replace` counts places from 1"),
                1 => 0,
                place if let Some((offset, _)) = text.char_indices().nth(place as usize - 1) => {
                    offset
                }
                _ => return Ok(text.to_owned()),
            };
            let (before, text) = text.split_at(from);
            out.push_str(before);
            for found in matches(regex, text) {
                let found = found?;
                let range = found.get(0).map_or(0..0, |whole| whole.range());
                out.push_str(&text[copied..range.start]);
                expand(&mut out, r.text(2), &found)?;
                copied = range.end;
            }
            Ok(out + &text[copied..])
        })
    }),
    def("split", "string string int=-1", |c| {
        with_regex(c, |r, regex| {
            split(regex, r.text(0), r.int(2), r.text(1).is_empty())
        })
    }),
];

/// A call whose second argument is compiled into something: once if it is a constant, and otherwise
/// whenever it differs from the row before.
pub(super) fn with_compiled<P: Send + Sync + 'static, O: Outcome>(
    c: Call,
    returns: DataType,
    compile: fn(&str) -> Result<P>,
    body: impl Fn(Row, &P) -> Result<O> + Send + Sync + 'static,
) -> Result<Value> {
    if let Some(pattern) = c.args[1].constant()?.filter(|pattern| !pattern.is_null()) {
        let compiled = compile(&pattern.to_string())?;
        // A test that can hardly fail is best left free to guard what can.
        let call = if returns == DataType::Boolean {
            c.kernel().infallible()
        } else {
            c.kernel()
        };
        return Ok(call.rows_as(returns, move |r| body(r, &compiled)));
    }
    Ok(c.kernel().arrays(returns, move |batch| {
        let mut last: Option<(String, P)> = None;
        batch.map(false, |r| {
            let compiled = match last.take() {
                Some(same) if same.0 == r.text(1) => same,
                _ => (r.text(1).to_owned(), compile(r.text(1))?),
            };
            body(r, &last.insert(compiled).1)
        })
    }))
}

fn with_regex<T: Plain>(
    c: Call,
    body: impl Fn(Row, &Regex) -> Result<T> + Send + Sync + 'static,
) -> Result<Value> {
    with_compiled(c, T::data_type(), JavaRegex::compile, move |r, regex| {
        body(r, regex.for_text(r.text(0)))
    })
}

/// Unlike Rust, Java finds an empty match right after another match.
fn matches<'t>(regex: &Regex, text: &'t str) -> impl Iterator<Item = Result<Captures<'t>>> {
    let mut from = Some(0);
    std::iter::from_fn(move || {
        let found = regex
            .captures_from_pos(text, from.take()?)
            .map_err(gave_up)
            .transpose()?;
        from = (found.as_ref().ok().and_then(|found| found.get(0))).and_then(|whole| {
            match whole.range().is_empty() {
                true => Some(whole.end() + text[whole.end()..].chars().next()?.len_utf8()),
                false => Some(whole.end()),
            }
        });
        Some(found)
    })
}

fn group(found: &Captures, index: i64) -> Result<String> {
    if !(0..found.len() as i64).contains(&index) {
        return exec_err!(
            "the regular expression has no group {index}\nhint: group 0 is the whole match"
        );
    }
    Ok(found
        .get(index as usize)
        .map_or("", |group| group.as_str())
        .to_owned())
}

/// Writes a replacement, in which `$1` and `${name}` are groups and a backslash escapes.
fn expand(out: &mut String, replacement: &str, found: &Captures) -> Result<()> {
    let invalid = || {
        exec_datafusion_err!(
            "'{replacement}' is not a valid replacement\nhint: put a backslash before a plain $ or backslash"
        )
    };
    let mut chars = replacement.chars().peekable();
    while let Some(ch) = chars.next() {
        match ch {
            '\\' => out.push(chars.next().ok_or_else(invalid)?),
            '$' if chars.next_if_eq(&'{').is_some() => {
                let name: String = chars.by_ref().take_while(|ch| *ch != '}').collect();
                out.push_str(found.name(&name).ok_or_else(invalid)?.as_str());
            }
            '$' => {
                let mut index = chars
                    .next()
                    .and_then(|ch| ch.to_digit(10))
                    .ok_or_else(invalid)?;
                while let Some(longer) = chars
                    .peek()
                    .and_then(|ch| ch.to_digit(10))
                    .map(|digit| index * 10 + digit)
                    && (longer as usize) < found.len()
                {
                    index = longer;
                    chars.next();
                }
                out.push_str(&group(found, index.into())?);
            }
            _ => out.push(ch),
        }
    }
    Ok(())
}

fn split(regex: &Regex, text: &str, limit: i64, into_chars: bool) -> Result<Vec<Option<String>>> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for found in matches(regex, text) {
        let range = found?.get(0).map_or(0..0, |whole| whole.range());
        if parts.len() as i64 + 1 == limit || into_chars && range.end == text.len() {
            break;
        }
        if range.end > 0 {
            parts.push(Some(text[start..range.start].to_owned()));
            start = range.end;
        }
    }
    parts.push(Some(text[start..].to_owned()));
    Ok(parts)
}

fn like(c: Call) -> Result<Value> {
    let Ok(escape) = c.constant_text(2)?.parse::<char>() else {
        return plan_err!("the escape of LIKE must be one character");
    };
    let pattern = match c.args[1].constant()? {
        Some(pattern) if !pattern.is_null() => {
            Value::literal(with_backslashes(&pattern.to_string(), escape)?)
        }
        _ => kernel("like_pattern", c.args[1..].to_vec())
            .rows_as(STRING, move |r| with_backslashes(r.text(0), escape)),
    };
    let fold = |value| {
        if c.name == "ilike" {
            call("lower", [value])
        } else {
            Ok(value)
        }
    };
    let (text, pattern) = (fold(c.arg(0))?.expr, fold(pattern)?.expr);
    Ok(Value::boolean(Expr::Like(Like::new(
        false,
        Box::new(text),
        Box::new(pattern),
        None,
        false,
    ))))
}

/// The same pattern with a backslash as its escape, which is the only one that Arrow knows.
fn with_backslashes(pattern: &str, escape: char) -> Result<String> {
    let (mut out, mut chars) = (String::new(), pattern.chars());
    while let Some(ch) = chars.next() {
        let (ch, escaped) = match (ch == escape).then(|| chars.next()) {
            Some(Some(next)) if next == escape || next == '%' || next == '_' => (next, true),
            Some(_) => {
                return exec_err!(
                    "in the LIKE pattern '{pattern}', {escape} must come before %, _ or itself"
                );
            }
            None => (ch, false),
        };
        if ch == '\\' || escaped && matches!(ch, '%' | '_') {
            out.push('\\');
        }
        out.push(ch);
    }
    Ok(out)
}

/// For each of an array of strings, what comes before (0) or after (1) the first match.
pub(super) fn halves(c: Call, half: usize) -> Result<Value> {
    with_compiled(
        c,
        crate::types::array_of(STRING),
        JavaRegex::compile,
        move |r, regex| {
            let halves = r.texts(0).flatten().map(|pair| {
                Ok(split(regex.for_text(pair), pair, 2, false)?
                    .into_iter()
                    .nth(half)
                    .flatten())
            });
            halves.collect::<Result<Vec<_>>>()
        },
    )
}
