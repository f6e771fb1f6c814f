//! Finds what a name or a `*` refers to, and names what has no name.

use std::ops::ControlFlow;

use datafusion::common::{DFSchema, ExprSchema, Result, plan_err};
use datafusion::logical_expr::Expr;
use itertools::Itertools;
use sqlparser::ast::{self, AccessExpr, Ident, ObjectName, Spanned, WildcardAdditionalOptions};

use super::binder::Binder;
use super::table::{Named, Reach};
use crate::builtins::{call, structs};
use crate::error::{Locate, suggestion};
use crate::lift::replace;
use crate::value::Value;

impl Binder<'_, '_> {
    /// `names` is a column, maybe after its qualifier, and then any fields.
    pub fn resolve(&mut self, names: &[Ident]) -> Result<Value> {
        self.place = sqlparser::tokenizer::Span::union_iter(names.iter().map(|name| name.span));
        let parts = names.iter().map(|name| name.value.clone()).collect_vec();
        let (value, used) = match self.find(&parts)? {
            Some(found) => found,
            None => return self.unknown(&parts),
        };
        names[used..].iter().try_fold(value, |value, name| {
            structs::field(value, &name.value).at(name.span)
        })
    }

    /// The value, and how many of the parts it took to name it.
    fn find(&self, parts: &[String]) -> Result<Option<(Value, usize)>> {
        if let Some(variable) = self
            .variables
            .iter()
            .rfind(|variable| variable.is_called(&parts[0]))
        {
            return Ok(Some((variable.value.clone(), 1)));
        }
        if self.aliases_first
            && let Some(found) = find_among(&self.aliases, parts)?
        {
            return Ok(Some(found));
        }
        if let Some(found) = find_among(&self.table.columns, parts)? {
            return Ok(Some(found));
        }
        if let Some((value, used)) = find_among(&self.aliases, parts)? {
            if value.expr.is_volatile() {
                return plan_err!(
                    "`{}` is random, so it cannot be used again in the same SELECT\nhint: compute it in a subquery",
                    parts[0]
                );
            }
            return Ok(Some((value, used)));
        }
        for outer in self.planner.outer.iter().rev() {
            if let Some((value, used)) = find_among(&outer.columns, parts)? {
                return Ok(Some((from_outside(value, outer.plan.schema())?, used)));
            }
        }
        Ok(None)
    }

    fn unknown(&self, parts: &[String]) -> Result<Value> {
        let name = parts[0].to_lowercase();
        if parts.len() == 1
            && matches!(
                name.as_str(),
                "current_date" | "current_timestamp" | "localtimestamp"
            )
        {
            return call(&name, []);
        }
        let outer = self.planner.outer.iter().flat_map(|table| &table.columns);
        let columns = self
            .table
            .columns
            .iter()
            .chain(&self.aliases)
            .chain(&self.variables)
            .chain(outer)
            .collect_vec();
        let (name, candidates) = match parts {
            [table, name, ..] if columns.iter().any(|column| column.belongs_to(&parts[..1])) => (
                format!("{table}.{name}"),
                columns
                    .into_iter()
                    .filter(|column| column.belongs_to(&parts[..1]))
                    .map(|column| format!("{table}.{}", column.name))
                    .collect_vec(),
            ),
            [table, _, ..] => {
                let known = columns
                    .iter()
                    .flat_map(|column| column.qualifier.last().into_iter().chain([&column.name]));
                return plan_err!(
                    "there is no table or column `{table}` here{}",
                    suggestion(table, known.map(String::as_str))
                );
            }
            _ => (
                parts[0].clone(),
                columns.iter().map(|column| column.name.clone()).collect(),
            ),
        };
        let mut hint = suggestion(&name, candidates.iter().map(String::as_str));
        if hint.is_empty() && (1..=20).contains(&candidates.len()) {
            hint = format!(
                "\nhint: the columns here are {}",
                candidates.iter().unique().join(", ")
            );
        }
        plan_err!("there is no column `{name}`{hint}")
    }

    /// The columns of `*`, `table.*` or `struct.*`.
    pub fn star(
        &mut self,
        prefix: Option<&ObjectName>,
        options: &WildcardAdditionalOptions,
    ) -> Result<Vec<Named>> {
        let mut columns = match prefix {
            None => self.table.visible().cloned().collect_vec(),
            Some(prefix) => {
                let qualifier = name_parts(prefix);
                let own = self.table.columns.iter().filter(|column| {
                    matches!(column.reach, Reach::Always | Reach::Qualified)
                        && column.belongs_to(&qualifier)
                });
                // The keys of a USING join come first.
                let mut own = own
                    .cloned()
                    .sorted_by_key(|column| column.reach == Reach::Always)
                    .collect_vec();
                if own.is_empty() {
                    let value = self
                        .resolve(
                            &prefix
                                .0
                                .iter()
                                .filter_map(|part| part.as_ident().cloned())
                                .collect_vec(),
                        )
                        .at(prefix.span())?;
                    own.extend(
                        structs::fields(&value)
                            .at(prefix.span())?
                            .into_iter()
                            .map(|(name, value)| Named::new(name, value)),
                    );
                }
                own
            }
        };
        for left_out in options.opt_except.iter().flat_map(|except| {
            [&except.first_element]
                .into_iter()
                .chain(&except.additional_elements)
        }) {
            match columns
                .extract_if(.., |column| column.is_called(&left_out.value))
                .count()
            {
                0 => {
                    let hint = suggestion(
                        &left_out.value,
                        columns.iter().map(|column| column.name.as_str()),
                    );
                    return plan_err!("there is no column `{}` to leave out{hint}", left_out.value)
                        .at(left_out.span);
                }
                1 => {}
                _ => {
                    return plan_err!("more than one column is called `{}`", left_out.value)
                        .at(left_out.span);
                }
            }
        }
        Ok(columns
            .into_iter()
            .map(|column| Named::new(column.name, column.value))
            .collect())
    }
}

fn find_among(columns: &[Named], parts: &[String]) -> Result<Option<(Value, usize)>> {
    for qualifiers in (0..parts.len().min(4)).rev() {
        let (qualifier, name) = (&parts[..qualifiers], &parts[qualifiers]);
        let reachable = |column: &&Named| {
            if qualifiers == 0 {
                column.reach != Reach::Qualified
            } else {
                column.belongs_to(qualifier)
            }
        };
        let found = columns
            .iter()
            .filter(|column| column.is_called(name))
            .filter(reachable)
            .collect_vec();
        match found.as_slice() {
            [] => {}
            [first, rest @ ..] if rest.iter().all(|other| other.value == first.value) => {
                return Ok(Some((first.value.clone(), qualifiers + 1)));
            }
            several => {
                let choices = several
                    .iter()
                    .map(|column| {
                        column
                            .qualifier
                            .last()
                            .into_iter()
                            .chain([&column.name])
                            .join(".")
                    })
                    .collect_vec();
                let hint = if choices.iter().all_unique() {
                    format!("write {}", choices.join(" or "))
                } else {
                    "give them different aliases".to_owned()
                };
                return plan_err!("more than one column is called `{name}`\nhint: {hint}");
            }
        }
    }
    Ok(None)
}

/// `value`, which is over `schema`, as a subquery sees it.
pub(super) fn from_outside(mut value: Value, schema: &DFSchema) -> Result<Value> {
    replace(&mut value.expr, |part| {
        let column = part.try_as_col()?;
        Some(Expr::OuterReferenceColumn(
            schema
                .field_from_column(column)
                .ok()?
                .as_ref()
                .clone()
                .with_nullable(true)
                .into(),
            column.clone(),
        ))
    })?;
    Ok(value)
}

pub(crate) fn name_parts(name: &ObjectName) -> Vec<String> {
    name.0
        .iter()
        .filter_map(|part| part.as_ident())
        .map(|part| part.value.clone())
        .collect()
}

/// The name of a column or a field, as written.
pub(super) fn own_name(written: &ast::Expr) -> Option<String> {
    match written {
        ast::Expr::Identifier(name) => Some(name.value.clone()),
        ast::Expr::CompoundIdentifier(names) => names.last().map(|name| name.value.clone()),
        ast::Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last()? {
            AccessExpr::Dot(field) => own_name(field),
            AccessExpr::Subscript(_) => None,
        },
        ast::Expr::Nested(inner) => own_name(inner),
        _ => None,
    }
}

/// What a selected expression without an alias is called.
pub(super) fn output_name(written: &ast::Expr) -> String {
    match written {
        ast::Expr::Cast { expr, .. }
            if own_name(expr).is_some() || matches!(**expr, ast::Expr::Cast { .. }) =>
        {
            output_name(expr)
        }
        ast::Expr::Nested(inner) => output_name(inner),
        _ => own_name(written).unwrap_or_else(|| {
            let mut plain = written.clone();
            let _ = ast::visit_expressions_mut(&mut plain, |part| {
                match part {
                    ast::Expr::CompoundIdentifier(names) if names.len() == 2 => {
                        *part = ast::Expr::Identifier(names[1].value.as_str().into())
                    }
                    ast::Expr::Value(literal) if let Some(text) = literal.clone().into_string() => {
                        *part = ast::Expr::Identifier(text.as_str().into())
                    }
                    ast::Expr::Function(call) => {
                        call.name = Ident::new(call.name.to_string().to_lowercase()).into()
                    }
                    ast::Expr::Nested(inner) => {
                        *part = std::mem::replace(inner, ast::Expr::value(ast::Value::Null))
                    }
                    ast::Expr::BinaryOp { .. } => {
                        *part = ast::Expr::Identifier(format!("({part})").as_str().into())
                    }
                    _ => {}
                }
                ControlFlow::<()>::Continue(())
            });
            plain.to_string().replace("count(*)", "count(1)")
        }),
    }
}

/// Text that parses to the same expression again.
pub(crate) fn sql_text(written: &ast::Expr) -> String {
    let mut escaped = written.clone();
    let _ = ast::visit_expressions_mut(&mut escaped, |part| {
        if let ast::Expr::Value(literal) = part
            && let ast::Value::SingleQuotedString(text) = &mut literal.value
        {
            *text = text.replace('\\', r"\\").replace('\'', r"\047");
        }
        ControlFlow::<()>::Continue(())
    });
    escaped.to_string()
}
