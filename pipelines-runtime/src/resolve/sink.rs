//! What a sink takes.

use arrow::datatypes::{DataType, Fields};
use datafusion::logical_expr::LogicalPlan;
use pipelines_core::{Diagnostic, FlowMode, same_name};
use pipelines_kafka::Sink;

use crate::error::{Fault, FaultKind, Result};
use crate::project::{Dataset, Flow};

const COLUMNS: [&str; 5] = ["key", "value", "topic", "partition", "headers"];

pub(super) fn columns() -> Fields {
    let all = pipelines_kafka::columns();
    let sent = all
        .fields()
        .iter()
        .filter(|field| COLUMNS.contains(&field.name().as_str()));
    sent.cloned().collect()
}

pub(super) fn of(dataset: &Dataset) -> Result<Sink> {
    let invalid = |error| {
        Fault::from(error)
            .with_kind(FaultKind::Invalid)
            .at(&dataset.location)
    };
    Sink::new(&dataset.options.sink).map_err(invalid)
}

pub(super) fn check_query(plan: &LogicalPlan, flow: &Flow, dataset: &Dataset) -> Result<()> {
    let fields = plan.schema().fields();
    let column = |name: &str| fields.iter().find(|field| same_name(field.name(), name));
    let is_known = |name: &str| COLUMNS.iter().any(|known| same_name(known, name));
    let is_bytes = |kind: &DataType| kind.is_string() || kind.is_binary() || kind.is_null();
    let mut contents = ["key", "value"].into_iter().filter_map(column);
    let (message, hint) = if !matches!(flow.mode, FlowMode::Append) {
        (
            "a sink can only be appended to".to_owned(),
            "use INSERT INTO",
        )
    } else if column("value").is_none() {
        (
            "the query has no column `value`".to_owned(),
            "make one, as in to_json(struct(id, amount)) AS value",
        )
    } else if let Some(other) = fields.iter().find(|field| !is_known(field.name())) {
        (
            format!("a record has no place for the column `{}`", other.name()),
            "a sink takes value, and may take key, topic, partition and headers",
        )
    } else if let Some(other) = contents.find(|field| !is_bytes(field.data_type())) {
        (
            format!("`{}` is neither STRING nor BINARY", other.name()),
            "use CAST or to_json",
        )
    } else if of(dataset)?.topic.is_none() && column("topic").is_none() {
        (
            "no topic is named".to_owned(),
            "give the sink the option `topic`, or the query a column of that name",
        )
    } else {
        return Ok(());
    };
    Err(Fault::invalid(Diagnostic::new(message).hint(hint)))
}
