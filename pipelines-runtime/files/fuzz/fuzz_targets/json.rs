//! The JSON tokenizer never panics, asks for more text when it is cut, and agrees with
//! `serde_json` on what is JSON and what it means.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/syntax/mod.rs"]
mod syntax;

use serde_json::{Map, Value};
use syntax::json::{Cursor, Quoted, unescape};

libfuzzer_sys::fuzz_target!(|input: (u8, &str)| {
    let (cut, text) = input;
    let mut cursor = Cursor { text, at: 0 };
    let outcome = cursor.skip_value(0);

    let head = &text[..text.floor_char_boundary(cut.into())];
    if let Err(fault) = (Cursor { text: head, at: 0 }).skip_value(0) {
        assert!(fault.at == head.len() || outcome == Err(fault));
    }

    cursor.peek();
    let is_json = outcome.is_ok() && cursor.rest().is_empty();
    // `serde_json` has no NaN, a lower limit of nesting, and a reserved key.
    if !["NaN", "Infinity", "$serde"]
        .iter()
        .any(|word| text.contains(word))
        && text.matches(['[', '{']).count() < 128
    {
        let ours = is_json
            .then(|| value(&mut Cursor { text, at: 0 }))
            .flatten();
        assert_eq!(ours, serde_json::from_str(text).ok());
    }
});

/// `None` if a string holds half a surrogate pair.
fn value(cursor: &mut Cursor) -> Option<Value> {
    Some(match cursor.peek() {
        b'{' => {
            let mut members = Map::new();
            while let Some(key) = cursor.next_key(members.is_empty()).unwrap() {
                members.insert(string(cursor.text, key)?, value(cursor)?);
            }
            members.into()
        }
        b'[' => {
            let mut items = Vec::new();
            while cursor.next_item(items.is_empty()).unwrap() {
                items.push(value(cursor)?);
            }
            items.into()
        }
        b'"' => string(cursor.text, cursor.string().unwrap())?.into(),
        _ => cursor.literal().unwrap().parse().unwrap(),
    })
}

fn string(text: &str, quoted: Quoted) -> Option<String> {
    let (content, mut value) = (&text[quoted.start..quoted.end], String::new());
    assert_eq!(quoted.escaped, content.contains('\\'));
    unescape(content, &mut value, None).map(|()| value)
}
