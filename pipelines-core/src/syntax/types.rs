//! Spark's way of writing types and column lists.

use sqlparser::ast::{
    ArrayElemTypeDef, DataType, Expr, Ident, ObjectName, SqlOption, StructBracketKind, StructField,
    Value,
};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::prefix::unit_at;

const MAX_DEPTH: usize = 100;

/// Reads a type. The result is an `Array`, a `Map` or a `Struct`, or else `Custom` with the name as
/// written and its parameters. A field's options are `not null`, and `comment` with its text.
pub fn data_type(parser: &mut Parser) -> Result<DataType, ParserError> {
    TypeReader::new(parser).data_type(0)
}

pub(super) fn columns(parser: &mut Parser) -> Result<Vec<StructField>, ParserError> {
    TypeReader::new(parser).fields(0)
}

pub(super) fn named(name: Ident, parameters: Vec<String>) -> DataType {
    DataType::Custom(ObjectName::from(vec![name]), parameters)
}

struct TypeReader<'a, 'b> {
    parser: &'a mut Parser<'b>,
    /// `>>` is one token. This is set while only its first half has been used.
    inside_shift: bool,
}

impl<'a, 'b> TypeReader<'a, 'b> {
    fn new(parser: &'a mut Parser<'b>) -> Self {
        Self {
            parser,
            inside_shift: false,
        }
    }

    fn data_type(&mut self, depth: usize) -> Result<DataType, ParserError> {
        if depth > MAX_DEPTH {
            return Err(ParserError::RecursionLimitExceeded);
        }
        if !matches!(self.parser.peek_token_ref().token, Token::Word(_)) {
            return self.parser.expected("a type", self.parser.peek_token());
        }
        let name = self.parser.parse_identifier()?;
        let lower = name.value.to_lowercase();
        if !matches!(lower.as_str(), "array" | "map" | "struct") {
            let parameters = self.parameters(lower == "interval")?;
            return Ok(named(name, parameters));
        }
        self.parser.expect_token(&Token::Lt)?;
        let nested = if lower == "struct" {
            DataType::Struct(self.fields(depth + 1)?, StructBracketKind::AngleBrackets)
        } else if lower == "map" {
            let key = self.data_type(depth + 1)?;
            self.parser.expect_token(&Token::Comma)?;
            DataType::Map(Box::new(key), Box::new(self.data_type(depth + 1)?))
        } else {
            let element = Box::new(self.data_type(depth + 1)?);
            DataType::Array(ArrayElemTypeDef::AngleBracket(element))
        };
        if self.parser.peek_token_ref().token != Token::ShiftRight {
            self.parser.expect_token(&Token::Gt)?;
        } else {
            if self.inside_shift {
                self.parser.advance_token();
            }
            self.inside_shift = !self.inside_shift;
        }
        Ok(nested)
    }

    /// The numbers of `DECIMAL(10, 2)`, or the units of `INTERVAL DAY TO SECOND`.
    fn parameters(&mut self, interval: bool) -> Result<Vec<String>, ParserError> {
        let mut parameters = Vec::new();
        while interval && let Some(unit) = unit_at(self.parser, 0) {
            parameters.push(unit.to_owned());
            self.parser.advance_token();
            if !self.parser.parse_keyword(Keyword::TO) {
                break;
            }
        }
        if self.parser.consume_token(&Token::LParen) {
            let numbers = (self.parser).parse_comma_separated(Parser::parse_literal_uint)?;
            parameters.extend(numbers.iter().map(u64::to_string));
            self.parser.expect_token(&Token::RParen)?;
        }
        Ok(parameters)
    }

    fn fields(&mut self, depth: usize) -> Result<Vec<StructField>, ParserError> {
        let mut fields = Vec::new();
        loop {
            let name = self.parser.parse_identifier()?;
            let _ = self.parser.consume_token(&Token::Colon);
            fields.push(StructField {
                field_name: Some(name),
                field_type: self.data_type(depth)?,
                options: Some(self.field_options()?),
            });
            if !self.parser.consume_token(&Token::Comma) {
                return Ok(fields);
            }
        }
    }

    fn field_options(&mut self) -> Result<Vec<SqlOption>, ParserError> {
        let mut options = Vec::new();
        loop {
            if self.parser.parse_keywords(&[Keyword::NOT, Keyword::NULL]) {
                options.push(SqlOption::Ident(Ident::new("not null")));
            } else if self.parser.parse_keyword(Keyword::COMMENT) {
                let text = Value::SingleQuotedString(self.parser.parse_literal_string()?);
                options.push(SqlOption::KeyValue {
                    key: Ident::new("comment"),
                    value: Expr::value(text),
                });
            } else {
                return Ok(options);
            }
        }
    }
}
