//! Brings a table's columns, partitioning, order and properties in line with a definition.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use arrow::datatypes::Fields;
pub use iceberg::spec::Transform;
use iceberg::spec::{
    FormatVersion, NestedFieldRef, NullOrder, Schema, SortDirection, SortField, SortOrder,
    TableMetadataBuilder, UnboundPartitionSpec,
};

use crate::schema::{self, same_name, with_field_ids};
use crate::write::{FileSettings, VECTORIZED_READS};
use crate::{LakehouseError, Result, Retention, Table};

#[derive(Clone, Debug, Default)]
pub struct TableDefinition {
    pub columns: Fields,
    pub partition_by: Vec<(String, Transform)>,
    pub sort_by: Vec<String>,
    /// Properties that are not named stay as they are, and `None` removes one.
    pub properties: BTreeMap<String, Option<String>>,
}

impl Table {
    /// This table under `definition`, which its next commit stores. Columns that cannot be read as
    /// their new type lose their values, so the caller must widen them or replace every row.
    pub fn redefined(&self, definition: &TableDefinition) -> Result<Self> {
        let before = &self.committed;
        let schema = with_field_ids(
            &definition.columns,
            before.current_schema(),
            before.last_column_id(),
        )?;
        let spec = partition_spec(&definition.partition_by, &schema)?;
        let order = sort_order(&definition.sort_by, &schema)?;
        let (mut set, mut removed) = (HashMap::new(), Vec::new());
        for (key, value) in &definition.properties {
            match value {
                _ if before.properties().get(key) == value.as_ref() => {}
                Some(value) => drop(set.insert(key.clone(), value.clone())),
                None => removed.push(key.clone()),
            }
        }
        if !before.properties().contains_key(VECTORIZED_READS) {
            set.entry(VECTORIZED_READS.to_owned())
                .or_insert("false".to_owned());
        }

        if !self.exists() && self.folder.entry.is_some() {
            return self.numbered_afresh(schema, spec, order, set);
        }

        let mut builder = before
            .as_ref()
            .clone()
            .into_builder(None)
            .set_properties(set)?
            .remove_properties(&removed)?;
        if schema.as_struct() != before.current_schema().as_struct() {
            builder = builder.add_current_schema(schema)?;
        }
        let fields_before = before
            .default_partition_spec()
            .fields()
            .iter()
            .map(|field| (field.source_id, field.transform));
        if !fields_before.eq(spec
            .fields()
            .iter()
            .map(|field| (field.source_id, field.transform)))
        {
            builder = builder.add_default_partition_spec(spec)?;
        }
        if order.fields != before.default_sort_order().fields {
            builder = builder.add_sort_order(order)?.set_default_sort_order(-1)?;
        }
        self.with_pending(builder)
    }

    /// A catalog gives a new table's columns, schema and spec these numbers, whatever it is sent.
    fn numbered_afresh(
        &self,
        schema: Schema,
        spec: UnboundPartitionSpec,
        order: SortOrder,
        properties: HashMap<String, String>,
    ) -> Result<Self> {
        let location = self.folder.location();
        let builder = TableMetadataBuilder::new(
            schema,
            spec,
            order,
            location,
            FormatVersion::V2,
            properties,
        )?;
        self.with_pending(builder.assign_uuid(self.uuid()))
    }

    pub(crate) fn with_pending(&self, builder: TableMetadataBuilder) -> Result<Self> {
        let built = builder.build()?;
        FileSettings::of(built.metadata.properties())?;
        Retention::of(built.metadata.properties())?;
        Ok(Self {
            columns: schema::to_arrow(built.metadata.current_schema())?,
            schema: built.metadata.current_schema().clone(),
            pending: built.changes,
            metadata: Arc::new(built.metadata),
            ..self.clone()
        })
    }

    /// Whether a commit is owed even with no rows to change.
    pub(crate) fn has_pending_changes(&self) -> bool {
        !self.exists() || !self.pending.is_empty()
    }

    /// Whether the files of `earlier`, this table before it was redefined, still fit it as they are.
    pub fn reads_files_of(&self, earlier: &Self) -> bool {
        let layout = |table: &Self| {
            (
                table.schema.schema_id(),
                table.metadata.default_partition_spec_id(),
                table.metadata.default_sort_order_id(),
            )
        };
        layout(self) == layout(earlier)
    }

    /// The columns that rows are kept in order of.
    pub fn sort_columns(&self) -> Vec<&str> {
        let (order, schema) = (
            self.metadata.default_sort_order(),
            self.metadata.current_schema(),
        );
        order
            .fields
            .iter()
            .filter_map(|field| schema.name_by_field_id(field.source_id))
            .collect()
    }
}

fn plain_column<'a>(
    schema: &'a Schema,
    column: &str,
    action: &'static str,
) -> Result<&'a NestedFieldRef> {
    let invalid = |cause: String| LakehouseError::InvalidLayout {
        action,
        column: column.to_owned(),
        cause,
    };
    let fields = schema.as_struct().fields();
    match fields.iter().find(|field| same_name(&field.name, column)) {
        Some(field) if field.field_type.is_primitive() => Ok(field),
        Some(field) => Err(invalid(format!(
            "it is a {}\nhint: use a column of single values",
            field.field_type
        ))),
        None => {
            let names: Vec<_> = fields.iter().map(|field| field.name.as_str()).collect();
            Err(invalid(format!(
                "there is no such column\nhint: the columns are {}",
                names.join(", ")
            )))
        }
    }
}

fn partition_spec(
    partition_by: &[(String, Transform)],
    schema: &Schema,
) -> Result<UnboundPartitionSpec> {
    let mut spec = UnboundPartitionSpec::builder();
    for (column, transform) in partition_by {
        let field = plain_column(schema, column, "partition")?;
        let invalid = |cause: String| LakehouseError::InvalidLayout {
            action: "partition",
            column: column.clone(),
            cause,
        };
        if transform.result_type(&field.field_type).is_err() {
            let column_type = &field.field_type;
            return Err(invalid(format!(
                "{transform} does not apply to a {column_type}\nhint: CAST the column, or choose another transform"
            )));
        }
        let mut name = match transform {
            Transform::Identity => avro_name(&field.name),
            other => format!(
                "{}_{}",
                avro_name(&field.name),
                other.to_string().replace('[', "_").replace(']', "")
            ),
        };
        while schema
            .field_by_name(&name)
            .is_some_and(|other| other.id != field.id)
        {
            name.push('_');
        }
        spec = spec
            .add_partition_field(field.id, name, *transform)
            .map_err(|error| invalid(error.message().to_owned()))?;
    }
    Ok(spec.build())
}

/// Manifests are Avro, which takes only ASCII letters, digits and `_` in a field's name.
fn avro_name(name: &str) -> String {
    let spell = |(index, c): (usize, char)| match c {
        '0'..='9' if index == 0 => format!("_{c}"),
        '0'..='9' | 'a'..='z' | 'A'..='Z' | '_' => c.to_string(),
        _ => format!("_x{:X}", c as u32),
    };
    name.char_indices().map(spell).collect()
}

fn sort_order(sort_by: &[String], schema: &Schema) -> Result<SortOrder> {
    let field = |column: &String| {
        Ok(SortField {
            source_id: plain_column(schema, column, "cluster")?.id,
            transform: Transform::Identity,
            direction: SortDirection::Ascending,
            null_order: NullOrder::First,
        })
    };
    let fields = sort_by.iter().map(field).collect::<Result<Vec<_>>>()?;
    Ok(SortOrder {
        order_id: i64::from(!fields.is_empty()),
        fields,
    })
}
