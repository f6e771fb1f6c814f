//! Tells this program from any other build of it.

use std::fs::File;
use std::path::Path;

use object::elf::{ELF_NOTE_GNU, FileHeader64, NT_GNU_BUILD_ID};
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, ReadCache};
use pipelines_core::Diagnostic;
use tokio::sync::OnceCell;
use twox_hash::XxHash3_128;

use crate::error::{Fault, Result, blocking};

pub(crate) async fn binary_hash() -> Result<u128> {
    static HASH: OnceCell<u128> = OnceCell::const_new();
    let read = |file: &Path| build_id(file).map_or_else(|| std::fs::read(file), Ok);
    let hash = move || match std::env::current_exe().and_then(|file| read(&file)) {
        Ok(identity) => Ok(XxHash3_128::oneshot(&identity)),
        Err(error) => Err(Fault::data(Diagnostic::new(format!(
            "cannot read this program's own file: {error}"
        )))),
    };
    HASH.get_or_try_init(|| blocking(hash)).await.copied()
}

/// The linker's own hash of the program, which saves reading it all.
fn build_id(file: &Path) -> Option<Vec<u8>> {
    let content = ReadCache::new(File::open(file).ok()?);
    let header = FileHeader64::<Endianness>::parse(&content).ok()?;
    let endian = header.endian().ok()?;
    let segments = header.program_headers(endian, &content).ok()?.iter();
    let mut notes = segments
        .filter_map(|segment| segment.notes(endian, &content).ok()?)
        .flatten()
        .flatten();
    let id =
        notes.find(|note| note.name() == ELF_NOTE_GNU && note.n_type(endian) == NT_GNU_BUILD_ID)?;
    Some(id.desc().to_vec())
}
