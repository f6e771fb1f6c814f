//! Splits text into tokens, reading strings and numbers as Spark does.

use std::str::Chars;

use sqlparser::keywords::Keyword;
use sqlparser::tokenizer::{Token, TokenWithSpan, Tokenizer, Word};

use super::{SparkDialect, SyntaxError};

const NUMBER_SUFFIXES: [&str; 6] = ["Y", "S", "L", "F", "D", "BD"];

/// The tokens of `text`, white space and comments included.
///
/// Every string, in either kind of quote, raw or not, becomes a `SingleQuotedString` that holds its
/// value. A number keeps its suffix (`10L`, `1.5BD`) in its text, in upper case.
pub fn tokenize(text: &str) -> Result<Vec<TokenWithSpan>, SyntaxError> {
    let raw = Tokenizer::new(&SparkDialect, text)
        .with_unescape(false)
        .tokenize_with_location()
        .map_err(|error| SyntaxError::at(error.message.to_lowercase(), error.location))?;
    let mut tokens: Vec<TokenWithSpan> = Vec::with_capacity(raw.len());
    for next in raw {
        if let Some(last) = tokens.last_mut()
            && let Some(token) = join(&last.token, &next.token)
        {
            *last = TokenWithSpan::new(token, last.span.union(&next.span));
        } else {
            tokens.push(TokenWithSpan::new(decode(next.token), next.span));
        }
    }
    Ok(tokens)
}

/// The one token that Spark sees where sqlparser sees two that touch.
fn join(first: &Token, second: &Token) -> Option<Token> {
    match (first, second) {
        (Token::Word(word), Token::SingleQuotedString(raw) | Token::DoubleQuotedString(raw))
            if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("r") =>
        {
            Some(Token::SingleQuotedString(raw.clone()))
        }
        (Token::Number(digits, _), Token::Word(word)) if word.quote_style.is_none() => {
            let suffix = word.value.to_uppercase();
            if NUMBER_SUFFIXES.contains(&suffix.as_str()) {
                Some(Token::Number(format!("{digits}{suffix}"), false))
            } else {
                let name = format!("{digits}{}", word.value);
                (!digits.contains('.')).then(|| Token::make_word(&name, None))
            }
        }
        _ => None,
    }
}

fn decode(token: Token) -> Token {
    match token {
        Token::SingleQuotedString(raw) => Token::SingleQuotedString(unescape(&raw, '\'')),
        Token::DoubleQuotedString(raw) => Token::SingleQuotedString(unescape(&raw, '"')),
        Token::Number(digits, true) => Token::Number(format!("{digits}L"), false),
        Token::Word(mut word) if word.quote_style.is_some() => {
            word.value = word.value.replace("``", "`");
            Token::Word(word)
        }
        // These start clauses in other dialects, and are plain names in Spark.
        Token::Word(word)
            if matches!(
                word.keyword,
                Keyword::TOP
                    | Keyword::SAMPLE
                    | Keyword::FORMAT
                    | Keyword::SETTINGS
                    | Keyword::START
                    | Keyword::GLOBAL
                    | Keyword::OUTPUT
            ) =>
        {
            Token::Word(Word {
                keyword: Keyword::NoKeyword,
                ..word
            })
        }
        token => token,
    }
}

fn unescape(raw: &str, quote: char) -> String {
    // UTF-16, because two `\u` escapes may be the halves of one character.
    let mut units = Vec::with_capacity(raw.len());
    let mut chars = raw.chars();
    while let Some(mut next) = chars.next() {
        if next == quote {
            chars.next();
        } else if next == '\\' {
            if let Some(code) = numeric_escape(&mut chars) {
                match char::from_u32(code) {
                    Some(decoded) => units.extend_from_slice(decoded.encode_utf16(&mut [0; 2])),
                    None => units.push(code as u16),
                }
                continue;
            }
            next = match chars.next().unwrap_or('\\') {
                '0' => '\0',
                'b' => '\u{8}',
                'n' => '\n',
                'r' => '\r',
                't' => '\t',
                'Z' => '\u{1a}',
                // These keep their backslash, for LIKE.
                wildcard @ ('%' | '_') => {
                    units.push(u16::from(b'\\'));
                    wildcard
                }
                other => other,
            };
        }
        units.extend_from_slice(next.encode_utf16(&mut [0; 2]));
    }
    String::from_utf16_lossy(&units)
}

/// Reads what follows the backslash of `\uXXXX`, `\UXXXXXXXX` or an octal `\101`.
fn numeric_escape(chars: &mut Chars) -> Option<u32> {
    let rest = chars.as_str();
    let (start, end, radix) = match rest.as_bytes().first()? {
        b'u' => (1, 5, 16),
        b'U' => (1, 9, 16),
        b'0' | b'1' => (0, 3, 8),
        _ => return None,
    };
    let code = u32::from_str_radix(rest.get(start..end)?, radix).ok()?;
    *chars = rest[end..].chars();
    Some(code)
}
