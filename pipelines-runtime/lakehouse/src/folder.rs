//! One table's folder, and the version files in it, laid out as Iceberg's Hadoop catalog has them.

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use object_store::path::Path;
use object_store::{Error, ObjectMeta, ObjectStoreExt, PutMode};
use serde::{Deserialize, Serialize};

use crate::rest::Entry;
use crate::warehouse::child;
use crate::{LakehouseError, Result, Services, Warehouse};

pub(crate) const DATA: &str = "data";
pub(crate) const METADATA: &str = "metadata";
/// Starts the folder name of a hidden table.
pub(crate) const INNER: &str = "hidden-";
const HINT: &str = "metadata/version-hint.text";

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "Address", try_from = "Address")]
pub(crate) struct Folder {
    pub services: Services,
    path: Path,
    /// Set when a catalog, and not the version files here, says what the table is.
    pub entry: Option<Entry>,
}

/// All that another process needs to read and write a folder's files. It brings its own credentials.
#[derive(Serialize, Deserialize)]
struct Address {
    storage: String,
    location: String,
}

impl From<Folder> for Address {
    fn from(folder: Folder) -> Self {
        Self {
            storage: folder.services.storage.to_string(),
            location: folder.location(),
        }
    }
}

impl TryFrom<Address> for Folder {
    type Error = LakehouseError;

    fn try_from(address: Address) -> Result<Self> {
        let warehouse = Warehouse::open("/".as_ref(), &address.storage)?;
        Self::at(&warehouse.services, &address.location)
    }
}

/// A version file as it was read.
#[derive(Clone, Debug)]
pub(crate) struct Version {
    pub number: u64,
    pub content: Bytes,
}

pub(crate) fn version_file(number: u64) -> String {
    format!("metadata/v{number}.metadata.json")
}

pub(crate) fn version_number(file: &str) -> Option<u64> {
    file.strip_prefix("metadata/v")?
        .strip_suffix(".metadata.json")?
        .parse()
        .ok()
}

impl Folder {
    pub fn new(services: Services, path: Path) -> Self {
        Self {
            services,
            path,
            entry: None,
        }
    }

    /// The folder at a location that a catalog gave.
    pub fn at(services: &Services, location: &str) -> Result<Self> {
        let (services, path) = services.reaching(location)?;
        Ok(Self::new(services, path))
    }

    pub fn listed_as(self, entry: Entry) -> Self {
        Self {
            entry: Some(entry),
            ..self
        }
    }

    pub fn location(&self) -> String {
        self.services.location(&self.path)
    }

    pub fn location_of(&self, file: &str) -> String {
        format!("{}/{file}", self.location())
    }

    pub fn path_of(&self, file: &str) -> Path {
        child(&self.path, file)
    }

    pub async fn read(&self, file: &str) -> Result<Bytes> {
        Ok(self
            .services
            .store
            .get(&self.path_of(file))
            .await?
            .bytes()
            .await?)
    }

    pub async fn read_if_exists(&self, file: &str) -> Result<Option<Bytes>> {
        match self.read(file).await {
            Err(LakehouseError::Store(Error::NotFound { .. })) => Ok(None),
            other => other.map(Some),
        }
    }

    pub async fn write(&self, file: &str, content: Bytes) -> Result<()> {
        self.services
            .store
            .put(&self.path_of(file), content.into())
            .await?;
        Ok(())
    }

    /// Fails unless a file that another process wrote can be seen from here.
    pub async fn confirm(&self, file: &str) -> Result<()> {
        match self.services.store.head(&self.path_of(file)).await {
            Err(Error::NotFound { .. }) => Err(LakehouseError::NotShared(self.location_of(file))),
            found => Ok(found.map(drop)?),
        }
    }

    pub async fn delete(&self, file: &str) -> Result<()> {
        match self.services.store.delete(&self.path_of(file)).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    pub async fn delete_all(&self, files: Vec<String>) -> Result<()> {
        let delete = |file: String| async move { self.delete(&file).await };
        stream::iter(files)
            .map(delete)
            .buffer_unordered(8)
            .try_collect()
            .await
    }

    /// The files right in one part of the folder, each with its path from the folder. Going no
    /// deeper means that no link leads out of it.
    pub async fn list(&self, part: &str) -> Result<Vec<(String, ObjectMeta)>> {
        let files = self
            .services
            .store
            .list_with_delimiter(Some(&self.path_of(part)))
            .await?
            .objects;
        Ok(files
            .into_iter()
            .map(|file| {
                (
                    format!("{part}/{}", file.location.filename().unwrap_or_default()),
                    file,
                )
            })
            .collect())
    }

    pub fn inner(&self, name: &str) -> Self {
        Self::new(self.services.clone(), self.path_of(name))
    }

    /// The names of the folders of hidden tables in this one.
    pub async fn inner_tables(&self) -> Result<Vec<String>> {
        let folders = self
            .services
            .store
            .list_with_delimiter(Some(&self.path))
            .await?
            .common_prefixes;
        Ok(folders
            .iter()
            .filter_map(Path::filename)
            .filter(|name| name.starts_with(INNER))
            .map(str::to_owned)
            .collect())
    }

    /// The numbers of the version files, from the oldest.
    pub async fn version_numbers(&self) -> Result<Vec<u64>> {
        let files = self.list(METADATA).await?;
        let mut numbers: Vec<_> = files
            .iter()
            .filter_map(|(file, _)| version_number(file))
            .collect();
        numbers.sort_unstable();
        Ok(numbers)
    }

    async fn version(&self, number: u64) -> Result<Option<Version>> {
        let content = self.read_if_exists(&version_file(number)).await?;
        Ok(content.map(|content| Version { number, content }))
    }

    /// The hint is written after a commit, so it can be behind, and is only a place to start.
    pub async fn newest_version(&self) -> Result<Option<Version>> {
        let hint = self.read_if_exists(HINT).await?;
        let mut newest = match hint.and_then(|text| str::from_utf8(&text).ok()?.trim().parse().ok())
        {
            Some(number) => self.version(number).await?,
            None => None,
        };
        if newest.is_none()
            && let Some(&number) = self.version_numbers().await?.last()
        {
            newest = Some(Version {
                number,
                content: self.read(&version_file(number)).await?,
            });
        }
        while let Some(known) = &newest
            && let Some(next) = self.version(known.number + 1).await?
        {
            newest = Some(next);
        }
        Ok(newest)
    }

    /// Creates the version that follows `base`. False if another writer got there first. After an
    /// error the version may or may not exist.
    pub async fn create_version(&self, base: Option<&Version>, next: &Version) -> Result<bool> {
        let file = version_file(next.number);
        let (path, content) = (self.path_of(&file), next.content.clone().into());
        match self
            .services
            .store
            .put_opts(&path, content, PutMode::Create.into())
            .await
        {
            Ok(_) => {}
            // A store that retries by itself can report our own write as another's.
            Err(Error::AlreadyExists { .. }) if self.holds(next).await? => {}
            Err(Error::AlreadyExists { .. }) => return Ok(false),
            Err(error) => return Err(error.into()),
        }
        // Versions are removed oldest first. While the base is there, this number was never used.
        let is_next = match base {
            Some(base) => self.holds(base).await?,
            None => self.version_numbers().await?.last() == Some(&next.number),
        };
        if is_next {
            // The commit stands without the hint, which the next one repairs.
            self.write(HINT, next.number.to_string().into()).await.ok();
        } else if base.is_some() {
            self.delete(&file).await?;
        }
        Ok(is_next)
    }

    /// Some stores that speak S3 ignore the condition of a put, and would lose racing commits.
    pub async fn check_exclusive_creation(&self) -> Result<()> {
        let file = format!("{METADATA}/{}.tmp", (self.services.ids)());
        self.write(&file, Bytes::from_static(b"first")).await?;
        let (store, path) = (&self.services.store, self.path_of(&file));
        let second = store
            .put_opts(&path, "second".into(), PutMode::Create.into())
            .await;
        self.delete(&file).await?;
        match second {
            Err(Error::AlreadyExists { .. }) => Ok(()),
            Ok(_) | Err(Error::NotImplemented { .. }) => Err(LakehouseError::NoConditionalPut),
            Err(error) => Err(error.into()),
        }
    }

    async fn holds(&self, version: &Version) -> Result<bool> {
        Ok(self
            .version(version.number)
            .await?
            .is_some_and(|found| found.content == version.content))
    }

    /// The table is whole until its newest version goes, and gone after that.
    pub async fn remove(&self) -> Result<()> {
        if let Some(entry) = &self.entry {
            entry.remove().await?;
        }
        for number in self.version_numbers().await? {
            self.delete(&version_file(number)).await?;
        }
        for inner in self.inner_tables().await? {
            Box::pin(self.inner(&inner).remove()).await?;
        }
        for part in [DATA, METADATA] {
            self.delete_all(
                self.list(part)
                    .await?
                    .into_iter()
                    .map(|(file, _)| file)
                    .collect(),
            )
            .await?;
        }
        Ok(())
    }
}
