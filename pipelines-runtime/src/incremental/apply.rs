//! Brings a view's table in line with its nodes: by their deltas, or from their whole output.

use datafusion::logical_expr::LogicalPlan;
use pipelines_core::Action;

use super::delta::Delta;
use super::state::{Hints, Refresher, Version};
use super::{Changes, Maintenance, Root};
use crate::changes::retract;
use crate::error::Result;
use crate::execute::Sides;
use crate::plans::shaped_as;
use crate::quality::quarantine_columns;
use crate::quality::{Judge, QUARANTINED_AT, Rule};
use crate::refresh::FlowRun;
use crate::transaction::QUARANTINE;
use std::sync::Arc;

impl Maintenance {
    pub async fn apply(&self, run: &mut FlowRun<'_>, changes: Changes) -> Result<()> {
        // This notes the state of each input that the view will then stand on.
        run.binding.bind(&run.planned.plan).await?;
        run.binding.progress.stages = Some(self.layout.clone());
        let mut refresher = Refresher { run, changes };
        for (root, node) in &self.roots {
            let mut delta = refresher.delta(node).await?;
            let run = &mut *refresher.run;
            if !delta.removed.is_empty() {
                delta = delta.settled(&run.executor).await?;
            }
            let (added, removed) = Delta::sides(delta)?;
            if let Some(removed) = removed {
                take_back(run, root, removed).await?;
            }
            match added {
                Some(added) => {
                    let files = run
                        .judge(&added, &root.rules, root.view, root.view.is_none())
                        .await?;
                    run.transaction.change.add(&files)?;
                }
                None => run.count_nothing(&root.rules, root.view),
            }
        }
        Ok(())
    }

    /// The roots over all their inputs' rows. With `builds_stages`, this first fills each stage, and
    /// the plans read from those.
    pub async fn whole_plans(
        &self,
        run: &mut FlowRun<'_>,
        builds_stages: bool,
    ) -> Result<Vec<Root>> {
        run.binding.bind(&run.planned.plan).await?;
        run.binding.progress.stages =
            (builds_stages || self.is_stateless()).then(|| self.layout.clone());
        let (mut refresher, mut roots) = (
            Refresher {
                run,
                changes: Changes::default(),
            },
            Vec::new(),
        );
        for (root, node) in &self.roots {
            let plan = if builds_stages {
                for (node, stage) in node
                    .all()
                    .into_iter()
                    .filter_map(|node| Some((node, node.stage()?)))
                {
                    let input = refresher
                        .state(&node.inputs[0], Version::After, Hints::default())
                        .await?;
                    stage.add(refresher.run, stage.over(input)?).await?;
                }
                refresher
                    .state(node, Version::After, Hints::default())
                    .await?
            } else {
                refresher.run.binding.bind(&node.plan).await?
            };
            roots.push(Root {
                plan,
                rules: root.rules.clone(),
                view: root.view,
            });
        }
        Ok(roots)
    }

    /// The view's own rows with their verdicts, unbound. Ties fall as they do in a refresh.
    pub fn stored_rows(&self) -> Option<&LogicalPlan> {
        self.roots.last().map(|(_, node)| &node.plan)
    }
}

/// Rows that have left are judged as they were when they came, to find where they went then.
async fn take_back(run: &mut FlowRun<'_>, root: &Root, removed: LogicalPlan) -> Result<()> {
    let without_failing = |rule: &Rule| Rule {
        action: if rule.action == Action::Fail {
            Action::Warn
        } else {
            rule.action
        },
        ..rule.clone()
    };
    let rules = Vec::from_iter(root.rules.iter().map(without_failing));
    let sides = Sides::ByVerdicts(Judge::new(&rules, run.attempt.project.now()));
    let removed = shaped_as(removed, root.plan.schema())?;
    let [kept, quarantined] = run.executor.hold_sides(&removed, sides).await?;
    let columns = root.plan.schema().fields();
    let columns = columns[..columns.len() - rules.len()].to_vec();
    if root.view.is_none() {
        run.tally.rows_deleted += retract(
            &run.executor,
            &mut run.transaction.change,
            &kept,
            &columns,
            None,
        )
        .await?;
    }
    if let Some(quarantine) = run.transaction.companions.get_mut(QUARANTINE) {
        let columns = [columns, quarantine_columns().map(Arc::new).into()].concat();
        retract(
            &run.executor,
            quarantine,
            &quarantined,
            &columns,
            Some(QUARANTINED_AT),
        )
        .await?;
    }
    Ok(())
}
