//! Shares the files out among partitions, in order and about evenly.

use std::path::PathBuf;

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use super::FileTable;
use super::metadata::metadata_index;
use crate::format::{Format, is_compression};
use crate::input::Input;
use crate::source::FileSource;
use crate::split::{Span, cuts};
use crate::store::SourceFile;

/// Less work than this many bytes is not worth a thread.
pub const MIN_SHARE: u64 = 256 << 10;

/// Opening a file takes about as long as parsing this many bytes.
const OPENING_WEIGHT: u64 = 4 << 10;

/// All that a scan does, as plain data. With the table's schema, it makes a [`super::FileScanExec`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScanPlan {
    pub(crate) source: FileSource,
    pub(crate) root: PathBuf,
    pub(crate) projection: Vec<usize>,
    pub(crate) partitions: Vec<Vec<Piece>>,
}

/// A file, or part of a large one.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Piece {
    pub file: SourceFile,
    pub span: Span,
    /// The index of the span's first record, if the scan gives row indexes.
    pub first_row: u64,
}

impl ScanPlan {
    /// It may read the files, to find where they can be cut.
    pub fn new(table: &FileTable, projection: Vec<usize>, most_partitions: usize) -> Self {
        let counts_rows =
            metadata_index(&table.schema).is_some_and(|index| projection.contains(&index));
        let total: u64 = table.files.iter().map(weight).sum();
        let count = (total / MIN_SHARE).clamp(1, most_partitions.max(1) as u64);
        let share = total.div_ceil(count).max(1);
        let mut partitions = vec![Vec::new(); count as usize];
        let mut before = 0;
        for file in table.files.iter() {
            // A cut has its price, so a partition may be a little over its share.
            let (slack, boundaries) = (share / 16, before / share + 1..count);
            let offsets = boundaries
                .map(|boundary| boundary * share - before)
                .take_while(|offset| offset + slack < file.size);
            for piece in pieces(
                table,
                file,
                &offsets.filter(|&offset| offset > slack).collect_vec(),
                counts_rows,
            ) {
                let (from, until) = (
                    piece.span.from.map_or(0, |from| from.offset),
                    piece.span.until.min(weight(file)),
                );
                partitions[((before + from.midpoint(until)) / share).min(count - 1) as usize]
                    .push(piece);
            }
            before += weight(file);
        }
        partitions.retain(|pieces| !pieces.is_empty());
        partitions.resize(partitions.len().max(1), Vec::new());
        Self {
            source: table.source.clone(),
            root: table.root.clone(),
            projection,
            partitions,
        }
    }
}

impl FileTable {
    /// Whether the files are large enough to be shared out.
    pub fn may_be_cut(&self) -> bool {
        self.files.iter().map(weight).sum::<u64>() >= 2 * MIN_SHARE
    }
}

fn pieces(table: &FileTable, file: &SourceFile, offsets: &[u64], counts_rows: bool) -> Vec<Piece> {
    let find = || {
        Input::with(&table.source, &table.root, file, |input| {
            cuts(input, offsets, counts_rows)
        })
    };
    // A file that cannot be cut is read whole, and the scan reports what is wrong with it.
    let cuts = if offsets.is_empty() {
        Vec::new()
    } else {
        find().unwrap_or_default()
    };
    let (starts, first_rows): (Vec<_>, Vec<_>) = cuts.into_iter().unzip();
    let spans = Span::between(&starts)
        .into_iter()
        .zip([0].into_iter().chain(first_rows));
    spans
        .map(|(span, first_row)| Piece {
            file: file.clone(),
            span,
            first_row,
        })
        .collect()
}

impl Piece {
    pub fn unpacked_size(&self) -> u64 {
        let length = self
            .span
            .until
            .min(self.file.size)
            .saturating_sub(self.span.from.map_or(0, |from| from.offset));
        length * (unpacked_size(&self.file) / self.file.size.max(1))
    }
}

/// How much work a file is, in bytes of text.
pub fn weight(file: &SourceFile) -> u64 {
    OPENING_WEIGHT + file.size * if is_packed(file) { 5 } else { 1 }
}

/// A guess at how many bytes a file's values take as text.
pub fn unpacked_size(file: &SourceFile) -> u64 {
    file.size
        * if is_packed(file) || Format::of_path(&file.path) == Some(Format::Parquet) {
            5
        } else {
            1
        }
}

fn is_packed(file: &SourceFile) -> bool {
    file.path
        .rsplit_once('.')
        .is_some_and(|(_, extension)| is_compression(extension))
}
