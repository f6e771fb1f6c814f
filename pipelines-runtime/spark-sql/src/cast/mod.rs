//! CAST and TRY_CAST: which casts exist, and the expression for each.

mod convert;
pub(crate) mod display;

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, ScalarValue, plan_datafusion_err, plan_err};
use datafusion::logical_expr::{Expr, cast};

pub(crate) use convert::conform;

use crate::decimal::range_of;
use crate::kernel::kernel;
use crate::text::interval::Units;
use crate::types::coercion::digits;
use crate::types::{self, STRING, is_datetime, is_interval, paired, type_name};
use crate::value::Value;

impl Value {
    pub fn cast(self, to: &DataType) -> Result<Value> {
        self.cast_as("cast", to)
    }

    /// `name` is `cast` or `try_cast`.
    pub fn cast_as(self, name: &str, to: &DataType) -> Result<Value> {
        let from = self.data_type.clone();
        if from == *to {
            return Ok(self);
        }
        if is_interval(&from) && (*to == STRING || digits(to).is_some()) {
            return self.interval_to(name, to);
        }
        if !exists(&from, to) {
            return plan_err!("{} cannot be cast to {}", type_name(&from), type_name(to));
        }
        if from == Null && self.expr.as_literal().is_some() {
            return Ok(Value::new(
                Expr::Literal(ScalarValue::try_new_null(to)?, None),
                to.clone(),
            ));
        }
        if is_widening(&from, to) {
            // The optimizer sees through Arrow's own cast, so pruning still works.
            return Ok(Value::new(cast(self.expr, to.clone()), to.clone()));
        }
        let never_fails = from == Null
            || *to == STRING && from != Binary
            || to.is_floating() && from != STRING
            || is_datetime(&from) && is_datetime(to);
        let target = type_name(to).to_lowercase().replace(' ', "");
        let call = kernel(&format!("{name}_{target}"), vec![self]);
        let call = if never_fails { call.infallible() } else { call };
        Ok(call.arrays(to.clone(), convert::convert))
    }

    pub fn cast_to_interval(self, name: &str, units: Units) -> Result<Value> {
        let (from, to) = (self.data_type.clone(), units.data_type());
        let (scale, range) = (crate::decimal::scale_of(&from), range_of(&to));
        let call = |value| kernel(&format!("{name}_interval {units}"), vec![value]);
        let checked = move |amount: Option<i128>, row: crate::kernel::Row| {
            let amount = amount.filter(|amount| range.contains(amount));
            amount
                .map(|amount| units.truncate(amount as i64))
                .ok_or_else(|| convert::misfit(row, &units.data_type()))
        };
        let value = match &from {
            Utf8View => call(self).rows_as(to, move |row| {
                checked(units.parse(row.text(0)).map(i128::from), row)
            }),
            _ if from == to => call(self).rows_as(to, move |row| units.truncate(row.int(0))),
            _ if digits(&from).is_some() => call(self).rows_as(to, move |row| {
                let amount = row.unscaled(0).checked_mul(units.smallest().into());
                checked(
                    amount.and_then(|amount| convert::shift(amount, -scale)),
                    row,
                )
            }),
            _ => self.cast(&to)?,
        };
        Ok(value.with_units(Some(units)))
    }

    /// The units of an interval, for an operation whose result depends on them.
    pub fn known_units(&self) -> Result<Units> {
        self.units.ok_or_else(|| {
            plan_datafusion_err!(
                "the units of this interval are not known here\nhint: state them, as in CAST(x AS INTERVAL DAY TO SECOND)"
            )
        })
    }

    fn interval_to(self, name: &str, to: &DataType) -> Result<Value> {
        let units = self.known_units()?;
        let call = kernel(
            &format!("cast_from {units} to {}", type_name(to)),
            vec![self],
        );
        if *to == STRING {
            return Ok(call.text(move |row, out| units.write(out, row.int(0))));
        }
        let count = call.rows_as(types::decimal(38, 6), move |row| {
            i128::from(row.int(0)) * 1_000_000 / i128::from(units.smallest())
        });
        count.cast_as(name, to)
    }
}

fn exists(from: &DataType, to: &DataType) -> bool {
    let is_number = |data_type: &DataType| data_type.is_numeric() || *data_type == Boolean;
    match (from, to) {
        _ if from == to => true,
        (Null, _) => true,
        (_, Utf8View) => !types::contains(from, is_interval),
        (Utf8View, _) => is_number(to) || is_datetime(to) || *to == Binary,
        (Timestamp(_, Some(_)), number) | (number, Timestamp(_, Some(_)))
            if number.is_numeric() =>
        {
            true
        }
        _ if is_number(from) && is_number(to) || is_datetime(from) && is_datetime(to) => true,
        _ => paired(from, to)
            .is_some_and(|pairs| pairs.into_iter().all(|(from, to)| exists(from, to))),
    }
}

/// Whether Arrow's cast gives Spark's result for every value.
fn is_widening(from: &DataType, to: &DataType) -> bool {
    match (digits(from), digits(to)) {
        _ if from.is_integer() && to.is_integer() => from < to,
        (Some((p1, s1)), Some((p2, s2))) => !to.is_integer() && s1 <= s2 && p1 - s1 <= p2 - s2,
        _ => (from.is_integer() || from.is_floating()) && to.is_floating(),
    }
}
