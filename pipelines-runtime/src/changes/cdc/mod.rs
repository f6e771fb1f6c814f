//! `AUTO CDC`, as it is planned: the table's columns, and how each is got from an event.

mod apply;

use arrow::datatypes::{DataType, Field, Fields, Schema};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{Expr, ExprSchemable, lit, when};
use itertools::Itertools;
use pipelines_core::{Cdc, ColumnList, Diagnostic, Location, did_you_mean, same_name};
use pipelines_lakehouse::schema::{find, storable};
use pipelines_spark_sql::type_name;

use crate::error::{Fault, Result};
use crate::plans::per_key::{ApplyEvents, column};
use crate::plans::{conform, null_of, stored_as};
use crate::quality::{plan_condition, plan_value};

#[derive(Debug)]
pub(crate) struct CdcPlan {
    /// The table's columns, but for a version's start and end.
    columns: Vec<Field>,
    /// For each of them, its value in an event.
    values: Vec<Expr>,
    keys: Vec<usize>,
    sequence: Expr,
    sequence_type: DataType,
    pub is_delete: Expr,
    rule: ApplyEvents,
    /// What the state depends on. It cannot change while the table keeps its rows.
    pub settings: String,
}

/// The state holds a sequence in its widest type, so that the source's may widen.
fn widest(data_type: &DataType) -> DataType {
    match storable(data_type) {
        DataType::Int32 => DataType::Int64,
        DataType::Float32 => DataType::Float64,
        DataType::Decimal128(_, scale) => DataType::Decimal128(38, scale),
        DataType::Struct(parts) => DataType::Struct(
            parts
                .iter()
                .map(|part| Field::new(part.name(), widest(part.data_type()), true))
                .collect(),
        ),
        other => other,
    }
}

fn is_orderable(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(parts) => parts.iter().all(|part| is_orderable(part.data_type())),
        other => !other.is_nested() && !other.is_null(),
    }
}

fn is_bound(name: &str) -> bool {
    same_name(name, column::START) || same_name(name, column::END)
}

impl CdcPlan {
    /// What an event gives a column of the table.
    pub fn value_of(&self, name: &str) -> Option<&Expr> {
        let place = self
            .columns
            .iter()
            .position(|column| same_name(column.name(), name));
        place
            .map(|place| &self.values[place])
            .or(is_bound(name).then_some(&self.sequence))
    }

    /// The columns that the table gets from events like `source`.
    pub fn produced_columns(
        cdc: &Cdc,
        source: &DFSchema,
        session: &SessionState,
        at: &Location,
    ) -> Result<Fields> {
        let invalid = |message: String, hint: String| {
            Err(Fault::invalid(Diagnostic::new(message).at(at).hint(hint)))
        };
        let names = || source.fields().iter().map(|field| field.name());
        let lists = [
            Some(&cdc.columns),
            cdc.tracked.as_ref(),
            Some(&cdc.ignore_nulls),
        ];
        let mut named = cdc
            .keys
            .iter()
            .chain(lists.into_iter().flatten().flat_map(ColumnList::names));
        if let Some(unknown) = named.find(|name| find(source.fields(), name).is_none()) {
            return invalid(
                format!("the events have no column `{unknown}`"),
                did_you_mean(unknown, names())
                    .unwrap_or(format!("they have {}", names().join(", "))),
            );
        }
        let tracked = cdc
            .tracked
            .iter()
            .filter(|list| matches!(list, ColumnList::Only(_)))
            .flat_map(ColumnList::names);
        if let Some(left_out) = cdc
            .keys
            .iter()
            .chain(tracked)
            .find(|name| !cdc.columns.includes(name))
        {
            return invalid(
                format!(
                    "`{left_out}` is a key or is tracked, but is not among the table's columns"
                ),
                "keep it in COLUMNS".to_owned(),
            );
        }
        let mut columns: Vec<_> = source
            .fields()
            .iter()
            .filter(|field| cdc.columns.includes(field.name()))
            .map(|field| Field::clone(field))
            .collect();
        let hidden = [
            column::SEQUENCE,
            column::IS_DELETE,
            column::CONTENT,
            column::ORIGIN,
        ];
        if let Some(reserved) = columns.iter().find(|field| {
            is_bound(field.name()) || hidden.iter().any(|name| same_name(name, field.name()))
        }) {
            return invalid(
                format!("the name `{}` is taken by AUTO CDC", reserved.name()),
                "rename the column, or leave it out with COLUMNS * EXCEPT".to_owned(),
            );
        }
        let sequence = storable(&plan_value(&cdc.sequence_by, source, session)?.get_type(source)?);
        if !is_orderable(&sequence) {
            return invalid(
                format!("a sequence cannot be {}", type_name(&sequence)),
                "use a number, a time, text, or a struct of those".to_owned(),
            );
        }
        let bounds = [column::START, column::END]
            .into_iter()
            .filter(|_| cdc.tracked.is_some());
        columns.extend(bounds.map(|name| Field::new(name, sequence.clone(), true)));
        Ok(columns.into())
    }

    pub fn new(
        cdc: &Cdc,
        source: &DFSchema,
        table: &Schema,
        declared: Option<&Fields>,
        session: &SessionState,
    ) -> Result<Self> {
        let columns: Vec<_> = table
            .fields()
            .iter()
            .filter(|field| !is_bound(field.name()))
            .map(|field| Field::clone(field).with_nullable(true))
            .collect();
        let is_delete = cdc
            .delete_when
            .as_ref()
            .map(|condition| plan_condition(condition, source, session))
            .transpose()?;
        let is_key = |field: &Field| cdc.keys.iter().any(|key| same_name(key, field.name()));
        let value = |field: &Field| {
            let given = find(source.fields(), field.name());
            let Some((index, given)) = given.filter(|_| cdc.columns.includes(field.name())) else {
                return null_of(field.data_type());
            };
            let value = Expr::Column(source.qualified_field(index).into());
            let value = stored_as(value, given.data_type(), field, declared);
            Ok(match (&is_delete, field.data_type()) {
                // -0.0 and 0.0 are one key, and their sum is 0.0.
                (_, DataType::Float32) if is_key(field) => value + lit(0_f32),
                (_, DataType::Float64) if is_key(field) => value + lit(0_f64),
                // A delete's other values are not stored, so they need not fit their columns.
                (Some(is_delete), stored_type)
                    if !is_key(field) && *stored_type != storable(given.data_type()) =>
                {
                    when(is_delete.clone().is_not_true(), value).end()?
                }
                _ => value,
            })
        };
        let among = |list: &ColumnList| {
            columns
                .iter()
                .positions(|field| !is_key(field) && list.includes(field.name()))
                .collect()
        };
        let sequence = plan_value(&cdc.sequence_by, source, session)?;
        let sequence_type = widest(&sequence.get_type(source)?);
        let describe = |list: &ColumnList| {
            let names = list
                .names()
                .iter()
                .map(|name| name.to_lowercase())
                .sorted()
                .join(", ");
            if matches!(list, ColumnList::Only(_)) {
                format!("({names})")
            } else {
                format!("* EXCEPT ({names})")
            }
        };
        let settings = format!(
            "KEYS {} SEQUENCE BY {} {} IGNORE NULL UPDATES ON {}",
            describe(&ColumnList::Only(cdc.keys.clone())),
            type_name(&sequence_type),
            cdc.tracked
                .as_ref()
                .map_or("SCD TYPE 1".to_owned(), |tracked| format!(
                    "SCD TYPE 2 TRACK HISTORY ON {}",
                    describe(tracked)
                )),
            describe(&cdc.ignore_nulls),
        );
        Ok(Self {
            values: columns.iter().map(value).collect::<Result<_>>()?,
            keys: columns.iter().positions(is_key).collect(),
            sequence: conform(sequence, &sequence_type),
            sequence_type,
            is_delete: is_delete.map_or(lit(false), Expr::is_true),
            rule: ApplyEvents {
                columns: columns.len(),
                tracked: cdc.tracked.as_ref().map(among),
                filled: among(&cdc.ignore_nulls),
            },
            settings,
            columns,
        })
    }
}
