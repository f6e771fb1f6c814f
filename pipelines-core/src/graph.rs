//! Which dataset reads which. Edges point the way the rows go.

use petgraph::Direction::{Incoming, Outgoing};
use petgraph::algo::{astar, has_path_connecting, kosaraju_scc};
use petgraph::graph::DiGraph;
use petgraph::visit::{Dfs, EdgeFiltered, EdgeRef, Visitable, Walker};

use crate::{DatasetId, Diagnostic, Pipeline};

#[derive(Clone, Debug)]
pub struct Graph {
    /// An edge's weight is true where the reader takes its input as a stream.
    edges: DiGraph<(), bool>,
}

impl Graph {
    /// The datasets of `pipeline`, with no edges yet.
    pub fn of<Q>(pipeline: &Pipeline<Q>) -> Self {
        let mut edges = DiGraph::new();
        for _ in pipeline.datasets() {
            edges.add_node(());
        }
        Self { edges }
    }

    pub fn add_read(&mut self, input: DatasetId, reader: DatasetId, streaming: bool) {
        match self.edges.find_edge(input, reader) {
            Some(edge) => self.edges[edge] |= streaming,
            None => drop(self.edges.add_edge(input, reader, streaming)),
        }
    }

    /// The datasets that `reader` reads, each with whether it streams from it.
    pub fn inputs(&self, reader: DatasetId) -> Vec<(DatasetId, bool)> {
        let edges = self.edges.edges_directed(reader, Incoming);
        let mut inputs: Vec<_> = edges.map(|edge| (edge.source(), *edge.weight())).collect();
        inputs.sort();
        inputs
    }

    pub fn readers(&self, input: DatasetId) -> impl Iterator<Item = DatasetId> {
        self.edges.neighbors_directed(input, Outgoing)
    }

    /// Whether rows of `from` can end up in `to`. True of a dataset and itself.
    pub fn reaches(&self, from: DatasetId, to: DatasetId) -> bool {
        has_path_connecting(&self.edges, from, to, None)
    }

    /// `ids`, and all that they read, however indirectly.
    pub(crate) fn upstream(&self, ids: &[DatasetId]) -> Vec<DatasetId> {
        let reversed = petgraph::visit::Reversed(&self.edges);
        Dfs::from_parts(ids.to_vec(), self.edges.visit_map())
            .iter(reversed)
            .collect()
    }

    /// `ids`, and all that reads them, however indirectly.
    pub(crate) fn downstream(&self, ids: &[DatasetId]) -> Vec<DatasetId> {
        Dfs::from_parts(ids.to_vec(), self.edges.visit_map())
            .iter(&self.edges)
            .collect()
    }

    /// Every dataset that streams from `source`, however indirectly, and `source` itself.
    pub fn streaming_from(&self, source: DatasetId) -> Vec<DatasetId> {
        let streams = EdgeFiltered::from_fn(&self.edges, |edge| *edge.weight());
        Dfs::new(&streams, source).iter(&streams).collect()
    }

    /// Inputs before their readers, and otherwise as declared. Leaves out what a cycle holds up.
    pub fn in_order(&self) -> Vec<DatasetId> {
        let input_count = |id| self.edges.neighbors_directed(id, Incoming).count();
        let mut unmet: Vec<_> = self.edges.node_indices().map(input_count).collect();
        let mut ready: std::collections::BTreeSet<_> = self.edges.externals(Incoming).collect();
        let mut order = Vec::new();
        while let Some(id) = ready.pop_first() {
            order.push(id);
            for reader in self.readers(id) {
                unmet[reader.index()] -= 1;
                if unmet[reader.index()] == 0 {
                    ready.insert(reader);
                }
            }
        }
        order
    }

    /// An error for each group of datasets that read each other, with the whole path.
    pub fn cycles<Q>(&self, pipeline: &Pipeline<Q>) -> Vec<Diagnostic> {
        let describe = |group: Vec<DatasetId>| {
            let first = *group.iter().min()?;
            let feeds_first = |id| self.edges.contains_edge(id, first);
            let (_, path) = astar(&self.edges, first, feeds_first, |_| 1, |_| 0)?;
            let readers_first = std::iter::once(&first).chain(path.iter().rev());
            let names: Vec<_> = readers_first
                .map(|id| pipeline[*id].name.to_string())
                .collect();
            let places: Vec<_> = path
                .iter()
                .map(|id| pipeline[*id].location.to_string())
                .collect();
            let message = format!(
                "a cycle, in which each reads the next: {}",
                names.join(" -> ")
            );
            let hint = format!("no dataset can depend on itself; see {}", places.join(", "));
            Some(
                Diagnostic::new(message)
                    .at(&pipeline[first].location)
                    .hint(hint),
            )
        };
        let is_cyclic = |group: &Vec<DatasetId>| {
            group.len() > 1 || self.edges.contains_edge(group[0], group[0])
        };
        kosaraju_scc(&self.edges)
            .into_iter()
            .filter(is_cyclic)
            .filter_map(describe)
            .collect()
    }
}
