//! Steps through the tokens of a SQL text, keeping track of where each one is.

use std::ops::Range;

use sqlparser::tokenizer::{self, Token};

use crate::syntax::{self, SyntaxError};
use crate::{Diagnostic, Location, Sql};

struct Placed {
    token: Token,
    bytes: Range<usize>,
    start: tokenizer::Location,
}

pub(crate) struct Cursor<'a> {
    text: &'a str,
    origin: Location,
    /// Without white space and comments.
    tokens: Vec<Placed>,
    next: usize,
}

pub(crate) fn syntax_error(error: &SyntaxError, origin: &Location) -> Diagnostic {
    Diagnostic::from_text(&error.message).at(&origin.within(error.line, error.column))
}

impl<'a> Cursor<'a> {
    pub fn new(text: &'a str, origin: &Location) -> Result<Self, Diagnostic> {
        let tokens = syntax::tokenize(text).map_err(|error| syntax_error(&error, origin))?;
        let (mut chars, mut at) = (text.chars(), tokenizer::Location::new(1, 1));
        let mut byte_of = |place: tokenizer::Location| {
            while at < place {
                match chars.next() {
                    Some('\n') => at = tokenizer::Location::new(at.line + 1, 1),
                    Some(_) => at.column += 1,
                    None => break,
                }
            }
            text.len() - chars.as_str().len()
        };
        let tokens = tokens
            .into_iter()
            .filter(|one| !matches!(one.token, Token::Whitespace(_) | Token::EOF))
            .map(|one| Placed {
                bytes: byte_of(one.span.start)..byte_of(one.span.end),
                start: one.span.start,
                token: one.token,
            })
            .collect();
        Ok(Self {
            text,
            origin: origin.clone(),
            tokens,
            next: 0,
        })
    }

    /// Runs `parse`, which must use up the text.
    pub fn parse_all<T>(
        text: &'a str,
        origin: &Location,
        parse: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        let mut cursor = Self::new(text, origin)?;
        let parsed = parse(&mut cursor)?;
        cursor.expect_end()?;
        Ok(parsed)
    }

    /// The token that holds a byte of the text. `None` in a comment.
    pub fn token_over(&self, byte: usize) -> Option<(&Token, Location)> {
        let index = self.tokens.partition_point(|one| one.bytes.end <= byte);
        let placed = self
            .tokens
            .get(index)
            .filter(|one| one.bytes.contains(&byte))?;
        Some((&placed.token, self.location_of(placed)))
    }

    fn location_of(&self, placed: &Placed) -> Location {
        self.origin.within(placed.start.line, placed.start.column)
    }

    fn peek(&self) -> Option<&Token> {
        self.tokens.get(self.next).map(|placed| &placed.token)
    }

    /// Where the next token is, or the last one at the end.
    pub fn location(&self) -> Location {
        let placed = self.tokens.get(self.next).or(self.tokens.last());
        placed.map_or_else(|| self.origin.clone(), |placed| self.location_of(placed))
    }

    pub fn is_done(&self) -> bool {
        self.next == self.tokens.len()
    }

    /// Whether the next tokens are these keywords or signs, which spaces separate.
    pub fn at(&self, words: &str) -> bool {
        words.split(' ').enumerate().all(|(ahead, word)| {
            let placed = self.tokens.get(self.next + ahead);
            placed.is_some_and(|placed| self.text[placed.bytes.clone()].eq_ignore_ascii_case(word))
        })
    }

    pub fn at_number(&self) -> bool {
        matches!(self.peek(), Some(Token::Number(..)))
    }

    /// Steps over `words` if they are next.
    pub fn eat(&mut self, words: &str) -> bool {
        let found = self.at(words);
        if found {
            self.next += words.split(' ').count();
        }
        found
    }

    pub fn expect(&mut self, words: &str) -> Result<(), Diagnostic> {
        if self.eat(words) {
            Ok(())
        } else {
            Err(self.expected(&format!("`{words}`")))
        }
    }

    pub fn expect_end(&self) -> Result<(), Diagnostic> {
        if self.is_done() {
            Ok(())
        } else {
            Err(self.expected("nothing more"))
        }
    }

    pub fn expected(&self, what: &str) -> Diagnostic {
        let message = match self.tokens.get(self.next) {
            Some(placed) => format!(
                "expected {what}, found `{}`",
                &self.text[placed.bytes.clone()]
            ),
            None => format!("expected {what} after this"),
        };
        Diagnostic::new(message).at(&self.location())
    }

    fn take<T>(
        &mut self,
        what: &str,
        read: impl FnOnce(&Token) -> Option<T>,
    ) -> Result<T, Diagnostic> {
        let value = self
            .peek()
            .and_then(read)
            .ok_or_else(|| self.expected(what))?;
        self.next += 1;
        Ok(value)
    }

    pub fn identifier(&mut self) -> Result<String, Diagnostic> {
        self.take("a name", |token| match token {
            Token::Word(word) => Some(word.value.clone()),
            _ => None,
        })
    }

    /// The last name that was stepped over.
    pub fn last_name(&self) -> Option<String> {
        self.tokens[..self.next]
            .iter()
            .rev()
            .find_map(|placed| match &placed.token {
                Token::Word(word) => Some(word.value.clone()),
                _ => None,
            })
    }

    /// The parts of a dotted name.
    pub fn name(&mut self) -> Result<Vec<String>, Diagnostic> {
        let mut parts = vec![self.identifier()?];
        while self.eat(".") {
            parts.push(self.identifier()?);
        }
        Ok(parts)
    }

    pub fn string(&mut self) -> Result<String, Diagnostic> {
        self.take("text in quotes", |token| match token {
            Token::SingleQuotedString(text) | Token::DoubleQuotedString(text) => Some(text.clone()),
            _ => None,
        })
    }

    pub fn positive_number(&mut self) -> Result<u32, Diagnostic> {
        self.take("a whole number above 0", |token| match token {
            Token::Number(digits, _) => digits.parse().ok().filter(|n| (1..1 << 31).contains(n)),
            _ => None,
        })
    }

    /// One or more items with commas between them.
    pub fn separated<T>(
        &mut self,
        mut item: impl FnMut(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<Vec<T>, Diagnostic> {
        let mut items = vec![item(self)?];
        while self.eat(",") {
            items.push(item(self)?);
        }
        Ok(items)
    }

    pub fn parenthesized<T>(
        &mut self,
        inside: impl FnOnce(&mut Self) -> Result<T, Diagnostic>,
    ) -> Result<T, Diagnostic> {
        self.expect("(")?;
        let parsed = inside(self)?;
        self.expect(")")?;
        Ok(parsed)
    }

    /// The text up to the first of `stops` outside parentheses, or to the end.
    pub fn text_until(&mut self, what: &str, stops: &[&str]) -> Result<Sql, Diagnostic> {
        let (first, location) = (self.next, self.location());
        let mut depth = 0_usize;
        while let Some(token) = self.peek() {
            // A semicolon always ends a statement, so that one open parenthesis spoils only that.
            let is_outside = depth == 0 || *token == Token::SemiColon;
            if is_outside && stops.iter().any(|stop| self.at(stop)) {
                break;
            }
            match token {
                Token::LParen => depth += 1,
                Token::RParen => depth = depth.saturating_sub(1),
                _ => {}
            }
            self.next += 1;
        }
        if self.next == first {
            return Err(self.expected(what));
        }
        let bytes = self.tokens[first].bytes.start..self.tokens[self.next - 1].bytes.end;
        Ok(Sql {
            text: self.text[bytes].to_owned(),
            location,
        })
    }

    /// A property's key or value: text in quotes, or else as it stands up to one of `stops`.
    pub fn loose_text(&mut self, what: &str, stops: &[&str]) -> Result<String, Diagnostic> {
        self.string().or_else(|_| {
            Ok(self
                .text_until(what, stops)?
                .text
                .trim_matches('`')
                .to_owned())
        })
    }
}
