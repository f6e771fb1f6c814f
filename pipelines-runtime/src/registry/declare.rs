//! Makes registered functions into the same definitions that SQL statements give.

use std::collections::HashMap;
use std::sync::Arc;

use pipelines_core::{
    Conf, Dataset, DatasetKind, DatasetName, Declarations, Diagnostic, Diagnostics, Expectation,
    Flow, FlowMode, RefreshPolicy, Spec, Sql, TableOptions, parse_column_names, parse_partitioning,
    split_name,
};

use super::RuleKind;
use super::{Registration, Role, Text};
use crate::project::Query;
use pipelines_core::{Check, Demand, ExternalTable, Percent};

pub(crate) fn declare_all(spec: &Spec, found: &mut Declarations<Query>, errors: &mut Diagnostics) {
    let mut registrations: Vec<_> = inventory::iter::<Registration>().collect();
    registrations.sort_by_key(|registration| registration.name.location());
    let conf = Arc::new(spec.conf.clone());
    for registration in registrations {
        found
            .texts
            .insert(registration.name.location(), registration.text());
        let declared = registration.declare(spec, &conf, found);
        errors.keep(declared.map_err(|error| error.at(&registration.name.location())));
    }
}

impl Text {
    fn sql(&self, conf: &Conf) -> Result<Sql, Diagnostic> {
        // The text starts after its opening quote.
        let location = self.location().within(1, 2);
        Ok(Sql {
            text: conf.substitute(self.text, &location)?,
            location,
        })
    }
}

impl Registration {
    fn option(&self, key: &str) -> Option<&Text> {
        self.options
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, text)| text)
    }

    fn text(&self) -> String {
        let options = self.options.iter().filter(|(key, _)| *key != "comment");
        let lines = options.map(|(key, value)| match value.text {
            "" => format!("// {key}\n"),
            text => format!("// {key} = {text:?}\n"),
        });
        String::from_iter(lines) + self.item
    }

    fn declare(
        &self,
        spec: &Spec,
        conf: &Arc<Conf>,
        found: &mut Declarations<Query>,
    ) -> Result<(), Diagnostic> {
        let parts = split_name(self.option("target").unwrap_or(&self.name).text);
        let name = match self.role {
            Role::TemporaryView => DatasetName::temporary(&parts)?,
            _ => spec.namespace.qualify(&parts)?,
        };
        self.declare_as(&name, spec, conf, found).map_err(|error| {
            found.broken.push(name.clone());
            error.about(&name)
        })
    }

    fn declare_as(
        &self,
        name: &DatasetName,
        spec: &Spec,
        conf: &Arc<Conf>,
        found: &mut Declarations<Query>,
    ) -> Result<(), Diagnostic> {
        let (expectations, checks) = self.rules(conf)?;
        let renamed_from = self.option("renamed_from").map(|old| old.text);
        let flow = |name: &str, mode: FlowMode, expectations| {
            self.query.map(|function| Flow {
                name: name.to_owned(),
                mode,
                once: self.option("once").is_some(),
                query: Query::Rust(function),
                renamed_from: renamed_from
                    .filter(|_| matches!(self.role, Role::Flow))
                    .map(str::to_owned),
                expectations,
                namespace: spec.namespace.clone(),
                conf: conf.clone(),
                location: self.name.location(),
            })
        };
        let kind = match self.role {
            Role::MaterializedView => DatasetKind::MaterializedView,
            Role::Table => DatasetKind::StreamingTable,
            Role::TemporaryView => DatasetKind::View,
            Role::ExternalTable => {
                let columns = self.table_options(conf)?.schema;
                found.externals.extend(columns.map(|columns| ExternalTable {
                    name: name.clone(),
                    columns,
                }));
                return Ok(());
            }
            Role::Flow => {
                let options = self
                    .options
                    .iter()
                    .map(|(key, text)| Ok((*key, text.sql(conf)?)));
                let options = options.collect::<Result<HashMap<_, _>, Diagnostic>>()?;
                let mode = FlowMode::from_options(&|key| options.get(key).cloned())?;
                found.flows.extend(
                    flow(self.name.text, mode, expectations).map(|flow| (name.clone(), flow)),
                );
                return Ok(());
            }
        };
        found.datasets.push(Dataset {
            name: name.clone(),
            kind,
            options: TableOptions {
                checks,
                renamed_from: renamed_from
                    .map(|old| spec.namespace.qualify(&split_name(old)))
                    .transpose()?,
                ..self.table_options(conf)?
            },
            expectations,
            flows: Vec::from_iter(flow(name.table(), FlowMode::of(kind), Vec::new())),
            location: self.name.location(),
        });
        Ok(())
    }

    fn rules(&self, conf: &Conf) -> Result<(Vec<Expectation>, Vec<Check>), Diagnostic> {
        let (mut expectations, mut checks) = (Vec::new(), Vec::new());
        for (name, text, kind) in self.rules {
            let (name, sql, location) = ((*name).to_owned(), text.sql(conf)?, text.location());
            let demand = match *kind {
                RuleKind::Unique => Demand::Unique(parse_column_names(&sql.text, &sql.location)?),
                RuleKind::Table => Demand::Holds(sql),
                RuleKind::Row(action, ceiling) => {
                    let ceiling = ceiling.map(Percent::parse).transpose()?;
                    expectations.push(Expectation {
                        name,
                        condition: sql,
                        action,
                        ceiling,
                    });
                    continue;
                }
            };
            checks.push(Check {
                name,
                demand,
                location,
            });
        }
        Ok((expectations, checks))
    }

    fn table_options(&self, conf: &Conf) -> Result<TableOptions, Diagnostic> {
        let partition_by = self
            .option("partition_by")
            .map(|list| parse_partitioning(list.text, &list.location()));
        let cluster_by = self
            .option("cluster_by")
            .map(|list| parse_column_names(list.text, &list.location()));
        Ok(TableOptions {
            comment: self
                .option("comment")
                .map(|comment| comment.text.to_owned()),
            schema: self
                .option("schema")
                .map(|columns| columns.sql(conf))
                .transpose()?,
            partition_by: partition_by.transpose()?.unwrap_or_default(),
            cluster_by: cluster_by.transpose()?.unwrap_or_default(),
            properties: self
                .properties
                .iter()
                .map(|(key, value)| ((*key).to_owned(), (*value).to_owned()))
                .collect(),
            refresh_policy: self
                .option("refresh_policy")
                .map_or(Ok(Default::default()), |policy| {
                    RefreshPolicy::parse(policy.text)
                })?,
            private: self.option("private").is_some(),
            ..TableOptions::default()
        })
    }
}
