//! Looking into JSON text without a schema.

use std::borrow::Cow;
use std::fmt;

use datafusion::common::{Result, plan_err};
use itertools::Itertools;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::patterns::with_compiled;
use super::to_json::write_string;
use super::{Definition, def};
use crate::kernel::kernel;
use crate::text::number::write_float;
use crate::types::STRING;
use crate::value::Value;

const MAX_DEPTH: usize = 1000;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("get_json_object", "string string", |c| {
        with_compiled(c, STRING, compile, |r, path| {
            Ok(path
                .as_ref()
                .and_then(|path| with_root(r.text(0), |root| select(root, path))))
        })
    }),
    def("json_array_length", "string", |c| {
        c.rows(|r| with_root(r.text(0), |root| Some(elements(root)?.len() as i32)))
    }),
    def("json_object_keys", "string", |c| {
        c.rows(|r| {
            with_root(r.text(0), |root| {
                Some(
                    members(root)?
                        .into_iter()
                        .map(|(key, _)| Some(key))
                        .collect_vec(),
                )
            })
        })
    }),
];

/// One column of `json_tuple`.
pub(super) fn member(json: Value, key: Value) -> Value {
    kernel("json_member", vec![json, key]).rows(|r| {
        with_root(r.text(0), |root| {
            let wanted =
                |(key, value): &(String, &RawValue)| key == r.text(1) && value.get() != "null";
            select(members(root)?.into_iter().rfind(wanted)?.1, &[])
        })
    })
}

enum Step {
    Key(String),
    Index(usize),
    Each,
}

/// A path that makes no sense selects nothing.
fn compile(path: &str) -> Result<Option<Vec<Step>>> {
    let parse = || {
        let (mut rest, mut steps) = (path.strip_prefix('$')?, Vec::new());
        while !rest.is_empty() {
            let (step, after) = if let Some(quoted) = rest.strip_prefix("['") {
                quoted
                    .split_once("']")
                    .map(|(key, after)| (Step::Key(key.to_owned()), after))?
            } else if let Some(inside) = rest.strip_prefix('[') {
                let (index, after) = inside.split_once(']')?;
                (
                    if index == "*" {
                        Step::Each
                    } else {
                        Step::Index(index.parse().ok()?)
                    },
                    after,
                )
            } else {
                let named = rest.strip_prefix('.')?;
                let (key, after) = named.split_at(named.find(['.', '[']).unwrap_or(named.len()));
                (!key.is_empty()).then(|| (Step::Key(key.to_owned()), after))?
            };
            steps.push(step);
            rest = after;
        }
        Some(steps)
    };
    let steps = parse();
    if steps
        .iter()
        .flatten()
        .filter(|step| matches!(step, Step::Each))
        .count()
        > 1
    {
        return plan_err!("a JSON path can have only one [*]\nhint: read the text with from_json");
    }
    Ok(steps)
}

/// Parses the first value in `text`. Like Spark, it takes single quotes and raw line breaks in strings.
fn with_root<T>(text: &str, body: impl FnOnce(&RawValue) -> Option<T>) -> Option<T> {
    fn first(text: &str) -> Option<&RawValue> {
        Deserialize::deserialize(&mut serde_json::Deserializer::from_str(text)).ok()
    }
    match first(text) {
        Some(root) => body(root),
        None => body(first(&crate::standard_json(text, true))?),
    }
}

fn elements(value: &RawValue) -> Option<Vec<&RawValue>> {
    value
        .get()
        .starts_with('[')
        .then(|| serde_json::from_str(value.get()).ok())?
}

/// In their order, with repeats.
fn members(value: &RawValue) -> Option<Vec<(String, &RawValue)>> {
    struct Members;
    impl<'de> Visitor<'de> for Members {
        type Value = Vec<(String, &'de RawValue)>;

        fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<Self::Value, A::Error> {
            std::iter::from_fn(|| map.next_entry().transpose()).collect()
        }
    }
    value.get().starts_with('{').then(|| {
        serde_json::Deserializer::from_str(value.get())
            .deserialize_map(Members)
            .ok()
    })?
}

/// Follows a path without `[*]`.
fn follow<'a>(value: &'a RawValue, path: &[Step]) -> Option<&'a RawValue> {
    path.iter().try_fold(value, |value, step| match step {
        Step::Key(key) => Some(
            members(value)?
                .into_iter()
                .find(|(name, value)| name == key && value.get() != "null")?
                .1,
        ),
        Step::Index(index) => elements(value)?.get(*index).copied(),
        Step::Each => None,
    })
}

fn select(root: &RawValue, path: &[Step]) -> Option<String> {
    let Some(each) = path.iter().position(|step| matches!(step, Step::Each)) else {
        let found = follow(root, path)?;
        return if found.get().starts_with('"') {
            serde_json::from_str(found.get()).ok()
        } else {
            render(found, 0).map(Cow::into_owned)
        };
    };
    let (before, after) = (&path[..each], &path[each + 1..]);
    let found = elements(follow(root, before)?)?
        .into_iter()
        .filter_map(|element| render(follow(element, after)?, 0))
        .collect_vec();
    match found.as_slice() {
        [] => None,
        [one] if !matches!(before.last(), Some(Step::Index(_))) => Some(one.to_string()),
        many => Some(format!("[{}]", many.join(","))),
    }
}

/// Without white space, and with numbers and strings as Java writes them.
fn render(value: &RawValue, depth: usize) -> Option<Cow<'_, str>> {
    let (text, mut out) = (value.get(), String::new());
    match text.as_bytes().first().filter(|_| depth < MAX_DEPTH)? {
        b'[' => {
            let parts: Option<Vec<_>> = elements(value)?
                .into_iter()
                .map(|element| render(element, depth + 1))
                .collect();
            out = format!("[{}]", parts?.join(","));
        }
        b'{' => {
            out.push('{');
            for (key, member) in members(value)? {
                out.push_str(if out.len() > 1 { "," } else { "" });
                write_string(&mut out, &key);
                out.extend([":", &render(member, depth + 1)?]);
            }
            out.push('}');
        }
        b'"' => write_string(&mut out, &serde_json::from_str::<String>(text).ok()?),
        b'-' | b'0'..=b'9' if text.contains(['.', 'e', 'E']) => {
            write_float(&mut out, text.parse::<f64>().ok()?)
        }
        _ => return Some(text.into()),
    }
    Some(out.into())
}
