//! All that the definitions say of each dataset, for the report.

mod lineage;

use arrow::datatypes::FieldRef;
use datafusion::logical_expr::{Expr, LogicalPlan};
use itertools::Itertools;
pub use lineage::Origin;
use pipelines_core::{DatasetId, Demand, Location};
use pipelines_lakehouse::schema::{COMMENT, find};
use pipelines_spark_sql::type_name;

use self::lineage::{Origins, Tracer};
use crate::project::Dataset;
use crate::resolve::{DatasetOutline, Effect, Validated};

#[derive(Debug)]
pub struct Description {
    pub outline: DatasetOutline,
    /// The files, topics and other tables that it reads, each with whether it is a stream.
    pub sources: Vec<(String, bool)>,
    pub columns: Vec<ColumnDescription>,
    pub rules: Vec<RuleDescription>,
    /// Its statements and functions.
    pub definitions: Vec<(Location, String)>,
    /// How many its table has now.
    pub rows: Option<u64>,
}

#[derive(Debug)]
pub struct ColumnDescription {
    pub name: String,
    pub type_name: String,
    pub comment: Option<String>,
    pub origins: Vec<Origin>,
}

#[derive(Debug)]
pub struct RuleDescription {
    pub name: String,
    pub action: String,
    pub condition: String,
}

impl Validated {
    /// Each after those that it reads.
    pub fn describe(&self) -> Vec<Description> {
        let views = self
            .views
            .iter()
            .map(|(id, view)| (self.project.pipeline[*id].name.table(), &view.plan));
        let tracer = Tracer {
            views: views.collect(),
        };
        let datasets = self.graph.in_order().into_iter().zip(self.outline());
        datasets
            .map(|(id, outline)| self.description(id, outline, &tracer))
            .collect()
    }

    fn description(&self, id: DatasetId, outline: DatasetOutline, tracer: &Tracer) -> Description {
        let pipeline = &self.project.pipeline;
        let (resolved, view) = (
            self.datasets[id.index()].iter().flatten().next(),
            self.views.get(&id),
        );
        let flows = resolved
            .into_iter()
            .flat_map(|resolved| resolved.flows.iter().flatten());
        let plans: Vec<_> = flows
            .map(|flow| (&flow.plan, &flow.effect))
            .chain(view.map(|view| (&view.plan, &Effect::Add)))
            .collect();
        let traced: Vec<_> = plans
            .iter()
            .map(|(plan, _)| [(plan.schema(), tracer.columns(plan))])
            .collect();
        let column = |(place, field): (usize, &FieldRef)| {
            let mut origins = Origins::new();
            for ((plan, effect), inputs) in plans.iter().zip(&traced) {
                let values = values_of(place, field.name(), plan, effect);
                origins.extend(
                    values
                        .iter()
                        .flat_map(|value| tracer.expression(value, inputs)),
                );
            }
            ColumnDescription {
                name: field.name().clone(),
                type_name: type_name(field.data_type()),
                comment: field.metadata().get(COMMENT).cloned(),
                origins: origins.into_iter().collect(),
            }
        };
        let schema = resolved
            .map(|resolved| resolved.table.columns())
            .or(view.map(|view| view.plan.schema().inner()));
        let is_of_pipeline = |name: &str| {
            outline.inputs.iter().any(|input| {
                input.eq_ignore_ascii_case(name)
                    || format!("{input}_quarantine").eq_ignore_ascii_case(name)
            })
        };
        let sources = plans
            .iter()
            .flat_map(|(plan, _)| tracer.sources(plan))
            .filter(|(name, _)| !is_of_pipeline(name));
        Description {
            sources: sources.unique_by(|(name, _)| name.clone()).collect(),
            columns: schema
                .into_iter()
                .flat_map(|schema| schema.fields())
                .enumerate()
                .map(column)
                .collect(),
            rules: rules_of(&pipeline[id]),
            definitions: pipeline
                .texts_of(id)
                .map(|(at, text)| (at.clone(), text.clone()))
                .collect(),
            rows: resolved.and_then(|resolved| Some(resolved.stored.table.history().next()?.rows)),
            outline,
        }
    }
}

/// What a flow may put in the column of its table that has this place and name.
fn values_of(place: usize, name: &str, plan: &LogicalPlan, effect: &Effect) -> Vec<Expr> {
    match effect {
        Effect::Merge(merge) => merge.assigned_to(place).cloned().collect(),
        Effect::Cdc(cdc) => Vec::from_iter(cdc.value_of(name).cloned()),
        _ => {
            let found = find(plan.schema().fields(), name);
            Vec::from_iter(
                found.map(|(place, _)| Expr::Column(plan.schema().qualified_field(place).into())),
            )
        }
    }
}

fn rules_of(dataset: &Dataset) -> Vec<RuleDescription> {
    let of_flows = dataset.flows.iter().flat_map(|flow| &flow.expectations);
    let expectations = dataset
        .expectations
        .iter()
        .chain(of_flows)
        .map(|rule| RuleDescription {
            name: rule.name.clone(),
            action: match rule.ceiling {
                Some(share) => format!("{}, and fail above {share}", rule.action),
                None => rule.action.to_string(),
            },
            condition: rule.condition.text.clone(),
        });
    let checks = dataset.options.checks.iter().map(|check| RuleDescription {
        name: check.name.clone(),
        action: "fail the table".to_owned(),
        condition: match &check.demand {
            Demand::Unique(keys) => format!("UNIQUE ({})", keys.join(", ")),
            Demand::Holds(condition) => condition.text.clone(),
        },
    });
    expectations.chain(checks).collect()
}
