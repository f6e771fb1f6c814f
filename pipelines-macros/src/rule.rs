//! The attributes that are quality rules.

use pipelines_core::{Action, Percent};
use syn::parse::ParseStream;
use syn::{Attribute, Error, Ident, Lit, LitStr, Result, Token};

use crate::attr::name_of;

const CEILING: &str = "fail_above_percent";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Row(Action),
    Unique,
    Table,
}

pub struct Rule {
    pub kind: Kind,
    pub name: LitStr,
    /// A condition, or a list of columns.
    pub text: LitStr,
    pub ceiling: Option<String>,
}

impl Kind {
    pub fn of(attribute: &Attribute) -> Option<Self> {
        Some(match name_of(attribute).as_str() {
            "expect_or_warn" => Self::Row(Action::Warn),
            "expect_or_drop" => Self::Row(Action::Drop),
            "expect_or_fail" => Self::Row(Action::Fail),
            "expect_or_quarantine" => Self::Row(Action::Quarantine),
            "expect_unique" => Self::Unique,
            "expect_table" => Self::Table,
            _ => return None,
        })
    }

    fn usage(self) -> &'static str {
        match self {
            Self::Row(_) => {
                r#"expected a name and a condition, as in ("has_id", "id IS NOT NULL")"#
            }
            Self::Unique => r#"expected a name and columns, as in ("one_each", "shop, day")"#,
            Self::Table => r#"expected a name and a condition, as in ("filled", "count(*) > 0")"#,
        }
    }
}

impl Rule {
    pub fn parse(attribute: &Attribute, kind: Kind) -> Result<Self> {
        attribute.parse_args_with(|input: ParseStream| {
            let texts = || Ok((input.parse()?, input.parse::<Token![,]>()?, input.parse()?));
            let (name, _, text) =
                texts().map_err(|_: Error| Error::new_spanned(&attribute.meta, kind.usage()))?;
            let has_more = input.parse::<Option<Token![,]>>()?.is_some() && !input.is_empty();
            let ceiling = has_more.then(|| ceiling(input, kind)).transpose()?;
            Ok(Self {
                kind,
                name,
                text,
                ceiling,
            })
        })
    }
}

fn ceiling(input: ParseStream, kind: Kind) -> Result<String> {
    if matches!(kind, Kind::Row(Action::Fail) | Kind::Unique | Kind::Table) {
        return Err(input.error("this takes no option, since any failure fails the table"));
    }
    let usage = input.error(format!("the only option is `{CEILING} = NUMBER`"));
    input
        .parse::<Ident>()
        .ok()
        .filter(|key| key == CEILING)
        .ok_or(usage.clone())?;
    input.parse::<Token![=]>()?;
    let number = input.parse()?;
    input.parse::<Option<Token![,]>>()?;
    let digits = match &number {
        Lit::Int(number) => number.base10_digits(),
        Lit::Float(number) => number.base10_digits(),
        _ => return Err(usage),
    };
    Percent::parse(digits)
        .map_err(|_| Error::new_spanned(&number, "write a number from 0 to 100"))?;
    Ok(digits.to_owned())
}
