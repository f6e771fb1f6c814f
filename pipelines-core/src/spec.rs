//! The spec file, `pipeline.yml`, and the SQL files that it names.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use serde::Deserialize;

use crate::folder::matching_files;
use crate::name::check_folder_name;
use crate::{Conf, Diagnostic, Location, Namespace, did_you_mean, yaml};

const FILE_NAMES: [&str; 4] = [
    "pipeline.yml",
    "pipeline.yaml",
    "spark-pipeline.yml",
    "spark-pipeline.yaml",
];
const DEFAULT_LIBRARY: &str = "transformations/**";

#[derive(Clone, Debug)]
pub struct Spec {
    pub name: String,
    /// The project's folder. Every relative path starts here.
    pub root: PathBuf,
    /// The warehouse, as it was written: a path or a URL.
    pub storage: String,
    pub rest_catalog: Option<RestCatalogSpec>,
    pub namespace: Namespace,
    pub conf: Conf,
    /// `None` when the spec lists none.
    libraries: Option<Vec<String>>,
    location: Location,
}

/// Its secrets are references to the environment.
#[derive(Clone, Debug, Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "keys such as `uri: https://host/path`"
)]
pub struct RestCatalogSpec {
    pub uri: String,
    pub warehouse: Option<String>,
    pub token: Option<String>,
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    pub scope: Option<String>,
    pub oauth2_server_uri: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "keys such as `name: orders`")]
struct SpecFile {
    name: String,
    storage: Option<String>,
    catalog: Option<String>,
    rest_catalog: Option<RestCatalogSpec>,
    #[serde(alias = "database")]
    schema: Option<String>,
    configuration: Option<BTreeMap<String, String>>,
    libraries: Option<Vec<Library>>,
    environments: Option<BTreeMap<String, Environment>>,
}

#[derive(Deserialize)]
#[serde(
    deny_unknown_fields,
    expecting = "keys such as `storage: dev-warehouse`"
)]
struct Environment {
    storage: Option<String>,
    rest_catalog: Option<RestCatalogSpec>,
    #[serde(alias = "database")]
    schema: Option<String>,
    configuration: Option<BTreeMap<String, String>>,
}

impl SpecFile {
    fn enter(&mut self, name: &str) -> Result<(), Diagnostic> {
        let mut all = self.environments.take().unwrap_or_default();
        let environment = all.remove(name).ok_or_else(|| {
            let hint =
                did_you_mean(name, all.keys()).unwrap_or("add it under `environments`".to_owned());
            Diagnostic::new(format!("the spec has no environment `{name}`")).hint(hint)
        })?;
        // With the usual catalog, other storage would still change the usual tables.
        if environment.storage.is_some() || environment.rest_catalog.is_some() {
            self.rest_catalog = environment.rest_catalog;
        }
        self.storage = environment.storage.or(self.storage.take());
        self.schema = environment.schema.or(self.schema.take());
        let settings = environment.configuration.unwrap_or_default();
        self.configuration.get_or_insert_default().extend(settings);
        Ok(())
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`glob: {include: PATH}`")]
struct Library {
    glob: Include,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "`include: PATH`")]
struct Include {
    include: String,
}

impl Spec {
    /// The spec file of `folder`, or of the nearest folder above it.
    pub fn find(folder: &Path) -> Result<PathBuf, Diagnostic> {
        for folder in folder.ancestors() {
            if let Some(file) = Self::file_in(folder)? {
                return Ok(file);
            }
        }
        Err(Diagnostic::new(format!(
            "no pipeline.yml in {} or above it",
            folder.display()
        ))
        .hint("pass --spec FILE, or start a project with `pipelines init --name NAME`"))
    }

    /// The spec file of `folder` itself.
    pub fn file_in(folder: &Path) -> Result<Option<PathBuf>, Diagnostic> {
        let mut found = FILE_NAMES.iter().filter(|name| folder.join(name).is_file());
        match (found.next(), found.next()) {
            (Some(first), Some(second)) => {
                let message = format!("{} holds both {first} and {second}", folder.display());
                Err(Diagnostic::new(message).hint("remove one, or choose with --spec FILE"))
            }
            (only, _) => Ok(only.map(|name| folder.join(name))),
        }
    }

    /// With the keys of `environment` in place of the usual ones.
    pub fn load(file: &Path, environment: Option<&str>) -> Result<Self, Diagnostic> {
        let unreadable =
            |error| Diagnostic::new(format!("cannot read {}: {error}", file.display()));
        let text = std::fs::read_to_string(file).map_err(unreadable)?;
        let absolute = std::path::absolute(file).map_err(unreadable)?;
        let root = absolute
            .parent()
            .unwrap_or(&absolute)
            .canonicalize()
            .map_err(unreadable)?;
        let location = Location::new(file.file_name().unwrap_or_default().to_string_lossy(), 1, 1);
        let mut parsed: SpecFile = yaml::parse(&text, "spec", &location)?;
        if let Some(name) = environment {
            parsed.enter(name)?;
        }

        let line_of = |key: &str| location.line_with(key, &text);
        let schema = parsed.schema.unwrap_or_else(|| "default".to_owned());
        check_folder_name(&schema).map_err(|error| error.at(&line_of(&schema)))?;
        let mut conf = Conf::default();
        for (key, value) in parsed.configuration.iter().flatten() {
            conf.set(key, value)
                .map_err(|error| error.at(&line_of(key)))?;
        }
        let includes = |all: Vec<Library>| all.into_iter().map(|one| one.glob.include).collect();
        Ok(Self {
            name: parsed.name,
            root,
            storage: parsed.storage.unwrap_or_else(|| "warehouse".to_owned()),
            rest_catalog: parsed.rest_catalog,
            namespace: Namespace {
                catalog: parsed.catalog.unwrap_or_else(|| "lakehouse".to_owned()),
                schema,
            },
            conf,
            libraries: parsed.libraries.map(includes),
            location,
        })
    }

    /// Puts `folder` in the place of its warehouse and catalog.
    pub fn store_in(&mut self, folder: &Path) {
        (self.storage, self.rest_catalog) = (folder.display().to_string(), None);
    }

    /// The start of the spec file.
    pub fn location(&self) -> &Location {
        &self.location
    }

    /// The `.sql` files that `libraries` matches, each once, in order.
    pub fn sql_files(&self) -> Result<BTreeSet<PathBuf>, Diagnostic> {
        let default = [DEFAULT_LIBRARY.to_owned()];
        let mut files = BTreeSet::new();
        for include in self.libraries.as_deref().unwrap_or(&default) {
            let is_glob = |part: &&str| part.contains(['*', '?', '[', '{']);
            let fixed: Vec<_> = include
                .split('/')
                .take_while(|part| !is_glob(part))
                .collect();
            let start = self.root.join(fixed.join("/"));
            if self.libraries.is_none() && !start.exists() {
                continue;
            }
            let pattern: Vec<_> = include.split('/').skip(fixed.len()).collect();
            let pattern = if pattern.is_empty() {
                "**".to_owned()
            } else {
                pattern.join("/")
            };
            files.extend(matching_files(&start, &pattern, &["sql"]).map_err(|error| {
                Diagnostic::new(format!("cannot list the library `{include}`: {error}"))
                    .at(&self.location)
                    .hint("paths under `libraries` start from the spec's folder")
            })?);
        }
        Ok(files)
    }
}
