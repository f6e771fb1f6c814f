//! The functions that take a lambda. Its body is computed for all of a batch's elements at once.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, UInt32Array};
use arrow::compute::{interleave, take};
use arrow::datatypes::{DataType, Field, Schema};
use datafusion::common::{DFSchema, Result, plan_err};
use datafusion::logical_expr::{Expr, ExprSchemable, Volatility, ident};
use itertools::Itertools;
use sqlparser::ast::{self, FunctionArg, FunctionArgExpr, LambdaFunction};

use super::binder::Binder;
use super::table::Named;
use crate::builtins::arrays::{element_of, keep, positions, zip};
use crate::builtins::comparison::condition;
use crate::builtins::{call, structs};
use crate::kernel::{Batch, Builder, kernel};
use crate::lift::{has, is_aggregate, is_window, replace};
use crate::nested::{compact, element_places, elements_at, with_elements};
use crate::types::{array_of, type_name};
use crate::value::{Value, evaluate, operand, volatility};

pub(crate) const NAMES: [&str; 12] = [
    "transform",
    "filter",
    "exists",
    "forall",
    "zip_with",
    "aggregate",
    "reduce",
    "array_sort",
    "transform_keys",
    "transform_values",
    "map_filter",
    "map_zip_with",
];

/// A bound lambda. The body's operands are the parameters, and then the captured values.
struct Lambda {
    body: Value,
    captured: Vec<Value>,
}

impl Binder<'_, '_> {
    pub fn lambda_call(&mut self, name: &str, written: Vec<FunctionArg>) -> Result<Value> {
        let (mut args, mut lambdas) = (Vec::new(), Vec::new());
        for argument in written {
            match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(ast::Expr::Lambda(lambda))) => {
                    lambdas.push(lambda)
                }
                other => args.extend(
                    self.arguments(vec![other])?
                        .into_iter()
                        .map(|(_, value)| value),
                ),
            }
        }
        let (f, finish) = (lambdas.remove(0), lambdas.pop());
        let of = |name, value: &Value| call(name, [value.clone()]);
        let is = |value: &Value, map| {
            if map {
                matches!(value.data_type, DataType::Map(..))
            } else {
                matches!(value.data_type, DataType::List(_))
            }
        };
        match (name, args.as_slice()) {
            ("aggregate" | "reduce", [array, start]) if is(array, false) => {
                self.fold(array.clone(), start.clone(), f, finish)
            }
            _ if finish.is_some() => plan_err!("`{name}` takes only one lambda"),
            ("transform" | "filter" | "exists" | "forall", [array]) if is(array, false) => {
                let mut arrays = vec![array.clone()];
                arrays.extend(
                    (f.params.len() == 2 && matches!(name, "transform" | "filter"))
                        .then(|| positions(array.clone())),
                );
                let results = self.each(arrays, f, name != "transform")?;
                match name {
                    "transform" => Ok(results),
                    "filter" => Ok(keep(array.clone(), results)),
                    "exists" => call("array_contains", [results, Value::literal(true)]),
                    _ => call(
                        "not",
                        [call("array_contains", [results, Value::literal(false)])?],
                    ),
                }
            }
            ("zip_with", [left, right]) if is(left, false) && is(right, false) => {
                let pairs = zip(vec!["left".into(), "right".into()], args)?;
                self.each(
                    [0, 1]
                        .map(|side| structs::field_at(pairs.clone(), side))
                        .into(),
                    f,
                    false,
                )
            }
            ("array_sort", [array]) if is(array, false) => self.sort(array.clone(), f),
            ("transform_keys" | "transform_values" | "map_filter", [map]) if is(map, true) => {
                let (keys, values) = (of("map_keys", map)?, of("map_values", map)?);
                let results =
                    self.each(vec![keys.clone(), values.clone()], f, name == "map_filter")?;
                call(
                    "map_from_arrays",
                    match name {
                        "transform_keys" => [results, values],
                        "transform_values" => [keys, results],
                        _ => [keep(keys, results.clone()), keep(values, results)],
                    },
                )
            }
            ("map_zip_with", [left, right]) if is(left, true) && is(right, true) => {
                let keys = call(
                    "array_union",
                    [of("map_keys", left)?, of("map_keys", right)?],
                )?;
                let values = |map: &Value| {
                    let operands = [
                        Value::new(operand(1), map.data_type.clone()),
                        Value::new(operand(0), element_of(&keys)),
                    ];
                    Ok(Lambda {
                        body: call("element_at", operands)?,
                        captured: vec![map.clone()],
                    }
                    .each(vec![keys.clone()]))
                };
                let arrays = [Ok(keys.clone()), values(left), values(right)]
                    .into_iter()
                    .collect::<Result<_>>()?;
                call(
                    "map_from_arrays",
                    [keys.clone(), self.each(arrays, f, false)?],
                )
            }
            _ => plan_err!(
                "`{name}` cannot take a lambda after ({})",
                args.iter().map(|arg| type_name(&arg.data_type)).join(", ")
            ),
        }
    }

    fn each(
        &mut self,
        arrays: Vec<Value>,
        written: LambdaFunction,
        is_test: bool,
    ) -> Result<Value> {
        let mut lambda = self.lambda(written, arrays.iter().map(element_of).collect())?;
        if is_test {
            lambda.body = condition("this lambda", lambda.body)?;
        }
        Ok(lambda.each(arrays))
    }

    fn lambda(&mut self, written: LambdaFunction, types: Vec<DataType>) -> Result<Lambda> {
        if written.params.len() != types.len() {
            return plan_err!("this lambda must have {} parameters", types.len());
        }
        let outer = self.variables.len();
        let schema = self.schema_with_variables()?;
        for (parameter, data_type) in written.params.iter().zip(types) {
            let column = ident(self.planner.unique("__parameter"));
            self.variables.push(Named::new(
                &parameter.name.value,
                Value::new(column, data_type),
            ));
        }
        let mut body = self.bind(*written.body)?;
        let mut operands = self
            .variables
            .drain(outer..)
            .map(|variable| variable.value.expr)
            .collect_vec();
        let count = operands.len();
        replace(&mut body.expr, |part| {
            let from_outside = match part {
                Expr::Column(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_) => true,
                Expr::ScalarFunction(call) => {
                    call.func.signature().volatility == Volatility::Stable && call.args.is_empty()
                }
                _ => is_aggregate(part) || is_window(part),
            };
            from_outside.then(|| {
                let index = operands
                    .iter()
                    .position(|known| known == part)
                    .unwrap_or(operands.len());
                operands.extend((index == operands.len()).then(|| part.clone()));
                operand(index)
            })
        })?;
        let captured = operands
            .drain(count..)
            .map(|expr| Ok(Value::new(expr.clone(), expr.get_type(&schema)?)))
            .collect::<Result<_>>()?;
        Ok(Lambda { body, captured })
    }

    /// The types of all the columns that an expression here can refer to.
    fn schema_with_variables(&self) -> Result<DFSchema> {
        let columns = self
            .variables
            .iter()
            .chain(&self.aliases)
            .filter_map(|named| {
                let column = named
                    .value
                    .expr
                    .try_as_col()
                    .filter(|column| column.relation.is_none())?;
                Some(Field::new(
                    &column.name,
                    named.value.data_type.clone(),
                    true,
                ))
            });
        let mut schema = self.table.plan.schema().as_ref().clone();
        schema.merge(&DFSchema::try_from(Schema::new(
            columns
                .unique_by(|field| field.name().clone())
                .collect_vec(),
        ))?);
        Ok(schema)
    }

    fn fold(
        &mut self,
        array: Value,
        start: Value,
        merge: LambdaFunction,
        finish: Option<LambdaFunction>,
    ) -> Result<Value> {
        let state_type = start.data_type.clone();
        let mut merge = self.lambda(merge, vec![state_type.clone(), element_of(&array)])?;
        if crate::types::coercion::comparable(&state_type, &merge.body.data_type).as_ref()
            != Some(&state_type)
        {
            return plan_err!(
                "the lambda gives {}, but the start is {}\nhint: CAST the start",
                type_name(&merge.body.data_type),
                type_name(&state_type)
            );
        }
        merge.body = merge.body.cast(&state_type)?;
        let (builder, body) = merge.call("fold", vec![array.clone(), start]);
        let folded = builder.arrays(state_type.clone(), move |batch| fold(batch, &body));
        let result = match finish {
            Some(finish) => call(
                "get",
                [
                    self.each(vec![call("array", [folded])?], finish, false)?,
                    Value::literal(0),
                ],
            )?,
            None => folded,
        };
        call("if", [array.is_null(), Value::null(), result])
    }

    /// Each element's key is how many others the comparator puts before it.
    fn sort(&mut self, array: Value, comparator: LambdaFunction) -> Result<Value> {
        let element = element_of(&array);
        let mut after = self.lambda(comparator, vec![element.clone(), element])?;
        after.body = call(">", [after.body, Value::literal(0)])?;
        let (builder, body) = after.call("rank", vec![array.clone()]);
        let ranks = builder.arrays(array_of(DataType::Int32), move |batch| rank(batch, &body));
        let keyed = zip(
            ["rank", "place", "element"].map(String::from).into(),
            vec![ranks, positions(array.clone()), array],
        )?;
        Ok(structs::field_at(call("sort_array", [keyed])?, 2))
    }
}

impl Lambda {
    /// A kernel over `args`, the captured values, and last the body's text, which shows it in the plan.
    fn call(self, name: &str, mut args: Vec<Value>) -> (Builder, Expr) {
        let body = self.body.expr;
        args.extend(self.captured);
        args.push(Value::literal(body.to_string()));
        let builder = kernel(name, args).volatility(volatility(&body));
        let foreign = has(
            &body,
            |part| matches!(part, Expr::ScalarFunction(call) if !crate::is_builtin(call.name())),
        );
        (if foreign { builder.foreign() } else { builder }, body)
    }

    /// The body's value for each place in `arrays`, which are equally long in each row.
    fn each(self, arrays: Vec<Value>) -> Value {
        let (count, returns) = (arrays.len(), array_of(self.body.data_type.clone()));
        let (builder, body) = self.call("each", arrays);
        builder.arrays(returns, move |batch| {
            let lists: Vec<_> = (0..count)
                .map(|index| compact(&batch.array(index)?))
                .try_collect()?;
            let elements = lists
                .iter()
                .map(|list| Arc::clone(list.as_list::<i32>().values()))
                .collect();
            with_elements(
                &lists[0],
                apply(batch, &body, elements, count, &element_places(&lists[0]).0)?,
            )
        })
    }
}

/// Computes `body` for `parameters`, each set of which belongs to the batch's row in `rows`.
/// The captured values are the batch's arguments from `first_captured` on.
fn apply(
    batch: &Batch,
    body: &Expr,
    mut parameters: Vec<ArrayRef>,
    first_captured: usize,
    rows: &UInt32Array,
) -> Result<ArrayRef> {
    for index in first_captured..batch.arrays.len() - 1 {
        parameters.push(take(&batch.array(index)?, rows, None)?);
    }
    evaluate(body, parameters, rows.len(), batch.zone)
}

fn fold(batch: &Batch, merge: &Expr) -> Result<ArrayRef> {
    let (list, mut state) = (compact(&batch.array(0)?)?, batch.array(1)?);
    for step in 0.. {
        let unfinished = (0..batch.rows)
            .filter_map(|row| Some((row as u32, elements_at(&list, row).nth(step)? as u32)));
        let (rows, places): (Vec<_>, Vec<_>) = unfinished.unzip();
        if rows.is_empty() {
            break;
        }
        let (rows, places) = (UInt32Array::from(rows), UInt32Array::from(places));
        let parameters = vec![
            take(&state, &rows, None)?,
            take(list.as_list::<i32>().values(), &places, None)?,
        ];
        let merged = apply(batch, merge, parameters, 2, &rows)?;
        let mut sources = (0..batch.rows).map(|row| (0, row)).collect_vec();
        rows.values()
            .iter()
            .enumerate()
            .for_each(|(index, row)| sources[*row as usize] = (1, index));
        state = interleave(&[&state, &merged], &sources)?;
    }
    Ok(state)
}

fn rank(batch: &Batch, is_after: &Expr) -> Result<ArrayRef> {
    let list = compact(&batch.array(0)?)?;
    let (elements, (rows, _)) = (list.as_list::<i32>().values(), element_places(&list));
    let mut ranks = vec![0; elements.len()];
    let pairs = (0..elements.len()).flat_map(|ours| {
        elements_at(&list, rows.value(ours) as usize)
            .map(move |theirs| (ours as u32, theirs as u32))
    });
    for chunk in &pairs
        .filter(|(ours, theirs)| ours != theirs)
        .chunks(1 << 16)
    {
        let (ours, theirs): (Vec<_>, Vec<_>) = chunk.unzip();
        let (ours, theirs) = (UInt32Array::from(ours), UInt32Array::from(theirs));
        let parameters = vec![take(elements, &ours, None)?, take(elements, &theirs, None)?];
        let after = apply(
            batch,
            is_after,
            parameters,
            1,
            take(&rows, &ours, None)?.as_primitive(),
        )?;
        if after.null_count() > 0 {
            return datafusion::common::exec_err!("the comparator of `array_sort` gave NULL");
        }
        after
            .as_boolean()
            .values()
            .set_indices()
            .for_each(|pair| ranks[ours.value(pair) as usize] += 1);
    }
    with_elements(&list, Arc::new(arrow::array::Int32Array::from(ranks)))
}
