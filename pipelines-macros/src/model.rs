//! One declaration: an item, its role in the pipeline, and all its attributes.

use pipelines_core::FlowMode;
use proc_macro2::{Ident, Span, TokenStream};
use quote::{ToTokens, quote};
use syn::{Attribute, Error, Fields, Item, Result, Signature, parse_quote};

use crate::attr::{self, Options};
use crate::rule::{Kind, Rule};
use crate::{expand, valid};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    MaterializedView,
    Table,
    TemporaryView,
    ExternalTable,
    Flow,
}

impl Role {
    fn options(self) -> Vec<&'static str> {
        let of_tables = [
            "name",
            "comment",
            "schema",
            "partition_by",
            "cluster_by",
            "properties",
            "private",
            "renamed_from",
        ];
        match self {
            Self::MaterializedView => [&of_tables[..], &["refresh_policy"]].concat(),
            Self::Table => of_tables.to_vec(),
            Self::TemporaryView => vec!["name", "comment"],
            Self::ExternalTable => vec!["name", "schema"],
            Self::Flow => ["target", "name", "renamed_from", "mode", "once"]
                .into_iter()
                .chain(FlowMode::option_names())
                .collect(),
        }
    }
}

pub struct Declaration {
    pub role: Role,
    pub ident: Ident,
    /// `None` for a table that is declared without a query.
    pub function: Option<Signature>,
    /// The function's block, as it was written.
    pub body: Option<String>,
    pub options: Options,
    pub doc: Option<String>,
    pub rules: Vec<Rule>,
}

fn is_role(attribute: &Attribute) -> bool {
    [
        "materialized_view",
        "table",
        "temporary_view",
        "external_table",
        "flow",
    ]
    .contains(&attr::name_of(attribute).as_str())
}

fn attributes_of(item: &mut Item) -> Option<&mut Vec<Attribute>> {
    match item {
        Item::Fn(function) => Some(&mut function.attrs),
        Item::Struct(unit) => Some(&mut unit.attrs),
        _ => None,
    }
}

pub fn declare(role: Role, options: TokenStream, tokens: TokenStream) -> TokenStream {
    let Ok(mut item) = syn::parse2::<Item>(tokens.clone()) else {
        return tokens;
    };
    let is_ours = |attribute: &mut Attribute| is_role(attribute) || Kind::of(attribute).is_some();
    let ours: Vec<_> = attributes_of(&mut item)
        .into_iter()
        .flat_map(|all| all.extract_if(.., is_ours))
        .collect();
    let registration = Declaration::new(role, options, &item, &ours)
        .and_then(|declaration| {
            valid::check(&declaration).map(|()| expand::registration(&declaration))
        })
        .unwrap_or_else(Error::into_compile_error);
    quote!(#[allow(dead_code)] #item #registration)
}

/// An expectation above the dataset's attribute is expanded first. It moves that attribute to the
/// top, which then finds every expectation in the order it was written.
pub fn defer_expectation(name: &str, arguments: TokenStream, tokens: TokenStream) -> TokenStream {
    let Ok(mut item) = syn::parse2::<Item>(tokens.clone()) else {
        return tokens;
    };
    if let Some(attributes) = attributes_of(&mut item)
        && let Some(position) = attributes.iter().position(is_role)
    {
        let (role, name) = (
            attributes.remove(position),
            Ident::new(name, Span::call_site()),
        );
        attributes.splice(..0, [role, parse_quote!(#[#name(#arguments)])]);
        return item.into_token_stream();
    }
    let message = "an expectation needs #[materialized_view], #[table], #[temporary_view] or #[flow] beside it";
    let error = Error::new(Span::call_site(), message).into_compile_error();
    quote!(#item #error)
}

impl Declaration {
    fn new(role: Role, options: TokenStream, item: &Item, ours: &[Attribute]) -> Result<Self> {
        let (ident, function, attributes) = match item {
            Item::Fn(function) if role == Role::ExternalTable => {
                return Err(Error::new_spanned(
                    &function.sig,
                    "an external table has no query: put this on a struct like `struct Customers;`",
                ));
            }
            Item::Fn(function) => (
                &function.sig.ident,
                Some(function.sig.clone()),
                &function.attrs,
            ),
            Item::Struct(unit)
                if matches!(role, Role::Table | Role::ExternalTable)
                    && matches!(unit.fields, Fields::Unit) =>
            {
                (&unit.ident, None, &unit.attrs)
            }
            _ => return Err(Error::new_spanned(item, valid::SIGNATURE)),
        };
        let expectation = |attribute: &Attribute| match Kind::of(attribute) {
            Some(kind) => Rule::parse(attribute, kind),
            None => Err(Error::new_spanned(
                attribute,
                "a function declares one dataset or flow",
            )),
        };
        Ok(Self {
            body: match item {
                Item::Fn(function) => function.block.brace_token.span.join().source_text(),
                _ => None,
            },
            role,
            ident: ident.clone(),
            function,
            options: Options::parse(options, &role.options())?,
            doc: attr::doc_comment(attributes),
            rules: ours.iter().map(expectation).collect::<Result<_>>()?,
        })
    }
}
