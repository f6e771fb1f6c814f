//! Runs a pipeline on given rows in a scratch warehouse, for users' tests.

mod checks;
mod fixtures;

use std::path::Path;
use std::sync::Arc;

pub(crate) use fixtures::{Fixture, Fixtures};
use pipelines_core::{Diagnostic, RefreshRequest, Rows, Spec, find_table};
use tempfile::TempDir;

use crate::error::Error;
use crate::resolve::{Mode, Resolver};
use crate::{DatasetReport, Project, RunOptions};

pub struct Sandbox {
    pub spec: Spec,
    scratch: TempDir,
    given: Vec<Fixture>,
    last_run: Option<(Arc<Project>, Vec<DatasetReport>)>,
}

fn failure(message: String) -> Error {
    Error::failed(Diagnostic::new(message))
}

fn scratch_in(folder: &Path) -> Result<TempDir, Error> {
    let made = tempfile::Builder::new()
        .prefix("pipelines-test-")
        .tempdir_in(folder);
    made.map_err(|error| failure(format!("cannot make a scratch folder: {error}")))
}

impl Sandbox {
    pub fn new(spec: Spec) -> Result<Self, Error> {
        let scratch = scratch_in(&std::env::temp_dir())?;
        Ok(Self {
            spec,
            scratch,
            given: Vec::new(),
            last_run: None,
        })
    }

    /// Adds rows to an input. The path of a file starts at `base`.
    pub fn give(&mut self, input: &str, rows: &Rows, base: &Path) -> Result<(), Error> {
        let known = self.given.iter().position(|fixture| fixture.is_of(input));
        let place = known.unwrap_or_else(|| {
            let folder = self
                .scratch
                .path()
                .join(format!("given-{}", self.given.len()));
            self.given.push(Fixture::new(input, folder));
            self.given.len() - 1
        });
        Ok(self.given[place].add(rows, base)?)
    }

    fn open(&self, warehouse: &Path, fixtures: Fixtures) -> Result<Arc<Project>, Error> {
        let mut spec = self.spec.clone();
        spec.store_in(warehouse);
        Project::open(spec, None, Some(fixtures), |_| {})
    }

    /// Gives the rows of a dataset the columns that its definition would, where that tells them.
    async fn find_columns(&mut self) -> Result<(), Error> {
        let empty = scratch_in(self.scratch.path())?;
        let fixtures = Fixtures {
            given: self.given.clone(),
            empty_folder: Some(empty.path().to_owned()),
        };
        let project = self.open(empty.path(), fixtures)?;
        let resolver = Resolver::of_everything(&project, Mode::DryRun).await;
        for fixture in self
            .given
            .iter_mut()
            .filter(|fixture| fixture.columns.is_none())
        {
            let Some(name) = fixture.table_name(&project) else {
                continue;
            };
            let view = project
                .pipeline
                .id_of(&name)
                .and_then(|id| resolver.views().remove(&id));
            fixture.columns = match view {
                Some(view) => Some(view.plan.schema().inner().clone()),
                None => resolver.columns_of(&name, None, false).await.ok(),
            };
        }
        Ok(())
    }

    /// Runs these datasets, and all that lies between them and the given rows. A table that fails is
    /// no error here.
    pub async fn run(&mut self, targets: &[&str]) -> Result<(), Error> {
        self.find_columns().await?;
        let fixtures = Fixtures {
            given: self.given.clone(),
            empty_folder: None,
        };
        let project = self.open(&self.scratch.path().join("warehouse"), fixtures)?;
        let mut exclude: Vec<_> = self
            .given
            .iter()
            .map(|fixture| fixture.input.clone())
            .collect();
        exclude.retain(|input| find_table(input, &project.pipeline, &self.spec.namespace).is_ok());
        let select = targets
            .iter()
            .map(|target| format!("+{}", target.trim()))
            .collect();
        let request = RefreshRequest {
            select,
            exclude,
            ..RefreshRequest::default()
        };
        let report = project
            .validate(&request)
            .await?
            .run(RunOptions::default())
            .await?;
        self.last_run = Some((project, report.datasets));
        Ok(())
    }
}
