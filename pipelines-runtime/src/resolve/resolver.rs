//! Answers what a query reads. Every dataset is resolved in a task of its own, which waits for the
//! columns of its inputs. So each function is called once, and in no fixed order.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use arrow::datatypes::SchemaRef;
use futures::FutureExt;
use futures::future::BoxFuture;
use pipelines_core::{DatasetId, DatasetName, Diagnostic, Graph, Refresh, Selection};
use tokio::sync::SetOnce;

use super::dataset::{ResolvedDataset, ResolvedView, resolve_dataset, resolve_view};
use crate::Project;
use crate::context::Reader;
use crate::error::{Fault, FaultKind, Result, joined};
use crate::tables::{Stored, property};

/// Views that are read through this many others would exhaust the stack sooner or later.
const MAX_VIEW_DEPTH: usize = 100;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Mode {
    Run,
    DryRun,
}

/// Of a table, and of its quarantine.
type Columns = (SchemaRef, Option<SchemaRef>);

pub(crate) struct Resolver {
    pub project: Arc<Project>,
    mode: Mode,
    /// The tables that will be refreshed before they are read. Without it, all are read as stored.
    selection: Option<Selection>,
    columns: Vec<SetOnce<Result<Columns>>>,
    state: Mutex<State>,
}

struct State {
    graph: Graph,
    /// Each view that has been resolved, with its last reader's plan if it has one.
    views: HashMap<DatasetId, Option<Arc<ResolvedView>>>,
    view_errors: Vec<Diagnostic>,
}

fn upstream(name: &DatasetName) -> Fault {
    Fault::new(
        FaultKind::Upstream,
        Diagnostic::new(format!("its input `{name}` could not be resolved")),
    )
}

impl Resolver {
    pub fn new(project: Arc<Project>, mode: Mode, selection: Option<Selection>) -> Arc<Self> {
        let columns = project
            .pipeline
            .datasets()
            .map(|_| SetOnce::new())
            .collect();
        let state = State {
            graph: Graph::of(&project.pipeline),
            views: HashMap::new(),
            view_errors: Vec::new(),
        };
        Arc::new(Self {
            project,
            mode,
            selection,
            columns,
            state: Mutex::new(state),
        })
    }

    /// One that has resolved every dataset, as for a run of them all.
    pub async fn of_everything(project: &Arc<Project>, mode: Mode) -> Arc<Self> {
        let resolver = Self::new(
            project.clone(),
            mode,
            Some(Selection::everything(&project.pipeline)),
        );
        resolver.resolve_all().await;
        resolver
    }

    pub fn views(&self) -> HashMap<DatasetId, Arc<ResolvedView>> {
        let views = self.state().views.clone().into_iter();
        views.filter_map(|(id, view)| Some((id, view?))).collect()
    }

    pub fn is_dry_run(&self) -> bool {
        self.mode == Mode::DryRun
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state
            .lock()
            .unwrap_or_else(|poisoned| poisoned.into_inner())
    }

    pub fn graph(&self) -> Graph {
        self.state().graph.clone()
    }

    /// The errors in views, whose readers only learn that an input is at fault.
    pub fn view_errors(&self) -> Vec<Diagnostic> {
        let mut errors = self.state().view_errors.clone();
        errors.extend(
            self.graph()
                .cycles(&self.project.pipeline)
                .into_iter()
                .filter(|_| self.selection.is_none()),
        );
        errors
    }

    pub async fn resolve_all(self: &Arc<Self>) -> Vec<Option<Result<Arc<ResolvedDataset>>>> {
        let pipeline = &self.project.pipeline;
        let spawn = |id| tokio::spawn(self.clone().resolve_and_tell(id));
        let tasks: Vec<_> = pipeline
            .datasets()
            .map(|(id, dataset)| dataset.is_stored().then(|| spawn(id)))
            .collect();
        let mut datasets = Vec::new();
        for task in tasks {
            datasets.push(match task {
                Some(task) => Some(joined(task.await).and_then(|resolved| resolved)),
                None => None,
            });
        }
        // A view is resolved for its readers. One that has none is still checked.
        for (id, _) in pipeline
            .datasets()
            .filter(|(_, dataset)| !dataset.is_stored())
        {
            if !self.state().views.contains_key(&id) {
                self.view(id, &Reader::nobody(self), false).await.ok();
            }
        }
        datasets
    }

    async fn resolve_and_tell(self: Arc<Self>, id: DatasetId) -> Result<Arc<ResolvedDataset>> {
        let (name, refresh) = (
            &self.project.pipeline[id].name,
            self.selection
                .as_ref()
                .and_then(|selection| selection.get(id)),
        );
        let resolving = crate::panic::catch(resolve_dataset(
            &self,
            id,
            refresh.unwrap_or(Refresh::Usual),
            refresh.is_some(),
        ));
        let resolved = resolving
            .await
            .unwrap_or_else(|panic| Err(Fault::data(panic.about(name))));
        let stored = self
            .project
            .tables
            .get(name)
            .await
            .ok()
            .filter(|stored| stored.table.exists());
        let columns = match (&resolved, stored) {
            (Ok(_), Some(stored)) if refresh.is_none() => {
                Ok((stored.table.columns().clone(), None))
            }
            (Ok(dataset), _) => Ok((
                dataset.table.columns().clone(),
                dataset
                    .quarantine
                    .as_ref()
                    .map(|table| table.columns().clone()),
            )),
            // While a source is out of reach, readers can still be checked against what is stored.
            (Err(fault), Some(stored))
                if !matches!(fault.kind, FaultKind::Invalid | FaultKind::Upstream) =>
            {
                Ok((stored.table.columns().clone(), None))
            }
            (Err(_), _) => Err(upstream(name)),
        };
        self.columns[id.index()].set(columns).ok();
        resolved.map(Arc::new)
    }

    /// Notes an edge. An edge that closes a cycle is refused here, and reported from the graph.
    fn add_read(
        &self,
        input: DatasetId,
        reader: Option<DatasetId>,
        streaming: bool,
        is_resolved: bool,
    ) -> Result<()> {
        let Some(reader) = reader else { return Ok(()) };
        let graph = &mut self.state().graph;
        graph.add_read(input, reader, streaming);
        if !is_resolved && graph.reaches(reader, input) {
            return Err(upstream(&self.project.pipeline[input].name));
        }
        Ok(())
    }

    /// The columns that a table will have when `reader` runs.
    pub async fn columns_of(
        &self,
        name: &DatasetName,
        reader: Option<DatasetId>,
        streaming: bool,
    ) -> Result<SchemaRef> {
        let pipeline = &self.project.pipeline;
        let (own, owner) = (pipeline.id_of(name), name.quarantine_owner());
        if self.selection.is_some() {
            if let Some(id) = own.or_else(|| pipeline.id_of(owner.as_ref()?)) {
                let columns = &self.columns[id.index()];
                self.add_read(id, reader, streaming, columns.initialized())?;
                let (table, quarantine) = columns.wait().await.clone()?;
                if let Some(columns) = own.map(|_| table).or(quarantine) {
                    return Ok(columns);
                }
            }
            if pipeline.is_broken(name) || owner.is_some_and(|owner| pipeline.is_broken(&owner)) {
                return Err(upstream(name));
            }
        }
        Ok(self.stored_table(name).await?.table.columns().clone())
    }

    pub async fn stored_table(&self, name: &DatasetName) -> Result<Stored> {
        let (pipeline, id) = (&self.project.pipeline, self.project.pipeline.id_of(name));
        let stored = self.project.tables.newest(name).await?;
        let is_others = stored.owner() != Some(&self.project.spec.name);
        let (message, hint) = if !stored.table.exists() && id.is_some() {
            let diagnostic = Diagnostic::new(format!("`{name}` has not been built yet"));
            return Err(Fault::data(diagnostic.hint("`pipelines run` builds it")));
        } else if !stored.table.exists() {
            let folders: Vec<_> = self
                .project
                .tables
                .folders()
                .await?
                .iter()
                .filter(|folder| *folder != name)
                .cloned()
                .collect();
            let hint = pipeline.suggest(name, &folders);
            (
                format!("unknown table `{name}`"),
                hint.unwrap_or(
                    "it is neither defined in this pipeline nor in the warehouse".to_owned(),
                ),
            )
        } else if is_others && stored.table.property(property::PRIVATE).is_some() {
            (
                format!("`{name}` is private to another pipeline"),
                "take PRIVATE out of its definition there".to_owned(),
            )
        } else {
            return Ok(stored);
        };
        Err(Fault::invalid(Diagnostic::new(message).hint(hint)))
    }

    /// A view's plan, made for `reader`: what a stream infers depends on what its flow has read.
    pub fn view<'a>(
        self: &'a Arc<Self>,
        id: DatasetId,
        reader: &'a Reader,
        streaming: bool,
    ) -> BoxFuture<'a, Result<Arc<ResolvedView>>> {
        async move {
            let (name, known) = (
                &self.project.pipeline[id].name,
                self.state()
                    .views
                    .get(&id)
                    .cloned()
                    .flatten()
                    .filter(|view| view.suits_any_reader()),
            );
            self.add_read(id, reader.dataset, streaming, known.is_some())?;
            if let Some(view) = known {
                return Ok(view);
            }
            if reader.depth > MAX_VIEW_DEPTH {
                let diagnostic = Diagnostic::new(format!(
                    "`{name}` is read through more than {MAX_VIEW_DEPTH} views"
                ));
                return Err(Fault::invalid(
                    diagnostic.hint("make one of them a materialized view"),
                ));
            }
            let resolved = resolve_view(
                id,
                Reader {
                    dataset: Some(id),
                    depth: reader.depth + 1,
                    ..reader.clone()
                },
            )
            .await;
            let mut state = self.state();
            let resolved = resolved.map(Arc::new);
            state.views.insert(id, resolved.as_ref().ok().cloned());
            resolved.map_err(|fault| match fault.kind {
                FaultKind::Invalid if self.project.fixtures.is_none() => {
                    state.view_errors.extend(
                        fault
                            .map(|error| error.at(&self.project.pipeline[id].location).about(name))
                            .diagnostics,
                    );
                    upstream(name)
                }
                _ => fault,
            })
        }
        .boxed()
    }
}
