//! The text parsers against reference ones, on seeded random input.

use arrow::compute::kernels::cast_utils::parse_decimal as arrow_decimal;
use arrow::datatypes::Decimal256Type;
use chrono::{DateTime, NaiveDateTime};
use pipelines_spark_sql::text::{DatePattern, Zone, parse_date, parse_decimal, parse_timestamp};
use rand::prelude::*;

fn random_text(rng: &mut StdRng, alphabet: &str, max_len: usize) -> String {
    let alphabet: Vec<char> = alphabet.chars().collect();
    (0..rng.random_range(0..=max_len))
        .map(|_| *alphabet.choose(rng).unwrap())
        .collect()
}

#[test]
fn decimals_round_half_up() {
    let mut rng = StdRng::seed_from_u64(1);
    for _ in 0..20_000 {
        let (whole, fraction) = (
            random_text(&mut rng, "0123456789", 22),
            random_text(&mut rng, "04559", 12),
        );
        let (precision, scale) = (rng.random_range(12..=38), rng.random_range(0..12));
        let all = arrow_decimal::<Decimal256Type>(&format!("0{whole}.{fraction}"), 76, 12)
            .unwrap()
            .to_i128()
            .unwrap();
        let dropped = 10_i128.pow(12 - scale as u32);
        let expected = Some(((all + dropped / 2) / dropped, all % dropped == 0))
            .filter(|(digits, _)| *digits < 10_i128.pow(precision.into()));
        assert_eq!(
            parse_decimal(&format!("0{whole}.{fraction}"), precision, scale),
            expected
        );
        let shifted = format!("-0{whole}{fraction}e-{}", fraction.len());
        assert_eq!(
            parse_decimal(&shifted, precision, scale),
            expected.map(|(digits, exact)| (-digits, exact)),
            "{shifted}"
        );
    }
}

#[test]
fn timestamps_are_read_as_chrono_reads_them() {
    let mut rng = StdRng::seed_from_u64(2);
    let fixed = DatePattern::compile("yyyy-MM-dd HH:mm:ss").unwrap();
    let general = DatePattern::compile("yyyy-MM-dd[ HH:mm:ss]").unwrap();
    for _ in 0..20_000 {
        let time = DateTime::from_timestamp(rng.random_range(-30_000_000_000..200_000_000_000), 0)
            .unwrap();
        let mut text = time.format("%F %T").to_string();
        let digit = *[5, 6, 8, 9, 11, 12, 14].choose(&mut rng).unwrap();
        text.replace_range(digit..=digit, &rng.random_range(0..10).to_string());
        let expected = NaiveDateTime::parse_from_str(&text, "%F %T")
            .ok()
            .map(|time| time.and_utc().timestamp_micros());
        let ours = [
            fixed.parse_timestamp(&text, &Zone::UTC),
            general.parse_timestamp(&text, &Zone::UTC),
            parse_timestamp(&text, &Zone::UTC),
        ];
        assert_eq!(ours, [expected; 3], "{text}");
    }
}

#[test]
fn no_text_or_pattern_panics() {
    let mut rng = StdRng::seed_from_u64(3);
    let (zone, mut read) = (Zone::parse("Europe/Paris").unwrap(), 0);
    for _ in 0..50_000 {
        let text = random_text(&mut rng, "0011122999-+:. TZeé", 24);
        let pattern = DatePattern::compile(&random_text(&mut rng, "yyyMdDHhmsSaXZzV-:' []é", 5));
        let by_pattern = pattern
            .ok()
            .and_then(|pattern| pattern.parse_timestamp(&text, &zone));
        let outcomes = [
            by_pattern.is_some(),
            parse_date(&text).is_some(),
            parse_timestamp(&text, &zone).is_some(),
            parse_decimal(&text, 38, 9).is_some(),
        ];
        read += outcomes.iter().filter(|outcome| **outcome).count();
    }
    assert!(
        read > 1000,
        "too little of the input got past the first checks"
    );
}
