//! Refuses text whose syntax tree would be too deep to walk.

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan};

use super::SyntaxError;

const MAX_NESTING: usize = 100;
const MAX_OPERATORS: usize = 2000;
const MAX_RELATIONS: usize = 500;

/// The parser recurses a few times for each level of nesting.
pub(super) const MAX_RECURSION: usize = 4 * MAX_NESTING;

/// The parser builds `a + b + c` and `a UNION b UNION c` in a loop, so its own limit misses them.
pub(super) fn check(tokens: &[TokenWithSpan]) -> Result<(), SyntaxError> {
    // For each open bracket, the operators of the expressions that enclose it.
    let mut enclosing: Vec<usize> = Vec::new();
    let (mut operators, mut relations) = (0, 0);
    for token in tokens {
        let floor = enclosing.last().copied().unwrap_or(0);
        match &token.token {
            Token::LParen | Token::LBracket => enclosing.push(operators),
            Token::RParen => operators = enclosing.pop().unwrap_or(0),
            Token::RBracket => operators = enclosing.pop().unwrap_or(0) + 1,
            Token::Comma => operators = floor,
            Token::Word(word) => match word.keyword {
                Keyword::WHEN | Keyword::SELECT => operators = floor,
                Keyword::AND | Keyword::OR | Keyword::IS | Keyword::IN | Keyword::DIV => {
                    operators += 1;
                }
                Keyword::LIKE | Keyword::ILIKE | Keyword::RLIKE | Keyword::REGEXP => operators += 1,
                Keyword::UNION | Keyword::EXCEPT | Keyword::INTERSECT | Keyword::MINUS => {
                    relations += 1;
                }
                Keyword::JOIN | Keyword::LATERAL | Keyword::PIVOT | Keyword::UNPIVOT => {
                    relations += 1;
                }
                _ => {}
            },
            Token::Number(..) | Token::SingleQuotedString(_) | Token::Period => {}
            _ => operators += 1,
        }
        let excess = if enclosing.len() > MAX_NESTING {
            format!("brackets are nested more than {MAX_NESTING} deep")
        } else if operators > MAX_OPERATORS {
            format!("an expression has more than {MAX_OPERATORS} operators")
        } else if relations > MAX_RELATIONS {
            format!("a query has more than {MAX_RELATIONS} joins and set operations")
        } else {
            continue;
        };
        let message = format!("{excess}\nhint: split it into several steps");
        return Err(SyntaxError::at(message, token.span.start));
    }
    Ok(())
}
