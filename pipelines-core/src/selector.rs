//! What `--select` and `--exclude` take: a name or a wildcard, with `+` before it for all that it
//! reads, and after it for all that reads it.

use globset::GlobBuilder;

use crate::{DatasetId, Diagnostic, Graph, Namespace, Pipeline, split_name};

pub(crate) fn select<Q>(
    text: &str,
    pipeline: &Pipeline<Q>,
    namespace: &Namespace,
    graph: &Graph,
) -> Result<Vec<DatasetId>, Diagnostic> {
    let (text, name) = (text.trim(), text.trim().trim_matches('+'));
    let named = match name.contains(['*', '?']) {
        true => matching(name, pipeline)?,
        false => vec![find_dataset(name, true, pipeline, namespace)?],
    };
    let upstream = text.starts_with('+').then(|| graph.upstream(&named));
    let downstream = text.ends_with('+').then(|| graph.downstream(&named));
    Ok([Some(named), upstream, downstream]
        .into_iter()
        .flatten()
        .flatten()
        .collect())
}

/// A pattern with no schema matches in every schema.
fn matching<Q>(pattern: &str, pipeline: &Pipeline<Q>) -> Result<Vec<DatasetId>, Diagnostic> {
    let glob = GlobBuilder::new(pattern).case_insensitive(true).build();
    let glob = glob
        .map_err(|error| Diagnostic::new(error.to_string()))?
        .compile_matcher();
    let matches = pipeline
        .datasets()
        .filter(|(_, dataset)| match pattern.contains('.') {
            true => glob.is_match(dataset.name.to_string()),
            false => glob.is_match(dataset.name.table()),
        });
    let ids: Vec<_> = matches.map(|(id, _)| id).collect();
    if ids.is_empty() {
        return Err(Diagnostic::new(format!("no dataset matches `{pattern}`")).hint(LISTED));
    }
    Ok(ids)
}

const LISTED: &str = "`pipelines graph` lists them";

fn find_dataset<Q>(
    text: &str,
    or_its_quarantine: bool,
    pipeline: &Pipeline<Q>,
    namespace: &Namespace,
) -> Result<DatasetId, Diagnostic> {
    let parts = split_name(text);
    let (table, name) = (
        namespace.qualify(&parts)?,
        pipeline.qualify(&parts, namespace)?,
    );
    let owner = table.quarantine_owner().filter(|_| or_its_quarantine);
    let mut meanings = [&table, &name].into_iter().chain(&owner);
    meanings
        .find_map(|name| pipeline.id_of(name))
        .ok_or_else(|| {
            let diagnostic =
                Diagnostic::new(format!("the pipeline has no table `{}`", text.trim()));
            diagnostic.hint(pipeline.suggest(&name, &[]).unwrap_or(LISTED.into()))
        })
}

/// A stored dataset, by the name that a user typed.
pub fn find_table<Q>(
    text: &str,
    pipeline: &Pipeline<Q>,
    namespace: &Namespace,
) -> Result<DatasetId, Diagnostic> {
    let id = find_dataset(text, false, pipeline, namespace)?;
    if !pipeline[id].is_stored() {
        let message = format!("`{}` is a view, which is not stored", pipeline[id].name);
        return Err(Diagnostic::new(message).hint("refresh the tables that read it"));
    }
    Ok(id)
}
