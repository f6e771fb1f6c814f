//! Finds what a query reads from outside itself.

use std::ops::ControlFlow;

use datafusion::common::{DataFusionError, Result, Span, plan_err};
use pipelines_core::syntax::{OPTIONS_MARK, STREAM_MARK};
use sqlparser::ast::{
    self, BinaryOperator, Expr, FunctionArg, FunctionArgExpr, Ident, Spanned, TableFactor,
    TableVersion, Visit, Visitor,
};
use sqlparser::tokenizer::Location;

use super::{AsOf, Relation, Target};
use crate::builtins::generators;
use crate::error::Locate;
use crate::planner::{METADATA, constant_text, name_parts};
use crate::types::same_name;

pub(super) fn find(query: &ast::Query) -> Result<Vec<Relation>> {
    let mut finder = Finder::default();
    if let ControlFlow::Break(error) = query.visit(&mut finder) {
        return Err(error);
    }
    for relation in &mut finder.relations {
        relation.wants_metadata = finder.names_metadata;
    }
    finder
        .relations
        .sort_by_key(|relation| relation.span.map(|span| span.start));
    Ok(finder.relations)
}

#[derive(Default)]
struct Finder {
    /// For each enclosing query, its CTEs and the place from which each can be used.
    ctes: Vec<Vec<(String, Location)>>,
    relations: Vec<Relation>,
    names_metadata: bool,
}

impl Visitor for Finder {
    type Break = DataFusionError;

    fn pre_visit_query(&mut self, query: &ast::Query) -> ControlFlow<Self::Break> {
        let ctes = query.with.iter().flat_map(|with| {
            with.cte_tables.iter().map(|cte| {
                let from = if with.recursive {
                    cte.alias.name.span
                } else {
                    cte.closing_paren_token.0.span
                };
                (cte.alias.name.value.clone(), from.start)
            })
        });
        self.ctes.push(ctes.collect());
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &ast::Query) -> ControlFlow<Self::Break> {
        self.ctes.pop();
        ControlFlow::Continue(())
    }

    fn pre_visit_statement(&mut self, statement: &ast::Statement) -> ControlFlow<Self::Break> {
        let refusal: Result<()> = plan_err!("only a query can be used here").at(statement.span());
        refusal.map_or_else(ControlFlow::Break, ControlFlow::Continue)
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<Self::Break> {
        let names = match expr {
            Expr::Identifier(name) => std::slice::from_ref(name),
            Expr::CompoundIdentifier(names) => names,
            _ => &[],
        };
        self.names_metadata |= names.iter().any(|name| same_name(&name.value, METADATA));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &ast::Select) -> ControlFlow<Self::Break> {
        self.names_metadata |= select.projection.iter().any(|item| {
            matches!(item, ast::SelectItem::QualifiedWildcard(name, _) if name.to_string().to_lowercase().ends_with(METADATA))
        });
        ControlFlow::Continue(())
    }

    fn pre_visit_table_factor(&mut self, factor: &TableFactor) -> ControlFlow<Self::Break> {
        match self.relation(factor) {
            Ok(relation) => self.relations.extend(relation),
            Err(error) => return ControlFlow::Break(error),
        }
        ControlFlow::Continue(())
    }
}

impl Finder {
    fn relation(&self, factor: &TableFactor) -> Result<Option<Relation>> {
        let TableFactor::Table {
            name,
            args,
            with_hints,
            version,
            ..
        } = factor
        else {
            return Ok(None);
        };
        let (mut parts, span) = (name_parts(name), name.span());
        let streaming = parts.extract_if(..1, |first| first == STREAM_MARK).count() > 0;
        let mut arguments = args.iter().flat_map(|args| &args.args).peekable();
        let has_options = arguments
            .next_if(|first| first.to_string().contains(OPTIONS_MARK))
            .is_some();
        let is_function = args.is_some() && !has_options;
        let function = parts.join(".").to_lowercase();
        let is_cte = |(cte, from): &(String, Location)| {
            parts.len() == 1 && same_name(cte, &parts[0]) && *from < span.start
        };
        let is_own = if is_function {
            function == "range" || generators::NAMES.contains(&function.as_str())
        } else {
            self.ctes.iter().flatten().any(is_cte)
        };
        if is_own {
            if streaming || has_options || version.is_some() {
                return plan_err!(
                    "`{function}` is not a stored table, so it has no stream, options or versions"
                )
                .at(span);
            }
            return Ok(None);
        }
        let (mut positional, mut options) = (Vec::new(), Vec::new());
        for argument in arguments {
            match argument {
                FunctionArg::Named {
                    name,
                    arg: FunctionArgExpr::Expr(value),
                    ..
                } => options.push((name.value.clone(), option_text(value)?)),
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) if is_function => {
                    positional.push(constant_text(value)?)
                }
                FunctionArg::Unnamed(FunctionArgExpr::Expr(value)) => options.push(option(value)?),
                other => return plan_err!("`{other}` must be a constant").at(span),
            }
        }
        options.extend(with_hints.iter().map(option).collect::<Result<Vec<_>>>()?);
        Ok(Some(Relation {
            target: if is_function {
                Target::Function {
                    name: function,
                    arguments: positional,
                }
            } else {
                Target::Table(parts)
            },
            streaming,
            options,
            as_of: version.as_ref().map(as_of).transpose().at(span)?,
            wants_metadata: false,
            span: Span::try_from_sqlparser_span(span),
        }))
    }
}

/// A constant, or `secret('VARIABLE')`.
fn option_text(written: &Expr) -> Result<String> {
    let Expr::Function(call) = written else {
        return constant_text(written);
    };
    match &call.args {
        _ if !same_name(&call.name.to_string(), "secret") => constant_text(written),
        ast::FunctionArguments::List(list)
            if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(variable))] = &list.args[..] =>
        {
            Ok(pipelines_core::secret::reference(&constant_text(variable)?))
        }
        _ => plan_err!("`secret` takes the name of an environment variable").at(written.span()),
    }
}

/// `name = value`, or a bare name for `name = true`.
fn option(written: &Expr) -> Result<(String, String)> {
    let key = |expr: &Expr| match expr {
        Expr::Identifier(name) => Ok(name.value.clone()),
        Expr::CompoundIdentifier(names) => Ok(itertools::join(
            names.iter().map(|name: &Ident| &name.value),
            ".",
        )),
        other => constant_text(other),
    };
    match written {
        Expr::BinaryOp {
            left,
            op: BinaryOperator::Eq,
            right,
        } => Ok((key(left)?, constant_text(right)?)),
        name => Ok((key(name)?, "true".to_owned())),
    }
}

fn as_of(version: &TableVersion) -> Result<AsOf> {
    match version {
        TableVersion::TimestampAsOf(time) | TableVersion::ForSystemTimeAsOf(time) => {
            Ok(AsOf::Timestamp(crate::planner::sql_text(time)))
        }
        TableVersion::VersionAsOf(number)
            if let Ok(number) = number.to_string().trim_end_matches('L').parse() =>
        {
            Ok(AsOf::Version(number))
        }
        other => plan_err!(
            "`{other}` is not supported\nhint: write VERSION AS OF with a snapshot's id, or TIMESTAMP AS OF"
        ),
    }
}
