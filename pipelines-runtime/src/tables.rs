//! The warehouse's tables by their names in any letter case, each with its progress.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use pipelines_core::DatasetName;
use pipelines_lakehouse::{Table, Warehouse};
use tokio::sync::OnceCell;

use crate::error::{FaultKind, Result};
use crate::progress::Progress;
use crate::transaction::QUARANTINE;

/// The table properties that say what a table is to its pipeline.
pub(crate) mod property {
    pub const OWNER: &str = "pipelines.pipeline";
    pub const KIND: &str = "pipelines.kind";
    pub const PRIVATE: &str = "pipelines.private";
}

#[derive(Clone, Debug)]
pub(crate) struct Stored {
    pub name: DatasetName,
    pub table: Table,
    pub progress: Arc<Progress>,
    /// Set while the table is still stored under the name that it is renamed from.
    pub former_name: Option<DatasetName>,
}

impl Stored {
    /// The pipeline that created the table, if one did.
    pub fn owner(&self) -> Option<&str> {
        self.table.property(property::OWNER)
    }
}

pub(crate) struct Tables {
    pub warehouse: Warehouse,
    /// Those that the pipeline writes to.
    schemas: Vec<String>,
    /// By the names that they are renamed to.
    pub former_names: HashMap<DatasetName, DatasetName>,
    folders: Mutex<Arc<OnceCell<Arc<HashSet<DatasetName>>>>>,
    loaded: Mutex<HashMap<DatasetName, Stored>>,
}

impl Tables {
    pub fn new(
        warehouse: Warehouse,
        schemas: Vec<String>,
        former_names: HashMap<DatasetName, DatasetName>,
    ) -> Self {
        Self {
            warehouse,
            schemas,
            former_names,
            folders: Mutex::default(),
            loaded: Mutex::default(),
        }
    }

    /// The names of the warehouse's folders, as they are spelt there. Some may hold no table.
    pub async fn folders(&self) -> Result<Arc<HashSet<DatasetName>>> {
        let list = || async {
            let folders = self.warehouse.list(&self.schemas).await?.into_iter();
            let names = folders.map(|(schema, table)| DatasetName::table_in(schema, table));
            Result::<_>::Ok(Arc::new(names.collect()))
        };
        let folders = self
            .folders
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .clone();
        folders.get_or_try_init(list).await.cloned()
    }

    /// Has everything read again, so that a long run sees the tables that others have made.
    pub fn forget(&self) {
        *self.folders.lock().unwrap_or_else(PoisonError::into_inner) = Arc::default();
        self.loaded().clear();
    }

    fn loaded(&self) -> MutexGuard<'_, HashMap<DatasetName, Stored>> {
        self.loaded
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    /// The table as it was last loaded or committed here. It may not exist.
    pub async fn get(&self, name: &DatasetName) -> Result<Stored> {
        let known = self.loaded().get(name).cloned();
        match known {
            Some(stored) => Ok(stored),
            None => self.reload(name).await,
        }
    }

    /// As [`Self::get`], but with any commit that another run has made since.
    pub async fn newest(&self, name: &DatasetName) -> Result<Stored> {
        if let Some(owner) = self.quarantine_owner(name).await? {
            return Ok(Stored {
                name: name.clone(),
                table: self.companion(&owner, QUARANTINE).await?,
                progress: owner.progress,
                former_name: None,
            });
        }
        self.newest_plain(name).await
    }

    async fn newest_plain(&self, name: &DatasetName) -> Result<Stored> {
        let stored = self.get(name).await?;
        if stored.table.is_outdated().await? {
            self.reload(name).await
        } else {
            Ok(stored)
        }
    }

    /// The schema and the table of `name`, as the warehouse spells them.
    async fn spelling(&self, name: &DatasetName) -> Result<(String, String)> {
        let folders = self.folders().await?;
        let folder = folders.get(name).unwrap_or(name);
        Ok((
            folder.schema().unwrap_or_default().to_owned(),
            folder.table().to_owned(),
        ))
    }

    /// As it was last published.
    pub async fn quarantine_of(&self, owner: &DatasetName) -> Result<Table> {
        // A catalog lists only the owner.
        let (schema, table) = self.spelling(owner).await?;
        let name = DatasetName::table_in(schema, table).quarantine();
        let (schema, table) = self.spelling(&name).await?;
        Ok(self.warehouse.load_from_folder(&schema, &table).await?)
    }

    pub async fn reload(&self, name: &DatasetName) -> Result<Stored> {
        let (mut table, mut former_name) = (self.load(name).await?, None);
        if let Some(old) = self.former_names.get(name).filter(|_| !table.exists()) {
            let former = self.load(old).await?;
            if former.exists() {
                (table, former_name) = (former, Some(old.clone()));
            }
        }
        let progress = Progress::read(&table, name).await?;
        Ok(self.remember(Stored {
            name: name.clone(),
            table,
            progress: progress.into(),
            former_name,
        }))
    }

    /// What is stored under just this name.
    pub async fn load(&self, name: &DatasetName) -> Result<Table> {
        let (schema, table) = self.spelling(name).await?;
        Ok(self.warehouse.load(&schema, &table).await?)
    }

    /// The table whose quarantine `name` is, if it is one.
    pub async fn quarantine_owner(&self, name: &DatasetName) -> Result<Option<Stored>> {
        let Some(owner) = name.quarantine_owner() else {
            return Ok(None);
        };
        Ok(Some(self.newest_plain(&owner).await?)
            .filter(|owner| owner.progress.companions.contains_key(QUARANTINE)))
    }

    /// A companion as its owner's commit has decided it, published or not. It may not exist.
    pub async fn companion(&self, owner: &Stored, name: &str) -> Result<Table> {
        let table = match name {
            QUARANTINE => {
                self.quarantine_of(owner.former_name.as_ref().unwrap_or(&owner.name))
                    .await?
            }
            hidden => owner.table.hidden_table(hidden).await?,
        };
        Ok(match owner.progress.companions.get(name) {
            Some(staged) => table.with_staged(staged).await?,
            None => table,
        })
    }

    /// Every table of the warehouse that can be read here, in the order of their names.
    pub async fn all(&self) -> Result<Vec<Stored>> {
        let mut names = HashSet::clone(&*self.folders().await?);
        names.extend(self.loaded().keys().cloned());
        for (new, old) in &self.former_names {
            if names.contains(old)
                && self.get(new).await?.table.uuid() == self.get(old).await?.table.uuid()
            {
                names.retain(|name| name != old && *name != old.quarantine());
                names.insert(new.clone());
            }
        }
        let mut tables = Vec::new();
        for name in names {
            match self.get(&name).await {
                Ok(stored) => tables.extend(Some(stored).filter(|stored| stored.table.exists())),
                Err(fault) if fault.kind == FaultKind::Passing => return Err(fault),
                Err(_) => {}
            }
        }
        tables.sort_by_cached_key(|stored| stored.name.key());
        Ok(tables)
    }

    pub fn remember(&self, stored: Stored) -> Stored {
        self.loaded().insert(stored.name.clone(), stored.clone());
        stored
    }
}
