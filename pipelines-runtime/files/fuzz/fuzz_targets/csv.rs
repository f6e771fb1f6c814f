//! The CSV tokenizer never panics, does not depend on where its text is cut, and agrees with the
//! `csv` crate on well-formed input.
#![no_main]

#[allow(dead_code)]
#[path = "../../src/syntax/mod.rs"]
mod syntax;

use syntax::csv::{Dialect, Form, Record};

libfuzzer_sys::fuzz_target!(|input: (u8, u8, &str)| {
    let (choice, cut, text) = input;
    let dialect = Dialect {
        separator: [",", "\t", " ", "||", "§", ", "][usize::from(choice) % 6].to_owned(),
        quote: (choice & 0x40 == 0).then_some(b'"'),
        escape: (choice & 0x80 != 0).then_some(b'\\'),
    };
    let whole = records(&dialect, text, true);
    let head = &text[..text.floor_char_boundary(cut.into())];
    assert!(whole.starts_with(&records(&dialect, head, false)));

    // The `csv` crate repairs flaws, drops a byte order mark, and keeps spaces around quotes.
    let differs = text.contains(" \"") || text.contains("\" ") || text.starts_with('\u{feff}');
    if let ([separator], None) = (dialect.separator.as_bytes(), dialect.escape)
        && !differs
        && whole.iter().all(|(record, _)| record.flaw.is_none())
    {
        let mut reader = csv::ReaderBuilder::new();
        reader
            .has_headers(false)
            .flexible(true)
            .delimiter(*separator)
            .quoting(dialect.quote.is_some());
        let reference = reader
            .from_reader(text.as_bytes())
            .into_deserialize::<Vec<String>>();
        let is_filled = |cells: &Vec<String>| *cells != [""];
        let ours = whole.into_iter().map(|(_, cells)| cells).filter(is_filled);
        assert!(ours.eq(reference.map(Result::unwrap).filter(is_filled)));
    }
});

fn records(dialect: &Dialect, text: &str, last: bool) -> Vec<(Record, Vec<String>)> {
    let (mut records, mut cells, mut at) = (Vec::new(), Vec::new(), 0);
    while at < text.len() {
        let Some(record) = dialect.split(text.as_bytes(), at, last, &mut cells) else {
            assert!(!last);
            break;
        };
        assert!(record.next > at && text.get(at..record.end).is_some());
        let values = cells.iter().map(|cell| {
            let mut value = text[cell.start..cell.end].to_owned();
            if cell.form == Form::Escaped {
                dialect.unescape(&value.clone(), &mut value);
            }
            value
        });
        records.push((record, values.collect()));
        at = record.next;
    }
    records
}
