//! The operators that Spark binds or spells differently from sqlparser.

use sqlparser::ast::{BinaryOperator, CastKind, Expr};
use sqlparser::dialect::{Dialect, Precedence};
use sqlparser::keywords::Keyword;
use sqlparser::parser::{Parser, ParserError};
use sqlparser::tokenizer::Token;

use super::prefix::{call, cast};
use super::{SparkDialect, types};

pub(super) fn precedence(parser: &Parser) -> Option<u8> {
    let sum = SparkDialect.prec_value(Precedence::PlusMinus);
    match parser.peek_token_ref().token {
        Token::StringConcat => Some(sum),
        Token::ShiftLeft | Token::ShiftRight => Some(sum - 1),
        _ => None,
    }
}

pub(super) fn parse(
    parser: &mut Parser,
    left: &Expr,
    precedence: u8,
) -> Result<Option<Expr>, ParserError> {
    use Keyword::{DISTINCT, DIV, FROM, IS, NOT};
    let span = parser.peek_token_ref().span;
    let name = if parser.parse_keyword(DIV) {
        "div"
    } else if parser.consume_tokens(&[Token::ShiftRight, Token::Gt]) {
        "shiftrightunsigned"
    } else if parser.consume_token(&Token::ShiftRight) {
        "shiftright"
    } else if parser.consume_token(&Token::ShiftLeft) {
        "shiftleft"
    } else if parser.consume_token(&Token::DoubleColon) {
        let to = types::data_type(parser)?;
        return Ok(Some(cast(CastKind::Cast, left.clone(), to)));
    } else {
        // sqlparser would take all of `b AND c` as the right side of `a IS DISTINCT FROM b AND c`.
        let compare = if parser.parse_keywords(&[IS, DISTINCT, FROM]) {
            Expr::IsDistinctFrom
        } else if parser.parse_keywords(&[IS, NOT, DISTINCT, FROM]) {
            Expr::IsNotDistinctFrom
        } else {
            return quantified_like(parser, left);
        };
        let right = parser.parse_subexpr(precedence)?;
        return Ok(Some(compare(Box::new(left.clone()), Box::new(right))));
    };
    let right = parser.parse_subexpr(precedence)?;
    Ok(Some(call(name, span, vec![left.clone(), right])))
}

/// `x [NOT] LIKE ANY (a, b)` is `x [NOT] LIKE a OR x [NOT] LIKE b`, and ALL is the same with AND.
fn quantified_like(parser: &mut Parser, left: &Expr) -> Result<Option<Expr>, ParserError> {
    let keyword = |n| match &parser.peek_nth_token_ref(n).token {
        Token::Word(word) => word.keyword,
        _ => Keyword::NoKeyword,
    };
    let negated = keyword(0) == Keyword::NOT;
    let start = usize::from(negated);
    let name = match keyword(start) {
        Keyword::LIKE => "like",
        Keyword::ILIKE => "ilike",
        _ => return Ok(None),
    };
    let op = match keyword(start + 1) {
        Keyword::ANY | Keyword::SOME => BinaryOperator::Or,
        Keyword::ALL => BinaryOperator::And,
        _ => return Ok(None),
    };
    let span = parser.peek_token_ref().span;
    (0..start + 2).for_each(|_| parser.advance_token());
    parser.expect_token(&Token::LParen)?;
    let patterns = parser.parse_comma_separated(Parser::parse_expr)?;
    parser.expect_token(&Token::RParen)?;
    let tests = patterns.into_iter().map(|pattern| {
        let test = call(name, span, vec![left.clone(), pattern]);
        if negated {
            call("not", span, vec![test])
        } else {
            test
        }
    });
    let joined = itertools::Itertools::tree_reduce(tests, |left, right| Expr::BinaryOp {
        left: Box::new(left),
        op: op.clone(),
        right: Box::new(right),
    });
    Ok(joined.map(|joined| Expr::Nested(Box::new(joined))))
}
