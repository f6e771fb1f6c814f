//! The graph as SVG, laid out in ranks by `dugong`.

use dugong::graphlib::{Graph, GraphOptions};
use dugong::{EdgeLabel, GraphLabel, NodeLabel, Point, RankDir};
use indicatif::HumanCount;
use maud::{Markup, html};
use pipelines_core::Diagnostic;
use pipelines_runtime::Error;

use super::model::{Model, Node};

type Layout = Graph<NodeLabel, EdgeLabel, GraphLabel>;

const HEIGHT: f64 = 44.0;
/// Of the page's fixed-width font.
const CHARACTER_WIDTH: f64 = 7.3;
const MOST_CHARACTERS: usize = 36;

fn lines(node: &Node) -> [String; 2] {
    let hidden = node.label().chars().count().saturating_sub(MOST_CHARACTERS);
    let name: String = node.label().chars().skip(hidden).collect();
    let rows = node
        .dataset
        .and_then(|dataset| dataset.rows)
        .map(|rows| format!(" · {}", HumanCount(rows)));
    [
        format!(
            "{} {}{name}",
            node.mark(),
            if hidden > 0 { "…" } else { "" }
        ),
        node.kind() + &rows.unwrap_or_default(),
    ]
}

fn width(node: &Node) -> f64 {
    let [name, detail] = lines(node).map(|line| line.chars().count() as f64 * CHARACTER_WIDTH);
    (name.max(detail * 0.85) + 20.0).round()
}

fn lay_out(model: &Model) -> Result<Layout, Error> {
    let mut layout = Layout::new(GraphOptions {
        multigraph: true,
        compound: true,
        ..GraphOptions::default()
    });
    layout.set_graph(GraphLabel {
        rankdir: RankDir::LR,
        nodesep: 20.0,
        // Many edges need room to fan out.
        ranksep: 44.0_f64.max(model.nodes.len() as f64),
        edgesep: 8.0,
        ..GraphLabel::default()
    });
    layout.set_default_edge_label(EdgeLabel::default);
    for node in &model.nodes {
        layout.set_node(
            node.number.to_string(),
            NodeLabel {
                width: width(node),
                height: HEIGHT,
                ..NodeLabel::default()
            },
        );
    }
    for node in &model.nodes {
        for (input, _) in &node.inputs {
            layout.set_edge(input.to_string(), node.number.to_string());
        }
    }
    dugong::layout(&mut layout).map_err(|error| {
        Error::failed(Diagnostic::new(format!(
            "cannot lay out the graph: {error}"
        )))
    })?;
    Ok(layout)
}

fn centre(layout: &Layout, node: &Node) -> Point {
    let placed = layout.node(&node.number.to_string());
    let (x, y) = placed
        .and_then(|placed| placed.x.zip(placed.y))
        .unwrap_or_default();
    Point {
        x: x.round(),
        y: y.round(),
    }
}

/// From the right of `input` to the left of `reader`, level at each rank that it passes.
fn curve(layout: &Layout, input: &Node, reader: &Node) -> String {
    let side = |node: &Node, towards: f64| {
        let Point { x, y } = centre(layout, node);
        Point {
            x: x + towards * width(node) / 2.0,
            y,
        }
    };
    let edge = layout.edge(&input.number.to_string(), &reader.number.to_string(), None);
    let points = edge.map_or(&[][..], |edge| &edge.points);
    // The first and last are on the boxes, and every other one is between two ranks.
    let passed = points
        .iter()
        .take(points.len().saturating_sub(1))
        .skip(2)
        .step_by(2)
        .copied();
    let mut from = side(input, 1.0);
    let mut path = format!("M{:.0} {:.0}", from.x, from.y);
    for to in passed.chain([side(reader, -1.0)]) {
        let middle = (from.x + to.x) / 2.0;
        path += &format!(
            "C{middle:.0} {:.0} {middle:.0} {:.0} {:.0} {:.0}",
            from.y, to.y, to.x, to.y
        );
        from = to;
    }
    path
}

pub fn draw(model: &Model) -> Result<Markup, Error> {
    let layout = lay_out(model)?;
    Ok(html! {
        svg #graph aria-label="The graph" {
            marker #arrow viewBox="0 0 8 8" refX="8" refY="4" markerWidth="8" markerHeight="8" markerUnits="userSpaceOnUse" orient="auto" {
                path d="M0 0L8 4L0 8z" {}
            }
            g #canvas { g #near {} g #whole {
                @for node in &model.nodes { @for (input, streaming) in &node.inputs {
                    path .edge .stream[*streaming] data-from={ "n" (input) } data-to={ "n" (node.number) }
                        d=(curve(&layout, &model.nodes[*input], node)) {}
                } }
                @for node in &model.nodes {
                    @let (Point { x, y }, [name, detail]) = (centre(&layout, node), lines(node));
                    @let left = x - width(node) / 2.0;
                    a .node .(node.state()) href=(node.href()) {
                        title { (node.name) }
                        rect x=(left) y=(y - HEIGHT / 2.0) width=(width(node)) height=(HEIGHT) rx="6" {}
                        text x=(left + 10.0) y=(y - 3.0) { (name) }
                        text .detail x=(left + 10.0) y=(y + 13.0) { (detail) }
                    }
                }
            } }
        }
    })
}
