//! A store that fails at one chosen call.

use std::fmt;
use std::ops::Range;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use bytes::Bytes;
use futures::stream::{BoxStream, StreamExt};
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMultipartOptions, PutOptions, PutPayload, PutResult, Result,
};
use pipelines_runtime::CancellationToken;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Aftermath {
    /// Every other call works.
    Recovers,
    /// No later call takes effect, as if the process had been killed.
    Crashes,
    /// No later write takes effect.
    DiskIsFull,
}

#[derive(Clone, Copy, Debug)]
pub struct Fault {
    /// Counted among writes and deletes, or among reads.
    pub call: usize,
    pub is_write: bool,
    /// Whether the call takes effect before it reports failure.
    pub takes_effect: bool,
    pub then: Aftermath,
}

impl Fault {
    pub const NEVER: Self = Self {
        call: usize::MAX,
        is_write: true,
        takes_effect: false,
        then: Aftermath::Recovers,
    };
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Calls {
    pub reads: usize,
    pub writes: usize,
    pub has_struck: bool,
}

#[derive(Clone, Debug)]
pub struct FaultyStore {
    real: Arc<dyn ObjectStore>,
    fault: Fault,
    calls: Arc<Mutex<Calls>>,
    /// Ends a crashed run, which would otherwise wait and try again.
    pub crashed: CancellationToken,
}

impl FaultyStore {
    pub fn new(real: Arc<dyn ObjectStore>, fault: Fault) -> Self {
        Self {
            real,
            fault,
            calls: Arc::default(),
            crashed: CancellationToken::new(),
        }
    }

    pub fn calls(&self) -> Calls {
        *self.calls.lock().unwrap()
    }

    /// Whether the next call takes effect, and whether it reports success.
    fn fate(&self, is_write: bool) -> (bool, bool) {
        let mut calls = self.calls.lock().unwrap();
        if calls.has_struck {
            let works = self.fault.then == Aftermath::Recovers
                || self.fault.then == Aftermath::DiskIsFull && !is_write;
            return (works, works);
        }
        let count = if is_write {
            &mut calls.writes
        } else {
            &mut calls.reads
        };
        *count += 1;
        calls.has_struck = (*count - 1, is_write) == (self.fault.call, self.fault.is_write);
        if calls.has_struck && self.fault.then == Aftermath::Crashes {
            self.crashed.cancel();
        }
        (
            !calls.has_struck || self.fault.takes_effect,
            !calls.has_struck,
        )
    }

    async fn call<T>(&self, is_write: bool, real: impl Future<Output = Result<T>>) -> Result<T> {
        let (takes_effect, succeeds) = self.fate(is_write);
        let result = if takes_effect { Some(real.await) } else { None };
        result.filter(|_| succeeds).unwrap_or(Err(Error::Generic {
            store: "faulty",
            source: "an injected fault".into(),
        }))
    }
}

impl fmt::Display for FaultyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.real.fmt(f)
    }
}

#[async_trait]
impl ObjectStore for FaultyStore {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        self.call(true, self.real.put_opts(path, payload, options))
            .await
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.call(true, self.real.put_multipart_opts(path, options))
            .await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        self.call(false, self.real.get_opts(path, options)).await
    }

    async fn get_ranges(&self, path: &Path, ranges: &[Range<u64>]) -> Result<Vec<Bytes>> {
        self.call(false, self.real.get_ranges(path, ranges)).await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let store = self.clone();
        let delete = move |path: Result<Path>| {
            let store = store.clone();
            async move {
                let path = path?;
                store
                    .call(true, store.real.delete(&path))
                    .await
                    .map(|()| path.clone())
            }
        };
        paths.then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        self.real.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        self.call(false, self.real.list_with_delimiter(prefix))
            .await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.call(true, self.real.copy_opts(from, to, options))
            .await
    }
}
