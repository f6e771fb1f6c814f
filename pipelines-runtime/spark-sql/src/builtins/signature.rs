//! Checks a call's arguments and casts them as Spark does without being asked.
//!
//! A signature is a list of parameters such as `string int=1 any*`. After the type, `?` means that
//! the argument may be left out, `=` gives its default, and `*` stands for any number of them.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, plan_datafusion_err, plan_err};

use crate::types::{
    STRING, TIMESTAMP_NTZ, array_of, is_datetime, is_interval, timestamp, type_name,
};
use crate::value::Value;

pub(super) fn apply(name: &str, signature: &str, args: Vec<Value>) -> Result<Vec<Value>> {
    let (given, mut args, mut settled) = (args.len(), args.into_iter().peekable(), Vec::new());
    let miscount = || {
        let parameters = signature
            .to_uppercase()
            .replace(' ', ", ")
            .replace('*', ", ...");
        plan_err!("`{name}` cannot take {given} arguments\nhint: write {name}({parameters})")
    };
    for parameter in signature.split_whitespace() {
        let (kind, mark) =
            parameter.split_at(parameter.find(['?', '=', '*']).unwrap_or(parameter.len()));
        if args.peek().is_none() {
            match mark.strip_prefix('=') {
                Some(default) => settled.push(default_value(kind, default)?),
                None if mark.is_empty() => return miscount(),
                None => {}
            }
        }
        for arg in args.by_ref().take(if mark == "*" { usize::MAX } else { 1 }) {
            let to = target(kind, &arg.data_type).ok_or_else(|| {
                let (place, found) = (settled.len() + 1, type_name(&arg.data_type));
                plan_datafusion_err!(
                    "argument {place} of `{name}` must be {}, not {found}",
                    kind.to_uppercase()
                )
            })?;
            settled.push(arg.cast(&to)?);
        }
    }
    if args.next().is_some() {
        miscount()
    } else {
        Ok(settled)
    }
}

fn default_value(kind: &str, text: &str) -> Result<Value> {
    let to = target(kind, &STRING).unwrap_or(STRING);
    Ok(Value::literal(
        datafusion::common::ScalarValue::from(text).cast_to(&to)?,
    ))
}

/// The type that an argument must be cast to, if it suits the parameter at all.
fn target(kind: &str, given: &DataType) -> Option<DataType> {
    let loose = matches!(given, Null | Utf8View);
    let (number, moment) = (loose || given.is_numeric(), loose || is_datetime(given));
    Some(match (kind, given) {
        ("any", _) | ("array", List(_)) | ("map", Map(..)) | ("text", Binary) => given.clone(),
        ("array", Null) => array_of(Null),
        ("string" | "text", _) if !given.is_nested() => STRING,
        ("binary", Binary | Utf8View | Null) => Binary,
        ("boolean", Boolean | Utf8View | Null) => Boolean,
        ("int", _) if number => Int32,
        ("bigint", _) if number => Int64,
        ("double", _) if number => Float64,
        ("number" | "amount", _) if given.is_numeric() => given.clone(),
        ("amount", _) if is_interval(given) => given.clone(),
        ("number" | "amount", _) if loose => Float64,
        ("integer", _) if given.is_integer() => given.clone(),
        ("integer", _) if loose => Int32,
        ("date", _) if moment => Date32,
        // A time keeps its zone, or its lack of one.
        ("time", Timestamp(_, None)) => TIMESTAMP_NTZ,
        ("time" | "timestamp", _) if moment => timestamp(),
        ("timestamp_ntz", _) if moment => TIMESTAMP_NTZ,
        _ => return None,
    })
}
