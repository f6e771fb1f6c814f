//! Refreshes a view from what changed in its inputs.
//!
//! The view's optimised plan becomes a tree of [`Node`]s. Each has a rule, in `rules/`, that gives
//! the rows its output gains and loses from those that its inputs do. Every step is a DataFusion plan.

mod apply;
mod changes;
mod cost;
mod delta;
mod node;
mod rules;
mod stage;
mod state;

pub(crate) use changes::Changes;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use pipelines_core::DatasetId;
use twox_hash::XxHash3_64;

use self::node::{Compiler, Node};
use crate::error::Result;
use crate::quality::{Rule, for_judging, with_verdicts};
use crate::resolve::ResolvedFlow;

/// Rows that are judged: the view's own, or those of a view below it that has expectations.
pub(crate) struct Root {
    /// Ends with the verdicts.
    pub plan: LogicalPlan,
    pub rules: Vec<Rule>,
    /// `None` for the rows that are stored.
    pub view: Option<DatasetId>,
}

impl Root {
    pub fn all_of(flow: &ResolvedFlow) -> Result<Vec<Self>> {
        let mut roots = Vec::new();
        for check in &flow.view_checks {
            roots.push(Self {
                plan: for_judging(check.plan.clone(), &check.rules)?,
                rules: check.rules.clone(),
                view: Some(check.view),
            });
        }
        roots.push(Self {
            plan: with_verdicts(flow.plan.clone(), &flow.rules)?,
            rules: flow.rules.clone(),
            view: None,
        });
        Ok(roots)
    }
}

/// How a view follows changes.
pub(crate) struct Maintenance {
    roots: Vec<(Root, Node)>,
    /// Tells whether stored stages are the ones that these nodes expect.
    pub layout: String,
}

impl Maintenance {
    /// The inner error names what keeps the view from following changes.
    pub fn of(flow: &ResolvedFlow, session: &SessionState) -> Result<Result<Self, String>> {
        let (mut compiler, mut roots, mut text) = (Compiler::default(), Vec::new(), String::new());
        for root in Root::all_of(flow)? {
            match compiler.compile(session.optimize(&root.plan)?)? {
                Ok(node) => {
                    text += &node.plan.display_indent_schema().to_string();
                    roots.push((root, node));
                }
                Err(obstacle) => {
                    return Ok(Err(format!("{obstacle} cannot be refreshed incrementally")));
                }
            }
        }
        Ok(Ok(Self {
            roots,
            layout: format!("{:016x}", XxHash3_64::oneshot(text.as_bytes())),
        }))
    }

    /// Whether a recompute that leaves the stages out is just as good a start.
    fn is_stateless(&self) -> bool {
        !self.nodes().any(|node| node.stage().is_some())
    }

    fn nodes(&self) -> impl Iterator<Item = &Node> {
        self.roots.iter().flat_map(|(_, node)| node.all())
    }
}
