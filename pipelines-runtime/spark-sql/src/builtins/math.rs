//! Mathematics and bits. Where Spark uses Java's StrictMath, `libm` gives the same last digit.

use std::f64::consts;

use arrow::datatypes::DataType::*;
use datafusion::common::{Result, exec_err, plan_err};
use datafusion::functions::math::random;
use datafusion_spark::function::{bitwise, math};

use super::{Call, Definition, call, def};
use crate::value::{Value, unify};

pub(super) const FUNCTIONS: &[Definition] = &[
    def(
        "sqrt cbrt exp expm1 sin cos tan cot sec csc asin acos atan sinh cosh tanh asinh acosh atanh degrees radians rint sign|signum",
        "double",
        unary,
    ),
    def("ln log2 log10 log1p", "double", |c| {
        let (floor, log): (f64, fn(f64) -> f64) = match c.name {
            "ln" => (0.0, libm::log),
            "log2" => (0.0, |x| libm::log(x) / consts::LN_2),
            "log10" => (0.0, libm::log10),
            _ => (-1.0, libm::log1p),
        };
        c.rows(move |r| {
            if r.float(0) <= floor {
                None
            } else {
                Some(log(r.float(0)))
            }
        })
    }),
    def("log", "double double?", |c| match c.args.len() {
        1 => call("ln", c.args),
        _ => c.rows(|r| {
            let undefined = r.float(0) <= 0.0 || r.float(1) <= 0.0;
            (!undefined).then(|| libm::log(r.float(1)) / libm::log(r.float(0)))
        }),
    }),
    def("power|pow", "double double", |c| {
        c.rows(|r| match (r.float(0), r.float(1)) {
            (base, exponent) if base.abs() == 1.0 && !exponent.is_finite() => f64::NAN,
            (base, exponent) => libm::pow(base, exponent),
        })
    }),
    def("atan2", "double double", |c| {
        c.rows(|r| libm::atan2(r.float(0) + 0.0, r.float(1) + 0.0))
    }),
    def("hypot", "double double", |c| {
        c.rows(|r| libm::hypot(r.float(0), r.float(1)))
    }),
    def("pi", "", |_| Ok(Value::literal(consts::PI))),
    def("e", "", |_| Ok(Value::literal(consts::E))),
    def("isnan", "double", |c| {
        Ok(c.kernel()
            .seeing_nulls()
            .rows(|r| !r.is_null(0) && r.float(0).is_nan()))
    }),
    def("factorial", "int", |c| c.library(math::factorial(), Int64)),
    def("width_bucket", "double double double bigint", |c| {
        c.library(math::width_bucket(), Int64)
    }),
    def("rand|random", "any?", |c| match c.args.len() {
        0 => Ok(Value::new(random().call(Vec::new()), Float64)),
        _ => plan_err!(
            "`rand` with a seed is not supported, as its values depend on how Spark splits the rows"
        ),
    }),
    def("& bit-or ^", "any any", |mut c| {
        let apply: fn(i64, i64) -> i64 = match c.name {
            "&" => |a, b| a & b,
            "^" => |a, b| a ^ b,
            _ => |a, b| a | b,
        };
        // DataFusion's own operators would be simplified as if `x ^ x` could not be NULL.
        c.args = super::signature::apply(c.name, "integer integer", unify(c.name, c.args)?)?;
        let returns = c.type_of(0);
        c.rows_as(returns, move |r| apply(r.int(0), r.int(1)))
    }),
    def("~", "integer", |c| {
        let returns = c.type_of(0);
        c.library(bitwise::bitwise_not(), returns)
    }),
    def(
        "shiftleft shiftright shiftrightunsigned",
        "integer int",
        |mut c| {
            let (function, returns) = match c.name {
                "shiftleft" => (bitwise::shiftleft(), c.type_of(0).max(Int32)),
                "shiftright" => (bitwise::shiftright(), c.type_of(0).max(Int32)),
                _ => (bitwise::shiftrightunsigned(), c.type_of(0).max(Int32)),
            };
            c.cast_arg(0, &returns)?;
            c.library(function, returns)
        },
    ),
    def("bit_count", "integer", |c| {
        c.rows(|r| r.int(0).count_ones() as i32)
    }),
    def("bit_get|getbit", "integer int", |c| {
        let bits = 8 * c.type_of(0).primitive_width().unwrap_or(8) as i64;
        c.rows_as(Int8, move |r| match r.int(1) {
            position if (0..bits).contains(&position) => Ok(r.int(0) >> position & 1),
            position => exec_err!("there is no bit {position} in a number of {bits} bits"),
        })
    }),
];

fn unary(c: Call) -> Result<Value> {
    let function: fn(f64) -> f64 = match c.name {
        "sqrt" => f64::sqrt,
        "cbrt" => libm::cbrt,
        "exp" => libm::exp,
        "expm1" => libm::expm1,
        "sin" => libm::sin,
        "cos" => libm::cos,
        "tan" => f64::tan,
        "cot" => |x| 1.0 / libm::tan(x),
        "sec" => |x| 1.0 / libm::cos(x),
        "csc" => |x| 1.0 / libm::sin(x),
        "asin" => libm::asin,
        "acos" => libm::acos,
        "atan" => libm::atan,
        "sinh" => libm::sinh,
        "cosh" => libm::cosh,
        "tanh" => libm::tanh,
        "asinh" => libm::asinh,
        "acosh" => libm::acosh,
        "atanh" => libm::atanh,
        "degrees" => f64::to_degrees,
        "radians" => f64::to_radians,
        "rint" => f64::round_ties_even,
        _ => |x| if x == 0.0 { x } else { x.signum() },
    };
    c.rows(move |r| function(r.float(0)))
}
