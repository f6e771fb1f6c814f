//! `GROUP BY window(time, '10 minutes')`, which adds the column `window`, with `start` and `end`.

use std::ops::ControlFlow;

use datafusion::common::{Result, plan_err};
use datafusion::logical_expr::ident;
use sqlparser::ast::{self, FunctionArguments, Select, VisitMut};

use super::Planner;
use super::generators::Generated;
use super::table::{Named, Reach, Table};
use crate::builtins::arrays::element_of;
use crate::builtins::{call, structs};
use crate::kernel::kernel;
use crate::text::interval::parse_literal;
use crate::types::{DAY_TIME, is_datetime, timestamp};
use crate::value::Value;

pub(crate) const NAME: &str = "window";

impl Planner<'_> {
    /// Repeats each row for the windows that it is in, and puts that column in the calls' place.
    pub(super) fn time_window(&mut self, mut table: Table, select: &mut Select) -> Result<Table> {
        let mut calls = Vec::new();
        take_calls(&mut select.group_by, &mut calls);
        if calls.is_empty() && !select.projection.iter().any(|item| matches!(item, ast::SelectItem::UnnamedExpr(expr) | ast::SelectItem::ExprWithAlias { expr, .. } if super::calls::calls(expr, NAME))) {
            return Ok(table);
        }
        take_calls(&mut select.projection, &mut calls);
        take_calls(&mut select.having, &mut calls);
        calls.dedup();
        let Ok([FunctionArguments::List(list)]) = <[_; 1]>::try_from(calls) else {
            return plan_err!("a SELECT can have only one kind of time window");
        };
        let args = self
            .binder(&table)
            .arguments(list.args)?
            .into_iter()
            .map(|(_, value)| value)
            .collect();
        let (starts, length) = starts(args)?;
        let generated = Generated {
            column: self.unique("__window_start"),
            rows: starts,
            outer: false,
        };
        let start = Value::new(ident(&generated.column), element_of(&generated.rows));
        let end = kernel("window_end", vec![start.clone(), Value::literal(length)])
            .rows_as(start.data_type.clone(), |r| {
                r.int(0).saturating_add(r.int(1))
            });
        let window = structs::of([
            (Some("start".to_owned()), start),
            (Some("end".to_owned()), end),
        ]);
        table.plan = generated.unnest(table.plan)?;
        table.columns.push(Named {
            reach: Reach::ByName,
            ..Named::new(NAME, window)
        });
        Ok(table)
    }
}

fn take_calls(clause: &mut impl VisitMut, calls: &mut Vec<FunctionArguments>) {
    let _ = ast::visit_expressions_mut(clause, |expr| {
        if super::calls::calls(expr, NAME)
            && let ast::Expr::Function(call) =
                std::mem::replace(expr, ast::Expr::Identifier(NAME.into()))
        {
            calls.push(call.args);
        }
        ControlFlow::<()>::Continue(())
    });
}

/// The starts of the windows that hold the time, and their length in microseconds.
fn starts(mut args: Vec<Value>) -> Result<(Value, i64)> {
    let usage = || {
        plan_err!(
            "`window` takes a time, a length such as '10 minutes', and maybe a slide and an offset, each no longer than the one before"
        )
    };
    let mut lengths = Vec::new();
    for arg in args.iter().skip(1) {
        match arg
            .constant()?
            .and_then(|text| parse_literal(&text.to_string()))
        {
            Some((micros, units)) if units.data_type() == DAY_TIME => lengths.push(micros),
            _ => return usage(),
        }
    }
    let (length, slide, offset) = match lengths[..] {
        [length] => (length, length, 0),
        [length, slide] => (length, slide, 0),
        [length, slide, offset] => (length, slide, offset),
        _ => return usage(),
    };
    if slide > length || offset.abs() >= slide {
        return usage();
    }
    let mut time = args.swap_remove(0);
    if !is_datetime(&time.data_type) || time.data_type == arrow::datatypes::DataType::Date32 {
        time = time.cast(&timestamp())?;
    }
    let back = |steps: i64| {
        let args = [time.clone()]
            .into_iter()
            .chain([length, slide, offset, steps].map(Value::literal));
        kernel("window_start", args.collect()).rows_as(time.data_type.clone(), move |r| {
            let since_start = r.int(0).saturating_sub(offset).rem_euclid(slide) + steps * slide;
            (since_start < length).then(|| r.int(0).saturating_sub(since_start))
        })
    };
    match (length - 1) / slide {
        ..10_000 => Ok((
            call(
                "array_compact",
                [call(
                    "array",
                    (0..=(length - 1) / slide).map(back).collect::<Vec<_>>(),
                )?],
            )?,
            length,
        )),
        _ => plan_err!("a time can be in at most 10000 windows"),
    }
}
