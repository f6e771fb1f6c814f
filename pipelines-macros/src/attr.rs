//! Parses the options and expectations in attributes.

use pipelines_core::did_you_mean;
use proc_macro2::{Ident, TokenStream};
use syn::parse::{ParseStream, Parser};
use syn::{Attribute, Error, Expr, ExprLit, Lit, LitStr, Meta, Result, Token, parenthesized};

const FLAGS: [&str; 4] = ["once", "private", "volatile", FLAG_OR_LIST];
/// A flag that may instead be given a list of columns.
const FLAG_OR_LIST: &str = "ignore_null_updates";
const PROPERTIES: &str = "properties";

#[derive(Default)]
pub struct Options {
    /// A flag has no text.
    given: Vec<(Ident, Option<LitStr>)>,
    pub properties: Vec<(LitStr, LitStr)>,
}

impl Options {
    pub fn parse(tokens: TokenStream, allowed: &[&str]) -> Result<Self> {
        let mut options = Self::default();
        let parser = syn::meta::parser(|meta| {
            let key = meta.path.require_ident()?;
            let name = key.to_string();
            if !allowed.contains(&name.as_str()) {
                let all = || format!("the options are {}", allowed.join(", "));
                let hint = did_you_mean(&name, allowed).unwrap_or_else(all);
                return Err(meta.error(format!("unknown option `{name}`; {hint}")));
            }
            if options.key(&name).is_some() {
                return Err(meta.error(format!("`{name}` is given twice")));
            }
            let mut text = None;
            if name == PROPERTIES {
                options.properties = properties(meta.input)?;
            } else if meta.input.peek(Token![=]) || !FLAGS.contains(&name.as_str()) {
                match meta.value()?.parse()? {
                    Lit::Bool(flag) if FLAGS.contains(&name.as_str()) && !flag.value => {
                        return Ok(());
                    }
                    Lit::Bool(_) if FLAGS.contains(&name.as_str()) => {}
                    Lit::Int(number) if name == "scd_type" => {
                        text = Some(LitStr::new(number.base10_digits(), number.span()))
                    }
                    Lit::Str(given) if name == FLAG_OR_LIST || !FLAGS.contains(&name.as_str()) => {
                        text = Some(given)
                    }
                    other if FLAGS.contains(&name.as_str()) => {
                        return Err(Error::new_spanned(other, "expected `true` or `false`"));
                    }
                    other => return Err(Error::new_spanned(other, "expected text in quotes")),
                }
            }
            options.given.push((key.clone(), text));
            Ok(())
        });
        parser.parse2(tokens)?;
        Ok(options)
    }

    pub fn all(&self) -> impl Iterator<Item = (&Ident, Option<&LitStr>)> {
        self.given.iter().map(|(key, text)| (key, text.as_ref()))
    }

    pub fn key(&self, name: &str) -> Option<&Ident> {
        self.given
            .iter()
            .map(|(key, _)| key)
            .find(|key| *key == name)
    }

    pub fn text(&self, name: &str) -> Option<&LitStr> {
        self.given.iter().find(|(key, _)| key == name)?.1.as_ref()
    }
}

fn properties(input: ParseStream) -> Result<Vec<(LitStr, LitStr)>> {
    if !input.peek(syn::token::Paren) {
        return Err(input.error(r#"write `properties("key" = "value", …)`"#));
    }
    let inside;
    parenthesized!(inside in input);
    let pair = |input: ParseStream| {
        let key = input.parse()?;
        input.parse::<Token![=]>()?;
        Ok((key, input.parse()?))
    };
    Ok(inside
        .parse_terminated(pair, Token![,])?
        .into_iter()
        .collect())
}

/// The last part of an attribute's path, so that `pipelines::table` is `table`.
pub fn name_of(attribute: &Attribute) -> String {
    attribute
        .path()
        .segments
        .last()
        .map(|last| last.ident.to_string())
        .unwrap_or_default()
}

pub fn doc_comment(attributes: &[Attribute]) -> Option<String> {
    let line = |attribute: &Attribute| match &attribute.meta {
        Meta::NameValue(doc) if doc.path.is_ident("doc") => match &doc.value {
            Expr::Lit(ExprLit {
                lit: Lit::Str(text),
                ..
            }) => Some(text.value().trim().to_owned()),
            _ => None,
        },
        _ => None,
    };
    let lines: Vec<_> = attributes.iter().filter_map(line).collect();
    (!lines.is_empty()).then(|| lines.join("\n"))
}
