//! Does a step of planning again, on stand-ins for its inputs.

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow::ipc::reader::StreamReader;
use arrow::ipc::writer::StreamWriter;
use datafusion::common::{Result, ScalarValue, internal_datafusion_err};
use datafusion::logical_expr::{EmptyRelation, Expr, LogicalPlan};
use serde::{Deserialize, Serialize};

use super::SessionIn;
use crate::builtins::comparison::normalized;
use crate::builtins::{Call, Clauses, Over, call_with, checked_as};
use crate::deferred::cast_exactly;
use crate::kernel::{Kernel, opaque};
use crate::recipe::{Columns, Recipe, Shape, Step, Text, harvest};
use crate::rules::{join_key, to_boolean};
use crate::text::interval::Units;
use crate::value::{Value, operand};
use crate::{Query, plan_expression};

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Instructions {
    step: Step,
    args: Vec<StandIn>,
}

/// All that a builtin can learn of an argument while it is planned.
#[derive(Debug, Serialize, Deserialize)]
struct StandIn {
    data_type: DataType,
    units: Option<Units>,
    /// As Arrow IPC.
    constant: Option<Vec<u8>>,
    is_literal: bool,
}

impl StandIn {
    fn of(value: &Value) -> Result<Self> {
        let encode = |constant: ScalarValue| -> Result<_> {
            let row = RecordBatch::try_from_iter([("", constant.to_array()?)])?;
            let mut writer = StreamWriter::try_new(Vec::new(), row.schema_ref())?;
            writer.write(&row)?;
            Ok(writer.into_inner()?)
        };
        Ok(Self {
            data_type: value.data_type.clone(),
            units: value.units,
            // One that fails was not asked for when the call was planned.
            constant: value.constant().ok().flatten().map(encode).transpose()?,
            is_literal: value.expr.as_literal().is_some(),
        })
    }

    fn to_value(&self, index: usize) -> Result<Value> {
        let typed = |expr| Value::new(expr, self.data_type.clone()).with_units(self.units);
        let Some(encoded) = &self.constant else {
            return Ok(typed(operand(index)));
        };
        let row = StreamReader::try_new(&encoded[..], None)?.next();
        let row = row.ok_or_else(|| internal_datafusion_err!("a constant is cut short"))??;
        let literal = typed(Expr::Literal(
            ScalarValue::try_from_array(row.column(0), 0)?,
            None,
        ));
        Ok(if self.is_literal {
            literal
        } else {
            opaque(literal)
        })
    }
}

fn clauses_of(shape: &Shape) -> Clauses {
    let key = |(ascends, nulls_first): &(bool, bool)| operand(0).sort(*ascends, *nulls_first);
    Clauses {
        distinct: shape.distinct,
        filter: shape.has_filter.then(|| operand(0)),
        order_by: shape.order.iter().map(key).collect(),
        ignore_nulls: shape.ignore_nulls,
        over: shape.has_window.then(Over::any),
    }
}

fn no_rows(columns: &Columns) -> Result<LogicalPlan> {
    Ok(LogicalPlan::EmptyRelation(EmptyRelation {
        produce_one_row: false,
        schema: columns.to_schema()?.into(),
    }))
}

impl Instructions {
    pub fn of(recipe: &Recipe) -> Result<Self> {
        Ok(Self {
            step: recipe.step.clone(),
            args: recipe.args.iter().map(StandIn::of).collect::<Result<_>>()?,
        })
    }

    pub fn follow(&self, session_in: SessionIn) -> Result<Vec<Kernel>> {
        let args = self
            .args
            .iter()
            .enumerate()
            .map(|(index, arg)| arg.to_value(index));
        let mut args = args.collect::<Result<Vec<_>>>()?;
        let session = |text: &Text| session_in(text.time_zone.as_deref().unwrap_or("UTC"));
        harvest(&self.step, || match &self.step {
            Step::Query(text) => {
                let inputs = text.inputs.iter().map(no_rows).collect::<Result<_>>()?;
                Query::parse(&text.sql)?
                    .plan(&*session(text)?, inputs)
                    .map(drop)
            }
            Step::Expression(text) => {
                plan_expression(&*session(text)?, &text.sql, &text.inputs[0].to_schema()?).map(drop)
            }
            Step::Call(name, shape) => call_with(name, args, clauses_of(shape)).map(drop),
            Step::Checked(operator, returns) => {
                let name = ["+", "-", "*", "/"]
                    .into_iter()
                    .find(|known| known == operator);
                let (name, clauses) = (name.unwrap_or_default(), Clauses::default());
                checked_as(
                    Call {
                        name,
                        args,
                        clauses,
                    },
                    returns.clone(),
                )
                .map(drop)
            }
            Step::Cast(name, to) => cast_exactly(args.remove(0), name, to).map(drop),
            Step::Adopt(from) => made(Value::adopt(args.remove(0).expr, from)),
            Step::Normalize => made(normalized(args.remove(0))),
            Step::JoinKey => made(join_key(args.remove(0))),
            Step::Boolean(name) => made(to_boolean(name, args.remove(0).expr)),
        })
    }
}

/// Only the kernels that were made on the way are wanted.
fn made<T>(_: T) -> Result<()> {
    Ok(())
}
