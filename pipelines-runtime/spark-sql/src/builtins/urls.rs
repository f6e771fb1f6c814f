//! Functions of URLs.

use std::sync::LazyLock;

use datafusion::common::{Result, exec_err};
use datafusion_spark::function::url;
use fancy_regex::Regex;

use super::{Definition, def};
use crate::kernel::Row;
use crate::types::STRING;

pub(super) const FUNCTIONS: &[Definition] = &[
    def("url_encode", "string", |c| {
        c.library(url::url_encode(), STRING)
    }),
    def("url_decode", "string", |c| {
        c.library(url::url_decode(), STRING)
    }),
    def("try_url_decode", "string", |c| {
        c.library(url::try_url_decode(), STRING)
    }),
    // A URL library would normalize the parts, which Java hands over as they were written.
    def("parse_url try_parse_url", "string string string?", |c| {
        c.rows(part)
    }),
];

static URL: LazyLock<Regex> = LazyLock::new(|| {
    let parts = r"^(?:(?<PROTOCOL>[a-zA-Z][a-zA-Z0-9+.-]*):)?(?://(?<AUTHORITY>[^/?#]*))?(?<FILE>(?<PATH>[^?#\[\]]*)(?:\?(?<QUERY>[^#]*))?)(?:#(?<REF>[^#]*))?$";
    Regex::new(parts).expect("a valid expression")
});

static SERVER: LazyLock<Regex> = LazyLock::new(|| {
    let label = "(?:[a-zA-Z0-9-]*[a-zA-Z0-9])?";
    let host = format!(
        r"\[[0-9a-fA-F:.]+\]|\d+\.\d+\.\d+\.\d+|[0-9]{label}|(?:[a-zA-Z0-9]{label}\.)*[a-zA-Z]{label}\.?"
    );
    Regex::new(&format!(
        r"^(?:(?<USERINFO>[^@]*)@)?(?<HOST>{host})(?::\d*)?$"
    ))
    .expect("a valid expression")
});

fn part(r: Row) -> Result<Option<String>> {
    let (text, name) = (r.text(0), r.text(1));
    let escapes_fit = text
        .split('%')
        .skip(1)
        .all(|rest| rest.bytes().take_while(u8::is_ascii_hexdigit).count() >= 2);
    let is_legal = escapes_fit
        && !text.starts_with(':')
        && !text.contains(|ch: char| {
            ch.is_whitespace() || ch.is_control() || "\"<>\\^`{|}".contains(ch)
        });
    let (true, Ok(Some(parts))) = (is_legal, URL.captures(text)) else {
        return exec_err!(
            "'{text}' is not a valid URL\nhint: use try_parse_url to get NULL for such values"
        );
    };
    let get = |name| parts.name(name).map(|part| part.as_str());
    // Such as `mailto:ann@example.org`, which has a scheme and no parts.
    let is_opaque = get("PROTOCOL").is_some()
        && get("AUTHORITY").is_none()
        && !get("PATH").is_some_and(|path| path.starts_with('/'));
    let found = match name {
        "QUERY" if r.arity() > 2 => get(name).and_then(|query| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(r.text(2))?.strip_prefix('='))
        }),
        _ if r.arity() > 2 || is_opaque && !matches!(name, "PROTOCOL" | "REF") => None,
        "HOST" | "USERINFO" => get("AUTHORITY")
            .and_then(|server| Some(SERVER.captures(server).ok()??.name(name)?.as_str())),
        "AUTHORITY" => get(name).filter(|server| !server.is_empty()),
        _ => get(name),
    };
    Ok(found.map(str::to_owned))
}
