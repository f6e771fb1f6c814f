//! The panel of one dataset or source.

use std::collections::BTreeSet;

use maud::{Markup, html};
use pipelines_runtime::{Description, Origin};

use super::charts::{self, moment};
use super::model::{Model, Node};
use crate::cli::output::counted;

/// A continuous run has a refresh for each round.
const MOST_BARS: usize = 120;

pub fn section<'a>(node: &Node<'a>, model: &Model<'a>) -> Markup {
    let links = |title: &str, numbers: Vec<usize>| {
        html! { @if !numbers.is_empty() {
            p .links { span .faint { (title) } @for number in numbers { " " (model.nodes[number].link()) } }
        } }
    };
    html! {
        section id={ "n" (node.number) } hidden {
            h2 { (node.name) }
            p .faint { (node.kind()) @if let Some(rows) = node.dataset.and_then(|dataset| dataset.rows) { " · " (counted(rows, "row")) } }
            @if let Some(comment) = node.dataset.and_then(|dataset| dataset.outline.comment.as_ref()) { p { (comment) } }
            (last_refresh(node))
            (links("Reads", node.inputs.iter().map(|(input, _)| *input).collect()))
            (links("Read by", node.readers.clone()))
            @if let Some(dataset) = node.dataset {
                (history(node))
                (columns(node, dataset, model))
                (rules(dataset))
                h3 { "Definition" }
                @for (at, text) in &dataset.definitions { p .faint { (at) } pre { (text) } }
            }
        }
    }
}

fn last_refresh(node: &Node) -> Markup {
    html! { @if let Some(event) = node.refreshes.last() {
        div .outcome .(node.state()) {
            b { (node.state()) @if let Some(how) = event.refresh.as_ref().filter(|how| *how != node.state()) { ": " (how) } }
            " " span .faint { (moment(event)) }
            div { (event.error.as_ref().unwrap_or(&event.reason)) }
        }
    } }
}

fn history(node: &Node) -> Markup {
    let events = &node.refreshes[node.refreshes.len().saturating_sub(MOST_BARS)..];
    let expectations: BTreeSet<_> = events
        .iter()
        .flat_map(|event| &event.expectations)
        .map(|count| &count.name)
        .collect();
    html! {
        @if !events.is_empty() {
            h3 { "Recent runs" }
            div .charts {
                (charts::rows_and_time(events))
                @for name in expectations { (charts::pass_rate(name, events)) }
            }
        }
        @if !node.repairs.is_empty() {
            h3 { "Repairs" }
            table { @for event in node.repairs.iter().rev() {
                tr { td { (moment(event)) } td { (event.event) " " (event.reason) } }
            } }
        }
    }
}

fn column_link(node: &Node, place: Option<usize>, column: &str) -> Markup {
    let href = node.href() + &place.map(|place| format!("c{place}")).unwrap_or_default();
    html! { a href=(href) { span .faint { (node.label()) "." } wbr; (column) } }
}

fn origin_link(origin: &Origin, model: &Model) -> Option<Markup> {
    let node = model.find(&origin.source)?;
    let place = node.dataset.and_then(|dataset| {
        dataset
            .columns
            .iter()
            .position(|column| column.name == origin.column)
    });
    Some(column_link(node, place, &origin.column))
}

fn columns<'a>(node: &Node, dataset: &'a Description, model: &Model<'a>) -> Markup {
    let use_link = |(reader, place): &(usize, usize)| {
        let reader = &model.nodes[*reader];
        Some(column_link(
            reader,
            Some(*place),
            &reader.dataset?.columns[*place].name,
        ))
    };
    html! {
        h3 { "Columns" }
        table .columns {
            tr { th { "Name" } th { "Made from" } th { "Goes into" } }
            @for (place, column) in dataset.columns.iter().enumerate() {
                tr id={ "n" (node.number) "c" (place) } {
                    td { b { (column.name) } div .faint { (column.type_name) } @if let Some(comment) = &column.comment { (comment) } }
                    td { @for link in column.origins.iter().filter_map(|origin| origin_link(origin, model)) { (link) } }
                    td { @for link in model.uses_of(node, &column.name).iter().filter_map(use_link) { (link) } }
                }
            }
        }
    }
}

fn rules(dataset: &Description) -> Markup {
    html! { @if !dataset.rules.is_empty() {
        h3 { "Expectations" }
        table { @for rule in &dataset.rules {
            tr { td { b { (rule.name) } div .faint { (rule.action) } } td { code { (rule.condition) } } }
        } }
    } }
}
