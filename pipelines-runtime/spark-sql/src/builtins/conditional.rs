//! CASE, and the functions that choose among their arguments.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, PrimitiveArray, downcast_primitive_array};
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::{Case, Expr, cast};

use super::comparison::condition;
use super::{Call, Definition, call, def};
use crate::rules::{is_fallible, opaque_boolean};
use crate::types::{catalog_name, is_interval};
use crate::value::{Value, unify};

pub(super) const FUNCTIONS: &[Definition] = &[
    def("if", "any any any", |c| {
        case(vec![(c.arg(0), c.arg(1))], c.arg(2))
    }),
    def("coalesce", "any any*", coalesce),
    def("nvl|ifnull", "any any", coalesce),
    def("nvl2", "any any any", |c| {
        case(vec![(c.args[0].is_not_null(), c.arg(1))], c.arg(2))
    }),
    def("nullif", "any any", |c| {
        case(vec![(call("=", c.args.clone())?, Value::null())], c.arg(0))
    }),
    def("nullifzero", "any", |c| {
        call("nullif", [c.arg(0), Value::literal(0)])
    }),
    def("zeroifnull", "any", |c| {
        call("coalesce", [c.arg(0), Value::literal(0)])
    }),
    def("nanvl", "double double", |c| {
        case(vec![(call("isnan", [c.arg(0)])?, c.arg(1))], c.arg(0))
    }),
    def("elt", "int string string*", |c| {
        call(
            "element_at",
            [call("array", &c.args[1..])?, positive_index(&c)?],
        )
    }),
    def("raise_error", "string", |c| {
        Ok(c.kernel().arrays(DataType::Null, |batch| {
            exec_err!(
                "{}",
                crate::cast::display::quoted(batch.reader()?.row(0), 0)
            )
        }))
    }),
    def("assert_true", "boolean string?", |c| {
        let message = c
            .args
            .get(1)
            .cloned()
            .unwrap_or(Value::literal("an assertion failed"));
        case(
            vec![(c.arg(0), Value::null())],
            call("raise_error", [message])?,
        )
    }),
    def(
        "boolean tinyint smallint int bigint float double decimal string binary date timestamp",
        "any",
        |c| c.arg(0).cast(&crate::parse_type(c.name)?),
    ),
    def("typeof", "any", |c| {
        let name = if is_interval(&c.type_of(0)) {
            format!("interval {}", c.args[0].known_units()?).to_lowercase()
        } else {
            catalog_name(&c.type_of(0))
        };
        // The argument stays in the call, since an aggregate there makes the query an aggregation.
        if c.args[0].aggregates() {
            let present = c.args[0].is_null();
            return case(
                vec![(present, Value::literal(name.as_str()))],
                Value::literal(name),
            );
        }
        Ok(Value::literal(name))
    }),
];

fn positive_index(c: &Call) -> Result<Value> {
    let negative = call("<", [c.arg(0), Value::literal(0)])?;
    case(vec![(negative, Value::literal(0))], c.arg(0))
}

/// The result of the first branch whose condition holds. The others are not computed.
pub(crate) fn case(branches: Vec<(Value, Value)>, otherwise: Value) -> Result<Value> {
    let (conditions, mut results): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    results.push(otherwise);
    let results = unify("a choice of values", results)?;
    let shape = results[0].like(Expr::default());
    // The optimizer turns a boolean CASE into AND and OR, which compute both sides.
    let hide = shape.data_type == DataType::Boolean
        && results
            .iter()
            .chain(&conditions[1..])
            .any(|value| is_fallible(&value.expr));
    let mut results = (results.into_iter()).map(|value| {
        Box::new(if hide {
            cast(value.expr, DataType::Int8)
        } else {
            value.expr
        })
    });
    let otherwise = results.next_back();
    let branches = (conditions.into_iter().zip(results))
        .map(|(test, result)| {
            Ok((
                Box::new(condition("a choice of values", test)?.expr),
                result,
            ))
        })
        .collect::<Result<_>>()?;
    let chosen = Expr::Case(Case::new(None, branches, otherwise));
    Ok(shape.like(if hide { opaque_boolean(chosen) } else { chosen }))
}

fn coalesce(mut c: Call) -> Result<Value> {
    c.args = unify(c.name, c.args)?;
    if c.args.len() == 1 || c.type_of(0) == DataType::Null {
        return Ok(c.arg(0));
    }
    if c.args[1..].iter().any(|arg| is_fallible(&arg.expr)) {
        if c.args.iter().any(|arg| arg.expr.is_volatile()) {
            return datafusion::common::plan_err!(
                "`{}` cannot take a random value here\nhint: compute it in a subquery first",
                c.name
            );
        }
        let otherwise = c.args.pop().unwrap_or_else(Value::null);
        return case(
            c.args
                .into_iter()
                .map(|arg| (arg.is_not_null(), arg))
                .collect(),
            otherwise,
        );
    }
    // Nothing can fail, so computing every argument once is cheaper than CASE's filtering.
    let returns = c.type_of(0);
    Ok(c.kernel().infallible().arrays(returns, |batch| {
        (1..batch.arrays.len()).try_fold(batch.array(0)?, |first, next| {
            if first.logical_null_count() == 0 {
                return Ok(first);
            }
            let next = batch.array(next)?;
            let (first, next) = (first.as_ref(), next.as_ref());
            downcast_primitive_array!(
                (first, next) => Ok(fill_nulls(first, next)),
                _ => Ok(zip(&is_not_null(first)?, &first, &next)?)
            )
        })
    }))
}

fn fill_nulls<T: ArrowPrimitiveType>(
    first: &PrimitiveArray<T>,
    next: &PrimitiveArray<T>,
) -> ArrayRef {
    let mut values = first.values().to_vec();
    if let Some(nulls) = first.nulls() {
        (!nulls.inner())
            .set_indices()
            .for_each(|at| values[at] = next.value(at));
    }
    let nulls = first
        .nulls()
        .zip(next.nulls())
        .map(|(a, b)| (a.inner() | b.inner()).into());
    Arc::new(
        PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(first.data_type().clone()),
    )
}
