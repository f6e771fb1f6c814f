//! The functions that make several rows out of one.

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, plan_err};

use super::arrays::{element_of, positions, zip};
use super::{call, signature, structs};
use crate::types::type_name;
use crate::value::Value;

pub(crate) const NAMES: [&str; 8] = [
    "explode",
    "explode_outer",
    "posexplode",
    "posexplode_outer",
    "inline",
    "inline_outer",
    "stack",
    "json_tuple",
];

pub(crate) struct Generator {
    /// An array with an element for each row.
    pub rows: Value,
    /// Whether an element is a struct of the columns, and not the one column `col`.
    pub spread: bool,
    /// Whether no elements still give one row, of NULLs.
    pub outer: bool,
}

pub(crate) fn generator(name: &str, args: Vec<Value>) -> Result<Generator> {
    let base = name.trim_end_matches("_outer");
    let (rows, spread) = match base {
        "stack" => (stack(signature::apply(name, "int any any*", args)?)?, true),
        "json_tuple" => (
            json_tuple(signature::apply(name, "string string string*", args)?)?,
            true,
        ),
        _ => {
            let source = signature::apply(name, "any", args)?.remove(0);
            let part = |name| call(name, [source.clone()]);
            let zipped = |names: &[&str], arrays| {
                zip(names.iter().map(|name| name.to_string()).collect(), arrays)
            };
            match (base, &source.data_type) {
                ("explode", List(_)) => (source, false),
                ("explode", Map(..)) => (part("map_entries")?, true),
                ("posexplode", List(_)) => (
                    zipped(
                        &["pos", "col"],
                        vec![positions(source.clone()), source.clone()],
                    )?,
                    true,
                ),
                ("posexplode", Map(..)) => {
                    let arrays = vec![
                        positions(part("map_keys")?),
                        part("map_keys")?,
                        part("map_values")?,
                    ];
                    (zipped(&["pos", "key", "value"], arrays)?, true)
                }
                ("inline", List(_)) if matches!(element_of(&source), Struct(_)) => (source, true),
                (_, other) => return plan_err!("`{name}` cannot take {}", type_name(other)),
            }
        }
    };
    Ok(Generator {
        rows,
        spread,
        outer: base != name,
    })
}

fn stack(mut args: Vec<Value>) -> Result<Value> {
    let count = match args.remove(0).constant()? {
        Some(datafusion::common::ScalarValue::Int32(Some(count @ 1..=10_000))) => count as usize,
        _ => {
            return plan_err!("`stack` starts with its number of rows: a constant from 1 to 10000");
        }
    };
    let width = args.len().div_ceil(count);
    args.resize(width * count, Value::null());
    let row = |values: &[Value]| {
        structs::of(
            (values.iter().enumerate())
                .map(|(index, value)| (Some(format!("col{index}")), value.clone())),
        )
    };
    call("array", args.chunks(width).map(row).collect::<Vec<_>>())
}

fn json_tuple(mut args: Vec<Value>) -> Result<Value> {
    let json = args.remove(0);
    let field = |(index, key)| {
        (
            Some(format!("c{index}")),
            super::json_paths::member(json.clone(), key),
        )
    };
    call(
        "array",
        [structs::of(args.into_iter().enumerate().map(field))],
    )
}
