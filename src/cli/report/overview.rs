//! The panel that the page opens with: the last run, and those before it.

use maud::{Markup, html};
use pipelines_runtime::Event;

use super::charts::{self, moment};
use super::model::{Model, state_of};
use crate::cli::output::duration;

pub fn section(model: &Model) -> Markup {
    let of_kind = |kind: &'static str| model.events.iter().filter(move |event| event.event == kind);
    let (runs, newest) = (
        Vec::from_iter(of_kind("run")),
        of_kind("refresh").next_back(),
    );
    html! {
        section #overview {
            h2 { "Last run" }
            @if let Some(newest) = newest {
                @if let Some(run) = runs.iter().find(|run| run.run_id == newest.run_id) {
                    div .outcome .(state_of(run)) {
                        b { (state_of(run)) } " in " (duration(run.duration_ms)) " " span .faint { (moment(run)) }
                    }
                }
                p .faint { (newest.run_id) }
                @if !runs.is_empty() { div .charts {
                    (charts::rows_and_time(&runs))
                } }
                h3 { "Timeline" }
                (timeline(model, &newest.run_id))
            } @else {
                p { "The pipeline has not run yet." }
            }
            p .faint { "Choose a dataset to see its columns and history. Drag to move the graph, and scroll to zoom. A dashed edge is a stream." }
        }
    }
}

/// Each dataset's last refresh in that run. What failed comes first.
fn timeline(model: &Model, run_id: &str) -> Markup {
    let lasts = model
        .nodes
        .iter()
        .filter_map(|node| Some((node, *node.refreshes.last()?)));
    let mut rows: Vec<_> = lasts.filter(|(_, event)| event.run_id == run_id).collect();
    rows.sort_by_key(|(node, event)| {
        (
            node.state() != "failed",
            event.started_at.is_none(),
            event.started_at,
        )
    });
    let first = rows.iter().filter_map(|(_, event)| event.started_at).min();
    let start = |event: &Event| {
        event
            .started_at
            .zip(first)
            .map_or(0.0, |(at, first)| (at - first).as_seconds_f64() * 1000.0)
    };
    let whole = rows
        .iter()
        .map(|(_, event)| start(event) + event.duration_ms as f64)
        .fold(1.0, f64::max);
    html! {
        table .timeline { @for (node, event) in rows {
            tr {
                td { (node.mark()) " " (node.link()) }
                td { @if event.started_at.is_some() {
                    i .(node.state()) title=(event.reason)
                        style=(format!("margin-left:{:.1}%;width:{:.1}%", 99.0 * start(event) / whole, 99.0 * event.duration_ms as f64 / whole)) {}
                } }
                td .faint { @if event.started_at.is_some() { (duration(event.duration_ms)) } @else { "skipped" } }
            }
        } }
    }
}
