//! The warehouse: a folder for each schema, and in it a folder for each table.

use std::fmt;
use std::path::{Component, Path as FilePath, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use object_store::ObjectStore;
use object_store::path::Path;
use pipelines_s3::Address;
use uuid::Uuid;

use crate::Crew;
use crate::folder::Folder;
use crate::rest::{Entry, RestCatalog};
use crate::{DurableLocalStore, LakehouseError, Result, Table};

/// All that tables take from the outside world.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn ObjectStore>,
    /// What comes before a path of the store in a location: `s3://bucket`, or nothing on a disk.
    origin: Arc<str>,
    pub clock: Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>,
    pub ids: Arc<dyn Fn() -> Uuid + Send + Sync>,
    /// Does the work on data files that is no query's, in place of this process.
    pub crew: Option<Arc<dyn Crew>>,
    /// What another process opens the warehouse by.
    pub(crate) storage: Arc<str>,
}

impl Services {
    fn new(store: Arc<dyn ObjectStore>, origin: &str, storage: &str) -> Self {
        Self {
            store,
            origin: origin.into(),
            clock: Arc::new(Utc::now),
            ids: Arc::new(Uuid::new_v4),
            crew: None,
            storage: storage.into(),
        }
    }

    pub fn is_local(&self) -> bool {
        self.origin.is_empty()
    }

    /// These services with the store that holds `location`, and its path there.
    pub(crate) fn reaching(&self, location: &str) -> Result<(Self, Path)> {
        if let Some(address) = Address::parse(location).transpose()? {
            let (store, origin) = (address.store()?, address.origin().into());
            return Ok((
                Self {
                    store,
                    origin,
                    ..self.clone()
                },
                address.key,
            ));
        }
        let local = location.strip_prefix("file:").unwrap_or(location);
        let path = Path::parse(local.trim_start_matches('/')).ok();
        let path = path.filter(|_| local.starts_with('/') && self.is_local());
        let unsupported = || LakehouseError::Unsupported(format!("the location {location}"));
        Ok((self.clone(), path.ok_or_else(unsupported)?))
    }

    /// As metadata records it. It is not encoded, since readers disagree on decoding URLs.
    pub(crate) fn location(&self, path: &Path) -> String {
        format!("{}/{path}", self.origin)
    }
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Services({})", self.store)
    }
}

#[derive(Clone, Debug)]
pub struct Warehouse {
    pub services: Services,
    /// In place of the folders, it lists the tables and decides their commits.
    pub catalog: Option<Arc<RestCatalog>>,
    root: Path,
}

impl Warehouse {
    /// The warehouse at `storage`, an `s3://` or `file://` URL or a path from `base`. Touches nothing.
    pub fn open(base: &FilePath, storage: &str) -> Result<Self> {
        if let Some(address) = Address::parse(storage).transpose()? {
            return Ok(Self {
                services: Services::new(address.store()?, &address.origin(), storage),
                catalog: None,
                root: address.key,
            });
        }
        let invalid = |cause: String| LakehouseError::InvalidStorage {
            storage: storage.to_owned(),
            cause,
        };
        let path = match url::Url::parse(storage) {
            Ok(url) if url.scheme() == "file" => url
                .to_file_path()
                .map_err(|()| invalid("it names another host".to_owned()))?,
            Ok(url) if url.has_authority() => {
                let (scheme, cause) = (
                    url.scheme(),
                    "only local folders and S3 are supported".to_owned(),
                );
                // The rest of the URL may hold credentials.
                return Err(LakehouseError::InvalidStorage {
                    storage: format!("{scheme}://…"),
                    cause,
                });
            }
            _ => base.join(storage),
        };
        let folder = without_dots(&path);
        let text = folder
            .to_str()
            .ok_or_else(|| invalid("its path is not UTF-8".to_owned()))?;
        let root = Path::parse(text).map_err(|error| invalid(error.to_string()))?;
        let services = Services::new(Arc::new(DurableLocalStore::new(&folder)), "", text);
        Ok(Self {
            services,
            catalog: None,
            root,
        })
    }

    /// The schema and name of every folder that may hold a table. A catalog may have a whole
    /// company's tables, so of those only the ones in `schemas` are listed.
    pub async fn list(&self, schemas: &[String]) -> Result<Vec<(String, String)>> {
        let mut names = Vec::new();
        if let Some(catalog) = &self.catalog {
            for schema in schemas {
                let tables = catalog.tables_in(schema).await?;
                names.extend(tables.into_iter().map(|table| (schema.clone(), table)));
            }
            return Ok(names);
        }
        for schema in self.folders_in(&self.root).await? {
            let tables = self.folders_in(&child(&self.root, &schema)).await?;
            names.extend(tables.into_iter().map(|table| (schema.clone(), table)));
        }
        Ok(names)
    }

    async fn folders_in(&self, parent: &Path) -> Result<Vec<String>> {
        let folders = self
            .services
            .store
            .list_with_delimiter(Some(parent))
            .await?
            .common_prefixes;
        let names = folders.iter().filter_map(Path::filename);
        Ok(names
            .filter(|name| !name.starts_with('.'))
            .map(str::to_owned)
            .collect())
    }

    /// The newest version of a table, or a blank one if it does not exist.
    pub async fn load(&self, schema: &str, table: &str) -> Result<Table> {
        let Some(catalog) = self.catalog.clone() else {
            return self.load_from_folder(schema, table).await;
        };
        let entry = Entry {
            catalog,
            schema: schema.to_owned(),
            table: table.to_owned(),
        };
        if let Some(table) = entry.load(&self.services).await? {
            return Ok(table);
        }
        // A table keeps its folder when it is renamed, and upkeep of a new one there would empty it.
        let path = child(
            &child(&self.root, schema),
            &format!("{table}-{}", (self.services.ids)().simple()),
        );
        Table::blank(Folder::new(self.services.clone(), path).listed_as(entry))
    }

    /// As [`Self::load`], but never from a catalog. Only such a table's commits can be staged.
    pub async fn load_from_folder(&self, schema: &str, table: &str) -> Result<Table> {
        let path = child(&child(&self.root, schema), table);
        Table::load(Folder::new(self.services.clone(), path)).await
    }

    /// The path of something kept beside the tables. `name` must start with a dot.
    pub fn side_path(&self, name: &str) -> Path {
        child(&self.root, name)
    }
}

/// Joins without the percent-encoding of `Path::join`, so that names are on the disk as written.
pub(crate) fn child(parent: &Path, name: &str) -> Path {
    Path::parse(format!("{parent}/{name}")).unwrap_or_else(|_| parent.clone().join(name))
}

fn without_dots(path: &FilePath) -> PathBuf {
    path.components().fold(PathBuf::new(), |mut clean, part| {
        if part == Component::ParentDir {
            clean.pop();
        } else {
            clean.push(part);
        }
        clean
    })
}
