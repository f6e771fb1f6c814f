//! A hash of all that a batch query's result depends on, but for its inputs' rows. It is taken from
//! the plan, so reformatting a query does not change it.

use std::any::Any;
use std::fmt::Write;
use std::hash::{Hash, Hasher};

use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::datasource::source_as_provider;
use datafusion::functions_table::generate_series::GenerateSeriesTable;
use datafusion::logical_expr::{Expr, LogicalPlan, Volatility, WindowFunctionDefinition};
use pipelines_core::FlowMode;
use twox_hash::XxHash3_128;

use crate::Project;
use crate::error::Result;
use crate::incremental::Root;
use crate::project::Flow;
use crate::quality::Rule;
use crate::registry::binary_hash;
use crate::resolve::{Effect, ResolvedDataset, ResolvedFlow};
use crate::session::Sessions;
use crate::sources::{Input, Source, read_key, visit};

/// Functions whose result depends on the order that rows happen to come in.
const ORDER_DEPENDENT: [&str; 7] = [
    "first",
    "last",
    "any_value",
    "collect",
    "array_agg",
    "string_agg",
    "listagg",
];

pub(crate) struct Fingerprint {
    pub hash: String,
    /// Of a view's optimized plan, which is not changed by an input's new column that it does not use.
    pub optimized: Option<String>,
    /// Why the query may give other rows from the same inputs.
    pub unrepeatable: Option<String>,
    /// Why two runs on the same inputs may differ, and both be right.
    pub depends_on_order: Option<String>,
}

impl Fingerprint {
    pub async fn of(
        project: &Project,
        resolved: &ResolvedDataset,
        flow: &Flow,
        planned: &ResolvedFlow,
    ) -> Result<Self> {
        let mut digest = Digest::of(project, planned, [&planned.plan]);
        let options = &project.pipeline[resolved.id].options;
        let mut setting = format!(
            "{} {} {:?} {:?}",
            env!("CARGO_PKG_VERSION"),
            flow.conf.time_zone(),
            options.partition_by,
            options.cluster_by
        );
        for column in resolved.table.columns().fields() {
            setting += &format!(
                "\n{} {} {}",
                column.name(),
                column.data_type(),
                column.is_nullable()
            );
        }
        if digest.calls_users_code {
            // A function's code shows only in the binary, and it may have captured any setting.
            setting += &format!("\n{} {:?}", binary_hash().await?, flow.conf);
        }
        let (mut hash, mut optimized) = (digest.hash_with(&setting), None);
        let earlier = resolved.stored.progress.flow(&flow.name);
        if let Some(earlier) = earlier.filter(|earlier| earlier.fingerprint.as_ref() == Some(&hash))
        {
            optimized = earlier.optimized.clone();
        } else if matches!(flow.mode, FlowMode::Complete) && digest.unrepeatable.is_none() {
            let session = project.sessions.start(&flow.conf)?;
            let roots = Root::all_of(planned)?;
            let plans = roots.iter().map(|root| session.optimize(&root.plan));
            let plans = plans.collect::<Result<Vec<_>, _>>()?;
            optimized = Some(Digest::of(project, planned, &plans).hash_with(&setting));
            let same = earlier.filter(|earlier| earlier.optimized == optimized);
            hash = same
                .and_then(|earlier| earlier.fingerprint.clone())
                .unwrap_or(hash);
        }
        Ok(Self {
            hash,
            optimized,
            unrepeatable: digest.unrepeatable,
            depends_on_order: digest.depends_on_order,
        })
    }

    pub fn why_unrepeatable(project: &Project, planned: &ResolvedFlow) -> Option<String> {
        Digest::of(project, planned, [&planned.plan]).unrepeatable
    }
}

struct Digest<'a> {
    hasher: XxHash3_128,
    sessions: &'a Sessions,
    calls_users_code: bool,
    unrepeatable: Option<String>,
    depends_on_order: Option<String>,
}

impl Write for Digest<'_> {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        self.hasher.write(text.as_bytes());
        Ok(())
    }
}

impl Hasher for Digest<'_> {
    fn write(&mut self, bytes: &[u8]) {
        self.hasher.write(bytes);
    }

    fn finish(&self) -> u64 {
        self.hasher.finish_128() as u64
    }
}

impl<'a> Digest<'a> {
    fn of<'p>(
        project: &'a Project,
        planned: &ResolvedFlow,
        plans: impl IntoIterator<Item = &'p LogicalPlan>,
    ) -> Self {
        let (hasher, sessions) = (XxHash3_128::new(), &project.sessions);
        let mut digest = Self {
            hasher,
            sessions,
            calls_users_code: false,
            unrepeatable: None,
            depends_on_order: None,
        };
        for plan in plans {
            visit(plan, |node| digest.add_node(node));
        }
        let view_rules = planned.view_checks.iter().flat_map(|check| &check.rules);
        planned
            .rules
            .iter()
            .chain(view_rules)
            .for_each(|rule| digest.add_rule(rule));
        match &planned.effect {
            Effect::OverwritePartitions => digest.add("overwrite"),
            Effect::Merge(merge) => {
                for part in merge.expressions() {
                    digest.add(&part);
                    digest.add_expression(&part);
                }
            }
            // A replaced range is among the rules.
            Effect::Add | Effect::Send(_) | Effect::Replace(_) | Effect::Cdc(_) => {}
        }
        digest
    }

    fn hash_with(&mut self, setting: &str) -> String {
        self.add(setting);
        format!("{:032x}", self.hasher.finish_128())
    }

    fn add(&mut self, text: impl std::fmt::Display) {
        writeln!(self, "{text}").ok();
    }

    fn add_rule(&mut self, rule: &Rule) {
        self.add(format_args!(
            "{} {} {}",
            rule.name, rule.action, rule.passes
        ));
        self.add_expression(&rule.passes);
    }

    fn add_node(&mut self, node: &LogicalPlan) {
        self.add(format_args!("{} {}", node.display(), node.inputs().len()));
        for column in node.schema().fields() {
            self.add(format_args!("{} {}", column.name(), column.data_type()));
        }
        node.expressions()
            .iter()
            .for_each(|expression| self.add_expression(expression));
        if matches!(node, LogicalPlan::Limit(limit) if !matches!(*limit.input, LogicalPlan::Sort(_) | LogicalPlan::Projection(_)))
        {
            self.depends_on_order = Some("LIMIT depends on the order of rows".to_owned());
        }
        let LogicalPlan::TableScan(scan) = node else {
            return;
        };
        match Input::of(scan).map(|input| &input.source) {
            Some(Source::Table(table)) => {
                self.add(format_args!("{} {:?}", table.name.key(), table.as_of))
            }
            Some(Source::Files(files)) => self.add(files.read_key()),
            Some(Source::Kafka(kafka)) => self.add(read_key(kafka)),
            // Its name has its bounds.
            None if source_as_provider(&scan.source)
                .is_ok_and(|provider| (&*provider as &dyn Any).is::<GenerateSeriesTable>()) => {}
            None => {
                self.unrepeatable = Some(format!(
                    "it reads {}, whose changes cannot be seen",
                    scan.table_name
                ))
            }
        }
    }

    fn add_expression(&mut self, expression: &Expr) {
        let walked = expression.apply(|part| {
            match part {
                // A plan's text leaves out most of a long VALUES list or binary value.
                Expr::Literal(value, _) if value.data_type().is_nested() => {
                    self.add(format_args!("{value:?}"))
                }
                Expr::Literal(value, _) => value.hash(self),
                Expr::ScalarFunction(call) => {
                    self.add_function(call.name(), call.func.signature().volatility)
                }
                Expr::AggregateFunction(call) => {
                    let name = call.func.name().trim_start_matches("spark.");
                    if call.params.order_by.is_empty()
                        && ORDER_DEPENDENT.iter().any(|start| name.starts_with(start))
                    {
                        self.depends_on_order =
                            Some(format!("{name}() depends on the order of rows"));
                    }
                    self.add_function(call.func.name(), call.func.signature().volatility);
                }
                Expr::WindowFunction(call) => match &call.fun {
                    WindowFunctionDefinition::AggregateUDF(function) => {
                        self.add_function(function.name(), function.signature().volatility)
                    }
                    WindowFunctionDefinition::WindowUDF(function) => {
                        self.add_function(function.name(), function.signature().volatility)
                    }
                },
                other => self.add(other.variant_name()),
            }
            Ok(TreeNodeRecursion::Continue)
        });
        debug_assert!(walked.is_ok());
    }

    fn add_function(&mut self, name: &str, volatility: Volatility) {
        self.add(name);
        self.calls_users_code |= self.sessions.is_users(name);
        let name = name
            .trim_start_matches("spark.")
            .split(' ')
            .next()
            .unwrap_or(name);
        if volatility != Volatility::Immutable {
            self.unrepeatable = Some(format!("it calls {name}(), which differs from run to run"));
        }
    }
}
