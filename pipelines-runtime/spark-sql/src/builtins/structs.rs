//! Making structs, and taking their fields.

use arrow::array::AsArray;
use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, plan_err};
use itertools::Itertools;

use super::{Definition, def, maps};
use crate::error::suggestion;
use crate::kernel::kernel;
use crate::nested::{new_struct, struct_field, with_elements};
use crate::types::{array_of, children, fields_of, same_name, type_name};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("struct", "any*", |c| {
        Ok(of(c.args.into_iter().map(|arg| (None, arg))))
    }),
    def("named_struct", "any*", |c| {
        if c.args.len() % 2 == 1
            || c.args
                .iter()
                .step_by(2)
                .any(|name| name.data_type != Utf8View)
        {
            return plan_err!("`named_struct` takes names and values in turn");
        }
        let field = |index| Ok((Some(c.constant_text(index)?), c.arg(index + 1)));
        Ok(of((0..c.args.len())
            .step_by(2)
            .map(field)
            .collect::<Result<Vec<_>>>()?))
    }),
];

/// A struct of these fields. One without a name is called `col1`, `col2` and so on.
pub(crate) fn of(fields: impl IntoIterator<Item = (Option<String>, Value)>) -> Value {
    let named = |(index, (name, value)): (usize, (Option<String>, Value))| {
        (name.unwrap_or(format!("col{}", index + 1)), value)
    };
    let (names, values): (Vec<_>, Vec<_>) = fields.into_iter().enumerate().map(named).unzip();
    let returns = Struct(fields_of(
        names
            .iter()
            .zip(values.iter().map(|value| value.data_type.clone())),
    ));
    let call = kernel(&format!("struct<{}>", names.join(",")), values).infallible();
    call.arrays(returns, |batch| {
        new_struct(batch.returns, batch.all_arrays()?, batch.rows)
    })
}

/// `value.name`: a struct's field, that field of each struct in an array, or a map's value.
pub(crate) fn field(value: Value, name: &str) -> Result<Value> {
    if let Map(..) = value.data_type {
        return maps::lookup(value, Value::literal(name));
    }
    let Struct(fields) = inner(&value.data_type) else {
        return plan_err!(
            "a value of type {} has no field `{name}`",
            type_name(&value.data_type)
        );
    };
    match fields
        .iter()
        .positions(|field| same_name(field.name(), name))
        .at_most_one()
    {
        Ok(Some(index)) => Ok(field_at(value.clone(), index)),
        Ok(None) => {
            let hint = suggestion(name, fields.iter().map(|field| field.name().as_str()));
            plan_err!(
                "there is no field `{name}` in {}{hint}",
                type_name(&value.data_type)
            )
        }
        Err(_) => plan_err!("more than one field is called `{name}`"),
    }
}

/// Each field of a struct, with its name.
pub(crate) fn fields(value: &Value) -> Result<Vec<(String, Value)>> {
    let Struct(fields) = &value.data_type else {
        return plan_err!(
            "only a struct can be spread into columns, not {}",
            type_name(&value.data_type)
        );
    };
    Ok((fields.iter().enumerate())
        .map(|(index, field)| (field.name().clone(), field_at(value.clone(), index)))
        .collect())
}

pub(crate) fn field_at(value: Value, index: usize) -> Value {
    let field = children(inner(&value.data_type))[index].clone();
    let returns = if let List(_) = value.data_type {
        array_of(field)
    } else {
        field
    };
    kernel(&format!("field{index}"), vec![value])
        .infallible()
        .arrays(returns, move |batch| {
            let array = batch.array(0)?;
            match array.as_list_opt::<i32>() {
                Some(list) => with_elements(&array, struct_field(list.values(), index)?),
                None => struct_field(&array, index),
            }
        })
}

fn inner(data_type: &DataType) -> &DataType {
    match data_type {
        List(item) => item.data_type(),
        other => other,
    }
}
