//! Functions of arrays.

use std::collections::HashSet;

use arrow::array::AsArray;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, exec_err};
use itertools::Itertools;

use super::elements::{Pick, Pool, checked_count, choose, gather, inspect, picks};
use super::{Call, Definition, call, def, maps, structs};
use crate::kernel::{Row, kernel};
use crate::nested::{compact, element_places, new_list, new_struct, with_elements};
use crate::types::coercion::{common, strictly_wider, wider};
use crate::types::{STRING, array_of, children, fields_of};
use crate::value::{Value, unify};

pub(super) const FUNCTIONS: &[Definition] = &[
    def("array", "any*", |mut c| {
        c.args = unify(c.name, c.args)?;
        let element = c.args.first().map_or(Null, |arg| arg.data_type.clone());
        Ok(gather(
            c.kernel().seeing_nulls().infallible(),
            element,
            |r, _, out| {
                out.extend((0..r.arity()).map(|arg| (arg, r.position(arg))));
                Ok(true)
            },
        ))
    }),
    def("size|cardinality|array_size", "any", |c| {
        match c.type_of(0) {
            List(_) | Map(..) => c.rows(|r| r.range(0).len() as i32),
            Null => c.arg(0).cast(&Int32),
            _ => c.mismatch(),
        }
    }),
    def("[] get element_at try_element_at", "any any", element_at),
    def("array_contains", "array any", |mut c| {
        let element = align(&mut c, 1)?;
        Ok(inspect(c.kernel(), element, |r, pool| {
            let found = position(r, pool)?.is_some();
            Ok((found || !picks(r, 0).any(|pick| pool.is_null(pick))).then_some(found))
        }))
    }),
    def("array_position", "array any", |mut c| {
        let element = align(&mut c, 1)?;
        Ok(inspect(c.kernel(), element, |r, pool| {
            Ok(position(r, pool)?.map_or(0, |at| at as i64 + 1))
        }))
    }),
    def("arrays_overlap", "array array", |mut c| {
        let element = align(&mut c, 2)?;
        Ok(inspect(c.kernel(), element, |r, pool| {
            let key = pool.keys()?;
            let theirs: HashSet<_> = picks(r, 1)
                .filter(|pick| !pool.is_null(*pick))
                .map(key)
                .collect();
            let found = picks(r, 0).any(|pick| theirs.contains(&key(pick)));
            let unknown = picks(r, 0)
                .chain(picks(r, 1))
                .any(|pick| pool.is_null(pick));
            Ok(
                (found || !unknown || r.range(0).is_empty() || r.range(1).is_empty())
                    .then_some(found),
            )
        }))
    }),
    def("array_max array_min", "array", |c| {
        let (greatest, element) = (c.name == "array_max", element_of(&c.args[0]));
        Ok(choose(c.kernel().infallible(), element, move |r, pool| {
            pool.extreme(picks(r, 0), greatest)
        }))
    }),
    def("array_distinct", "array", |c| {
        rearrange(c, |r, pool, out| {
            out.extend(picks(r, 0).unique_by({
                let key = pool.keys()?;
                move |pick| key(*pick)
            }));
            Ok(())
        })
    }),
    def("array_union", "array array", |c| {
        call("array_distinct", [concat(c)?])
    }),
    def("array_intersect array_except", "array array", |mut c| {
        align(&mut c, 2)?;
        let shared = c.name == "array_intersect";
        rearrange(c, move |r, pool, out| {
            let key = pool.keys()?;
            let theirs: HashSet<_> = picks(r, 1).map(key).collect();
            out.extend(
                picks(r, 0)
                    .filter(|pick| theirs.contains(&key(*pick)) == shared)
                    .unique_by(|pick| key(*pick)),
            );
            Ok(())
        })
    }),
    def("array_remove", "array any", |mut c| {
        align(&mut c, 1)?;
        rearrange(c, |r, pool, out| {
            let key = pool.keys()?;
            out.extend(picks(r, 0).filter(|pick| key(*pick) != key((1, r.position(1)))));
            Ok(())
        })
    }),
    def("array_compact", "array", |c| {
        rearrange(c, |r, pool, out| {
            out.extend(picks(r, 0).filter(|pick| !pool.is_null(*pick)));
            Ok(())
        })
    }),
    def("array_append", "array any", |c| {
        call("concat", [c.arg(0), call("array", [c.arg(1)])?])
    }),
    def("array_prepend", "array any", |c| {
        call("concat", [call("array", [c.arg(1)])?, c.arg(0)])
    }),
    def("array_insert", "array int any", insert),
    def("sort_array", "array boolean=true", |c| {
        rearrange(c, |r, pool, out| {
            sorted(r, pool, out)?;
            if !r.flag(1) {
                out.reverse();
            }
            Ok(())
        })
    }),
    def("array_sort", "array", |c| {
        rearrange(c, |r, pool, out| {
            sorted(r, pool, out)?;
            out.sort_by_key(|pick| pool.is_null(*pick));
            Ok(())
        })
    }),
    def("reverse", "any", |mut c| match c.type_of(0) {
        List(_) => rearrange(c, |r, _, out| {
            out.extend(picks(r, 0).rev());
            Ok(())
        }),
        Binary => c.rows(|r| r.bytes(0).iter().rev().copied().collect_vec()),
        _ => {
            c.args = super::signature::apply(c.name, "string", c.args)?;
            c.text(|r, out| out.extend(r.text(0).chars().rev()))
        }
    }),
    def("slice", "array int int", |c| {
        rearrange(c, |r, _, out| {
            if r.int(1) == 0 || r.int(2) < 0 {
                return exec_err!(
                    "`slice` counts from 1, or from -1 at the end, and its length cannot be negative"
                );
            }
            let start = if r.int(1) < 0 {
                r.range(0).len() as i64 + r.int(1)
            } else {
                r.int(1) - 1
            };
            out.extend(
                picks(r, 0)
                    .skip(start.try_into().unwrap_or(usize::MAX))
                    .take(r.int(2) as usize),
            );
            Ok(())
        })
    }),
    def("array_repeat", "any int", |c| {
        let element = c.type_of(0);
        Ok(gather(c.kernel().seeing_nulls(), element, |r, _, out| {
            if !r.is_null(1) {
                out.resize(checked_count(r.int(1).into())?, (0, r.position(0)));
            }
            Ok(!r.is_null(1))
        }))
    }),
    def("flatten", "array", flatten),
    def("array_join", "array string string?", |mut c| {
        c.cast_arg(0, &array_of(STRING))?;
        c.text(|r, out| {
            let parts = r
                .texts(0)
                .filter_map(|part| part.or_else(|| (r.arity() > 2).then(|| r.text(2))));
            out.extend(Itertools::intersperse(parts, r.text(1)));
        })
    }),
    def("arrays_zip", "array array*", |c| {
        let names = (0..c.args.len()).map(|index| index.to_string());
        zip(names.collect(), c.args)
    }),
];

pub(crate) fn element_of(array: &Value) -> DataType {
    children(&array.data_type)
        .first()
        .map_or(Null, |element| (*element).clone())
}

/// Casts the first `arrays` arguments to arrays of one element type, and the rest to that type.
fn align(c: &mut Call, arrays: usize) -> Result<DataType> {
    let types = (c.args.iter().enumerate())
        .map(|(index, arg)| {
            if index < arrays {
                element_of(arg)
            } else {
                arg.data_type.clone()
            }
        })
        .collect_vec();
    let element = common(
        &format!("`{}`", c.name),
        &types,
        if c.name == "concat" {
            wider
        } else {
            strictly_wider
        },
    )?;
    for index in 0..c.args.len() {
        c.cast_arg(
            index,
            &if index < arrays {
                array_of(element.clone())
            } else {
                element.clone()
            },
        )?;
    }
    Ok(element)
}

/// A kernel that gives an array like its first argument.
fn rearrange(
    c: Call,
    body: impl Fn(Row, &Pool, &mut Vec<Pick>) -> Result<()> + Send + Sync + 'static,
) -> Result<Value> {
    let element = element_of(&c.args[0]);
    Ok(gather(c.kernel(), element, move |r, pool, out| {
        body(r, pool, out).map(|()| true)
    }))
}

fn position(r: Row, pool: &Pool) -> Result<Option<usize>> {
    let key = pool.keys()?;
    Ok(picks(r, 0).position(|pick| key(pick) == key((1, r.position(1)))))
}

fn sorted(r: Row, pool: &Pool, out: &mut Vec<Pick>) -> Result<()> {
    let key = pool.keys()?;
    out.extend(picks(r, 0));
    out.sort_by_key(|pick| key(*pick));
    Ok(())
}

pub(super) fn concat(mut c: Call) -> Result<Value> {
    c.args = super::signature::apply(c.name, "array*", c.args)?;
    align(&mut c, usize::MAX)?;
    rearrange(c, |r, _, out| {
        out.extend((0..r.arity()).flat_map(|arg| picks(r, arg)));
        Ok(())
    })
}

fn element_at(mut c: Call) -> Result<Value> {
    match c.type_of(0) {
        Map(..) if c.name != "get" => return maps::lookup(c.arg(0), c.arg(1)),
        Struct(_) if c.name == "[]" => return structs::field(c.arg(0), &c.constant_text(1)?),
        List(_) => c.args = super::signature::apply(c.name, "array bigint", c.args)?,
        _ => return c.mismatch(),
    }
    let (from_one, strict) = (
        c.base_name() == "element_at",
        matches!(c.name, "[]" | "element_at"),
    );
    let element = element_of(&c.args[0]);
    Ok(choose(c.kernel(), element, move |r, _| {
        let (index, len) = (r.int(1), r.range(0).len());
        let at = match index {
            0 if from_one => return exec_err!("`element_at` counts from 1, or from -1 at the end"),
            ..0 if from_one => len as i64 + index,
            _ => index - i64::from(from_one),
        };
        match usize::try_from(at).ok().and_then(|at| picks(r, 0).nth(at)) {
            None if strict => exec_err!(
                "the index {index} is outside an array of {len}\nhint: use get or try_element_at to get NULL instead"
            ),
            found => Ok(found),
        }
    }))
}

fn insert(c: Call) -> Result<Value> {
    let mut pair = c.clone().with_args([c.arg(0), c.arg(2)]);
    let element = align(&mut pair, 1)?;
    pair.args.push(c.arg(1));
    Ok(gather(
        pair.kernel().seeing_nulls(),
        element,
        |r, pool, out| {
            if r.is_null(0) || r.is_null(2) {
                return Ok(false);
            }
            if r.int(2) == 0 {
                return exec_err!("`array_insert` counts from 1, or from -1 at the end");
            }
            let (at, from_end) = (checked_count(r.int(2).abs().into())? - 1, r.int(2) < 0);
            let turn = |out: &mut Vec<Pick>| from_end.then(|| out.reverse());
            out.extend(picks(r, 0));
            turn(out);
            out.resize(out.len().max(at), pool.null());
            out.insert(at, (1, r.position(1)));
            turn(out);
            Ok(true)
        },
    ))
}

fn flatten(c: Call) -> Result<Value> {
    let returns @ List(_) = element_of(&c.args[0]) else {
        return c.mismatch();
    };
    Ok(c.kernel().infallible().arrays(returns, |batch| {
        let outer = compact(&batch.array(0)?)?;
        let (outer, inner) = (outer.as_list::<i32>(), outer.as_list::<i32>().values());
        let offsets = outer
            .value_offsets()
            .iter()
            .map(|at| inner.as_list::<i32>().value_offsets()[*at as usize]);
        let whole = outer
            .iter()
            .map(|parts| parts.is_some_and(|parts| parts.null_count() == 0));
        new_list(
            OffsetBuffer::new(offsets.collect()),
            inner.as_list::<i32>().values().clone(),
            Some(whole.collect()),
        )
    }))
}

/// An array of structs, each with the elements at one place. Shorter arrays are padded with NULL.
pub(crate) fn zip(names: Vec<String>, arrays: Vec<Value>) -> Result<Value> {
    let longest = call(
        "array_max",
        [call(
            "array",
            arrays
                .iter()
                .map(|array| call("size", [array.clone()]))
                .collect::<Result<Vec<_>>>()?,
        )?],
    )?;
    let padded = |array: &Value| {
        let args = [array.clone(), longest.clone()]
            .into_iter()
            .chain(arrays.iter().cloned());
        gather(
            kernel("pad", args.collect()).infallible(),
            element_of(array),
            |r, pool, out| {
                out.extend(picks(r, 0).pad_using(r.int(1) as usize, |_| pool.null()));
                Ok(true)
            },
        )
    };
    let pair = Struct(fields_of(names.iter().zip(arrays.iter().map(element_of))));
    let call = kernel(
        &format!("zip<{}>", names.join(",")),
        arrays.iter().map(padded).collect(),
    );
    Ok(call
        .infallible()
        .arrays(array_of(pair.clone()), move |batch| {
            let lists: Vec<_> = batch.all_arrays()?.iter().map(compact).try_collect()?;
            let columns = lists
                .iter()
                .map(|list| list.as_list::<i32>().values().clone())
                .collect_vec();
            let count = columns[0].len();
            with_elements(&lists[0], new_struct(&pair, columns, count)?)
        }))
}

/// The places of an array's elements, from 0.
pub(crate) fn positions(array: Value) -> Value {
    kernel("positions", vec![array])
        .infallible()
        .arrays(array_of(Int32), |batch| {
            let list = compact(&batch.array(0)?)?;
            with_elements(&list, std::sync::Arc::new(element_places(&list).1))
        })
}

/// The elements of `array` whose counterparts in `flags` are true.
pub(crate) fn keep(array: Value, flags: Value) -> Value {
    let element = element_of(&array);
    gather(
        kernel("keep", vec![array, flags]).infallible(),
        element,
        |r, _, out| {
            let flags = r.array(1).as_list::<i32>().values().as_boolean();
            let is_set = |at| arrow::array::Array::is_valid(flags, at) && flags.value(at);
            out.extend(
                picks(r, 0)
                    .zip(r.range(1))
                    .filter(|(_, at)| is_set(*at))
                    .map(|(pick, _)| pick),
            );
            Ok(true)
        },
    )
}
