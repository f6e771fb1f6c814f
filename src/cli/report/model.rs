//! What the page shows: a node for each dataset and source, with its events.

use std::collections::HashMap;

use maud::{Markup, html};
use pipelines_runtime::{Description, Event, Origin, Status};

pub struct Node<'a> {
    /// Elements go by this, so that a name is only ever text.
    pub number: usize,
    pub name: &'a str,
    /// `None` for a source outside the pipeline.
    pub dataset: Option<&'a Description>,
    /// Each with whether it is streamed.
    pub inputs: Vec<(usize, bool)>,
    pub readers: Vec<usize>,
    /// The oldest first.
    pub refreshes: Vec<&'a Event>,
    pub repairs: Vec<&'a Event>,
}

impl Node<'_> {
    pub fn href(&self) -> String {
        format!("#n{}", self.number)
    }

    pub fn label(&self) -> &str {
        self.name.strip_prefix("default.").unwrap_or(self.name)
    }

    pub fn link(&self) -> Markup {
        html! { a href=(self.href()) { (self.label()) } }
    }

    pub fn kind(&self) -> String {
        self.dataset.map_or("source".to_owned(), |dataset| {
            dataset.outline.kind.to_string()
        })
    }

    /// The class that colours it.
    pub fn state(&self) -> &'static str {
        match self.refreshes.last() {
            Some(event) => state_of(event),
            None if self.dataset.is_some() => "idle",
            None => "source",
        }
    }

    /// So that colour is not all that tells a state.
    pub fn mark(&self) -> &'static str {
        match self.state() {
            "succeeded" => "✓",
            "unchanged" => "=",
            "failed" => "✕",
            "skipped" => "!",
            _ => "·",
        }
    }

    /// What a search looks in.
    pub fn words(&self) -> String {
        let columns = self
            .dataset
            .iter()
            .flat_map(|dataset| &dataset.columns)
            .map(|column| column.name.as_str());
        Vec::from_iter([self.name, self.state()].into_iter().chain(columns))
            .join(" ")
            .to_lowercase()
    }
}

pub fn state_of(event: &Event) -> &'static str {
    match event.status {
        Some(Status::Failed) => "failed",
        Some(Status::Skipped) => "skipped",
        _ if event.refresh.as_deref() == Some("unchanged") => "unchanged",
        _ => "succeeded",
    }
}

#[derive(Default)]
pub struct Model<'a> {
    pub nodes: Vec<Node<'a>>,
    pub events: &'a [Event],
    /// By name in lower case. A quarantine goes by its table.
    numbers: HashMap<String, usize>,
    /// The nodes and places of the columns that are made from a column.
    uses: HashMap<(String, &'a str), Vec<(usize, usize)>>,
}

impl<'a> Model<'a> {
    pub fn new(datasets: &'a [Description], events: &'a [Event]) -> Self {
        let mut model = Self {
            events,
            ..Self::default()
        };
        datasets
            .iter()
            .for_each(|dataset| model.add_dataset(dataset));
        for event in events {
            let Some(number) = event
                .dataset
                .as_ref()
                .and_then(|name| model.find(name))
                .map(|node| node.number)
            else {
                continue;
            };
            let node = &mut model.nodes[number];
            (if event.event == "refresh" {
                &mut node.refreshes
            } else {
                &mut node.repairs
            })
            .push(event);
        }
        model
    }

    fn number_of(&mut self, name: &'a str) -> usize {
        *self.numbers.entry(name.to_lowercase()).or_insert_with(|| {
            let (number, inputs, readers) = (self.nodes.len(), Vec::new(), Vec::new());
            self.nodes.push(Node {
                number,
                name,
                dataset: None,
                inputs,
                readers,
                refreshes: Vec::new(),
                repairs: Vec::new(),
            });
            number
        })
    }

    fn add_dataset(&mut self, dataset: &'a Description) {
        let (outline, number) = (&dataset.outline, self.number_of(&dataset.outline.name));
        self.nodes[number].dataset = Some(dataset);
        self.numbers.extend(
            outline
                .quarantine
                .iter()
                .map(|name| (name.to_lowercase(), number)),
        );
        let inputs = outline
            .inputs
            .iter()
            .map(|name| (name, outline.streams.contains(name)));
        for (name, streaming) in inputs.chain(
            dataset
                .sources
                .iter()
                .map(|(name, streaming)| (name, *streaming)),
        ) {
            let input = self.number_of(name);
            // A dataset may read its own past.
            if input != number {
                self.nodes[number].inputs.push((input, streaming));
                self.nodes[input].readers.push(number);
            }
        }
        for (place, column) in dataset.columns.iter().enumerate() {
            for Origin { source, column } in &column.origins {
                self.uses
                    .entry((source.to_lowercase(), column))
                    .or_default()
                    .push((number, place));
            }
        }
    }

    pub fn find(&self, name: &str) -> Option<&Node<'a>> {
        self.numbers
            .get(&name.to_lowercase())
            .map(|number| &self.nodes[*number])
    }

    pub fn uses_of(&self, node: &Node, column: &'a str) -> &[(usize, usize)] {
        self.uses
            .get(&(node.name.to_lowercase(), column))
            .map_or(&[], Vec::as_slice)
    }
}
