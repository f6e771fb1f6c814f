//! Finds, opens and reads files. The rest of this crate does not care whether they are on a disk or in a bucket.

use std::fs::{File, Metadata};
use std::io::{self, BufReader, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;
use walkdir::WalkDir;

use crate::bucket::{Object, Place};
use crate::error::Stop;

/// A file as it was when it was listed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SourceFile {
    /// From the source's root, with `/` between folders.
    pub path: String,
    pub size: u64,
    pub modified_micros: i64,
    /// A stable hash of size, times and inode: the same stamp means the same content.
    pub stamp: u64,
    /// Of an object in a bucket.
    pub e_tag: Option<String>,
}

pub enum Entry {
    Folder,
    File(SourceFile),
}

/// What is at `path`, if anything. A file's own path is its name.
pub fn look_up(path: &Path) -> io::Result<Option<Entry>> {
    if let Some(place) = Place::of(path)? {
        return place.look_up();
    }
    match path.metadata() {
        Ok(metadata) if metadata.is_dir() => Ok(Some(Entry::Folder)),
        Ok(metadata) if metadata.is_file() => {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            Ok(Some(Entry::File(describe(name.into_owned(), &metadata))))
        }
        Ok(_) => Err(io::Error::other("it is neither a file nor a folder")),
        Err(error) if is_absent(&error) => Ok(None),
        Err(error) => Err(error),
    }
}

/// The files under `root`, in any order. `keep` is given each path from the root, and whether it
/// is a folder; a folder that it refuses is not entered.
pub fn walk(
    root: &Path,
    keep: impl Fn(&str, bool) -> bool,
) -> Result<Vec<SourceFile>, (PathBuf, io::Error)> {
    fn relative<'a>(root: &Path, path: &'a Path) -> &'a Path {
        path.strip_prefix(root).unwrap_or(path)
    }
    let failed = |error| (root.to_owned(), error);
    if let Some(place) = Place::of(root).map_err(failed)? {
        return place.walk(keep).map_err(failed);
    }
    let kept = |path: &Path, is_folder| keep(&relative(root, path).to_string_lossy(), is_folder);
    let entries = WalkDir::new(root)
        .min_depth(1)
        .follow_links(true)
        .into_iter();
    let mut files = Vec::new();
    for entry in entries.filter_entry(|entry| kept(entry.path(), entry.file_type().is_dir())) {
        match entry.and_then(|entry| Ok((entry.metadata()?, entry))) {
            Ok((metadata, entry)) if metadata.is_file() => match relative(root, entry.path())
                .to_str()
            {
                Some(path) => files.push(describe(path.to_owned(), &metadata)),
                None => return Err((entry.into_path(), io::Error::other("its name is not UTF-8"))),
            },
            Ok(_) => {}
            // Files come and go while a folder is listed.
            Err(error) if error.io_error().is_some_and(is_absent) => {}
            Err(error) => {
                let path = error.path().unwrap_or(root).to_owned();
                if path == root || kept(&path, true) {
                    return Err((path, error.into()));
                }
            }
        }
    }
    Ok(files)
}

fn is_absent(error: &io::Error) -> bool {
    matches!(
        error.kind(),
        io::ErrorKind::NotFound | io::ErrorKind::NotADirectory
    )
}

fn describe(path: String, metadata: &Metadata) -> SourceFile {
    SourceFile {
        path,
        size: metadata.len(),
        modified_micros: metadata
            .mtime()
            .saturating_mul(1_000_000)
            .saturating_add(metadata.mtime_nsec() / 1000),
        stamp: stamp(metadata),
        e_tag: None,
    }
}

fn stamp(file: &Metadata) -> u64 {
    let (size, inode) = (file.len() as i64, file.ino() as i64);
    let facts = [
        size,
        file.mtime(),
        file.mtime_nsec(),
        file.ctime(),
        file.ctime_nsec(),
        inode,
    ];
    XxHash3_128::oneshot(facts.map(i64::to_le_bytes).as_flattened()) as u64
}

/// An open file, which reads from its own position up to the size that was listed.
#[derive(Clone)]
pub struct Opened {
    content: Arc<Content>,
    position: u64,
    size: u64,
}

enum Content {
    /// With the stamp that it must keep.
    File(File, u64),
    Object(Object),
}

impl Opened {
    pub fn new(root: &Path, listed: &SourceFile) -> Result<Self, Stop> {
        let path = root.join(&listed.path);
        let content = match Place::of(&path)? {
            Some(place) => Content::Object(Object::new(place, listed)),
            None => match File::open(path) {
                Ok(file) => Content::File(file, listed.stamp),
                Err(error) if is_absent(&error) => return Err(Stop::Changed),
                Err(error) => return Err(error.into()),
            },
        };
        Ok(Self {
            content: content.into(),
            position: 0,
            size: listed.size,
        })
    }

    /// Copies `content` to a nameless temporary file, for a reader that has to jump about in it.
    pub fn spool(mut content: impl Read) -> io::Result<Self> {
        let mut file = tempfile::tempfile()?;
        let size = io::copy(&mut content, &mut file)?;
        let stamp = stamp(&file.metadata()?);
        Ok(Self {
            content: Content::File(file, stamp).into(),
            position: 0,
            size,
        })
    }

    /// Another reader of the same file.
    pub fn at(&self, position: u64) -> Self {
        Self {
            position,
            ..self.clone()
        }
    }

    /// Fails unless the file is still the one that was listed.
    pub fn verify(&self) -> Result<(), Stop> {
        let has_changed = match &*self.content {
            Content::File(file, listed) => stamp(&file.metadata()?) != *listed,
            Content::Object(object) => object.has_changed(),
        };
        if has_changed {
            Err(Stop::Changed)
        } else {
            Ok(())
        }
    }
}

impl Read for Opened {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let wanted = self
            .size
            .saturating_sub(self.position)
            .min(buffer.len() as u64) as usize;
        if wanted == 0 {
            return Ok(0);
        }
        let count = match &*self.content {
            Content::File(file, _) => file.read_at(&mut buffer[..wanted], self.position)?,
            Content::Object(object) => object.read_at(&mut buffer[..wanted], self.position)?,
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Length for Opened {
    fn len(&self) -> u64 {
        self.size
    }
}

impl ChunkReader for Opened {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        Ok(BufReader::new(self.at(start)))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        if start.saturating_add(length as u64) > self.size {
            return Err(ParquetError::EOF("it points past its own end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.at(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}
