//! Respells the FROM items that sqlparser cannot read: streams, table options and inline tables.

use std::collections::VecDeque;

use sqlparser::keywords::{Keyword, RESERVED_FOR_TABLE_ALIAS};
use sqlparser::tokenizer::{Span, Token, TokenWithSpan};

/// `STREAM t` is parsed as a table whose name has this as an extra first part.
pub const STREAM_MARK: &str = "\0stream";
/// `t WITH (k = v)` is parsed as a call of `t` with this as an extra first argument.
pub const OPTIONS_MARK: &str = "\0options";

/// `tokens` has no white space.
pub(super) fn rewrite(tokens: Vec<TokenWithSpan>) -> Vec<TokenWithSpan> {
    let mut rewriter = Rewriter {
        output: Vec::with_capacity(tokens.len()),
        input: tokens.into(),
    };
    // Whether each enclosing level of brackets, and this one, is in a FROM clause.
    let (mut enclosing, mut in_from) = (Vec::new(), false);
    let (mut at_relation, mut at_query) = (false, true);
    while !rewriter.input.is_empty() {
        if (at_relation || at_query) && rewriter.at_inline_table() {
            rewriter.inline_table(at_query);
            (in_from, at_relation, at_query) = (true, false, false);
            continue;
        }
        if at_query
            && rewriter.keyword(0) == Keyword::TABLE
            && matches!(rewriter.peek(1), Token::Word(_))
        {
            rewriter.input.pop_front();
            rewriter.select_all_from();
            (in_from, at_relation) = (true, true);
        }
        if at_relation {
            rewriter.named_relation();
        }
        let keyword = rewriter.keyword(0);
        let token = rewriter.peek(0).clone();
        rewriter.copy(1);
        at_query = token == Token::LParen
            || matches!(keyword, Keyword::UNION | Keyword::ALL)
            || matches!(keyword, Keyword::EXCEPT | Keyword::INTERSECT);
        at_relation = match (token, keyword) {
            (Token::LParen, _) => {
                enclosing.push(std::mem::replace(&mut in_from, at_relation));
                at_relation
            }
            (Token::RParen, _) => {
                in_from = enclosing.pop().unwrap_or(false);
                false
            }
            (Token::Comma, _) => in_from,
            (_, Keyword::FROM | Keyword::JOIN) => {
                in_from = true;
                true
            }
            (_, Keyword::SELECT | Keyword::WHERE | Keyword::BY | Keyword::VIEW) => {
                in_from = false;
                false
            }
            _ => false,
        };
    }
    rewriter.output
}

struct Rewriter {
    input: VecDeque<TokenWithSpan>,
    output: Vec<TokenWithSpan>,
}

impl Rewriter {
    fn peek(&self, n: usize) -> &Token {
        self.input.get(n).map_or(&Token::EOF, |token| &token.token)
    }

    fn keyword(&self, n: usize) -> Keyword {
        match self.peek(n) {
            Token::Word(word) => word.keyword,
            _ => Keyword::NoKeyword,
        }
    }

    fn copy(&mut self, count: usize) {
        let count = count.min(self.input.len());
        self.output.extend(self.input.drain(..count));
    }

    fn insert(&mut self, at: usize, token: Token) {
        let near = self.input.get(at).or(self.input.back());
        let span = near.map_or(Span::empty(), |token| token.span);
        self.input.insert(at, TokenWithSpan::new(token, span));
    }

    /// The place just past the bracket that closes the one at `open`.
    fn past_group(&self, open: usize) -> usize {
        let mut depth = 0;
        for at in open..self.input.len() {
            match self.peek(at) {
                Token::LParen => depth += 1,
                Token::RParen if depth <= 1 => return at + 1,
                Token::RParen => depth -= 1,
                _ => {}
            }
        }
        self.input.len()
    }

    fn named_relation(&mut self) {
        let is_word = |token: &Token| matches!(token, Token::Word(_));
        if self.keyword(0) == Keyword::STREAM {
            let bracketed = *self.peek(1) == Token::LParen && is_word(self.peek(2));
            if bracketed {
                self.input.remove(self.past_group(1) - 1);
                self.input.remove(1);
            }
            let named = is_word(self.peek(1))
                && !RESERVED_FOR_TABLE_ALIAS.contains(&self.keyword(1))
                && self.keyword(1) != Keyword::AS;
            if bracketed || named || *self.peek(2) == Token::Period && is_word(self.peek(1)) {
                self.input[0].token = Token::make_word(STREAM_MARK, Some('`'));
                self.insert(1, Token::Period);
            }
        }
        let mut end = 1;
        while *self.peek(end) == Token::Period {
            end += 2;
        }
        if self.keyword(end) == Keyword::FOR
            && matches!(self.keyword(end + 1), Keyword::VERSION | Keyword::TIMESTAMP)
        {
            self.input.remove(end);
        }
        if is_word(self.peek(0))
            && self.keyword(end) == Keyword::WITH
            && *self.peek(end + 1) == Token::LParen
        {
            self.input[end].token = Token::LParen;
            self.input[end + 1].token = Token::make_word(OPTIONS_MARK, Some('`'));
            self.insert(end + 2, Token::Comma);
        }
    }

    fn select_all_from(&mut self) {
        let tokens = [
            Token::make_keyword("SELECT"),
            Token::Mul,
            Token::make_keyword("FROM"),
        ];
        for token in tokens {
            self.insert(0, token);
            self.copy(1);
        }
    }

    fn at_inline_table(&self) -> bool {
        let starts_row = match self.peek(1) {
            Token::LParen | Token::Number(..) | Token::SingleQuotedString(_) => true,
            Token::Minus => *self.peek(3) == Token::Comma,
            Token::Word(word) => {
                matches!(word.keyword, Keyword::NULL | Keyword::TRUE | Keyword::FALSE)
                    || matches!(self.peek(2), Token::LParen | Token::SingleQuotedString(_))
                        && !matches!(word.keyword, Keyword::IN | Keyword::LIKE | Keyword::AS)
            }
            _ => false,
        };
        self.keyword(0) == Keyword::VALUES && starts_row
    }

    /// Turns `VALUES 1, 2` into `(VALUES (1), (2))`, selected from if it stands for a whole query.
    /// Only there can an alias or a PIVOT follow.
    fn inline_table(&mut self, whole_query: bool) {
        if whole_query {
            self.select_all_from();
        }
        self.insert(0, Token::LParen);
        self.copy(2);
        loop {
            if *self.peek(0) != Token::LParen {
                self.insert(self.past_bare_row(), Token::RParen);
                self.insert(0, Token::LParen);
            }
            self.copy(self.past_group(0));
            if *self.peek(0) != Token::Comma || self.keyword(1) == Keyword::VALUES {
                break;
            }
            self.copy(1);
        }
        let span = self.output.last().map_or(Span::empty(), |last| last.span);
        self.output.push(TokenWithSpan::new(Token::RParen, span));
    }

    /// The end of a row without brackets: a signed or typed literal, or a call.
    fn past_bare_row(&self) -> usize {
        let end = match (self.peek(0), self.peek(1)) {
            (Token::Word(_), Token::LParen) => self.past_group(1),
            (Token::Minus, _) | (Token::Word(_), Token::SingleQuotedString(_)) => 2,
            _ => 1,
        };
        end.min(self.input.len())
    }
}
