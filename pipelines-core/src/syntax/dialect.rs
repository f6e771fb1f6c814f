//! What sqlparser must know of Spark's grammar.

use sqlparser::ast::Expr;
use sqlparser::dialect::Dialect;
use sqlparser::keywords::{Keyword, RESERVED_FOR_COLUMN_ALIAS};
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::{infix, prefix};

/// Spark SQL. Give the parser the tokens of [`tokenize`](super::tokenize), not text.
#[derive(Debug, Default, Clone, Copy)]
pub struct SparkDialect;

macro_rules! enable {
    ($($feature:ident),* $(,)?) => {
        $(fn $feature(&self) -> bool {
            true
        })*
    };
}

impl Dialect for SparkDialect {
    fn is_delimited_identifier_start(&self, ch: char) -> bool {
        ch == '`'
    }

    fn is_identifier_start(&self, ch: char) -> bool {
        ch.is_alphabetic() || ch == '_'
    }

    fn is_identifier_part(&self, ch: char) -> bool {
        ch.is_alphanumeric() || ch == '_'
    }

    fn parse_prefix(&self, parser: &mut Parser) -> Option<Result<Expr, ParserError>> {
        prefix::parse(parser).transpose()
    }

    fn parse_infix(
        &self,
        parser: &mut Parser,
        left: &Expr,
        precedence: u8,
    ) -> Option<Result<Expr, ParserError>> {
        infix::parse(parser, left, precedence).transpose()
    }

    fn get_next_precedence(&self, parser: &Parser) -> Option<Result<u8, ParserError>> {
        infix::precedence(parser).map(Ok)
    }

    /// Spark reserves no word here, and a comma or FROM shows that this one starts no clause.
    fn is_column_alias(&self, keyword: &Keyword, parser: &mut Parser) -> bool {
        let ends_item =
            parser.peek_token_ref().token == Token::Comma || parser.peek_keyword(Keyword::FROM);
        ends_item || !RESERVED_FOR_COLUMN_ALIAS.contains(keyword)
    }

    enable!(
        supports_bang_not_operator,
        supports_bitwise_shift_operators,
        supports_cross_join_constraint,
        supports_cte_without_as,
        supports_filter_during_aggregation,
        supports_from_first_select,
        supports_group_by_expr,
        supports_group_by_with_modifier,
        supports_lambda_functions,
        supports_long_type_as_bigint,
        supports_map_literal_with_angle_brackets,
        supports_nested_comments,
        supports_order_by_all,
        supports_parens_around_table_factor,
        supports_select_item_multi_column_alias,
        supports_select_wildcard_except,
        supports_string_literal_backslash_escape,
        supports_string_literal_concatenation,
        supports_table_versioning,
        supports_values_as_table_factor,
        supports_window_clause_named_window_reference,
    );
}
