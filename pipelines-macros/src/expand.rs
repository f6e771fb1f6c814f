//! Emits the registration of a declaration.

use proc_macro2::{Ident, Span, TokenStream};
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{LitStr, Signature};

use crate::model::{Declaration, Role};
use crate::rule::Kind;

pub fn registration(declaration: &Declaration) -> TokenStream {
    let Declaration {
        role,
        ident,
        function,
        body,
        options,
        doc,
        rules,
    } = declaration;
    let role = match role {
        Role::MaterializedView => quote!(MaterializedView),
        Role::Table => quote!(Table),
        Role::TemporaryView => quote!(TemporaryView),
        Role::ExternalTable => quote!(ExternalTable),
        Role::Flow => quote!(Flow),
    };
    let name = options
        .text("name")
        .map_or_else(|| default_name(declaration), LitStr::value);
    let name = text(&name, ident.span());
    let doc = doc
        .as_ref()
        .filter(|_| options.text("comment").is_none())
        .map(|doc| {
            let doc = text(doc, ident.span());
            quote!(("comment", #doc),)
        });
    let given = options.all().map(|(key, value)| {
        let value = value.map_or_else(
            || text("", key.span()),
            |value| text(&value.value(), value.span()),
        );
        let key = key.to_string();
        quote!((#key, #value),)
    });
    let properties = options
        .properties
        .iter()
        .map(|(key, value)| quote!((#key, #value)));
    let rules = rules.iter().map(|rule| {
        let (name, text) = (&rule.name, text(&rule.text.value(), rule.text.span()));
        let ceiling = rule
            .ceiling
            .as_ref()
            .map_or(quote!(None), |share| quote!(Some(#share)));
        let kind = match rule.kind {
            Kind::Row(action) => {
                let action = Ident::new(&format!("{action:?}"), Span::call_site());
                quote!(Row(registry::Action::#action, #ceiling))
            }
            Kind::Unique => quote!(Unique),
            Kind::Table => quote!(Table),
        };
        quote!((#name, #text, registry::RuleKind::#kind))
    });
    let query = function
        .as_ref()
        .map_or_else(|| quote!(None), query_function);
    let item = match body {
        Some(body) => format!("fn {ident}(…) {body}"),
        None => format!("struct {ident};"),
    };
    submit(quote!(registry::Registration {
        role: registry::Role::#role,
        name: #name,
        options: &[#doc #(#given)*],
        properties: &[#(#properties),*],
        rules: &[#(#rules),*],
        query: #query,
        item: #item,
    }))
}

pub fn submit(value: TokenStream) -> TokenStream {
    quote! {
        const _: () = {
            use ::pipelines::__registry as registry;
            // Projects share a build folder. This makes Cargo tell two of one name apart.
            let _ = ::core::option_env!("PIPELINES_PROJECT");
            registry::submit! { #value }
        };
    }
}

/// A function's name, or a struct's in snake case.
fn default_name(declaration: &Declaration) -> String {
    let name = declaration.ident.unraw().to_string();
    if declaration.function.is_some() {
        name
    } else {
        heck::ToSnakeCase::to_snake_case(name.as_str())
    }
}

fn text(text: &str, span: Span) -> TokenStream {
    let (file, line, column) = (
        span.unwrap().file(),
        span.unwrap().line(),
        span.unwrap().column(),
    );
    quote!(registry::Text { text: #text, file: #file, line: #line, column: #column })
}

fn query_function(function: &Signature) -> TokenStream {
    let (name, wait) = (&function.ident, function.asyncness.map(|_| quote!(.await)));
    let context = Ident::new(
        "context",
        Span::mixed_site().located_at(function.inputs.span()),
    );
    // The spans put a wrong type's error on the parameter or the result.
    let call = quote_spanned!(function.output.span()=> let frame: registry::QueryResult = #name(#context) #wait; frame);
    quote!(Some(|#context| ::std::boxed::Box::pin(async move { #call })))
}
