//! Cuts a large text file between records, so that its parts can be read side by side.
//!
//! A line break may lie inside quotes, so a record's start can only be guessed from the middle of
//! a file. Every chunk is read from such a guess, all at once. A guess is proved when the chunk
//! before it ends exactly there; otherwise its chunk is read again from where that one did end.

use std::io::Read;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::error::Stop;
use crate::format::Format;
use crate::input::Input;
use crate::options::Mode;
use crate::window::Window;
use crate::{json, lines, parallel};

/// How far past a wanted offset a record's start is looked for.
const PROBE_BYTES: u64 = 1 << 20;

/// A place between two records.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// Bytes of text after any byte order mark, or bytes of a Parquet file's row groups.
    pub offset: u64,
    /// The records here are the items of a JSON array.
    pub in_array: bool,
}

/// The records that start in part of a file.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    /// `None` is the file's start.
    pub from: Option<Position>,
    pub until: u64,
}

impl Position {
    pub fn at(offset: u64) -> Self {
        Self {
            offset,
            in_array: false,
        }
    }
}

impl Span {
    pub const WHOLE: Self = Self {
        from: None,
        until: u64::MAX,
    };

    /// The spans between `starts`, from the file's start to its end.
    pub fn between(starts: &[Position]) -> Vec<Self> {
        let froms = [None].into_iter().chain(starts.iter().copied().map(Some));
        let untils = starts.iter().map(|start| start.offset).chain([u64::MAX]);
        froms
            .zip(untils)
            .map(|(from, until)| Self { from, until })
            .collect()
    }
}

/// Places near `offsets` where the file can be cut, and the index of the record at each. The
/// indexes are right only if `counts_rows`.
pub fn cuts(
    input: &Input,
    offsets: &[u64],
    counts_rows: bool,
) -> Result<Vec<(Position, u64)>, Stop> {
    if input.format == Format::Parquet {
        return Ok(offsets
            .iter()
            .map(|&offset| (Position::at(offset), 0))
            .collect());
    }
    let wanted = likely_starts(input, offsets)?;
    let is_certain = match input.format {
        Format::Json => {
            input.options.mode() == Mode::FailFast && wanted.iter().all(|start| !start.in_array)
        }
        format => format == Format::Text,
    };
    let Some(last) = wanted.last().filter(|_| counts_rows || !is_certain) else {
        return Ok(wanted.into_iter().map(|start| (start, 0)).collect());
    };
    // With fewer cuts than cores, further chunks keep every core counting.
    let chunks = if wanted.len() < parallel::cores() {
        parallel::cores() as u64
    } else {
        0
    };
    let further = (1..chunks).map(|chunk| last.offset / chunks * chunk);
    let mut spans = Span::between(&likely_starts(
        input,
        &further
            .chain(offsets.iter().copied())
            .sorted()
            .collect_vec(),
    )?);
    spans.pop();
    let (mut cuts, mut rows) = (Vec::<(Position, u64)>::new(), 0);
    for (span, (end, count)) in spans
        .iter()
        .zip(in_chunks(&spans, |window, span| input.count(window, span))?)
    {
        rows += count;
        if wanted.iter().any(|start| start.offset == span.until)
            && cuts.last().is_none_or(|(cut, _)| *cut != end)
        {
            cuts.push((end, rows));
        }
    }
    Ok(cuts)
}

/// A guess at a record's start after each offset. There are none if the file must be read whole.
pub fn likely_starts(input: &Input, offsets: &[u64]) -> Result<Vec<Position>, Stop> {
    let mut window = Window::default();
    window.open(&input.opened, input.options.encoding)?;
    let Some(text_start) = window.plain_start().filter(|_| !input.options.whole_text) else {
        return Ok(Vec::new());
    };
    let in_array = input.format == Format::Json && window.view().text.trim_start().starts_with('[');
    let (mut starts, mut bytes) = (Vec::<Position>::new(), Vec::new());
    for &offset in offsets {
        bytes.clear();
        input
            .opened
            .at(text_start + offset)
            .take(PROBE_BYTES)
            .read_to_end(&mut bytes)?;
        let found = match input.format {
            Format::Json => json::records::likely_start(&bytes, in_array),
            _ => lines::next_start(&bytes),
        };
        let start = found.map(|found| Position {
            offset: offset + found as u64,
            in_array,
        });
        starts.extend(
            start.filter(|start| starts.last().is_none_or(|last| last.offset < start.offset)),
        );
    }
    Ok(starts)
}

/// Does `work` on adjoining spans whose starts are guesses. Gives each one's true end and result.
pub fn in_chunks<T: Send>(
    spans: &[Span],
    work: impl Fn(&mut Window, Span) -> Result<(Position, T), Stop> + Sync,
) -> Result<Vec<(Position, T)>, Stop> {
    let attempts = parallel::try_map(spans, |&span| {
        Ok::<_, Stop>(work(&mut Window::default(), span))
    })?;
    let mut chunks: Vec<(Position, T)> = Vec::new();
    for (span, attempt) in spans.iter().zip(attempts) {
        let from = chunks.last().map(|(end, _)| *end);
        chunks.push(if from == span.from {
            attempt?
        } else {
            work(&mut Window::default(), Span { from, ..*span })?
        });
    }
    Ok(chunks)
}
