//! `CREATE MATERIALIZED VIEW`, `CREATE STREAMING TABLE` and `CREATE VIEW`.

use super::{Cursor, FileReader};
use crate::ExternalTable;
use crate::partitioning::partition_field;
use crate::{
    Dataset, DatasetKind, DatasetName, Diagnostic, FlowMode, RefreshPolicy, Sql, TableOptions,
};

impl<Q: From<Sql>> FileReader<'_, Q> {
    pub(super) fn create_dataset(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let _ = cursor.eat("OR REFRESH") || cursor.eat("OR REPLACE");
        let private = cursor.eat("PRIVATE");
        let temporary = cursor.eat("TEMPORARY") || cursor.eat("TEMP");
        let kind = if cursor.eat("VIEW") {
            DatasetKind::View
        } else if !temporary && cursor.eat("MATERIALIZED VIEW") {
            DatasetKind::MaterializedView
        } else if !temporary && cursor.eat("STREAMING TABLE") {
            DatasetKind::StreamingTable
        } else {
            let hint = match cursor.at("LIVE") || cursor.at("STREAMING LIVE") {
                true => {
                    "a LIVE TABLE is now a MATERIALIZED VIEW, and a STREAMING LIVE TABLE a STREAMING TABLE"
                }
                false => {
                    "a materialized view equals its query; a streaming table appends what is new"
                }
            };
            return Err(cursor
                .expected("MATERIALIZED VIEW, STREAMING TABLE, VIEW or FLOW")
                .hint(hint));
        };
        cursor.eat("IF NOT EXISTS");
        let location = cursor.location();
        let parts = cursor.name()?;
        let name = if temporary {
            DatasetName::temporary(&parts)
        } else {
            self.namespace.qualify(&parts)
        };
        let mut dataset = Dataset {
            name: name.map_err(|error| error.at(&location))?,
            kind,
            options: TableOptions {
                private,
                ..TableOptions::default()
            },
            expectations: Vec::new(),
            flows: Vec::new(),
            location,
        };
        let body = self.dataset_body(cursor, &mut dataset);
        self.or_broken(&dataset.name, body)?;
        self.found.datasets.push(dataset);
        Ok(())
    }

    pub(super) fn create_external(&mut self, cursor: &mut Cursor) -> Result<(), Diagnostic> {
        let name = self.table_name(cursor)?;
        let columns = cursor.parenthesized(|cursor| cursor.text_until("columns", &[")"]));
        let columns = columns.and_then(|columns| super::check_columns(&columns).map(|()| columns));
        let columns = self.or_broken(&name, columns)?;
        self.found.externals.push(ExternalTable { name, columns });
        Ok(())
    }

    fn dataset_body(
        &self,
        cursor: &mut Cursor,
        dataset: &mut Dataset<Q>,
    ) -> Result<(), Diagnostic> {
        if cursor.at("(") {
            cursor.parenthesized(|cursor| {
                cursor.separated(|cursor| column_or_constraint(cursor, dataset))
            })?;
        }
        while !cursor.is_done() && !cursor.at("AS") && !cursor.at("FLOW") {
            match dataset.is_stored() && cursor.eat("RENAMED FROM") {
                true => dataset.options.renamed_from = Some(self.table_name(cursor)?),
                false => clause(cursor, dataset)?,
            }
        }
        if dataset.kind == DatasetKind::StreamingTable && cursor.is_done() {
            return Ok(());
        }
        let flow = if dataset.kind == DatasetKind::StreamingTable && cursor.eat("FLOW") {
            self.inline_flow(cursor, &dataset.name, &dataset.location)?
        } else {
            cursor.expect("AS")?;
            self.flow(
                super::query(cursor)?,
                dataset.name.table(),
                FlowMode::of(dataset.kind),
                &dataset.location,
            )
        };
        dataset.flows.push(flow);
        Ok(())
    }
}

fn column_or_constraint<Q>(
    cursor: &mut Cursor,
    dataset: &mut Dataset<Q>,
) -> Result<(), Diagnostic> {
    if cursor.eat("CONSTRAINT") {
        return super::constraint::parse(cursor, dataset);
    }
    if ["EXPECT (", "CHECK (", "UNIQUE (", "PRIMARY KEY"]
        .iter()
        .any(|rule| cursor.at(rule))
    {
        return Err(cursor
            .expected("a column or CONSTRAINT")
            .hint("a rule needs a name, as in CONSTRAINT has_id EXPECT (id IS NOT NULL)"));
    }
    let columns = cursor.text_until("a column or CONSTRAINT", &[", CONSTRAINT", ")"])?;
    match &mut dataset.options.schema {
        Some(earlier) => earlier.text = format!("{}, {}", earlier.text, columns.text),
        None => dataset.options.schema = Some(columns),
    }
    Ok(())
}

fn clause<Q>(cursor: &mut Cursor, dataset: &mut Dataset<Q>) -> Result<(), Diagnostic> {
    let (is_stored, options) = (dataset.is_stored(), &mut dataset.options);
    if cursor.eat("COMMENT") {
        options.comment = Some(cursor.string()?);
    } else if cursor.eat("TBLPROPERTIES") {
        options
            .properties
            .extend(cursor.parenthesized(|cursor| cursor.separated(property))?);
    } else if !is_stored {
        return Err(cursor
            .expected("COMMENT or AS")
            .hint("a view is not stored; a materialized view is"));
    } else if cursor.eat("PARTITIONED BY") {
        options.partition_by = cursor.parenthesized(|cursor| cursor.separated(partition_field))?;
    } else if cursor.eat("CLUSTER BY") {
        options.cluster_by = cursor.parenthesized(|cursor| cursor.separated(Cursor::identifier))?;
    } else if dataset.kind == DatasetKind::MaterializedView && cursor.eat("REFRESH POLICY") {
        let at = cursor.location();
        let policy = if cursor.eat("INCREMENTAL STRICT") {
            "INCREMENTAL STRICT".to_owned()
        } else {
            cursor.identifier()?
        };
        options.refresh_policy = RefreshPolicy::parse(&policy).map_err(|error| error.at(&at))?;
    } else if cursor.eat("USING") {
        if !cursor.eat("ICEBERG") && !cursor.eat("PARQUET") {
            return Err(cursor
                .expected("ICEBERG")
                .hint("every table is Iceberg, so USING can be left out"));
        }
    } else {
        return Err(cursor
            .expected("PARTITIONED BY, CLUSTER BY, COMMENT, TBLPROPERTIES, RENAMED FROM or AS"));
    }
    Ok(())
}

fn property(cursor: &mut Cursor) -> Result<(String, String), Diagnostic> {
    let key = cursor.loose_text("a property", &["=", ",", ")"])?;
    cursor.eat("=");
    Ok((key, cursor.loose_text("a value", &[",", ")"])?))
}
