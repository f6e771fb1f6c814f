//! `report`: one HTML page that needs nothing else. `maud` escapes all that users wrote.

mod charts;
mod dataset;
mod graph;
mod model;
mod overview;

use std::path::Path;
use std::sync::Arc;

use maud::{DOCTYPE, Markup, PreEscaped, html};
use pipelines_core::{Diagnostic, RefreshRequest};
use pipelines_runtime::{Error, Project};

use self::model::Model;
use super::output::note;

const POLICY: &str = "default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'";

pub async fn write(project: &Arc<Project>, file: &Path, runs: usize) -> Result<(), Error> {
    let datasets = project
        .validate(&RefreshRequest::default())
        .await?
        .describe();
    let events = project.recent_events(runs).await?;
    let page = page(&project.spec().name, &Model::new(&datasets, &events))?;
    std::fs::write(file, page.into_string()).map_err(|error| {
        Error::failed(Diagnostic::new(format!(
            "cannot write {}: {error}",
            file.display()
        )))
    })?;
    note(format!("Wrote {}", file.display()));
    Ok(())
}

fn page(name: &str, model: &Model) -> Result<Markup, Error> {
    Ok(html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta http-equiv="Content-Security-Policy" content=(POLICY);
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (name) }
                style { (PreEscaped(include_str!("page.css"))) }
            }
            body {
                nav {
                    h1 { a href="#overview" { (name) } }
                    input #search type="search" placeholder="Search" title="Names, columns and statuses" aria-label="Search";
                    ul { @for node in model.nodes.iter().filter(|node| node.dataset.is_some()) {
                        li data-words=(node.words()) {
                            a .(node.state()) href=(node.href()) { (node.mark()) " " (node.label()) }
                        }
                    } }
                }
                main {
                    (graph::draw(model)?)
                    div #zoom {
                        button #zoom-in aria-label="Zoom in" { "+" }
                        button #zoom-out aria-label="Zoom out" { "−" }
                        button #fit { "Show all" }
                    }
                }
                aside {
                    (overview::section(model))
                    @for node in &model.nodes { (dataset::section(node, model)) }
                }
                script { (PreEscaped(include_str!("page.js"))) }
            }
        }
    })
}
