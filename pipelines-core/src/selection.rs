//! Which tables a run refreshes, and how.

use std::collections::{HashMap, HashSet};

use crate::selector::{find_table, select};
use crate::{DatasetId, Diagnostic, Diagnostics, Graph, Namespace, Pipeline, TableOptions};

/// The refresh flags, as they were given.
#[derive(Clone, Debug, Default)]
pub struct RefreshRequest {
    pub refresh: Vec<String>,
    pub full_refresh: Vec<String>,
    /// Of the tables that `select` and `exclude` leave.
    pub full_refresh_all: bool,
    pub select: Vec<String>,
    pub exclude: Vec<String>,
}

impl RefreshRequest {
    /// Whether the graph must be known to tell which tables it means.
    pub fn follows_edges(&self) -> bool {
        self.select
            .iter()
            .chain(&self.exclude)
            .any(|text| text.contains('+'))
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Refresh {
    /// Do what new input calls for.
    Usual,
    /// Forget all progress and build the table again.
    Full,
}

#[derive(Clone, Debug)]
pub struct Selection(HashMap<DatasetId, Refresh>);

impl Selection {
    pub fn new<Q>(
        request: &RefreshRequest,
        pipeline: &Pipeline<Q>,
        namespace: &Namespace,
        graph: &Graph,
    ) -> Result<Self, Diagnostics> {
        let (mut chosen, mut errors) = (HashMap::new(), Diagnostics::default());
        let lists = [
            (&request.refresh, Refresh::Usual),
            (&request.full_refresh, Refresh::Full),
        ];
        for (names, refresh) in lists {
            for name in names {
                let Some(id) = errors.keep(find_table(name, pipeline, namespace)) else {
                    continue;
                };
                if chosen
                    .insert(id, refresh)
                    .is_some_and(|other| other != refresh)
                {
                    let message = format!("`{name}` is in both --refresh and --full-refresh");
                    errors.push(Diagnostic::new(message).hint("keep it in one of them"));
                }
            }
        }
        let [selected, excluded] = [&request.select, &request.exclude].map(|texts| {
            let ids = texts
                .iter()
                .filter_map(|text| errors.keep(select(text, pipeline, namespace, graph)));
            HashSet::<_>::from_iter(ids.flatten())
        });
        let means_all = chosen.is_empty() && request.select.is_empty();
        for (id, dataset) in pipeline.datasets() {
            if excluded.contains(&id) {
                chosen.remove(&id);
            } else if dataset.is_stored() && (means_all || selected.contains(&id)) {
                let full = request.full_refresh_all && dataset.options.allows_reset();
                chosen
                    .entry(id)
                    .or_insert(if full { Refresh::Full } else { Refresh::Usual });
            }
        }
        errors.or_ok(Self(chosen))
    }

    pub fn everything<Q>(pipeline: &Pipeline<Q>) -> Self {
        let stored = pipeline
            .datasets()
            .filter(|(_, dataset)| dataset.is_stored());
        Self(stored.map(|(id, _)| (id, Refresh::Usual)).collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Extends each full refresh to the tables that stream from it, which would otherwise get its
    /// rows twice. Refused if that takes in a protected table.
    pub fn cascade<Q>(
        mut self,
        pipeline: &Pipeline<Q>,
        graph: &Graph,
    ) -> Result<Self, Diagnostics> {
        let mut errors = Diagnostics::default();
        let asked: Vec<_> = self.fully_refreshed().collect();
        for source in asked {
            for id in graph
                .streaming_from(source)
                .into_iter()
                .filter(|id| pipeline[*id].is_stored())
            {
                self.0.insert(id, Refresh::Full);
                if !pipeline[id].options.allows_reset() {
                    errors.push(protected(pipeline, id, source));
                }
            }
        }
        errors.or_ok(self)
    }

    pub fn with_full_refresh(mut self, id: DatasetId) -> Self {
        self.0.insert(id, Refresh::Full);
        self
    }

    /// `None` for a dataset that the run leaves alone.
    pub fn get(&self, id: DatasetId) -> Option<Refresh> {
        self.0.get(&id).copied()
    }

    pub fn fully_refreshed(&self) -> impl Iterator<Item = DatasetId> {
        self.0
            .iter()
            .filter(|(_, refresh)| **refresh == Refresh::Full)
            .map(|(id, _)| *id)
    }
}

fn protected<Q>(pipeline: &Pipeline<Q>, id: DatasetId, source: DatasetId) -> Diagnostic {
    let (name, property) = (&pipeline[id].name, TableOptions::RESET_ALLOWED);
    let source_name = &pipeline[source].name;
    let message = if id == source {
        format!("`{name}` cannot be fully refreshed: its `{property}` is false")
    } else {
        format!(
            "`{source_name}` cannot be fully refreshed: `{name}` streams from it and would have to \
             be refreshed too, but its `{property}` is false"
        )
    };
    Diagnostic::new(message)
        .at(&pipeline[id].location)
        .hint("remove that property if the table really is to be built again")
}
