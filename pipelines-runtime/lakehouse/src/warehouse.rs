//! The warehouse: a folder for each schema, and in it a folder for each table.

use std::fmt;
use std::path::{Component, Path as FilePath, PathBuf};
use std::sync::Arc;

use chrono::{DateTime, Utc};
use object_store::ObjectStore;
use object_store::path::Path;
use uuid::Uuid;

use crate::folder::Folder;
use crate::{DurableLocalStore, LakehouseError, Result, Table};

/// All that tables take from the outside world.
#[derive(Clone)]
pub struct Services {
    pub store: Arc<dyn ObjectStore>,
    pub clock: Arc<dyn Fn() -> DateTime<Utc> + Send + Sync>,
    pub ids: Arc<dyn Fn() -> Uuid + Send + Sync>,
}

impl fmt::Debug for Services {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Services({})", self.store)
    }
}

#[derive(Clone, Debug)]
pub struct Warehouse {
    pub services: Services,
    root: Path,
}

impl Warehouse {
    /// The warehouse at `storage`, a `file://` URL or a path from `base`. Touches nothing.
    pub fn open(base: &FilePath, storage: &str) -> Result<Self> {
        let invalid = |cause: String| LakehouseError::InvalidStorage {
            storage: storage.to_owned(),
            cause,
        };
        let path = match url::Url::parse(storage) {
            Ok(url) if url.scheme() == "file" => url
                .to_file_path()
                .map_err(|()| invalid("it names another host".to_owned()))?,
            Ok(url) if url.has_authority() => {
                let (scheme, cause) = (url.scheme(), "only local folders are supported".to_owned());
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
        let store = Arc::new(DurableLocalStore::new(&folder));
        let services = Services {
            store,
            clock: Arc::new(Utc::now),
            ids: Arc::new(Uuid::new_v4),
        };
        Ok(Self { services, root })
    }

    /// The schema and name of every folder that may hold a table.
    pub async fn list(&self) -> Result<Vec<(String, String)>> {
        let mut names = Vec::new();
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
