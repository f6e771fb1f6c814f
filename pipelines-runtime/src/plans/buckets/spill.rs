//! Batches in a temporary file. The file has no name, so it is gone however the process ends.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use pipelines_core::Diagnostic;

use super::detached;
use crate::error::{Fault, Result};

pub(super) struct SpillFile {
    file: Arc<File>,
    length: u64,
    encoded: Vec<u8>,
}

pub(super) struct Spilled {
    file: Arc<File>,
    offset: u64,
    pub length: usize,
}

fn unusable(error: io::Error) -> Fault {
    let folder = std::env::temp_dir();
    let message = format!("cannot spill rows to {}: {error}", folder.display());
    Fault::data(
        Diagnostic::new(message).hint("set TMPDIR to a folder with room, or raise --memory-limit"),
    )
}

impl SpillFile {
    pub fn create() -> Result<Self> {
        Ok(Self {
            file: tempfile::tempfile().map_err(unusable)?.into(),
            length: 0,
            encoded: Vec::new(),
        })
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<Spilled> {
        let schema = batch.schema();
        // Writing trims a slice's own buffers, but not its text or what is nested in it.
        let columns =
            batch
                .columns()
                .iter()
                .map(|column| match column.data_type().is_primitive() {
                    true => Ok(column.clone()),
                    false => detached(column),
                });
        let batch = RecordBatch::try_new(schema.clone(), columns.collect::<Result<_>>()?)?;
        self.encoded.clear();
        let mut writer = StreamWriter::try_new(&mut self.encoded, &schema)?;
        writer.write(&batch)?;
        writer.finish()?;
        self.file.write_all(&self.encoded).map_err(unusable)?;
        let (offset, length) = (self.length, self.encoded.len());
        self.length += length as u64;
        Ok(Spilled {
            file: self.file.clone(),
            offset,
            length,
        })
    }
}

impl Spilled {
    pub fn read(self) -> Result<RecordBatch> {
        let mut encoded = vec![0; self.length];
        (self.file.read_exact_at(&mut encoded, self.offset)).map_err(unusable)?;
        let batch = StreamDecoder::new().decode(&mut Buffer::from_vec(encoded))?;
        batch.ok_or_else(|| unusable(io::ErrorKind::UnexpectedEof.into()))
    }
}
