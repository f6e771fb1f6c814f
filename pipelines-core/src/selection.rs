//! Which tables a run refreshes, and how.

use std::collections::HashMap;

use crate::{
    DatasetId, Diagnostic, Diagnostics, Graph, Namespace, Pipeline, TableOptions, split_name,
};

/// The refresh flags, as they were given.
#[derive(Clone, Debug, Default)]
pub struct RefreshRequest {
    pub refresh: Vec<String>,
    pub full_refresh: Vec<String>,
    pub full_refresh_all: bool,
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
    ) -> Result<Self, Diagnostics> {
        let mut chosen = HashMap::new();
        if request.refresh.is_empty() && request.full_refresh.is_empty() {
            for (id, dataset) in pipeline
                .datasets()
                .filter(|(_, dataset)| dataset.is_stored())
            {
                let full = request.full_refresh_all && dataset.options.allows_reset();
                chosen.insert(id, if full { Refresh::Full } else { Refresh::Usual });
            }
        }
        let mut errors = Diagnostics::default();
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
        errors.or_ok(Self(chosen))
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

/// A stored dataset, by the name that a user typed.
pub fn find_table<Q>(
    text: &str,
    pipeline: &Pipeline<Q>,
    namespace: &Namespace,
) -> Result<DatasetId, Diagnostic> {
    let parts = split_name(text);
    let (table, name) = (
        namespace.qualify(&parts)?,
        pipeline.qualify(&parts, namespace)?,
    );
    match pipeline.id_of(&table).or_else(|| pipeline.id_of(&name)) {
        Some(id) if pipeline[id].is_stored() => Ok(id),
        Some(_) => Err(
            Diagnostic::new(format!("`{name}` is a view, which is not stored"))
                .hint("refresh the tables that read it"),
        ),
        None => Err(
            Diagnostic::new(format!("the pipeline has no table `{}`", text.trim())).hint(
                pipeline
                    .suggest(&name, &[])
                    .unwrap_or("`pipelines graph` lists them".into()),
            ),
        ),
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
