//! A bounded window that slides over a file's text, unpacked and decoded.

use std::io::{self, BufReader, Cursor, Read};

use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8};
use flate2::bufread::MultiGzDecoder;

use crate::error::{Problem, Stop};
use crate::store::Opened;

pub const MAX_RECORD_BYTES: usize = 128 << 20;

/// Small enough that a block and its text stay in the processor's cache while they are parsed.
const BLOCK_BYTES: usize = 96 << 10;

/// The text that is in the window.
#[derive(Clone, Copy)]
pub struct View<'a> {
    pub text: &'a str,
    /// No more text follows.
    pub last: bool,
}

/// One window serves many files in turn, and keeps its buffers.
pub struct Window {
    bytes: Box<dyn Read>,
    block: Vec<u8>,
    decoder: Decoder,
    text: String,
    /// How much of `text` has been dealt with.
    used: usize,
    /// The offset of `text` in all of the file's text.
    base: u64,
    last: bool,
    /// Where the text starts in the file, if the file's bytes are the text.
    plain_start: Option<u64>,
    is_cancelled: Box<dyn Fn() -> bool>,
}

impl Default for Window {
    fn default() -> Self {
        Self::cancellable(|| false)
    }
}

impl Window {
    pub fn cancellable(is_cancelled: impl Fn() -> bool + 'static) -> Self {
        Self {
            bytes: Box::new(io::empty()),
            block: vec![0; BLOCK_BYTES],
            decoder: UTF_8.new_decoder(),
            text: String::new(),
            used: 0,
            base: 0,
            last: true,
            plain_start: None,
            is_cancelled: Box::new(is_cancelled),
        }
    }

    /// Moves to the start of `file`. A byte order mark overrules `encoding`.
    pub fn open(&mut self, file: &Opened, encoding: Option<&'static Encoding>) -> Result<(), Stop> {
        self.reset(file.at(0), 0);
        let mut count = self.read_block()?;
        let unpacked = unpack(&self.block[..count], file)?;
        let is_plain = unpacked.is_none();
        if let Some(unpacked) = unpacked {
            self.bytes = unpacked;
            count = self.read_block()?;
        }
        if let Some(kind) = binary_kind(&self.block[..count]) {
            return Err(Problem::NotText(kind).into());
        }
        let (encoding, mark) =
            Encoding::for_bom(&self.block[..count]).unwrap_or((encoding.unwrap_or(UTF_8), 0));
        self.decoder = encoding.new_decoder_without_bom_handling();
        self.plain_start = (is_plain && encoding == UTF_8).then_some(mark as u64);
        self.decode(mark, count)
    }

    /// Where the text starts in the file, if it can be entered at any offset.
    pub fn plain_start(&self) -> Option<u64> {
        self.plain_start
    }

    /// Jumps to `offset` in the text of the open file, which has a [`Self::plain_start`].
    pub fn seek(&mut self, file: &Opened, offset: u64) -> Result<(), Stop> {
        self.reset(
            file.at(self.plain_start.ok_or(Stop::Changed)? + offset),
            offset,
        );
        self.decoder = UTF_8.new_decoder_without_bom_handling();
        self.extend()
    }

    /// The text that has been read but not yet consumed.
    pub fn view(&self) -> View<'_> {
        View {
            text: &self.text[self.used..],
            last: self.last,
        }
    }

    /// The offset of [`Self::view`] in the file's text.
    pub fn offset(&self) -> u64 {
        self.base + self.used as u64
    }

    pub fn consume(&mut self, length: usize) {
        self.used += length;
    }

    /// Reads on. What is left is at least doubled, so a long record is not parsed many times.
    pub fn extend(&mut self) -> Result<(), Stop> {
        self.base = self.offset();
        self.text.drain(..std::mem::take(&mut self.used));
        if self.text.len() > MAX_RECORD_BYTES {
            return Err(Problem::RecordTooLong.at(0).shifted(self.base));
        }
        let goal = (self.text.len() * 2).min(MAX_RECORD_BYTES);
        while !self.last && self.text.len() <= goal {
            let count = self.read_block()?;
            self.decode(0, count)?;
        }
        Ok(())
    }

    /// Calls `step` at each record that starts before the offset `until`. It is given the
    /// record's place in the view, and returns the next one's, or `None` if it needs more text.
    #[inline(always)]
    pub fn walk(
        &mut self,
        until: u64,
        mut step: impl FnMut(View, usize) -> Result<Option<usize>, Stop>,
    ) -> Result<(), Stop> {
        loop {
            let (view, offset) = (self.view(), self.offset());
            let end = until.saturating_sub(offset).min(view.text.len() as u64) as usize;
            let mut at = 0;
            while at < end {
                match step(view, at).map_err(|stop| stop.shifted(offset))? {
                    Some(next) => at = next,
                    None => break,
                }
            }
            self.consume(at);
            if self.last || self.offset() >= until {
                return Ok(());
            }
            self.extend()?;
        }
    }

    /// The number of the line that holds `offset`. Lines are counted only for an error, by
    /// reading the file again.
    pub fn line_at(file: &Opened, encoding: Option<&'static Encoding>, offset: u64) -> u64 {
        let mut window = Self::default();
        // The text up to a fault stays in the window, and that fault may be the one to place.
        let mut readable = window.open(file, encoding).is_ok();
        let (mut line, mut previous) = (1, 0);
        loop {
            let text = window.view().text.as_bytes();
            let length = (offset - window.offset()).min(text.len() as u64) as usize;
            for at in memchr::memchr2_iter(b'\n', b'\r', &text[..length]) {
                let before = at.checked_sub(1).map_or(previous, |before| text[before]);
                line += u64::from((before, text[at]) != (b'\r', b'\n'));
            }
            previous = text.last().copied().unwrap_or(previous);
            window.consume(length);
            if !readable || window.last || window.offset() == offset {
                return line;
            }
            readable = window.extend().is_ok();
        }
    }

    fn reset(&mut self, bytes: Opened, base: u64) {
        self.bytes = Box::new(bytes);
        self.text.clear();
        (self.used, self.base, self.last) = (0, base, false);
    }

    fn read_block(&mut self) -> Result<usize, Stop> {
        if (self.is_cancelled)() {
            return Err(Stop::Cancelled);
        }
        let mut block = &mut self.block[..];
        while !block.is_empty() {
            match self.bytes.read(block).map_err(unpacking_fault)? {
                0 => break,
                count => block = &mut block[count..],
            }
        }
        self.last = !block.is_empty();
        Ok(BLOCK_BYTES - block.len())
    }

    fn decode(&mut self, mut from: usize, to: usize) -> Result<(), Stop> {
        loop {
            self.text.reserve(to - from + 8);
            let bytes = &self.block[from..to];
            match self.decoder.decode_to_string_without_replacement(
                bytes,
                &mut self.text,
                self.last,
            ) {
                (DecoderResult::InputEmpty, _) => return Ok(()),
                (DecoderResult::OutputFull, count) => from += count,
                (DecoderResult::Malformed(..), _) => {
                    let problem = Problem::Encoding(self.decoder.encoding().name());
                    return Err(problem.at(self.text.len()).shifted(self.base));
                }
            }
        }
    }
}

/// A reader of the content of `file`, if `head`, its first bytes, shows it to be compressed.
pub fn unpack(head: &[u8], file: &Opened) -> io::Result<Option<Box<dyn Read>>> {
    let packed = || {
        Cursor::new(head.to_vec()).chain(BufReader::with_capacity(
            BLOCK_BYTES,
            file.at(head.len() as u64),
        ))
    };
    Ok(match head {
        [0x1f, 0x8b, ..] => Some(Box::new(MultiGzDecoder::new(packed()))),
        // A zstd file may start with a frame that is to be skipped.
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Some(Box::new(zstd::Decoder::with_buffer(packed())?))
        }
        _ => None,
    })
}

/// Tells a decompressor's complaint, which a retry will not cure, from the system's.
pub fn unpacking_fault(error: io::Error) -> Stop {
    match error.raw_os_error() {
        Some(_) => Stop::Io(error),
        None => Problem::Compression(error).into(),
    }
}

/// Names the files that would otherwise get misleading advice on their encoding.
fn binary_kind(head: &[u8]) -> Option<&'static str> {
    match head {
        [b'P', b'A', b'R', b'1', 0x15, ..] => Some("a Parquet file"),
        [b'P', b'K', 3, 4, ..] => Some("a zip archive or a spreadsheet"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => Some("a bzip2 file"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => Some("an xz file"),
        _ => None,
    }
}
