//! Casts, typed literals and the functions with a syntax of their own, which become plain calls.

use sqlparser::ast::{
    CastKind, DataType, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArgumentList,
    FunctionArguments, Ident, ObjectName, TypedString, Value,
};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::{Span, Token};

use super::{SparkDialect, types};

type Parsed<T> = Result<T, ParserError>;

const UNITS: [&str; 11] = [
    "year",
    "quarter",
    "month",
    "week",
    "day",
    "dayofyear",
    "hour",
    "minute",
    "second",
    "millisecond",
    "microsecond",
];

pub(super) fn parse(parser: &mut Parser) -> Parsed<Option<Expr>> {
    let span = parser.peek_token_ref().span;
    if parser.consume_token(&Token::Tilde) {
        let operand = parser.parse_subexpr(SparkDialect.prec_value(Precedence::MulDivModOp))?;
        return Ok(Some(call("~", span, vec![operand])));
    }
    let Token::Word(word) = &parser.peek_token_ref().token else {
        return Ok(None);
    };
    if word.quote_style.is_some() {
        return Ok(None);
    }
    let name = word.value.to_lowercase();
    let parsed = match (name.as_str(), &parser.peek_nth_token_ref(1).token) {
        ("case", _) => {
            parser.advance_token();
            parser.parse_case_expr()?
        }
        ("not" | "null" | "true" | "false", _) => return Ok(None),
        ("interval", Token::Number(..) | Token::SingleQuotedString(_)) => interval(parser)?,
        ("interval", Token::Minus | Token::Plus) if unit_at(parser, 3).is_some() => {
            interval(parser)?
        }
        (
            "date" | "timestamp" | "timestamp_ltz" | "timestamp_ntz",
            Token::SingleQuotedString(_),
        ) => {
            parser.advance_token();
            typed_literal(&name, span, parser.parse_literal_string()?)
        }
        ("exists", Token::LParen) if starts_query(parser, 1) => return Ok(None),
        (_, Token::LParen) => function(parser, &name, span)?,
        (_, Token::Arrow) => return Ok(None),
        ("select" | "from" | "where" | "when" | "then" | "else" | "and" | "or", _) => {
            return parser.expected("an expression", parser.peek_token());
        }
        // Hardly any keyword is reserved in Spark.
        _ => Expr::Identifier(parser.parse_identifier()?),
    };
    Ok(Some(parsed))
}

fn starts_query(parser: &Parser, from: usize) -> bool {
    let mut tokens = (from..).map(|n| &parser.peek_nth_token_ref(n).token);
    matches!(tokens.find(|token| **token != Token::LParen),
        Some(Token::Word(word)) if matches!(word.keyword, Keyword::SELECT | Keyword::WITH))
}

fn function(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let written = parser.parse_identifier()?;
    let special: fn(&mut Parser, &str, Span) -> Parsed<Expr> = match name {
        "cast" | "try_cast" => cast_arguments,
        "trim" => trim_arguments,
        "struct" => struct_arguments,
        "substring" | "substr" | "overlay" | "position" => worded_arguments,
        "extract" => unit_arguments,
        "timestampadd" | "dateadd" | "date_add" | "timestampdiff" | "datediff" | "date_diff"
        | "timediff"
            if unit_at(parser, 1).is_some() && parser.peek_nth_token(2).token == Token::Comma =>
        {
            unit_arguments
        }
        _ => return parser.parse_function(ObjectName::from(vec![written])),
    };
    parser.expect_token(&Token::LParen)?;
    let parsed = special(parser, name, span)?;
    parser.expect_token(&Token::RParen)?;
    Ok(parsed)
}

fn cast_arguments(parser: &mut Parser, name: &str, _: Span) -> Parsed<Expr> {
    let value = parser.parse_expr()?;
    parser.expect_keyword_is(Keyword::AS)?;
    let kind = match name {
        "cast" => CastKind::Cast,
        _ => CastKind::TryCast,
    };
    Ok(cast(kind, value, types::data_type(parser)?))
}

/// `trim([BOTH | LEADING | TRAILING] [characters] FROM text)`, or `trim([characters,] text)`.
fn trim_arguments(parser: &mut Parser, _: &str, span: Span) -> Parsed<Expr> {
    let sides = [Keyword::BOTH, Keyword::LEADING, Keyword::TRAILING];
    let name = match parser.parse_one_of_keywords(&sides) {
        Some(Keyword::LEADING) => "ltrim",
        Some(Keyword::TRAILING) => "rtrim",
        _ => "trim",
    };
    let _ = parser.parse_keyword(Keyword::FROM);
    worded_arguments(parser, name, span)
}

/// Arguments that words may separate in place of commas, as in `substring(s FROM 2 FOR 3)`.
fn worded_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let separators = [Keyword::FROM, Keyword::FOR, Keyword::PLACING, Keyword::IN];
    let above_in = SparkDialect.prec_value(Precedence::Between);
    let mut arguments = vec![parser.parse_subexpr(above_in)?];
    while parser.consume_token(&Token::Comma) || parser.parse_one_of_keywords(&separators).is_some()
    {
        arguments.push(parser.parse_expr()?);
    }
    Ok(call(name, span, arguments))
}

/// `struct(a, b + 1 AS c)`, where a field with a name becomes a named argument.
fn struct_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let field = |parser: &mut Parser| {
        let arg = FunctionArgExpr::from(parser.parse_wildcard_expr()?);
        let named = parser.parse_keyword(Keyword::AS)
            || matches!(parser.peek_token_ref().token, Token::Word(_));
        Ok(if named {
            FunctionArg::Named {
                name: parser.parse_identifier()?,
                arg,
                operator: sqlparser::ast::FunctionArgOperator::RightArrow,
            }
        } else {
            FunctionArg::Unnamed(arg)
        })
    };
    let fields = parser.parse_comma_separated0(field, Token::RParen)?;
    Ok(call_with(name, span, fields))
}

/// `extract(YEAR FROM d)` and `timestampadd(DAY, 1, d)`, where the bare unit becomes a string.
fn unit_arguments(parser: &mut Parser, name: &str, span: Span) -> Parsed<Expr> {
    let unit = parser.parse_identifier()?;
    if !parser.parse_keyword(Keyword::FROM) {
        parser.expect_token(&Token::Comma)?;
    }
    let mut arguments = parser.parse_comma_separated(Parser::parse_expr)?;
    let (name, first) = match name {
        "extract" => ("date_part", None),
        // `datediff(day, start)` is about a column called `day`.
        _ if arguments.len() == 1 => (name, Some(Expr::Identifier(unit.clone()))),
        _ if name.ends_with("add") => ("timestampadd", None),
        _ => ("timestampdiff", None),
    };
    let text = Value::SingleQuotedString(unit.value).with_span(unit.span);
    arguments.insert(0, first.unwrap_or(Expr::Value(text)));
    Ok(call(name, span, arguments))
}

/// The unit of time, in the singular, that the token `n` places ahead names.
pub(super) fn unit_at(parser: &Parser, n: usize) -> Option<&'static str> {
    let Token::Word(word) = &parser.peek_nth_token_ref(n).token else {
        return None;
    };
    let name = word.value.to_lowercase();
    let singular = name.strip_suffix('s').unwrap_or(&name);
    (UNITS.into_iter()).find(|unit| *unit == singular && word.quote_style.is_none())
}

/// Gathers an interval into one text: `1 day -2 hour`, or `'1 02' day to hour`.
fn interval(parser: &mut Parser) -> Parsed<Expr> {
    let span = parser.next_token().span;
    let mut parts: Vec<String> = Vec::new();
    loop {
        let signed = matches!(parser.peek_token_ref().token, Token::Minus | Token::Plus);
        let at = usize::from(signed);
        let (Token::Number(amount, _) | Token::SingleQuotedString(amount)) =
            parser.peek_nth_token(at).token
        else {
            break;
        };
        let unit = unit_at(parser, at + 1);
        if unit.is_none() && !parts.is_empty() {
            break;
        }
        let minus = parser.peek_token_ref().token == Token::Minus;
        let sign = if minus { "-" } else { "" };
        (0..=at).for_each(|_| parser.advance_token());
        let Some(unit) = unit else {
            parts.push(amount);
            break;
        };
        parser.advance_token();
        if let (true, Some(last)) = (parser.peek_keyword(Keyword::TO), unit_at(parser, 1)) {
            (0..2).for_each(|_| parser.advance_token());
            parts.push(format!("{sign}'{amount}' {unit} to {last}"));
            break;
        }
        parts.push(format!("{sign}{amount} {unit}"));
    }
    Ok(typed_literal("interval", span, parts.join(" ")))
}

fn typed_literal(type_name: &str, span: Span, text: String) -> Expr {
    Expr::TypedString(TypedString {
        data_type: types::named(Ident::with_span(span, type_name), Vec::new()),
        value: Value::SingleQuotedString(text).with_span(span),
        uses_odbc_syntax: false,
    })
}

pub(super) fn cast(kind: CastKind, value: Expr, data_type: DataType) -> Expr {
    Expr::Cast {
        kind,
        expr: Box::new(value),
        data_type,
        array: false,
        format: None,
    }
}

pub(super) fn call(name: &str, span: Span, arguments: Vec<Expr>) -> Expr {
    let unnamed = |argument| FunctionArg::Unnamed(FunctionArgExpr::Expr(argument));
    call_with(name, span, arguments.into_iter().map(unnamed).collect())
}

fn call_with(name: &str, span: Span, args: Vec<FunctionArg>) -> Expr {
    Expr::Function(Function {
        name: ObjectName::from(vec![Ident::with_span(span, name)]),
        uses_odbc_syntax: false,
        parameters: FunctionArguments::None,
        args: FunctionArguments::List(FunctionArgumentList {
            duplicate_treatment: None,
            args,
            clauses: Vec::new(),
        }),
        filter: None,
        null_treatment: None,
        over: None,
        within_group: Vec::new(),
    })
}
