//! A pipeline's settings, and `${key}` in SQL text.

use std::collections::BTreeMap;

use sqlparser::tokenizer::Token;

use crate::sql::Cursor;
use crate::{Diagnostic, Location, did_you_mean};

const TIME_ZONE: &str = "spark.sql.session.timeZone";

/// Spark's settings that change what a query means, each with the value that SQL follows here.
const FIXED: [(&str, &str); 7] = [
    ("spark.sql.ansi.enabled", "true"),
    ("spark.sql.ansi.doubleQuotedIdentifiers", "false"),
    ("spark.sql.caseSensitive", "false"),
    ("spark.sql.decimalOperations.allowPrecisionLoss", "true"),
    ("spark.sql.mapKeyDedupPolicy", "EXCEPTION"),
    ("spark.sql.parser.escapedStringLiterals", "false"),
    ("spark.sql.timestampType", "TIMESTAMP_LTZ"),
];

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Conf(BTreeMap<String, String>);

impl Conf {
    pub fn set(&mut self, key: &str, value: &str) -> Result<(), Diagnostic> {
        let is_other = |usual: &str| !value.eq_ignore_ascii_case(usual);
        let changes_meaning = FIXED
            .iter()
            .any(|(fixed, usual)| *fixed == key && is_other(usual))
            || key.starts_with("spark.sql.legacy.") && is_other("false") && is_other("CORRECTED");
        if changes_meaning {
            return Err(
                Diagnostic::new(format!("`{key}` cannot be set to `{value}`")).hint(
                    "SQL means what it means under Spark 4's defaults, so remove this setting",
                ),
            );
        }
        self.0.insert(key.to_owned(), value.to_owned());
        Ok(())
    }

    pub fn get(&self, key: &str) -> Result<&str, Diagnostic> {
        self.0.get(key).map(String::as_str).ok_or_else(|| {
            let remedy = || format!("add it to the spec's `configuration`, or pass --conf {key}=…");
            Diagnostic::new(format!("the configuration has no `{key}`"))
                .hint(did_you_mean(key, self.0.keys()).unwrap_or_else(remedy))
        })
    }

    pub fn time_zone(&self) -> &str {
        self.0.get(TIME_ZONE).map_or("UTC", String::as_str)
    }

    /// Fills in each `${key}` of a SQL text that begins at `start`. Between quotes a value stays
    /// text, whatever it holds; elsewhere it is SQL. Comments are left alone.
    pub fn substitute(&self, text: &str, start: &Location) -> Result<String, Diagnostic> {
        if !text.contains("${") {
            return Ok(text.to_owned());
        }
        let cursor = Cursor::new(text, start)?;
        let (mut filled, mut copied) = (String::new(), 0);
        for (opening, _) in text.match_indices("${") {
            let Some((token, location)) = cursor.token_over(opening) else {
                continue;
            };
            let rest = &text[opening + 2..];
            let is_key = |c: char| c.is_alphanumeric() || "._-:".contains(c);
            let key = &rest[..rest.find(|c| !is_key(c)).unwrap_or(rest.len())];
            if key.is_empty() || !rest[key.len()..].starts_with('}') {
                continue;
            }
            let value = self.get(key).and_then(|value| quote_for(token, key, value));
            filled += &text[copied..opening];
            filled += &value.map_err(|error| error.at(&location))?;
            copied = opening + key.len() + 3;
        }
        Ok(filled + &text[copied..])
    }
}

fn quote_for(token: &Token, key: &str, value: &str) -> Result<String, Diagnostic> {
    let escaped = |quote: &str| {
        let value = value.replace('\\', r"\\").replace('\n', r"\n");
        value.replace(quote, &format!("\\{quote}"))
    };
    Ok(match token {
        Token::SingleQuotedString(_) => escaped("'"),
        Token::DoubleQuotedString(_) => escaped("\""),
        Token::Word(word) if word.quote_style.is_some() => value.replace('`', "``"),
        Token::SingleQuotedRawStringLiteral(_) | Token::DoubleQuotedRawStringLiteral(_)
            if value.contains(['\'', '"']) =>
        {
            return Err(
                Diagnostic::new(format!("the value of `{key}` has a quote in it"))
                    .hint("a raw string cannot hold one, so use an ordinary string here"),
            );
        }
        _ => value.to_owned(),
    })
}
