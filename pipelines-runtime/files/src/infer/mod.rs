//! Infers a schema from every record of every file.

pub mod seen;
pub mod shape;

use std::path::Path;

use arrow::datatypes::{Field, Schema};
use itertools::Itertools;

use crate::error::{Result, Stop};
use crate::format::Format;
use crate::input::Input;
use crate::listing::{folder_values, shown};
use crate::scan::plan::{MIN_SHARE, weight};
use crate::source::FileSource;
use crate::split::{Span, in_chunks, likely_starts};
use crate::store::SourceFile;
use crate::values::Token;
use crate::window::Window;
use crate::{lines, parallel};
use seen::Seen;
use shape::{Fields, Shape};

/// The known columns, then new ones from the files, from their folders, and from hints.
pub fn columns(
    source: &FileSource,
    root: &Path,
    files: &[SourceFile],
    known: Option<&Schema>,
) -> Result<Vec<Field>> {
    let options = source.options();
    let mut seed = Fields::top(options);
    for field in known.iter().flat_map(|known| known.fields()) {
        seed.add(field.name(), Shape::of(field.data_type(), true));
    }
    if options.format == Some(Format::Text) {
        seed.add(lines::COLUMN, Shape::Scalar(Seen::TEXT));
    }
    // Several shares for each core even out their differences.
    let share =
        (files.iter().map(weight).sum::<u64>() / (4 * parallel::cores() as u64)).max(MIN_SHARE);
    let found = parallel::try_map(&groups(files, share), |group| {
        let (mut fields, mut window) = (seed.clone(), Window::default());
        for file in *group {
            Input::with(source, root, file, |input| {
                observe(input, &mut window, &mut fields, share)
            })?;
        }
        Ok(fields)
    })?;
    let mut fields = seed;
    found.into_iter().for_each(|more| fields.merge(more));
    for (key, value) in files.iter().flat_map(|file| folder_values(&file.path)) {
        let seen = value.map(|value| Seen::of(&value, Token::Text, &options.spellings));
        fields.add(&key, seen.map_or(Shape::Unknown, Shape::Scalar));
    }
    for hint in options.hints.iter().flat_map(|hints| hints.fields()) {
        fields.add(hint.name(), Shape::Unknown);
    }
    fields
        .check_size()
        .map_err(|stop| stop.explain(shown(source.base(), root), |_| None))?;
    Ok(fields.to_arrow())
}

/// Runs of files that each weigh about `share`.
fn groups(mut files: &[SourceFile], share: u64) -> Vec<&[SourceFile]> {
    let mut groups = Vec::new();
    while !files.is_empty() {
        let mut total = 0;
        let filling = files.iter().position(|file| {
            total += weight(file);
            total >= share
        });
        let (group, rest) = files.split_at(filling.map_or(files.len(), |last| last + 1));
        groups.push(group);
        files = rest;
    }
    groups
}

fn observe(
    input: &Input,
    window: &mut Window,
    fields: &mut Fields,
    share: u64,
) -> Result<(), Stop> {
    let offsets = (1..input.file.size / share)
        .map(|chunk| chunk * share)
        .collect_vec();
    if offsets.is_empty() || !matches!(input.format, Format::Csv | Format::Json) {
        return input.observe(window, Span::WHOLE, fields).map(drop);
    }
    let chunks = in_chunks(
        &Span::between(&likely_starts(input, &offsets)?),
        |window, span| {
            let mut fields = fields.clone();
            Ok((input.observe(window, span, &mut fields)?, fields))
        },
    )?;
    chunks.into_iter().for_each(|(_, more)| fields.merge(more));
    Ok(())
}
