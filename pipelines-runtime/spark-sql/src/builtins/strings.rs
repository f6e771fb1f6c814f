//! Functions of text. Places count characters, from 1.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, exec_err};
use datafusion::functions::string::levenshtein;
use datafusion_spark::function::string;
use itertools::Itertools;

use super::{Call, Definition, call, def};
use crate::kernel::Row;
use crate::types::{STRING, array_of};
use crate::value::Value;

/// The longest string that padding or repeating may make, in bytes.
const MAX_LENGTH: usize = 256 << 20;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("lower|lcase", "string", |c| {
        c.text(|r, out| recase(r.text(0), out, str::make_ascii_lowercase, str::to_lowercase))
    }),
    def("upper|ucase", "string", |c| {
        c.text(|r, out| recase(r.text(0), out, str::make_ascii_uppercase, str::to_uppercase))
    }),
    def("initcap", "string", |c| {
        c.text(|r, out| {
            for word in r.text(0).to_lowercase().split_inclusive(' ') {
                let mut chars = word.chars();
                let mut upper = chars
                    .next()
                    .into_iter()
                    .flat_map(char::to_uppercase)
                    .map(title_form);
                out.extend(
                    upper
                        .next()
                        .into_iter()
                        .chain(upper.flat_map(char::to_lowercase)),
                );
                out.push_str(chars.as_str());
            }
        })
    }),
    def("trim ltrim rtrim", "string string?", |mut c| {
        c.args.reverse();
        trim(c)
    }),
    def("btrim", "string string?", trim),
    def(
        "length|len|char_length|character_length",
        "text",
        |c| match c.type_of(0) {
            Binary => call("octet_length", c.args),
            _ => c.rows(|r| r.text(0).chars().count() as i32),
        },
    ),
    def("octet_length", "text", |c| {
        c.rows(|r| r.bytes(0).len() as i32)
    }),
    def("bit_length", "text", |c| {
        c.rows(|r| 8 * r.bytes(0).len() as i32)
    }),
    def("substring|substr", "text int int=2147483647", |c| {
        match c.type_of(0) {
            Binary => c.rows(|r| r.bytes(0)[window(r.bytes(0).len(), r.int(1), r.int(2))].to_vec()),
            _ => c.text(|r, out| out.push_str(substring(r.text(0), r.int(1), r.int(2)))),
        }
    }),
    def("left", "text int", |c| {
        call("substring", [c.arg(0), Value::literal(1), c.arg(1)])
    }),
    def("right", "string int", |c| {
        c.text(|r, out| out.push_str(substring(r.text(0), -r.int(1), r.int(1))))
    }),
    def("overlay", "string string int int=-1", |c| {
        c.text(|r, out| {
            let replaced = if r.int(3) < 0 {
                r.text(1).chars().count() as i64
            } else {
                r.int(3)
            };
            let rest = substring(r.text(0), r.int(2) + replaced, i32::MAX.into());
            out.extend([substring(r.text(0), 1, r.int(2) - 1), r.text(1), rest]);
        })
    }),
    def("concat", "any*", concat),
    def("concat_ws", "string any*", |mut c| {
        for index in 1..c.args.len() {
            let to = if let List(_) = c.type_of(index) {
                array_of(STRING)
            } else {
                STRING
            };
            if matches!(c.type_of(index), Map(..) | Struct(_)) {
                return c.mismatch();
            }
            c.cast_arg(index, &to)?;
        }
        Ok(c.kernel().seeing_nulls().rows(|r| {
            let mut parts = Vec::new();
            for arg in (1..r.arity()).filter(|arg| !r.is_null(*arg)) {
                match r.array(arg).data_type() {
                    List(_) => parts.extend(r.texts(arg).flatten()),
                    _ => parts.push(r.text(arg)),
                }
            }
            (!r.is_null(0)).then(|| parts.join(r.text(0)))
        }))
    }),
    def("instr", "string string", |c| {
        c.rows(|r| locate(r.text(1), r.text(0), 1))
    }),
    def("locate|position", "string string int=1", |c| {
        Ok(c.kernel().seeing_nulls().rows(|r| match r.is_null(2) {
            true => Some(0),
            false => {
                (!r.is_null(0) && !r.is_null(1)).then(|| locate(r.text(0), r.text(1), r.int(2)))
            }
        }))
    }),
    def("contains", "string string", |c| {
        c.rows(|r| r.text(0).contains(r.text(1)))
    }),
    def("startswith", "string string", |c| {
        c.rows(|r| r.text(0).starts_with(r.text(1)))
    }),
    def("endswith", "string string", |c| {
        c.rows(|r| r.text(0).ends_with(r.text(1)))
    }),
    def("find_in_set", "string string", |c| {
        c.rows(|r| {
            r.text(1)
                .split(',')
                .position(|item| item == r.text(0))
                .map_or(0, |at| at as i32 + 1)
        })
    }),
    def("replace", "string string string=", |c| {
        c.text(|r, out| match r.text(1) {
            "" => out.push_str(r.text(0)),
            old => out.extend(Itertools::intersperse(r.text(0).split(old), r.text(2))),
        })
    }),
    def("translate", "string string string", |c| {
        c.text(|r, out| {
            out.extend(r.text(0).chars().filter_map(|ch| {
                match r.text(1).chars().position(|from| from == ch) {
                    Some(at) => r.text(2).chars().nth(at),
                    None => Some(ch),
                }
            }));
        })
    }),
    def("lpad rpad", "text int string?", pad),
    def("repeat", "string int", |c| {
        c.rows(|r| repeated(r.text(0), r.int(1)))
    }),
    def("space", "int", |c| c.rows(|r| repeated(" ", r.int(0)))),
    def("split_part", "string string int", |c| {
        c.rows(|r| {
            let parts = if r.text(1).is_empty() {
                vec![r.text(0)]
            } else {
                r.text(0).split(r.text(1)).collect()
            };
            let part = match r.int(2) {
                0 => return exec_err!("`split_part` counts parts from 1, or from -1 at the end"),
                place @ 1.. => parts.get(place as usize - 1),
                place => parts.iter().nth_back((-place - 1) as usize),
            };
            Ok(part.copied().unwrap_or_default().to_owned())
        })
    }),
    def("substring_index", "string string int", |c| {
        c.text(|r, out| out.push_str(substring_index(r.text(0), r.text(1), r.int(2))))
    }),
    def("ascii", "string", |c| c.library(string::ascii(), Int32)),
    def("char|chr", "bigint", |c| {
        c.text(|r, out| out.extend((r.int(0) >= 0).then(|| char::from(r.int(0) as u8))))
    }),
    def("levenshtein", "string string int?", |mut c| {
        let limit = c.args.split_off(2).pop();
        let distance = c.library(levenshtein(), Int32)?;
        match limit {
            Some(limit) => call(
                "if",
                [
                    call(">", [distance.clone(), limit])?,
                    Value::literal(-1),
                    distance,
                ],
            ),
            None => Ok(distance),
        }
    }),
    def("soundex", "string", |c| {
        c.library(string::soundex(), STRING)
    }),
    def("luhn_check", "string", |c| {
        c.library(string::luhn_check(), Boolean)
    }),
    def("mask", "string string=X string=x string=n string?", |c| {
        Ok(c.kernel().seeing_nulls().rows(|r| {
            let masked = |ch: char| {
                let arg = [ch.is_uppercase(), ch.is_lowercase(), ch.is_numeric(), true]
                    .iter()
                    .position(|is| *is)?
                    + 1;
                (arg < r.arity() && !r.is_null(arg)).then(|| r.text(arg).chars().next())?
            };
            (!r.is_null(0)).then(|| {
                r.text(0)
                    .chars()
                    .map(|ch| masked(ch).unwrap_or(ch))
                    .collect::<String>()
            })
        }))
    }),
];

/// Four digraphs have a form between upper and lower case.
fn title_form(upper: char) -> char {
    let title = matches!(upper, 'Ǆ' | 'Ǉ' | 'Ǌ' | 'Ǳ').then(|| char::from_u32(upper as u32 + 1));
    title.flatten().unwrap_or(upper)
}

#[inline]
fn recase(
    text: &str,
    out: &mut String,
    ascii: impl Fn(&mut str),
    unicode: impl Fn(&str) -> String,
) {
    if text.is_ascii() {
        out.push_str(text);
        ascii(out);
    } else {
        *out = unicode(text);
    }
}

/// The text comes first, then the characters to remove.
fn trim(c: Call) -> Result<Value> {
    let (start, end) = (c.name != "rtrim", c.name != "ltrim");
    if c.args.len() == 2 {
        return c.text(move |r, out| {
            out.push_str(trimmed(r.text(0), start, end, |ch| r.text(1).contains(ch)))
        });
    }
    c.text(move |r, out| out.push_str(trimmed(r.text(0), start, end, |ch| ch == ' ')))
}

#[inline]
fn trimmed(text: &str, start: bool, end: bool, unwanted: impl Fn(char) -> bool + Copy) -> &str {
    let text = if start {
        text.trim_start_matches(unwanted)
    } else {
        text
    };
    if end {
        text.trim_end_matches(unwanted)
    } else {
        text
    }
}

/// What `substring` keeps of `len` items. A negative place counts from the end.
fn window(len: usize, place: i64, count: i64) -> std::ops::Range<usize> {
    let start = if place < 0 {
        len as i64 + place
    } else {
        (place - 1).max(0)
    };
    let clamp = |at: i64| at.clamp(0, len as i64) as usize;
    clamp(start)..clamp(start + count.max(0))
}

fn substring(text: &str, place: i64, count: i64) -> &str {
    if text.is_ascii() {
        return &text[window(text.len(), place, count)];
    }
    let kept = window(text.chars().count(), place, count);
    let offset = |chars| {
        text.char_indices()
            .nth(chars)
            .map_or(text.len(), |(offset, _)| offset)
    };
    &text[offset(kept.start)..offset(kept.end)]
}

fn locate(needle: &str, text: &str, from: i64) -> i32 {
    if from < 1 || needle.is_empty() {
        return i32::from(from >= 1);
    }
    let rest = substring(text, from, i32::MAX.into());
    rest.find(needle).map_or(0, |offset| {
        from as i32 + rest[..offset].chars().count() as i32
    })
}

/// Unlike in a split, occurrences of the separator may overlap.
fn substring_index<'a>(text: &'a str, separator: &str, count: i64) -> &'a str {
    let mut starts = text
        .char_indices()
        .map(|(at, _)| at)
        .filter(|at| text[*at..].starts_with(separator));
    match count {
        _ if count == 0 || separator.is_empty() => "",
        1.. => starts
            .nth(count as usize - 1)
            .map_or(text, |at| &text[..at]),
        _ => starts
            .nth_back((-count - 1) as usize)
            .map_or(text, |at| &text[at + separator.len()..]),
    }
}

fn concat(mut c: Call) -> Result<Value> {
    if c.args.iter().any(|arg| matches!(arg.data_type, List(_))) {
        return super::arrays::concat(c);
    }
    if !c.args.is_empty() && c.args.iter().all(|arg| arg.data_type == Binary) {
        return c.rows(|r| {
            (0..r.arity())
                .flat_map(|arg| r.bytes(arg))
                .copied()
                .collect_vec()
        });
    }
    c.args = super::signature::apply(c.name, "string*", c.args)?;
    c.text(|r, out| out.extend((0..r.arity()).map(|arg| r.text(arg))))
}

fn pad(c: Call) -> Result<Value> {
    if c.type_of(0) == Binary {
        return c.mismatch();
    }
    let left = c.name == "lpad";
    c.rows(move |r: Row| {
        let (text, filler) = (
            substring(r.text(0), 1, r.int(1)),
            if r.arity() > 2 { r.text(2) } else { " " },
        );
        let missing = checked_length(r.int(1).max(0) as usize)? - text.chars().count();
        let padding: String = filler.chars().cycle().take(missing).collect();
        Ok(if left {
            padding + text
        } else {
            text.to_owned() + &padding
        })
    })
}

fn repeated(text: &str, times: i64) -> Result<String> {
    let times = times.max(0) as usize;
    checked_length(text.len().saturating_mul(times))?;
    Ok(text.repeat(times))
}

fn checked_length(length: usize) -> Result<usize> {
    if length > MAX_LENGTH {
        return exec_err!("a string of {length} bytes is over the limit of {MAX_LENGTH}");
    }
    Ok(length)
}
