//! Comparisons and logic. They stay DataFusion's own expressions, which joins and scans understand.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, ScalarValue, plan_err};
use datafusion::logical_expr::{Expr, Operator, binary_expr, cast};
use itertools::Itertools;

use super::elements::choose;
use super::{Call, Definition, call, def};
use crate::kernel::kernel;
use crate::recipe::{self, Step};
use crate::rules::opaque_boolean;
use crate::types::coercion::{common, comparable};
use crate::types::{contains, type_name};
use crate::value::{Value, unify_strictly};

pub(super) const FUNCTIONS: &[Definition] = &[
    def("= != < <= > >= <=>|equal_null", "any any", compare),
    def("in", "any any any*", |c| {
        let mut values = align("IN", c.args)?.into_iter().map(normalized);
        let tested = values.next().unwrap_or_else(Value::null);
        if tested.data_type.is_nested() || tested.data_type == Null {
            let tests = values.map(|value| tested.expr.clone().eq(value.expr));
            return Ok(tests
                .tree_reduce(Expr::or)
                .map_or_else(Value::null, Value::boolean));
        }
        let list = values.map(|value| value.expr).collect_vec();
        let has_null = list
            .iter()
            .any(|item| item.as_literal().is_some_and(ScalarValue::is_null));
        let test = tested.expr.in_list(list, false);
        Ok(Value::boolean(if has_null { hidden(test) } else { test }))
    }),
    def("and or", "boolean boolean", |c| {
        let operator = if c.name == "and" {
            Operator::And
        } else {
            Operator::Or
        };
        let both = c.args.into_iter().map(|arg| arg.expr).reduce(|a, b| {
            let same_subject = list_subject(&a).is_some() && list_subject(&a) == list_subject(&b);
            binary_expr(a, operator, if same_subject { hidden(b) } else { b })
        });
        Ok(both.map_or_else(Value::null, Value::boolean))
    }),
    def("not", "boolean", |c| {
        Ok(Value::boolean(Expr::Not(Box::new(c.arg(0).expr))))
    }),
    def("isnull", "any", |c| Ok(c.args[0].is_null())),
    def("isnotnull", "any", |c| Ok(c.args[0].is_not_null())),
    def("greatest least", "any any any*", |mut c| {
        c.args = unify_strictly(c.name, c.args)?;
        let (greatest, element) = (c.name == "greatest", c.type_of(0));
        Ok(choose(
            c.kernel().seeing_nulls().infallible(),
            element,
            move |r, pool| pool.extreme((0..r.arity()).map(|arg| (arg, r.position(arg))), greatest),
        ))
    }),
];

/// DataFusion merges two IN lists of one value as if there were no NULLs, unless it cannot see one.
fn hidden(test: Expr) -> Expr {
    opaque_boolean(cast(test, Int8))
}

fn list_subject(test: &Expr) -> Option<&Expr> {
    match test {
        Expr::Not(inner) => list_subject(inner),
        Expr::InList(list) => Some(&list.expr),
        _ => None,
    }
}

fn compare(c: Call) -> Result<Value> {
    let operator = match c.name {
        "=" => Operator::Eq,
        "!=" => Operator::NotEq,
        "<" => Operator::Lt,
        "<=" => Operator::LtEq,
        ">" => Operator::Gt,
        ">=" => Operator::GtEq,
        _ => Operator::IsNotDistinctFrom,
    };
    let has_decimal = c
        .args
        .iter()
        .any(|arg| matches!(arg.data_type, Decimal128(..)));
    let narrowed =
        c.args
            .into_iter()
            .map(|arg| match arg.literal_digits().filter(|_| has_decimal) {
                Some(precision) => arg.cast(&crate::types::decimal(precision, 0)),
                None => Ok(arg),
            });
    let mut sides = align(&format!("`{}`", c.name), narrowed.try_collect()?)?;
    if sides[0].data_type == Null {
        sides = sides
            .into_iter()
            .map(|side| side.cast(&Boolean))
            .try_collect()?;
    }
    // Against a constant other than zero, the sign of a zero cannot matter, and a bare column prunes.
    let is_plain = |side: &Value| match side.constant() {
        Ok(Some(ScalarValue::Float64(Some(value)))) => value != 0.0,
        Ok(Some(ScalarValue::Float32(Some(value)))) => value != 0.0,
        _ => false,
    };
    if sides[0].data_type.is_floating() && !sides.iter().any(is_plain) {
        if let Some(test) = against_zero(&sides, operator)? {
            return Ok(test);
        }
        sides = sides.into_iter().map(normalized).collect();
    }
    let test = sides
        .into_iter()
        .map(|side| side.expr)
        .reduce(|a, b| binary_expr(a, operator, b));
    Ok(test.map_or_else(Value::null, Value::boolean))
}

/// Arrow puts -0.0 below 0.0, so `x < 0` becomes `x < -0.0`.
fn against_zero(sides: &[Value], operator: Operator) -> Result<Option<Value>> {
    let zero = match operator {
        Operator::Lt | Operator::GtEq => -0.0,
        Operator::Gt | Operator::LtEq => 0.0,
        _ => return Ok(None),
    };
    if !matches!(sides[1].constant(), Ok(Some(constant)) if !constant.is_null()) {
        return Ok(None);
    }
    let zero = Value::literal(ScalarValue::Float64(Some(zero)).cast_to(&sides[0].data_type)?);
    Ok(Some(Value::boolean(binary_expr(
        sides[0].expr.clone(),
        operator,
        zero.expr,
    ))))
}

/// Casts values to a type in which they can be compared.
pub(crate) fn align(place: &str, values: Vec<Value>) -> Result<Vec<Value>> {
    let to = common(
        place,
        values.iter().map(|value| &value.data_type),
        comparable,
    )?;
    check_comparable(place, &to)?;
    values.into_iter().map(|value| value.cast(&to)).collect()
}

pub(crate) fn check_comparable(place: &str, data_type: &DataType) -> Result<()> {
    if contains(data_type, |inner| matches!(inner, Map(..))) {
        return plan_err!(
            "{place} cannot compare values of type {}\nhint: compare sort_array(map_entries(m))",
            type_name(data_type)
        );
    }
    Ok(())
}

/// The value with one zero and one NaN, so that equal floats are equal bit for bit.
pub(crate) fn normalized(value: Value) -> Value {
    if !value.data_type.is_floating() {
        return value;
    }
    let to = value.data_type.clone();
    let _step = recipe::begin(std::slice::from_ref(&value), || Step::Normalize);
    kernel("normalize", vec![value]).rows_as(to, |r| r.float(0) + 0.0)
}

/// A value that must be a condition, as in WHERE.
pub(crate) fn condition(place: &str, value: Value) -> Result<Value> {
    match &value.data_type {
        Boolean | Null | Utf8View => value.cast(&Boolean),
        other => plan_err!(
            "{place} needs a BOOLEAN condition, not {}",
            type_name(other)
        ),
    }
}

pub(crate) fn negated_if(negated: bool, value: Value) -> Result<Value> {
    if negated {
        call("not", [value])
    } else {
        Ok(value)
    }
}
