//! A pipeline as it was declared: every dataset, with the flows that write it.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Index;

use itertools::Itertools;

use crate::{Check, ExternalTable, Sql};
use crate::{
    Dataset, DatasetKind, DatasetName, Declarations, Diagnostic, Diagnostics, Flow, FlowMode,
    Location, Namespace, TableOptions, did_you_mean, same_name,
};

/// A dataset's place in its pipeline, and in the pipeline's graph.
pub type DatasetId = petgraph::graph::NodeIndex;

#[derive(Debug)]
pub struct Pipeline<Q> {
    datasets: Vec<Dataset<Q>>,
    ids: HashMap<DatasetName, DatasetId>,
    broken: HashSet<DatasetName>,
    externals: HashMap<DatasetName, Sql>,
    texts: BTreeMap<Location, String>,
}

impl<Q> Pipeline<Q> {
    /// Matches flows with their targets. What is wrong goes to `errors` and is left out, so that
    /// the rest can still be checked.
    pub fn assemble(declarations: Declarations<Q>, errors: &mut Diagnostics) -> Self {
        let broken = declarations.broken.into_iter().collect();
        let mut pipeline = Self {
            datasets: Vec::new(),
            ids: HashMap::new(),
            broken,
            externals: HashMap::new(),
            texts: declarations.texts,
        };
        for dataset in declarations.datasets {
            errors.keep(pipeline.add_dataset(dataset));
        }
        let mut flow_places: HashMap<String, Location> = HashMap::new();
        for (target, flow) in declarations.flows {
            match flow_places.insert(flow.name.to_lowercase(), flow.location.clone()) {
                Some(first) => errors.push(duplicate_flow(&flow, &first)),
                None => drop(errors.keep(pipeline.add_flow(target, flow))),
            }
        }
        for dataset in &pipeline.datasets {
            if dataset.flows.is_empty() && !pipeline.is_broken(&dataset.name) {
                let message = format!("nothing writes to the {} `{}`", dataset.kind, dataset.name);
                let hint = match dataset.kind {
                    DatasetKind::Sink => "declare a flow that targets it",
                    _ => "give it a query with AS, or declare a flow that targets it",
                };
                errors.push(Diagnostic::new(message).at(&dataset.location).hint(hint));
            }
            errors.extend(
                option_errors(dataset)
                    .chain(repeated_expectations(dataset))
                    .chain(mixed_with_cdc(dataset))
                    .chain(check_errors(dataset))
                    .chain(pipeline.rename_errors(dataset)),
            );
        }
        for ExternalTable { name, columns } in declarations.externals {
            let location = columns.location.clone();
            if pipeline.id_of(&name).is_some()
                || pipeline.externals.insert(name.clone(), columns).is_some()
            {
                let diagnostic =
                    Diagnostic::new(format!("`{name}` is defined twice")).at(&location);
                errors.push(
                    diagnostic.hint("an external table is one that this pipeline only reads"),
                );
            }
        }
        pipeline
    }

    fn add_dataset(&mut self, dataset: Dataset<Q>) -> Result<DatasetId, Diagnostic> {
        if let Some(first) = self.id_of(&dataset.name).map(|id| &self[id]) {
            return Err(
                Diagnostic::new(format!("`{}` is defined twice", dataset.name))
                    .at(&dataset.location)
                    .hint(format!(
                        "it is also a {} at {}; rename one",
                        first.kind, first.location
                    )),
            );
        }
        let id = DatasetId::new(self.datasets.len());
        self.ids.insert(dataset.name.clone(), id);
        self.datasets.push(dataset);
        Ok(id)
    }

    fn add_flow(&mut self, target: DatasetName, flow: Flow<Q>) -> Result<(), Diagnostic> {
        let as_view = DatasetName::temporary(&[target.table().to_owned()])?;
        let id = match self.id_of(&target).or_else(|| self.id_of(&as_view)) {
            Some(id) => id,
            None => self.add_dataset(Dataset {
                name: target,
                kind: DatasetKind::StreamingTable,
                options: TableOptions::default(),
                expectations: Vec::new(),
                flows: Vec::new(),
                location: flow.location.clone(),
            })?,
        };
        let target = &mut self.datasets[id.index()];
        if !matches!(target.kind, DatasetKind::StreamingTable | DatasetKind::Sink) {
            let (flow_name, kind, name) = (&flow.name, target.kind, &target.name);
            return Err(Diagnostic::new(format!(
                "the flow `{flow_name}` targets the {kind} `{name}`"
            ))
            .at(&flow.location)
            .hint(
                "flows write to streaming tables; a view has one query, which may use UNION ALL",
            ));
        }
        if let Some(first) = target
            .flows
            .iter()
            .find(|other| same_name(&other.name, &flow.name))
        {
            return Err(duplicate_flow(&flow, &first.location));
        }
        target.flows.push(flow);
        Ok(())
    }

    /// An old name must be free, or two would take over the same rows.
    fn rename_errors(&self, dataset: &Dataset<Q>) -> Vec<Diagnostic> {
        let taken = |old: String, at: &Location| {
            let diagnostic = Diagnostic::new(format!(
                "it is renamed from `{old}`, which is still defined or renamed twice"
            ));
            diagnostic
                .about(&dataset.name)
                .at(at)
                .hint("take the old definition out, or RENAMED FROM")
        };
        let table = dataset.options.renamed_from.iter().filter(|old| {
            let heirs = self
                .datasets
                .iter()
                .filter(|other| other.options.renamed_from.as_ref() == Some(old));
            self.id_of(old).is_some() || heirs.count() > 1
        });
        let flows = dataset.flows.iter().filter_map(|flow| {
            let old = flow.renamed_from.as_ref()?;
            let names = dataset
                .flows
                .iter()
                .flat_map(|other| other.renamed_from.iter().chain([&other.name]));
            (names.filter(|name| same_name(name, old)).count() > 1)
                .then(|| taken(old.clone(), &flow.location))
        });
        table
            .map(|old| taken(old.to_string(), &dataset.location))
            .chain(flows)
            .collect()
    }

    /// The columns that are declared for a table outside the pipeline.
    pub fn external(&self, name: &DatasetName) -> Option<&Sql> {
        self.externals.get(name)
    }

    pub fn datasets(&self) -> impl ExactSizeIterator<Item = (DatasetId, &Dataset<Q>)> {
        self.datasets
            .iter()
            .enumerate()
            .map(|(index, dataset)| (DatasetId::new(index), dataset))
    }

    /// The statements and functions that declare a dataset and its flows, with where each starts.
    pub fn texts_of(&self, id: DatasetId) -> impl Iterator<Item = (&Location, &String)> {
        let flows = self[id].flows.iter().map(|flow| &flow.location);
        let places = std::iter::once(&self[id].location).chain(flows);
        places
            .filter_map(|at| self.texts.range(..=at).next_back())
            .dedup()
    }

    pub fn id_of(&self, name: &DatasetName) -> Option<DatasetId> {
        self.ids.get(name).copied()
    }

    /// Whether a definition of this name was left out because of its errors.
    pub fn is_broken(&self, name: &DatasetName) -> bool {
        self.broken.contains(name)
    }

    /// What a query means by `parts`. A temporary view hides a table of its name.
    pub fn qualify(
        &self,
        parts: &[String],
        namespace: &Namespace,
    ) -> Result<DatasetName, Diagnostic> {
        match DatasetName::temporary(parts) {
            Ok(view) if self.ids.contains_key(&view) || self.is_broken(&view) => Ok(view),
            _ => namespace.qualify(parts),
        }
    }

    /// A hint for a name that neither this pipeline nor the `stored` tables have.
    pub fn suggest(&self, name: &DatasetName, stored: &[DatasetName]) -> Option<String> {
        let known = || {
            self.datasets
                .iter()
                .map(|dataset| &dataset.name)
                .chain(stored)
        };
        let beside = |other: &&DatasetName| match (other.schema(), name.schema()) {
            (Some(a), Some(b)) => same_name(a, b),
            _ => true,
        };
        let elsewhere = known().find(|other| same_name(other.table(), name.table()));
        elsewhere
            .map(|other| format!("did you mean `{other}`?"))
            .or_else(|| did_you_mean(name.table(), known().filter(beside).map(DatasetName::table)))
            .or_else(|| did_you_mean(&name.to_string(), known().map(DatasetName::to_string)))
    }
}

impl<Q> Index<DatasetId> for Pipeline<Q> {
    type Output = Dataset<Q>;

    fn index(&self, id: DatasetId) -> &Dataset<Q> {
        &self.datasets[id.index()]
    }
}

fn duplicate_flow<Q>(flow: &Flow<Q>, first: &Location) -> Diagnostic {
    Diagnostic::new(format!("the flow `{}` is defined twice", flow.name))
        .at(&flow.location)
        .hint(format!(
            "the other is at {first}; progress is kept by name, so rename the new one"
        ))
}

fn repeated_expectations<Q>(dataset: &Dataset<Q>) -> impl Iterator<Item = Diagnostic> {
    dataset.flows.iter().flat_map(move |flow| {
        let all = dataset.expectations.iter().chain(&flow.expectations);
        all.duplicates_by(|expectation| expectation.name.to_lowercase())
            .map(move |repeated| {
                Diagnostic::new(format!("two expectations are named `{}`", repeated.name))
                    .about(&dataset.name)
                    .at(&repeated.condition.location)
                    .hint("counts are reported by name, so rename one")
            })
    })
}

/// Change data capture keeps a state of its own, which must account for every row of the table.
fn mixed_with_cdc<Q>(dataset: &Dataset<Q>) -> Option<Diagnostic> {
    let (cdc, others): (Vec<_>, Vec<_>) = dataset
        .flows
        .iter()
        .partition(|flow| matches!(flow.mode, FlowMode::Cdc(_)));
    let (cdc, other) = cdc.first().zip(others.first())?;
    let diagnostic = Diagnostic::new(format!(
        "the flow `{}` writes to a table that the AUTO CDC flow `{}` keeps",
        other.name, cdc.name
    ));
    Some(
        diagnostic
            .about(&dataset.name)
            .at(&other.location)
            .hint("make it an AUTO CDC flow too, or send its rows to that flow's source"),
    )
}

fn check_errors<Q>(dataset: &Dataset<Q>) -> Vec<Diagnostic> {
    let checks = dataset.options.checks.iter();
    let errors: Vec<_> = match dataset.is_stored() {
        true => (checks.duplicates_by(|check| check.name.to_lowercase()))
            .map(|check| (check, "has the name of another", "rename one"))
            .collect(),
        false => checks
            .map(|check| {
                (
                    check,
                    "is of a whole table, and a view is not stored",
                    "put it on the table that reads the view",
                )
            })
            .collect(),
    };
    let describe = |(check, what, hint): (&Check, _, _)| {
        let diagnostic = Diagnostic::new(format!("the check `{}` {what}", check.name));
        diagnostic
            .about(&dataset.name)
            .at(&check.location)
            .hint(hint)
    };
    errors.into_iter().map(describe).collect()
}

fn option_errors<Q>(dataset: &Dataset<Q>) -> impl Iterator<Item = Diagnostic> {
    let reset = dataset.options.properties.get(TableOptions::RESET_ALLOWED);
    let unclear = reset.filter(|value| value.to_lowercase().parse::<bool>().is_err());
    unclear.into_iter().map(|value| {
        Diagnostic::new(format!("`{}` is `{value}`", TableOptions::RESET_ALLOWED))
            .about(&dataset.name)
            .at(&dataset.location)
            .hint("set it to `true` or `false`")
    })
}
