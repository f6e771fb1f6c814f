//! Spark SQL's syntax, on sqlparser: text in, a syntax tree out.

mod dialect;
mod error;
mod infix;
mod limits;
mod prefix;
mod relations;
mod tokens;
mod types;

use sqlparser::ast::{DataType, Expr, Query, StructField};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Token, TokenWithSpan};

pub use dialect::SparkDialect;
pub use error::SyntaxError;
pub use relations::{OPTIONS_MARK, STREAM_MARK};
pub use tokens::tokenize;
pub use types::data_type;

/// Parses the whole of `text` as one expression.
pub fn parse_expression(text: &str) -> Result<Expr, SyntaxError> {
    parse_all(query_tokens(text)?, |parser| parser.parse_expr())
}

/// Parses the whole of `text` as one query, which may end in a semicolon.
pub fn parse_query(text: &str) -> Result<Box<Query>, SyntaxError> {
    let tokens = query_tokens(text)?;
    let hint = foreign_habit(&tokens);
    let parsed = parse_all(tokens, |parser| {
        let starts_query = match &parser.peek_token_ref().token {
            Token::Word(word) => matches!(
                word.keyword,
                Keyword::SELECT | Keyword::WITH | Keyword::FROM
            ),
            token => *token == Token::LParen,
        };
        if !starts_query {
            return parser.expected("a query such as SELECT", parser.peek_token());
        }
        let query = parser.parse_query()?;
        while parser.consume_token(&Token::SemiColon) {}
        Ok(query)
    });
    parsed.map_err(|mut error| {
        error.message.extend(
            hint.filter(|_| !error.message.contains("\nhint: "))
                .map(|hint| format!("\nhint: {hint}")),
        );
        error
    })
}

/// What to write in place of another tool's syntax, if `tokens` seem to have some.
fn foreign_habit(tokens: &[TokenWithSpan]) -> Option<&'static str> {
    tokens.windows(2).find_map(|pair| match (&pair[0].token, &pair[1].token) {
        (Token::LBrace, Token::LBrace | Token::Mod) => Some("there are no templates: name a table as it is, and write a setting as ${key}"),
        (Token::Comma, Token::Word(word)) if word.keyword == Keyword::FROM => Some("take out the comma before FROM"),
        (Token::Word(word), Token::Word(_)) if word.value.eq_ignore_ascii_case("watermark") => {
            Some("there are no watermarks: group and join in a materialized view, which follows late rows too")
        }
        _ => None,
    })
}

/// Parses a type, such as `MAP<STRING, DECIMAL(10, 2)>`.
pub fn parse_type(text: &str) -> Result<DataType, SyntaxError> {
    parse_all(tokenize(text)?, data_type)
}

/// Parses a list of columns, such as `id BIGINT NOT NULL, name STRING COMMENT 'in full'`.
pub fn parse_columns(text: &str) -> Result<Vec<StructField>, SyntaxError> {
    parse_all(tokenize(text)?, types::columns)
}

fn query_tokens(text: &str) -> Result<Vec<TokenWithSpan>, SyntaxError> {
    let mut tokens = tokenize(text)?;
    tokens.retain(|token| !matches!(token.token, Token::Whitespace(_)));
    limits::check(&tokens)?;
    Ok(relations::rewrite(tokens))
}

fn parse_all<T>(
    tokens: Vec<TokenWithSpan>,
    parse: impl FnOnce(&mut Parser) -> Result<T, ParserError>,
) -> Result<T, SyntaxError> {
    let end = tokens.last().map(|token| token.span.end);
    let mut parser = Parser::new(&SparkDialect)
        .with_recursion_limit(limits::MAX_RECURSION)
        .with_tokens_with_locations(tokens);
    let parsed = parse(&mut parser).and_then(|parsed| match parser.peek_token() {
        next if next.token == Token::EOF => Ok(parsed),
        next => parser.expected("the end of the text", next),
    });
    parsed.map_err(|error| SyntaxError::from_parser(error, end))
}
