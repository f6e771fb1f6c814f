//! Hashes and encodings.

use arrow::datatypes::DataType::*;
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use datafusion::common::{Result, exec_datafusion_err, plan_err};
use datafusion::functions::{crypto, string::uuid};
use datafusion_spark::function::{hash, math, string};
use itertools::Itertools;

use super::{Call, Definition, call, def};
use crate::types::{STRING, contains};
use crate::value::Value;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("md5", "binary", |c| c.library(crypto::md5(), STRING)),
    def("sha1|sha", "binary", |c| c.library(hash::sha1(), STRING)),
    def("sha2", "binary int", |c| c.library(hash::sha2(), STRING)),
    def("crc32", "binary", |c| c.library(hash::crc32(), Int64)),
    def("xxhash64", "any any*", |c| {
        let unsupported = |inner: &_| matches!(inner, Map(..) | Decimal128(19.., _));
        if c.args
            .iter()
            .any(|arg| contains(&arg.data_type, unsupported))
        {
            return c.mismatch();
        }
        c.library(hash::xxhash64(), Int64)
    }),
    def("uuid", "", |_| {
        Ok(Value::adopt(uuid().call(Vec::new()), &Utf8))
    }),
    def("base64", "binary", |c| {
        // Spark breaks lines as MIME does.
        c.rows(|r| {
            r.bytes(0)
                .chunks(57)
                .map(|line| STANDARD.encode(line))
                .join("\r\n")
        })
    }),
    def("unbase64", "string", |c| {
        c.rows(|r| {
            let digits = r.text(0).replace(
                |ch: char| !ch.is_ascii_alphanumeric() && ch != '+' && ch != '/',
                "",
            );
            let config =
                base64::engine::general_purpose::NO_PAD.with_decode_allow_trailing_bits(true);
            let decoded = base64::engine::GeneralPurpose::new(&base64::alphabet::STANDARD, config)
                .decode(digits);
            decoded.map_err(|_| exec_datafusion_err!("'{}' is not base64", r.text(0)))
        })
    }),
    def("hex", "any", |mut c| {
        let kind = if c.type_of(0).is_numeric() {
            "bigint"
        } else {
            "text"
        };
        c.args = super::signature::apply(c.name, kind, c.args)?;
        if c.type_of(0) == STRING {
            c.cast_arg(0, &Binary)?;
        }
        c.library(math::hex(), STRING)
    }),
    def("unhex", "string", |c| c.library(math::unhex(), Binary)),
    def("bin", "bigint", |c| c.library(math::bin(), STRING)),
    def("conv", "string int int", |c| {
        c.rows(|r| convert_base(r.text(0).trim_matches(' '), r.int(1), r.int(2)))
    }),
    def("encode", "string string", |c| in_utf8(c)?.cast(&Binary)),
    def("decode", "any any any*", |c| match c.args.len() {
        2 => in_utf8(c)?.cast(&STRING),
        _ => {
            let (pairs, otherwise) = c.args[1..].as_chunks::<2>();
            let branch = |[key, result]: &[Value; 2]| {
                Ok((call("<=>", [c.arg(0), key.clone()])?, result.clone()))
            };
            let branches = pairs.iter().map(branch).collect::<Result<_>>()?;
            super::conditional::case(
                branches,
                otherwise.first().cloned().unwrap_or_else(Value::null),
            )
        }
    }),
    def("is_valid_utf8", "text", |c| {
        c.library(string::is_valid_utf8(), Boolean)
    }),
    def("to_binary", "string string=hex", |c| {
        match c.constant_text(1)?.to_lowercase().as_str() {
            "utf-8" | "utf8" => c.arg(0).cast(&Binary),
            "hex" => {
                let invalid = call(
                    "raise_error",
                    [call(
                        "concat",
                        [c.arg(0), Value::literal(" is not hexadecimal")],
                    )?],
                )?;
                call(
                    "nvl2",
                    [
                        c.arg(0),
                        call("coalesce", [call("unhex", [c.arg(0)])?, invalid])?,
                        Value::null(),
                    ],
                )
            }
            _ => plan_err!(
                "`to_binary` supports only 'hex' and 'utf-8'\nhint: use unbase64 for base64"
            ),
        }
    }),
];

fn in_utf8(c: Call) -> Result<Value> {
    if !c.constant_text(1)?.eq_ignore_ascii_case("utf-8") {
        return plan_err!("`{}` supports only the character set 'UTF-8'", c.name);
    }
    Ok(c.arg(0))
}

/// Reads as many digits as there are, as an unsigned 64-bit number. A negative base writes a sign.
fn convert_base(text: &str, from: i64, to: i64) -> Result<Option<String>> {
    if text.is_empty() || !(2..=36).contains(&from) || !(2..=36).contains(&to.abs()) {
        return Ok(None);
    }
    let (negative, digits) = text
        .strip_prefix('-')
        .map_or((false, text), |digits| (true, digits));
    let read = (digits.chars().map_while(|ch| ch.to_digit(from as u32)))
        .try_fold(0_u64, |sum, digit| {
            sum.checked_mul(from as u64)?.checked_add(digit.into())
        })
        .ok_or_else(|| exec_datafusion_err!("'{text}' overflows the 64 bits of `conv`"))?;
    let (minus, mut rest) = match (to < 0, read as i64) {
        (true, signed) => (negative || signed < 0, signed.unsigned_abs()),
        (false, ..0) if negative => (false, u64::MAX),
        (false, _) => (false, if negative { read.wrapping_neg() } else { read }),
    };
    let mut written = Vec::new();
    while rest > 0 || written.is_empty() {
        written.extend(char::from_digit((rest % to.unsigned_abs()) as u32, 36));
        rest /= to.unsigned_abs();
    }
    written.extend(minus.then_some('-'));
    Ok(Some(
        written.iter().rev().collect::<String>().to_uppercase(),
    ))
}
