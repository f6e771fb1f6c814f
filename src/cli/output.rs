//! Writes to stdout and stderr without a panic when their reader has gone.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

use comfy_table::{CellAlignment, Table, presets};
use pipelines_core::Diagnostic;
use pipelines_runtime::Error;

/// A line on stderr. Colours are left out unless that is a terminal.
pub fn note(text: impl Display) {
    writeln!(anstream::stderr(), "{text}").ok();
}

/// A line on stdout.
pub fn print(text: impl Display) -> Result<(), Error> {
    write_out(format!("{text}\n").as_bytes()).map(drop)
}

/// False once the reader wants no more, as `head` does.
pub fn write_out(bytes: &[u8]) -> Result<bool, Error> {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(bytes).and_then(|()| stdout.flush()) {
        Ok(()) => Ok(true),
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(false),
        Err(error) => Err(Error::failed(Diagnostic::new(format!(
            "cannot write the output: {error}"
        )))),
    }
}

/// `numeric` says which columns are set to the right.
pub fn table(
    header: &[&str],
    numeric: impl Fn(usize) -> bool,
    rows: impl IntoIterator<Item = Vec<String>>,
) -> String {
    let mut table = Table::new();
    table
        .load_preset(presets::NOTHING)
        .set_style(comfy_table::TableComponent::HeaderLines, '-');
    table.set_header(header).add_rows(rows);
    for (_, column) in table
        .column_iter_mut()
        .enumerate()
        .filter(|(index, _)| numeric(*index))
    {
        column.set_cell_alignment(CellAlignment::Right);
    }
    table.trim_fmt()
}

pub fn counted(count: u64, noun: &str) -> String {
    format!(
        "{} {noun}{}",
        indicatif::HumanCount(count),
        if count == 1 { "" } else { "s" }
    )
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        ..1000 => format!("{milliseconds} ms"),
        _ => format!("{:.1} s", milliseconds as f64 / 1000.0),
    }
}

/// Ends the process without C's exit handlers. OpenSSL's would free what threads that are ending at
/// the same time still use.
pub fn exit(status: i32) -> ! {
    std::io::stdout().flush().ok();
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe { libc::_exit(status) }
}
