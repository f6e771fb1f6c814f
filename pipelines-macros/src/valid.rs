//! Finds the mistakes that need no pipeline to be seen, each on the user's own tokens.

use pipelines_core::{
    DatasetName, Diagnostic, FlowMode, Location, Namespace, RefreshPolicy, Sql, parse_column_names,
    parse_partitioning, same_name, split_name, sql,
};
use syn::{Error, FnArg, Ident, LitStr, Result, ReturnType, Signature, Type};

use crate::model::{Declaration, Role};
use crate::rule::Kind;

pub const SIGNATURE: &str =
    "expected a function like `async fn name(ctx: &Context) -> Result<DataFrame>`";

pub fn check(declaration: &Declaration) -> Result<()> {
    let options = &declaration.options;
    let nowhere = Location::new("", 1, 1);
    let sql = |text: &str| Sql {
        text: text.to_owned(),
        location: nowhere.clone(),
    };
    let mut results = vec![
        declaration
            .function
            .as_ref()
            .map_or(Ok(()), check_signature),
        check_name(declaration),
        check_flow(declaration),
        check_text(options.text("target"), check_table_name),
        check_text(options.text("refresh_policy"), RefreshPolicy::parse),
        check_text(options.text("schema"), |text| {
            sql::check_columns(&sql(text))
        }),
        check_text(options.text("partition_by"), |text| {
            parse_partitioning(text, &nowhere)
        }),
        check_text(options.text("cluster_by"), |text| {
            parse_column_names(text, &nowhere)
        }),
    ];
    for (index, expectation) in declaration.rules.iter().enumerate() {
        results.push(check_text(
            Some(&expectation.text),
            |text| match expectation.kind {
                Kind::Unique => parse_column_names(text, &nowhere).map(drop),
                _ => sql::check_condition(&sql(text)),
            },
        ));
        let refusal = match (declaration.role, expectation.kind) {
            (Role::ExternalTable, _) => Some("an external table is only read, so it has no rules"),
            (Role::Flow | Role::TemporaryView, Kind::Unique | Kind::Table) => {
                Some("this checks a whole table, so put it beside #[table] or #[materialized_view]")
            }
            _ => None,
        };
        results.extend(refusal.map(|message| Err(Error::new_spanned(&expectation.name, message))));
        let name = expectation.name.value();
        if declaration.rules[..index]
            .iter()
            .any(|other| same_name(&other.name.value(), &name))
        {
            results.push(Err(Error::new_spanned(
                &expectation.name,
                "another expectation has this name",
            )));
        }
    }
    let combine = |mut all: Error, error| {
        all.combine(error);
        all
    };
    results
        .into_iter()
        .filter_map(Result::err)
        .reduce(combine)
        .map_or(Ok(()), Err)
}

fn check_text<T>(text: Option<&LitStr>, parse: impl FnOnce(&str) -> Parsed<T>) -> Result<()> {
    let Some(text) = text.filter(|text| !has_setting(&text.value())) else {
        return Ok(());
    };
    parse(&text.value())
        .map(drop)
        .map_err(|error| Error::new_spanned(text, message_of(error)))
}

type Parsed<T> = std::result::Result<T, Diagnostic>;

fn check_signature(function: &Signature) -> Result<()> {
    let takes_context = matches!(
        Vec::from_iter(&function.inputs)[..],
        [FnArg::Typed(only)] if matches!(&*only.ty, Type::Reference(to) if to.mutability.is_none())
    );
    let is_generic = function.generics.type_params().next().is_some();
    if takes_context && !is_generic && !matches!(function.output, ReturnType::Default) {
        return Ok(());
    }
    Err(Error::new_spanned(function, SIGNATURE))
}

fn check_table_name(name: &str) -> Parsed<DatasetName> {
    let parts = split_name(name);
    Namespace {
        catalog: parts[0].clone(),
        schema: "default".to_owned(),
    }
    .qualify(&parts)
}

fn check_name(declaration: &Declaration) -> Result<()> {
    check_text(declaration.options.text("name"), |name| {
        match declaration.role {
            Role::MaterializedView | Role::Table | Role::ExternalTable => {
                check_table_name(name).map(drop)
            }
            Role::TemporaryView => DatasetName::temporary(&split_name(name)).map(drop),
            Role::Flow if split_name(name).len() > 1 => {
                Err(Diagnostic::new("a flow's name has one part"))
            }
            Role::Flow => Ok(()),
        }
    })
}

fn check_flow(declaration: &Declaration) -> Result<()> {
    if declaration.role == Role::Flow && declaration.options.text("target").is_none() {
        return Err(Error::new_spanned(
            &declaration.ident,
            r#"a flow needs a table to write to: `target = "…"`"#,
        ));
    }
    let options = &declaration.options;
    if declaration.role == Role::ExternalTable && options.text("schema").is_none() {
        return Err(Error::new_spanned(
            &declaration.ident,
            r#"an external table needs its columns: `schema = "…"`"#,
        ));
    }
    // An option's name stands in for its file, so that an error can be traced back to it.
    let option = |key: &str| {
        let text = options.text(key).map(LitStr::value).unwrap_or_default();
        let text = if has_setting(&text) {
            "setting".to_owned()
        } else {
            text
        };
        options.key(key).map(|_| Sql {
            text,
            location: Location::new(key, 1, 1),
        })
    };
    FlowMode::from_options(&option).map(drop).map_err(|error| {
        let key = error
            .location
            .clone()
            .map(|location| location.file)
            .unwrap_or_default();
        let span = options
            .text(&key)
            .map(LitStr::span)
            .or(options.key(&key).map(Ident::span));
        Error::new(span.unwrap_or(declaration.ident.span()), message_of(error))
    })
}

/// What `${key}` stands for is known only when the pipeline runs.
fn has_setting(text: &str) -> bool {
    text.contains("${")
}

fn message_of(error: Diagnostic) -> String {
    error.message
        + &error
            .hint
            .map(|hint| format!("; {hint}"))
            .unwrap_or_default()
}
