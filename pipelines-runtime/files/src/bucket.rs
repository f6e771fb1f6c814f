//! A source's files when they are objects in S3.

use std::collections::VecDeque;
use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use futures::{TryStreamExt, future};
use object_store::path::Path as Key;
use object_store::{Error, GetOptions, ObjectMeta, ObjectStore, ObjectStoreExt};
use pipelines_s3::{Address, block_on};
use twox_hash::XxHash3_128;

use crate::store::{Entry, SourceFile};

/// A request costs about as much as a megabyte does, so reads are made larger than they need be.
const FIRST_READ: usize = 1 << 20;
const LARGEST_READ: usize = 8 << 20;
const KEPT_BYTES: usize = 64 << 20;

pub struct Place {
    store: Arc<dyn ObjectStore>,
    key: Key,
}

fn to_io(error: Error) -> io::Error {
    match error {
        Error::PermissionDenied { .. } | Error::Unauthenticated { .. } => denied(error),
        _ => io::Error::other(error),
    }
}

fn denied(cause: impl std::error::Error + Send + Sync + 'static) -> io::Error {
    io::Error::new(io::ErrorKind::PermissionDenied, cause)
}

fn describe(path: &str, object: ObjectMeta) -> SourceFile {
    let modified_micros = object.last_modified.timestamp_micros();
    // A listing and a HEAD tell the time to different precisions, and only one quotes the tag.
    let version = match &object.e_tag {
        Some(tag) => tag.trim_matches('"').to_owned(),
        None => object.last_modified.timestamp().to_string(),
    };
    SourceFile {
        path: path.to_owned(),
        size: object.size,
        modified_micros,
        stamp: XxHash3_128::oneshot(format!("{} {version}", object.size).as_bytes()) as u64,
        e_tag: object.e_tag,
    }
}

impl Place {
    /// `None` for a local path.
    pub fn of(path: &Path) -> io::Result<Option<Self>> {
        let Some(address) = path.to_str().and_then(Address::parse) else {
            return Ok(None);
        };
        let address = address.map_err(denied)?;
        Ok(Some(Self {
            store: address.store().map_err(denied)?,
            key: address.key,
        }))
    }

    /// A folder exists while there is an object in it.
    pub fn look_up(&self) -> io::Result<Option<Entry>> {
        let Some(name) = self.key.filename() else {
            return Ok(Some(Entry::Folder));
        };
        if block_on(self.store.list(Some(&self.key)).try_next())
            .map_err(to_io)?
            .is_some()
        {
            return Ok(Some(Entry::Folder));
        }
        match block_on(self.store.head(&self.key)) {
            Ok(object) => Ok(Some(Entry::File(describe(name, object)))),
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(to_io(error)),
        }
    }

    /// As [`crate::store::walk`].
    pub fn walk(&self, keep: impl Fn(&str, bool) -> bool) -> io::Result<Vec<SourceFile>> {
        let kept = |object: ObjectMeta| {
            let key = object.location.to_string();
            let path = key.get(self.key.as_ref().len()..)?.trim_start_matches('/');
            let mut folders = path.match_indices('/').map(|(end, _)| &path[..end]);
            let is_kept =
                !path.is_empty() && folders.all(|folder| keep(folder, true)) && keep(path, false);
            is_kept.then(|| describe(path, object))
        };
        let objects = self.store.list(Some(&self.key));
        block_on(
            objects
                .try_filter_map(|object| future::ok(kept(object)))
                .try_collect(),
        )
        .map_err(to_io)
    }
}

/// An object that is read in ranges, each of them from the version that was listed.
pub struct Object {
    place: Place,
    size: u64,
    e_tag: Option<String>,
    has_changed: AtomicBool,
    /// Each with its offset, the last used first. Parquet is read in one place for each column.
    ranges: Mutex<VecDeque<(u64, Bytes)>>,
}

impl Object {
    pub fn new(place: Place, listed: &SourceFile) -> Self {
        let quoted = |tag: &String| format!("\"{}\"", tag.trim_matches('"'));
        Self {
            place,
            size: listed.size,
            e_tag: listed.e_tag.as_ref().map(quoted),
            has_changed: AtomicBool::new(false),
            ranges: Mutex::default(),
        }
    }

    pub fn has_changed(&self) -> bool {
        self.has_changed.load(Ordering::Relaxed)
    }

    pub fn read_at(&self, buffer: &mut [u8], at: u64) -> io::Result<usize> {
        let mut ranges = self.ranges.lock().unwrap_or_else(PoisonError::into_inner);
        let end = |(start, bytes): &(u64, Bytes)| start + bytes.len() as u64;
        let holding = ranges
            .iter()
            .position(|range| (range.0..end(range)).contains(&at));
        let (start, bytes) = match holding.and_then(|index| ranges.remove(index)) {
            Some(range) => range,
            None => {
                let before = ranges.iter().position(|range| end(range) == at);
                let before = before.and_then(|index| ranges.remove(index));
                let length =
                    before.map_or(FIRST_READ, |(_, bytes)| (2 * bytes.len()).min(LARGEST_READ));
                while ranges.iter().map(|(_, bytes)| bytes.len()).sum::<usize>() > KEPT_BYTES {
                    ranges.pop_back();
                }
                (at, self.fetch(at, length.max(buffer.len()))?)
            }
        };
        let count = io::Read::read(&mut &bytes[(at - start) as usize..], buffer)?;
        ranges.push_front((start, bytes));
        Ok(count)
    }

    fn fetch(&self, at: u64, length: usize) -> io::Result<Bytes> {
        let options = GetOptions {
            if_match: self.e_tag.clone(),
            range: Some((at..self.size.min(at + length as u64)).into()),
            ..GetOptions::default()
        };
        let Place { store, key } = &self.place;
        let fetched = block_on(async { store.get_opts(key, options).await?.bytes().await });
        if let Err(Error::Precondition { .. } | Error::NotFound { .. }) = fetched {
            self.has_changed.store(true, Ordering::Relaxed);
        }
        fetched.map_err(to_io)
    }
}
