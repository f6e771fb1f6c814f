//! Functions of maps, which are built from an array of keys and one of values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, MapArray, StructArray};
use arrow::datatypes::DataType::*;
use datafusion::common::{Result, exec_err, plan_err};
use itertools::Itertools;

use super::arrays::element_of;
use super::elements::{gather, picks};
use super::{Call, Definition, call, def, structs};
use crate::cast::conform;
use crate::kernel::{Row, kernel};
use crate::nested::{compact, with_elements};
use crate::types::{array_of, canonical, children, entries, entry_fields, map_of};
use crate::value::{Value, unify};

pub(super) const FUNCTIONS: &[Definition] = &[
    def("map", "any*", |c| {
        if c.args.len() % 2 == 1 {
            return plan_err!(
                "`map` takes keys and values in turn, so an even number of arguments"
            );
        }
        let (keys, values): (Vec<_>, Vec<_>) = c.args.into_iter().tuples().unzip();
        call(
            "map_from_arrays",
            [call("array", keys)?, call("array", values)?],
        )
    }),
    def("map_from_arrays", "array array", from_arrays),
    def("map_from_entries", "array", |c| {
        match element_of(&c.args[0]) {
            Struct(fields) if fields.len() == 2 => {
                let has_null = call(
                    "!=",
                    [
                        call("size", [c.arg(0)])?,
                        call("size", [call("array_compact", [c.arg(0)])?])?,
                    ],
                )?;
                let pairs = call("if", [has_null, Value::null(), c.arg(0)])?;
                call(
                    "map_from_arrays",
                    [0, 1].map(|index| structs::field_at(pairs.clone(), index)),
                )
            }
            _ => c.mismatch(),
        }
    }),
    def("map_keys map_values map_entries", "map", |c| {
        let part = ["map_keys", "map_values"]
            .iter()
            .position(|name| *name == c.name);
        let map = c.type_of(0);
        let element = match (part, &map) {
            (None, Map(entries, _)) => canonical(entries.data_type()),
            _ => children(&map)[part.unwrap_or(0)].clone(),
        };
        Ok(c.kernel()
            .infallible()
            .arrays(array_of(element.clone()), move |batch| {
                let map = batch.array(0)?;
                let entries = map.as_map().entries();
                let values = part.map_or_else(
                    || Arc::new(entries.clone()) as ArrayRef,
                    |part| Arc::clone(entries.column(part)),
                );
                with_elements(&map, conform(&values, &element)?)
            }))
    }),
    def("map_contains_key", "map any", |c| {
        call("array_contains", [call("map_keys", [c.arg(0)])?, c.arg(1)])
    }),
    def("map_concat", "map map*", |c| {
        let maps = unify(c.name, c.args)?;
        let all = |part| {
            call(
                "concat",
                maps.iter()
                    .map(|map| call(part, [map.clone()]))
                    .collect::<Result<Vec<_>>>()?,
            )
        };
        call("map_from_arrays", [all("map_keys")?, all("map_values")?])
    }),
    def("str_to_map", "string string=, string=:", |c| {
        let pairs = call("split", [c.arg(0), c.arg(1)])?;
        let half = |index: usize| {
            let args = [pairs.clone(), c.arg(2)];
            let name = Call {
                name: ["pair_keys", "pair_values"][index],
                ..c.clone()
            };
            super::patterns::halves(name.with_args(args), index)
        };
        call("map_from_arrays", [half(0)?, half(1)?])
    }),
];

/// The value for a key, or NULL.
pub(super) fn lookup(map: Value, key: Value) -> Result<Value> {
    let keys = call("map_keys", [map.clone()])?;
    let key = if key.data_type == Utf8View || element_of(&keys) == Utf8View {
        key.cast(&element_of(&keys))?
    } else {
        key
    };
    let index = call(
        "-",
        [call("array_position", [keys, key])?, Value::literal(1)],
    )?;
    call("get", [call("map_values", [map])?, index])
}

fn from_arrays(c: Call) -> Result<Value> {
    let (key, value) = (element_of(&c.args[0]), element_of(&c.args[1]));
    let keys = gather(
        kernel("map_keys_checked", c.args.clone()),
        key.clone(),
        |r, pool, out| {
            out.extend(picks(r, 0));
            let key = pool.keys()?;
            if r.range(0).len() != r.range(1).len() {
                return exec_err!("a map needs as many keys as values");
            }
            if out.iter().any(|pick| pool.is_null(*pick)) {
                return exec_err!("a map's key cannot be NULL");
            }
            match out.iter().duplicates_by(|pick| key(**pick)).next() {
                Some((_, at)) => exec_err!("a map has the key '{}' twice", key_text(r, *at)?),
                None => Ok(true),
            }
        },
    );
    let values = gather(
        kernel("map_values_checked", vec![c.arg(1), c.arg(0)]),
        value.clone(),
        |r, _, out| {
            out.extend(picks(r, 0));
            Ok(true)
        },
    );
    let fields = entry_fields(key.clone(), value.clone());
    Ok(c.with_args([keys, values])
        .kernel()
        .arrays(map_of(key, value), move |batch| {
            let (keys, values) = (compact(&batch.array(0)?)?, compact(&batch.array(1)?)?);
            let (keys, values) = (keys.as_list::<i32>(), values.as_list::<i32>());
            let pairs = StructArray::try_new(
                fields.clone(),
                vec![keys.values().clone(), values.values().clone()],
                None,
            )?;
            Ok(Arc::new(MapArray::try_new(
                entries(fields.clone()),
                keys.offsets().clone(),
                pairs,
                keys.nulls().cloned(),
                false,
            )?))
        }))
}

fn key_text(r: Row, at: usize) -> Result<String> {
    let mut text = String::new();
    crate::cast::display::write(
        &mut text,
        r.array(0).as_list::<i32>().values(),
        at,
        r.zone(),
    )?;
    Ok(text)
}
