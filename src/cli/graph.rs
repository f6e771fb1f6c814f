//! `graph`, in its four formats.

use std::collections::HashMap;

use pipelines_core::DatasetKind;
use pipelines_runtime::DatasetOutline;
use serde_json::json;

use super::args::GraphFormat;
use super::output::table;

pub fn render(datasets: &[DatasetOutline], format: GraphFormat) -> String {
    match format {
        GraphFormat::Text => text(datasets),
        GraphFormat::Mermaid => diagram("flowchart LR", "", datasets, mermaid_node, mermaid_edge),
        GraphFormat::Dot => diagram(
            "digraph pipeline {\n    rankdir=LR;",
            "\n}",
            datasets,
            dot_node,
            dot_edge,
        ),
        GraphFormat::Json => json!({ "datasets": datasets }).to_string(),
    }
}

fn text(datasets: &[DatasetOutline]) -> String {
    let row = |dataset: &DatasetOutline| {
        let read = |input: &String| {
            if dataset.streams.contains(input) {
                format!("STREAM {input}")
            } else {
                input.clone()
            }
        };
        vec![
            dataset.name.clone(),
            dataset.kind.to_string(),
            dataset
                .inputs
                .iter()
                .map(read)
                .collect::<Vec<_>>()
                .join(", "),
        ]
    };
    let quarantine = |dataset: &DatasetOutline| {
        Some(vec![
            dataset.quarantine.clone()?,
            "quarantine".to_owned(),
            dataset.name.clone(),
        ])
    };
    table(
        &["dataset", "kind", "reads"],
        |_| false,
        datasets
            .iter()
            .flat_map(|dataset| [Some(row(dataset)), quarantine(dataset)])
            .flatten(),
    )
}

/// Nodes go by their numbers, so that a name is only ever a label.
fn diagram(
    opening: &str,
    closing: &str,
    datasets: &[DatasetOutline],
    node: fn(usize, &DatasetOutline) -> String,
    edge: fn(usize, usize, bool) -> String,
) -> String {
    let numbers: HashMap<_, _> = datasets
        .iter()
        .enumerate()
        .map(|(number, dataset)| (&dataset.name, number))
        .collect();
    let mut lines: Vec<_> = datasets
        .iter()
        .enumerate()
        .map(|(number, dataset)| node(number, dataset))
        .collect();
    for (reader, dataset) in datasets.iter().enumerate() {
        lines.extend(
            dataset
                .inputs
                .iter()
                .map(|input| edge(numbers[input], reader, dataset.streams.contains(input))),
        );
    }
    format!("{opening}\n    {}{closing}", lines.join("\n    "))
}

fn mermaid_node(number: usize, dataset: &DatasetOutline) -> String {
    let spell = |c: char| {
        if c.is_alphanumeric() || "._- ".contains(c) {
            c.to_string()
        } else {
            format!("#{};", c as u32)
        }
    };
    let label: String = dataset.name.chars().map(spell).collect();
    match dataset.kind {
        DatasetKind::StreamingTable => format!("n{number}[(\"{label}\")]"),
        DatasetKind::Sink => format!("n{number}>\"{label}\"]"),
        DatasetKind::MaterializedView => format!("n{number}[\"{label}\"]"),
        DatasetKind::View => format!("n{number}([\"{label}\"])"),
    }
}

fn mermaid_edge(input: usize, reader: usize, streaming: bool) -> String {
    format!(
        "n{input} -->{} n{reader}",
        if streaming { "|stream|" } else { "" }
    )
}

fn dot_node(number: usize, dataset: &DatasetOutline) -> String {
    let shape = match dataset.kind {
        DatasetKind::StreamingTable => "cylinder",
        DatasetKind::Sink => "cds",
        DatasetKind::MaterializedView => "box",
        DatasetKind::View => "ellipse",
    };
    format!("n{number} [label={}, shape={shape}];", json!(dataset.name))
}

fn dot_edge(input: usize, reader: usize, streaming: bool) -> String {
    format!(
        "n{input} -> n{reader}{};",
        if streaming { " [label=\"stream\"]" } else { "" }
    )
}
