//! Java's regular expressions, respelled for the `fancy-regex` crate.

use std::iter::Peekable;
use std::str::Chars;

use datafusion::common::{DataFusionError, Result, exec_datafusion_err};
use fancy_regex::{Regex, escape};

const LINE_ENDS: [char; 5] = ['\n', '\r', '\u{85}', '\u{2028}', '\u{2029}'];
const LINE_END: &str = r"\n\r\x{85}\x{2028}\x{2029}";

pub(super) struct JavaRegex {
    usual: Regex,
    /// Java's `$` also matches before a last line break. That takes a slow look-ahead, so it is kept
    /// for texts that end in one.
    before_line_end: Option<Regex>,
}

impl JavaRegex {
    pub fn compile(pattern: &str) -> Result<Self> {
        let compile = |spelled: &str| {
            Regex::new(spelled).map_err(|_| {
                exec_datafusion_err!(
                    "'{pattern}' is not a regular expression that can be used here"
                )
            })
        };
        let usual = respell(pattern, r"\z");
        let exact = respell(
            pattern,
            &format!(r"(?=(?:\r\n|(?<!\r)\n|[{LINE_END}&&[^\n]])?\z)"),
        );
        Ok(Self {
            before_line_end: (exact != usual).then(|| compile(&exact)).transpose()?,
            usual: compile(&usual)?,
        })
    }

    pub fn for_text(&self, text: &str) -> &Regex {
        (self
            .before_line_end
            .as_ref()
            .filter(|_| text.ends_with(LINE_ENDS)))
        .unwrap_or(&self.usual)
    }
}

pub(super) fn gave_up(error: fancy_regex::Error) -> DataFusionError {
    exec_datafusion_err!(
        "a regular expression could not be matched: {error}\nhint: simplify its repetitions"
    )
}

/// `end` is what `$` becomes.
fn respell(pattern: &str, end: &str) -> String {
    let (mut out, mut chars) = (String::new(), pattern.chars().peekable());
    let (mut class_depth, mut flags) = (0, String::new());
    while let Some(ch) = chars.next() {
        match ch {
            '\\' => out.push_str(&respell_escape(&mut chars, class_depth > 0, end)),
            '[' => {
                class_depth += 1;
                out.push('[');
                out.extend(chars.next_if_eq(&'^'));
                // Neither closes the class or starts a POSIX name here.
                out.extend(
                    chars
                        .next_if(|next| matches!(next, ']' | ':'))
                        .map(|next| format!(r"\x{:02x}", next as u8)),
                );
            }
            ']' if class_depth > 0 => {
                class_depth -= 1;
                out.push(']');
            }
            '~' if class_depth > 0 => out.push_str(r"\x7e"),
            '-' if class_depth > 0 && out.ends_with('-') => out.push_str(r"\x2d"),
            _ if class_depth > 0 => out.push(ch),
            '(' if chars.next_if_eq(&'?').is_some() => {
                let set: String =
                    std::iter::from_fn(|| chars.next_if(char::is_ascii_alphabetic)).collect();
                // Java's `U` makes classes Unicode, and Rust's swaps greed: let it fail to compile.
                out.push_str(&format!("(?{}", set.replace('U', "?")));
                flags.push_str(&set);
            }
            '.' if !flags.contains('s') => out.push_str(&format!("[^{LINE_END}]")),
            '^' if flags.contains('m') => out.push_str(r"^(?!\z)"),
            '$' if flags.contains('m') => {
                out.push_str(&format!(r"(?=[{LINE_END}]|\z)(?!(?<=\r)\n)"))
            }
            '$' => out.push_str(end),
            // Without `u`, Java ignores the case of ASCII letters alone.
            _ if !ch.is_ascii() && flags.contains('i') && !flags.contains('u') => {
                out.push_str(&format!("(?-i:{ch})"))
            }
            _ => out.push(ch),
        }
    }
    out
}

fn respell_escape(chars: &mut Peekable<Chars>, in_class: bool, end: &str) -> String {
    let Some(letter) = chars.next() else {
        return "\\".to_owned();
    };
    let class = |members: &str| {
        format!(
            "[{}{members}]",
            if letter.is_uppercase() { "^" } else { "" }
        )
    };
    match letter {
        'd' | 'D' => class("0-9"),
        'w' | 'W' => class("0-9A-Za-z_"),
        's' | 'S' => class(r"\x20\t-\r"),
        'h' | 'H' => class(r"\t\x{180e}\p{Zs}"),
        'v' | 'V' => class(&format!(r"\x0b\x0c{LINE_END}")),
        'R' => format!(r"(?:\r\n|[\x0b\x0c{LINE_END}])"),
        'Z' if !in_class => end.to_owned(),
        'p' | 'P' if chars.next_if_eq(&'{').is_some() => {
            let name: String = chars.take_while(|ch| *ch != '}').collect();
            match name.as_str() {
                "Lower" | "Upper" | "ASCII" | "Alpha" | "Digit" | "Alnum" | "Punct" | "Graph"
                | "Print" | "Blank" | "Cntrl" | "XDigit" | "Space" => {
                    class(&format!("[:{}:]", name.to_lowercase()))
                }
                _ => format!(r"\{letter}{{{}}}", name.trim_start_matches("Is")),
            }
        }
        'Q' => {
            let mut quoted = String::new();
            while !quoted.ends_with(r"\E")
                && let Some(ch) = chars.next()
            {
                quoted.push(ch);
            }
            escape(quoted.trim_end_matches(r"\E")).into_owned()
        }
        '0' => {
            let digits = std::iter::from_fn(|| chars.next_if(|ch| ch.is_digit(8))?.to_digit(8));
            format!(
                r"\x{{{:x}}}",
                digits.take(3).fold(0, |code, digit| code * 8 + digit)
            )
        }
        // Such as `\<`, which Rust would take for a word boundary.
        _ if !letter.is_ascii_alphanumeric() => format!(r"\x{{{:x}}}", letter as u32),
        _ => format!(r"\{letter}"),
    }
}
