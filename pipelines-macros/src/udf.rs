//! `#[udf]`: registers a function of values, or one that builds a DataFusion function.

use proc_macro2::TokenStream;
use quote::{format_ident, quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Error, FnArg, ItemFn, LitStr, Result, ReturnType, Signature};

use crate::attr::Options;
use crate::expand::submit;

pub fn declare(options: TokenStream, item: TokenStream) -> TokenStream {
    let registration = syn::parse2::<ItemFn>(item.clone())
        .and_then(|function| {
            registration(
                &Options::parse(options, &["name", "volatile"])?,
                &function.sig,
            )
        })
        .unwrap_or_else(Error::into_compile_error);
    quote!(#[allow(dead_code)] #item #registration)
}

fn registration(options: &Options, function: &Signature) -> Result<TokenStream> {
    let ReturnType::Type(_, returned) = &function.output else {
        return Err(Error::new_spanned(function, "a UDF must return a value"));
    };
    if function.asyncness.is_some() || !function.generics.params.is_empty() {
        return Err(Error::new_spanned(
            function,
            "a UDF can be neither async nor generic",
        ));
    }
    let ident = &function.ident;
    if function.inputs.is_empty() {
        if let Some((key, _)) = options.all().next() {
            return Err(Error::new_spanned(
                key,
                "the function that this returns has its own name and volatility",
            ));
        }
        let build = quote_spanned!(returned.span()=> registry::UserFunction::from(#ident()));
        return Ok(submit(quote!(registry::UdfRegistration(|| #build))));
    }

    let argument = |input: &FnArg| match input {
        FnArg::Typed(typed) => {
            let rust_type = &typed.ty;
            Ok(quote_spanned!(rust_type.span()=> <#rust_type as registry::Argument>))
        }
        FnArg::Receiver(receiver) => Err(Error::new_spanned(receiver, "a UDF cannot take `self`")),
    };
    let arguments = function
        .inputs
        .iter()
        .map(argument)
        .collect::<Result<Vec<_>>>()?;
    let positions = 0..arguments.len();
    let columns: Vec<_> = positions
        .clone()
        .map(|position| format_ident!("column_{position}"))
        .collect();
    let returned = quote_spanned!(returned.span()=> <#returned as registry::Returned>);
    let name = options
        .text("name")
        .map_or_else(|| ident.unraw().to_string(), LitStr::value);
    let volatile = options.key("volatile").is_some();
    Ok(submit(
        quote!(registry::UdfRegistration(|| registry::row_function(
            #name,
            ::std::vec![#(#arguments::data_type()),*],
            #returned::data_type(),
            #volatile,
            |__columns, __rows| {
                #(let mut #columns = #arguments::values(&__columns[#positions]);)*
                #returned::collect((0..__rows).map(|_| {
                    #(let #columns = #columns.next().flatten();)*
                    Some(#ident(#(#columns?),*))
                }))
            },
        ))),
    ))
}
