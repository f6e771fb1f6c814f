//! Batches in a temporary file. The file has no name, so it is gone however the process ends.

use std::fs::File;
use std::io::Seek;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::buffer::Buffer;
use arrow::ipc::reader::StreamDecoder;
use arrow::ipc::writer::StreamWriter;
use pipelines_core::Diagnostic;

use super::trimmed;
use crate::error::{Fault, Result};

pub(super) struct SpillFile {
    file: Arc<File>,
    length: u64,
}

pub(super) struct Spilled {
    file: Arc<File>,
    offset: u64,
    length: usize,
}

fn unusable(error: impl std::fmt::Display) -> Fault {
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
        })
    }

    pub fn write(&mut self, batch: RecordBatch) -> Result<Spilled> {
        let batch = trimmed(batch)?;
        let written = StreamWriter::try_new_buffered(&*self.file, batch.schema_ref())
            .and_then(|mut writer| writer.write(&batch).and(writer.finish()));
        written.map_err(unusable)?;
        let end = self.file.stream_position().map_err(unusable)?;
        let offset = std::mem::replace(&mut self.length, end);
        Ok(Spilled {
            file: self.file.clone(),
            offset,
            length: (end - offset) as usize,
        })
    }
}

impl Spilled {
    pub fn read(self) -> Result<RecordBatch> {
        let mut encoded = vec![0; self.length];
        (self.file.read_exact_at(&mut encoded, self.offset)).map_err(unusable)?;
        // SAFETY: these bytes are a valid batch that this process wrote, to a file that has no name.
        let mut decoder = unsafe { StreamDecoder::new().with_skip_validation(true) };
        let batch = decoder.decode(&mut Buffer::from_vec(encoded))?;
        batch.ok_or_else(|| unusable("a batch is cut short"))
    }
}
