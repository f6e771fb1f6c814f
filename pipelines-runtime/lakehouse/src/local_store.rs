//! A local folder as an object store whose writes are on the disk when they return.

use std::fmt;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::path::{Path as FilePath, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt, TryStreamExt};
use object_store::local::LocalFileSystem;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
    UploadPart,
};
use tempfile::NamedTempFile;

/// `LocalFileSystem` never calls fsync, so this writes for itself and leaves only reads to it.
#[derive(Debug)]
pub struct DurableLocalStore {
    reader: LocalFileSystem,
    /// Folders below this one are removed when their last file is.
    root: Arc<FilePath>,
}

impl DurableLocalStore {
    pub fn new(root: &FilePath) -> Self {
        Self {
            reader: LocalFileSystem::new(),
            root: root.into(),
        }
    }
}

impl fmt::Display for DurableLocalStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.root.display())
    }
}

async fn blocking<T: Send + 'static>(
    path: PathBuf,
    work: impl FnOnce(&FilePath) -> io::Result<T> + Send + 'static,
) -> Result<T> {
    let (path, result) = tokio::task::spawn_blocking(move || {
        let result = work(&path);
        (path.display().to_string(), result)
    })
    .await?;
    result.map_err(|error| match error.kind() {
        ErrorKind::AlreadyExists => Error::AlreadyExists {
            path,
            source: error.into(),
        },
        _ => Error::Generic {
            store: "disk",
            source: format!("{path}: {error}").into(),
        },
    })
}

fn folder_of(file: &FilePath) -> &FilePath {
    file.parent().unwrap_or(file)
}

fn create_folder(folder: &FilePath) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    create_folder(folder_of(folder))?;
    match std::fs::create_dir(folder) {
        Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
        _ => File::open(folder_of(folder))?.sync_all(),
    }
}

/// A file beside `target` that is removed unless it is published.
fn stage(target: &FilePath) -> io::Result<NamedTempFile> {
    create_folder(folder_of(target))?;
    let mut builder = tempfile::Builder::new();
    builder
        .prefix(target.file_name().unwrap_or_default())
        .suffix(".tmp");
    builder.make_in(folder_of(target), |path| File::create_new(path))
}

fn publish(staged: NamedTempFile, target: &FilePath, exclusive: bool) -> io::Result<PutResult> {
    staged.as_file().sync_all()?;
    if exclusive {
        staged.persist_noclobber(target)?
    } else {
        staged.persist(target)?
    };
    File::open(folder_of(target))?.sync_all()?;
    Ok(PutResult {
        e_tag: None,
        version: None,
    })
}

#[async_trait]
impl ObjectStore for DurableLocalStore {
    async fn put_opts(
        &self,
        location: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        blocking(self.reader.path_to_filesystem(location)?, move |target| {
            let mut staged = stage(target)?;
            payload
                .iter()
                .try_for_each(|bytes| staged.write_all(bytes))?;
            publish(staged, target, options.mode != PutMode::Overwrite)
        })
        .await
    }

    async fn put_multipart_opts(
        &self,
        location: &Path,
        _: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        let target = self.reader.path_to_filesystem(location)?;
        let staged = Some(blocking(target.clone(), stage).await?);
        Ok(Box::new(Upload {
            target,
            staged,
            length: 0,
        }))
    }

    async fn get_opts(&self, location: &Path, options: GetOptions) -> Result<GetResult> {
        self.reader.get_opts(location, options).await
    }

    async fn get_ranges(&self, location: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.reader.get_ranges(location, ranges).await
    }

    fn delete_stream(
        &self,
        locations: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let (root, paths) = (self.root.clone(), self.reader.clone());
        let remove_empty_folders = move |location: &Path| {
            let Ok(file) = paths.path_to_filesystem(location) else {
                return;
            };
            let below_root = |folder: &&FilePath| folder.starts_with(&root) && **folder != *root;
            let mut folders = file.ancestors().skip(1).take_while(below_root);
            folders.try_for_each(std::fs::remove_dir).ok();
        };
        self.reader
            .delete_stream(locations)
            .inspect_ok(remove_empty_folders)
            .boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.reader.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.reader.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.reader.copy_opts(from, to, options).await?;
        let (target, root) = (self.reader.path_to_filesystem(to)?, self.root.clone());
        // It is a hard link, in folders that may be new.
        blocking(target, move |target| {
            let mut folders = target
                .ancestors()
                .skip(1)
                .take_while(|folder| folder.starts_with(&root));
            folders.try_for_each(|folder| File::open(folder)?.sync_all())
        })
        .await
    }
}

#[derive(Debug)]
struct Upload {
    target: PathBuf,
    staged: Option<NamedTempFile>,
    length: u64,
}

fn upload_over() -> io::Error {
    io::Error::other("the upload has ended")
}

#[async_trait]
impl MultipartUpload for Upload {
    fn put_part(&mut self, part: PutPayload) -> UploadPart {
        use std::io::{Seek, SeekFrom};
        let (staged, offset) = (
            self.staged.as_ref().map(|file| file.path().to_owned()),
            self.length,
        );
        self.length += part.content_length() as u64;
        // Parts are written side by side, each through a handle of its own.
        Box::pin(blocking(self.target.clone(), move |_| {
            let mut file = File::options()
                .write(true)
                .open(staged.ok_or_else(upload_over)?)?;
            file.seek(SeekFrom::Start(offset))?;
            part.iter().try_for_each(|bytes| file.write_all(bytes))
        }))
    }

    async fn complete(&mut self) -> Result<PutResult> {
        let staged = self.staged.take();
        blocking(self.target.clone(), |target| {
            publish(staged.ok_or_else(upload_over)?, target, false)
        })
        .await
    }

    async fn abort(&mut self) -> Result<()> {
        self.staged = None;
        Ok(())
    }
}
