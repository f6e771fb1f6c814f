//! Spark's functions and operators. A name that is not defined here is refused.
//!
//! A definition runs while a query is planned. It sees its arguments' types and gives the expression
//! that computes the result: a kernel, one of DataFusion's own expressions, or other functions.

mod aggregates;
mod arithmetic;
pub(crate) mod arrays;
mod call;
mod collected;
pub(crate) mod comparison;
pub(crate) mod conditional;
mod date_arithmetic;
mod date_fields;
mod date_text;
mod elements;
mod encoding;
pub(crate) mod generators;
mod instants;
mod java_regex;
mod json_paths;
mod maps;
mod math;
mod murmur3;
mod number_formats;
mod patterns;
mod printf;
mod rounding;
mod sequence;
mod signature;
mod statistics;
mod strings;
pub(crate) mod structs;
mod to_json;
mod urls;
mod windows;

use std::collections::HashMap;
use std::sync::LazyLock;

use datafusion::common::{Result, plan_datafusion_err};

pub(crate) use arithmetic::checked_as;
pub(crate) use call::{Call, Clauses, Over};

use crate::recipe::{self, Shape, Step};
use crate::value::Value;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Scalar,
    Aggregate,
    Window,
}

struct Definition {
    /// Functions that share this definition, separated by spaces. `|` separates synonyms.
    names: &'static str,
    /// See [`signature`].
    signature: &'static str,
    build: fn(Call) -> Result<Value>,
}

const fn def(
    names: &'static str,
    signature: &'static str,
    build: fn(Call) -> Result<Value>,
) -> Definition {
    Definition {
        names,
        signature,
        build,
    }
}

const FAMILIES: &[(Kind, &[Definition])] = &[
    (Kind::Scalar, arithmetic::FUNCTIONS),
    (Kind::Scalar, arrays::FUNCTIONS),
    (Kind::Scalar, comparison::FUNCTIONS),
    (Kind::Scalar, conditional::FUNCTIONS),
    (Kind::Scalar, date_arithmetic::FUNCTIONS),
    (Kind::Scalar, date_fields::FUNCTIONS),
    (Kind::Scalar, date_text::FUNCTIONS),
    (Kind::Scalar, encoding::FUNCTIONS),
    (Kind::Scalar, instants::FUNCTIONS),
    (Kind::Scalar, json_paths::FUNCTIONS),
    (Kind::Scalar, maps::FUNCTIONS),
    (Kind::Scalar, math::FUNCTIONS),
    (Kind::Scalar, murmur3::FUNCTIONS),
    (Kind::Scalar, patterns::FUNCTIONS),
    (Kind::Scalar, rounding::FUNCTIONS),
    (Kind::Scalar, sequence::FUNCTIONS),
    (Kind::Scalar, strings::FUNCTIONS),
    (Kind::Scalar, structs::FUNCTIONS),
    (Kind::Scalar, to_json::FUNCTIONS),
    (Kind::Scalar, printf::FUNCTIONS),
    (Kind::Scalar, number_formats::FUNCTIONS),
    (Kind::Scalar, urls::FUNCTIONS),
    (Kind::Aggregate, aggregates::FUNCTIONS),
    (Kind::Aggregate, collected::FUNCTIONS),
    (Kind::Aggregate, statistics::FUNCTIONS),
    (Kind::Window, windows::FUNCTIONS),
];

#[derive(Clone, Copy)]
pub(crate) struct Builtin {
    pub kind: Kind,
    /// The first of its synonyms.
    name: &'static str,
    definition: &'static Definition,
}

static BUILTINS: LazyLock<HashMap<&str, Builtin>> = LazyLock::new(|| {
    let mut builtins = HashMap::new();
    for &(kind, family) in FAMILIES {
        for definition in family {
            for synonyms in definition.names.split(' ') {
                let name = synonyms.split('|').next().unwrap_or(synonyms);
                let builtin = Builtin {
                    kind,
                    name,
                    definition,
                };
                builtins.extend(synonyms.split('|').map(|synonym| (synonym, builtin)));
            }
        }
    }
    builtins
});

pub(crate) fn find(name: &str) -> Option<Builtin> {
    BUILTINS.get(name).copied()
}

pub(crate) fn names<'a>() -> impl Iterator<Item = &'a str> {
    BUILTINS.keys().copied()
}

pub(crate) fn call(name: &str, args: impl Into<Vec<Value>>) -> Result<Value> {
    call_with(name, args, Clauses::default())
}

pub(crate) fn call_with(
    name: &str,
    args: impl Into<Vec<Value>>,
    clauses: Clauses,
) -> Result<Value> {
    let builtin = find(name).ok_or_else(|| {
        let hint = crate::error::suggestion(name, names());
        plan_datafusion_err!("there is no function `{name}`{hint}")
    })?;
    let args = args.into();
    let _step = recipe::begin(&args, || Step::Call(name.to_owned(), Shape::of(&clauses)));
    let args = signature::apply(name, builtin.definition.signature, args)?;
    (builtin.definition.build)(Call {
        name: builtin.name,
        args,
        clauses,
    })
}
