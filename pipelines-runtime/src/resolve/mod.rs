//! From declared to validated: calls every query, builds the graph from what they read, and checks
//! the result against the stored tables. Nothing here writes.

mod columns;
mod dataset;
mod definition;
mod effect;
mod quarantine;
mod renames;
mod resolver;
mod sink;
mod stored;
mod streaming;

use std::collections::HashMap;
use std::sync::Arc;

pub(crate) use dataset::{ResolvedDataset, ResolvedFlow, ResolvedView, resolve_dataset};
pub(crate) use effect::Effect;
use pipelines_core::{
    DatasetId, DatasetKind, Diagnostic, Diagnostics, Graph, Refresh, RefreshRequest, Selection,
};
pub(crate) use resolver::{Mode, Resolver};
use serde::Serialize;

use crate::Project;
use crate::error::{Error, Fault, FaultKind, Result};
use crate::retry::Retries;

/// By dataset. `None` for a view. A fault here is in a source, and fails only that dataset.
type Resolved = Vec<Option<Result<Arc<ResolvedDataset>>>>;

/// A pipeline whose definitions are sound, with a plan for each flow.
pub struct Validated {
    pub(crate) project: Arc<Project>,
    pub(crate) graph: Graph,
    pub(crate) selection: Selection,
    /// Without the full refreshes that an earlier one, or a restore, made necessary.
    asked: Selection,
    pub(crate) datasets: Resolved,
    pub(crate) views: HashMap<DatasetId, Arc<ResolvedView>>,
}

/// A dataset as `dry-run` and `graph` show it.
#[derive(Clone, Debug, Serialize)]
pub struct DatasetOutline {
    pub name: String,
    pub kind: DatasetKind,
    pub comment: Option<String>,
    /// The datasets of this pipeline that it reads, and of those the ones it streams from.
    pub inputs: Vec<String>,
    pub streams: Vec<String>,
    /// The table that its expectations move rows to, if they do.
    pub quarantine: Option<String>,
    /// Each column's name and type. Empty for a view, or while a source has no files to tell them.
    pub columns: Vec<(String, String)>,
}

impl Project {
    /// Checks the definitions for a run. A source that cannot be read is left to fail its own flow.
    pub async fn validate(self: &Arc<Self>, request: &RefreshRequest) -> Result<Validated, Error> {
        self.validate_for(request, Mode::Run).await
    }

    /// Checks the definitions, and that every source without a declared schema can be read.
    pub async fn dry_run(self: &Arc<Self>, request: &RefreshRequest) -> Result<Validated, Error> {
        self.validate_for(request, Mode::DryRun).await
    }

    async fn validate_for(
        self: &Arc<Self>,
        request: &RefreshRequest,
        mode: Mode,
    ) -> Result<Validated, Error> {
        let mut errors = self.errors.clone();
        if errors.is_empty()
            && !self
                .pipeline
                .datasets()
                .any(|(_, dataset)| dataset.is_stored())
        {
            let hint =
                "put .sql files in transformations/, or list them under `libraries` in the spec";
            return Err(Error::invalid(
                Diagnostic::new("the pipeline defines no table").hint(hint),
            ));
        }
        let mut selection = self
            .select(request, mode)
            .await
            .map_err(|unknown| Error::Invalid(errors.clone().or_ok(()).err().unwrap_or(unknown)))?;
        let (asked, mut retries) = (selection.clone(), Retries::default());
        let (resolver, datasets, graph) = loop {
            let resolver = Resolver::new(self.clone(), mode, Some(selection.clone()));
            let datasets = resolver.resolve_all().await;
            let passing = self
                .faults_in(&datasets)
                .find(|fault| fault.kind == FaultKind::Passing);
            if let Some(fault) = passing
                && retries.wait(self, fault).await.is_ok()
            {
                continue;
            }
            // A full refresh changes what a table may become, and only the graph tells how far it reaches.
            let (graph, before) = (resolver.graph(), selection.fully_refreshed().count());
            selection = self
                .with_dependent_refreshes(selection, &graph, &datasets)
                .await?;
            if selection.fully_refreshed().count() == before {
                break (resolver, datasets, graph);
            }
        };

        let asked = asked
            .cascade(&self.pipeline, &graph)
            .map_err(Error::Failed)?;
        errors.extend(graph.cycles(&self.pipeline));
        errors.extend(resolver.view_errors());
        let is_reported = |fault: &Fault| match fault.kind {
            // A test's rows need suit only the datasets that it runs, which fail at their turn.
            FaultKind::Invalid => self.fixtures.is_none(),
            FaultKind::Data | FaultKind::Passing | FaultKind::Lost => mode == Mode::DryRun,
            FaultKind::Conflict
            | FaultKind::Diverged
            | FaultKind::Stale
            | FaultKind::Waiting
            | FaultKind::TooLarge
            | FaultKind::Upstream => false,
        };
        errors.extend(
            self.faults_in(&datasets)
                .filter(is_reported)
                .flat_map(|fault| fault.diagnostics),
        );
        errors
            .or_ok(Validated {
                project: self.clone(),
                graph,
                selection,
                asked,
                datasets,
                views: resolver.views(),
            })
            .map_err(Error::Invalid)
    }

    async fn select(
        self: &Arc<Self>,
        request: &RefreshRequest,
        mode: Mode,
    ) -> Result<Selection, Diagnostics> {
        let graph = match request.follows_edges() {
            true => Resolver::of_everything(self, mode).await.graph(),
            false => Graph::of(&self.pipeline),
        };
        let selection = Selection::new(request, &self.pipeline, &self.spec.namespace, &graph)?;
        if selection.is_empty() && self.errors.is_empty() && self.fixtures.is_none() {
            let diagnostic = Diagnostic::new("no table is selected");
            return Err(diagnostic
                .hint("a view is not stored; NAME+ selects the tables that read it")
                .into());
        }
        Ok(selection)
    }

    fn faults_in(&self, datasets: &Resolved) -> impl Iterator<Item = Fault> {
        datasets.iter().flatten().flat_map(|dataset| match dataset {
            Ok(resolved) => {
                let about = |fault: &Fault| {
                    fault
                        .clone()
                        .map(|error| error.about(&self.pipeline[resolved.id].name))
                };
                resolved
                    .flows
                    .iter()
                    .filter_map(|flow| flow.as_ref().err().map(about))
                    .collect()
            }
            Err(fault) => vec![fault.clone()],
        })
    }

    /// Adds the tables that stream from one that is, or has been, built again.
    async fn with_dependent_refreshes(
        &self,
        selection: Selection,
        graph: &Graph,
        datasets: &Resolved,
    ) -> Result<Selection, Error> {
        let mut selection = selection
            .cascade(&self.pipeline, graph)
            .map_err(Error::Failed)?;
        for resolved in datasets {
            if let Some(Ok(resolved)) = resolved
                && selection.get(resolved.id) == Some(Refresh::Usual)
                && stored::has_lost_its_place(self, resolved).await
            {
                // If a protected table is in the way, the stream fails and says why.
                selection = selection
                    .clone()
                    .with_full_refresh(resolved.id)
                    .cascade(&self.pipeline, graph)
                    .unwrap_or(selection);
            }
        }
        Ok(selection)
    }
}

impl Validated {
    /// Every dataset, each after those that it reads.
    pub fn outline(&self) -> Vec<DatasetOutline> {
        let pipeline = &self.project.pipeline;
        let outline = |id: DatasetId| {
            let inputs = self.graph.inputs(id);
            let names = |streams_only: bool| {
                let inputs = inputs
                    .iter()
                    .filter(|(_, streaming)| *streaming || !streams_only);
                inputs
                    .map(|(input, _)| pipeline[*input].name.to_string())
                    .collect()
            };
            let resolved = self.datasets[id.index()].iter().flatten();
            let columns = resolved
                .clone()
                .flat_map(|dataset| dataset.table.columns().fields());
            DatasetOutline {
                name: pipeline[id].name.to_string(),
                kind: pipeline[id].kind,
                comment: pipeline[id].options.comment.clone(),
                inputs: names(false),
                streams: names(true),
                quarantine: resolved
                    .clone()
                    .find_map(|dataset| dataset.quarantine.as_ref())
                    .map(|_| pipeline[id].name.quarantine().to_string()),
                columns: columns
                    .map(|field| {
                        (
                            field.name().clone(),
                            pipelines_spark_sql::type_name(field.data_type()),
                        )
                    })
                    .collect(),
            }
        };
        self.graph.in_order().into_iter().map(outline).collect()
    }

    /// What could not be checked, because a source has no files yet.
    pub fn unchecked(&self) -> Vec<Diagnostic> {
        let faults = self
            .datasets
            .iter()
            .flatten()
            .filter_map(|dataset| dataset.as_ref().err());
        faults
            .filter(|fault| fault.kind == FaultKind::Waiting)
            .map(|fault| fault.clone().first())
            .collect()
    }

    pub(crate) fn asked_full_refreshes(&self) -> impl Iterator<Item = &Arc<ResolvedDataset>> {
        self.datasets
            .iter()
            .flatten()
            .flatten()
            .filter(|dataset| self.asked.get(dataset.id) == Some(Refresh::Full))
    }
}
