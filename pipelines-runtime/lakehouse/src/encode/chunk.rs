//! One flat column of a row group. It does for integers, decimals and text what Parquet's own writer
//! does, a page at a time in place of a value at a time, which is several times as fast.

use std::io::Write;

use arrow::array::{Array, ArrayRef, BooleanArray};
use arrow::compute::{filter, take};
use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::errors::ParquetError;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::statistics::Statistics;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use super::choice::{Repeats, choose};
use super::dictionary::Dictionary;
use super::packing::{put_indices, put_levels};
use super::text_bounds::TextBounds;
use super::values::Values;
use crate::Result;
use crate::distinct::Sketch;
use crate::write::FileSettings;

/// A dictionary takes no more values once it is this large.
const DICTIONARY_BYTES: usize = 512 << 10;

pub(super) struct Chunk {
    column: ColumnDescPtr,
    codec: Compression,
    uses_deltas: bool,
    /// Whether pages go through the dictionary, and their encoding if not. The first values decide.
    choice: Option<(bool, Encoding)>,
    dictionary: Dictionary,
    pages: Vec<CompressedPage>,
    pub bytes: usize,
    rows: u64,
    nulls: u64,
    number_bounds: Option<(i128, i128)>,
    text_bounds: TextBounds,
}

/// Buffers that all the chunks of a file share.
pub(super) struct Scratch {
    page: Vec<u8>,
    packed: Vec<u8>,
    snappy: snap::raw::Encoder,
}

impl Default for Scratch {
    fn default() -> Self {
        Self {
            page: Vec::new(),
            packed: Vec::new(),
            snappy: snap::raw::Encoder::new(),
        }
    }
}

impl Scratch {
    fn compressed_page(&mut self, codec: Compression) -> Result<Bytes, ParquetError> {
        Ok(match codec {
            Compression::SNAPPY => {
                let room = snap::raw::max_compress_len(self.page.len());
                self.packed.resize(room.max(self.packed.len()), 0);
                let length = self.snappy.compress(&self.page, &mut self.packed)?;
                Bytes::copy_from_slice(&self.packed[..length])
            }
            Compression::ZSTD(level) => {
                zstd::bulk::compress(&self.page, level.compression_level())?.into()
            }
            Compression::GZIP(_) => {
                let mut gzip = flate2::write::GzEncoder::new(Vec::new(), Default::default());
                gzip.write_all(&self.page)?;
                gzip.finish()?.into()
            }
            _ => Bytes::copy_from_slice(&self.page),
        })
    }
}

pub(super) fn without_nulls(column: &ArrayRef) -> Result<ArrayRef> {
    Ok(
        match column.nulls().filter(|nulls| nulls.null_count() > 0) {
            Some(nulls) => filter(column, &BooleanArray::from(nulls.inner().clone()))?,
            None => column.clone(),
        },
    )
}

impl Chunk {
    pub fn new(column: ColumnDescPtr, settings: &FileSettings) -> Self {
        Self {
            column,
            codec: settings.compression(),
            uses_deltas: settings.uses_deltas,
            choice: None,
            dictionary: Dictionary::default(),
            pages: Vec::new(),
            bytes: 0,
            rows: 0,
            nulls: 0,
            number_bounds: None,
            text_bounds: TextBounds::default(),
        }
    }

    pub fn memory(&self) -> usize {
        self.bytes + self.dictionary.memory()
    }

    pub fn add_page(
        &mut self,
        rows: &ArrayRef,
        sketch: &mut Sketch,
        scratch: &mut Scratch,
    ) -> Result<()> {
        let present = without_nulls(rows)?;
        let values = Values::of(&present, &self.column);
        if self.choice.is_none() && !present.is_empty() {
            self.choice = Some(choose(
                &values,
                &Repeats::among(&present)?,
                self.uses_deltas,
            ));
        }
        scratch.page.clear();
        if self.column.max_def_level() > 0 {
            put_levels(rows.nulls(), rows.len(), &mut scratch.page);
        }
        let encoding = match self.choice.unwrap_or((false, Encoding::PLAIN)) {
            (true, _) if self.dictionary.encoded.len() < DICTIONARY_BYTES => {
                let (numbers, fresh) = self.dictionary.number(&values);
                put_indices(&numbers, self.dictionary.entries, &mut scratch.page);
                if !fresh.is_empty() {
                    let fresh = take(&present, &fresh, None)?;
                    let entries = Values::of(&fresh, &self.column);
                    entries.put(Encoding::PLAIN, &mut self.dictionary.encoded);
                    self.widen_bounds(&entries);
                    sketch.add(&fresh)?;
                }
                Encoding::RLE_DICTIONARY
            }
            (_, encoding) => {
                values.put(encoding, &mut scratch.page);
                self.widen_bounds(&values);
                sketch.add(&present)?;
                encoding
            }
        };
        let mut buf = scratch.compressed_page(self.codec)?;
        // Packed numbers and random text gain little from Snappy, and are read sooner without it.
        let is_telling =
            self.pages.is_empty() && self.dictionary.entries == 0 && scratch.page.len() > 1024;
        if is_telling && self.codec == Compression::SNAPPY && buf.len() * 4 > scratch.page.len() * 3
        {
            self.codec = Compression::UNCOMPRESSED;
            buf = scratch.compressed_page(self.codec)?;
        }
        self.bytes += buf.len();
        self.rows += rows.len() as u64;
        self.nulls += rows.null_count() as u64;
        let page = Page::DataPage {
            buf,
            num_values: rows.len() as u32,
            encoding,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        self.pages
            .push(CompressedPage::new(page, scratch.page.len()));
        Ok(())
    }

    fn widen_bounds(&mut self, values: &Values) {
        fn extremes<T: Copy + Ord + Into<i128>>(values: &[T]) -> Option<(i128, i128)> {
            let widen = |(low, high): (T, T), value: &T| (low.min(*value), high.max(*value));
            let (low, high) = values.iter().fold((*values.first()?, values[0]), widen);
            Some((low.into(), high.into()))
        }
        let more = match values {
            Values::Integers(values, _) => extremes(values),
            Values::LongDecimals(values, _) => extremes(values),
            Values::Texts(texts) => return self.text_bounds.add(texts),
        };
        let both = [self.number_bounds, more].into_iter().flatten();
        self.number_bounds = both.reduce(|a, b| (a.0.min(b.0), a.1.max(b.1)));
    }

    fn statistics(&self) -> Statistics {
        fn both<T>(
            bounds: Option<(i128, i128)>,
            stored: impl Fn(i128) -> T,
        ) -> (Option<T>, Option<T>) {
            bounds
                .map(|(low, high)| (stored(low), stored(high)))
                .unzip()
        }
        let (bounds, nulls) = (self.number_bounds, Some(self.nulls));
        match self.column.physical_type() {
            parquet::basic::Type::INT32 => {
                let (low, high) = both(bounds, |bound| bound as i32);
                Statistics::int32(low, high, None, nulls, false)
            }
            parquet::basic::Type::INT64 => {
                let (low, high) = both(bounds, |bound| bound as i64);
                Statistics::int64(low, high, None, nulls, false)
            }
            parquet::basic::Type::FIXED_LEN_BYTE_ARRAY => {
                let unused = 16 - self.column.type_length() as usize;
                let (low, high) = both(bounds, |bound| {
                    bound.to_be_bytes()[unused..].to_vec().into()
                });
                Statistics::fixed_len_byte_array(low, high, None, nulls, false)
            }
            _ => self.text_bounds.statistics(self.nulls),
        }
    }

    /// The chunk's bytes, and what the footer says of them.
    pub fn close(mut self, scratch: &mut Scratch) -> Result<(Bytes, ColumnCloseResult)> {
        let mut metadata = ColumnChunkMetaData::builder(self.column.clone())
            .set_compression(self.codec)
            .set_num_values(self.rows as i64)
            .set_statistics(self.statistics());
        let has_dictionary = self.dictionary.entries > 0;
        if has_dictionary {
            scratch.page = self.dictionary.encoded;
            let page = Page::DictionaryPage {
                buf: scratch.compressed_page(self.codec)?,
                num_values: self.dictionary.entries as u32,
                encoding: Encoding::PLAIN,
                is_sorted: false,
            };
            self.pages
                .insert(0, CompressedPage::new(page, scratch.page.len()));
            metadata = metadata.set_dictionary_page_offset(Some(0));
        }
        let encodings = self
            .pages
            .iter()
            .map(CompressedPage::encoding)
            .chain([Encoding::RLE]);
        metadata = metadata.set_encodings(encodings.collect());

        let room = self
            .pages
            .iter()
            .map(|page| page.compressed_size() + 32)
            .sum();
        let (mut sink, mut unpacked) = (TrackedWrite::new(Vec::with_capacity(room)), 0);
        let mut writer = SerializedPageWriter::new(&mut sink);
        for (place, page) in self.pages.into_iter().enumerate() {
            let written = writer.write_page(page)?;
            unpacked += written.uncompressed_size;
            if place == usize::from(has_dictionary) {
                metadata = metadata.set_data_page_offset(written.offset as i64);
            }
        }
        let bytes = Bytes::from(sink.into_inner()?);
        let metadata = metadata
            .set_total_compressed_size(bytes.len() as i64)
            .set_total_uncompressed_size(unpacked as i64);
        let closed = ColumnCloseResult {
            bytes_written: bytes.len() as u64,
            rows_written: self.rows,
            metadata: metadata.build()?,
            bloom_filter: None,
            column_index: None,
            offset_index: None,
        };
        Ok((bytes, closed))
    }
}
