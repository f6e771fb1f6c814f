//! Turns records into Spark's columns for them.

use std::sync::Arc;

use arrow::array::{
    ArrayBuilder, BinaryBuilder, Int32Builder, Int64Builder, ListBuilder, RecordBatch,
    RecordBatchOptions, StringViewBuilder, StructBuilder, TimestampMicrosecondBuilder,
};
use arrow::datatypes::{DataType, Field, Fields, Schema, SchemaRef, TimeUnit};
use rdkafka::message::{BorrowedMessage, Headers, Message};

use crate::error::Result;

fn header_fields() -> Fields {
    let (key, value) = (
        Field::new("key", DataType::Utf8View, true),
        Field::new("value", DataType::Binary, true),
    );
    vec![key, value].into()
}

/// The columns of `read_kafka`.
pub fn columns() -> SchemaRef {
    let types = [
        ("key", DataType::Binary),
        ("value", DataType::Binary),
        ("topic", DataType::Utf8View),
        ("partition", DataType::Int32),
        ("offset", DataType::Int64),
        (
            "timestamp",
            DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
        ),
        (
            "headers",
            DataType::new_list(DataType::Struct(header_fields()), true),
        ),
    ];
    let fields = types.map(|(name, data_type)| Field::new(name, data_type, true));
    Arc::new(Schema::new(fields.to_vec()))
}

enum Column {
    Key(BinaryBuilder),
    Value(BinaryBuilder),
    Topic(StringViewBuilder),
    Partition(Int32Builder),
    Offset(Int64Builder),
    Timestamp(TimestampMicrosecondBuilder),
    Headers(ListBuilder<StructBuilder>),
}

impl Column {
    fn new(name: &str) -> Self {
        match name {
            "key" => Self::Key(BinaryBuilder::new()),
            "value" => Self::Value(BinaryBuilder::new()),
            "topic" => Self::Topic(StringViewBuilder::new()),
            "partition" => Self::Partition(Int32Builder::new()),
            "offset" => Self::Offset(Int64Builder::new()),
            "timestamp" => Self::Timestamp(TimestampMicrosecondBuilder::new().with_timezone("UTC")),
            _ => {
                let parts: Vec<Box<dyn ArrayBuilder>> = vec![
                    Box::new(StringViewBuilder::new()),
                    Box::new(BinaryBuilder::new()),
                ];
                Self::Headers(ListBuilder::new(StructBuilder::new(header_fields(), parts)))
            }
        }
    }

    fn push(&mut self, record: &BorrowedMessage) {
        match self {
            Self::Key(keys) => keys.append_option(record.key()),
            Self::Value(values) => values.append_option(record.payload()),
            Self::Topic(topics) => topics.append_value(record.topic()),
            Self::Partition(partitions) => partitions.append_value(record.partition()),
            Self::Offset(offsets) => offsets.append_value(record.offset()),
            Self::Timestamp(times) => {
                let millis = record.timestamp().to_millis();
                times.append_option(millis.and_then(|millis| millis.checked_mul(1000)));
            }
            Self::Headers(lists) => {
                let (headers, pairs) = (record.headers(), lists.values());
                for header in headers.into_iter().flat_map(Headers::iter) {
                    let keys = pairs.field_builder::<StringViewBuilder>(0);
                    keys.expect("it was made so").append_value(header.key);
                    let values = pairs.field_builder::<BinaryBuilder>(1);
                    values.expect("it was made so").append_option(header.value);
                    pairs.append(true);
                }
                lists.append(headers.is_some());
            }
        }
    }

    fn builder(&mut self) -> &mut dyn ArrayBuilder {
        match self {
            Self::Key(builder) | Self::Value(builder) => builder,
            Self::Topic(builder) => builder,
            Self::Partition(builder) => builder,
            Self::Offset(builder) => builder,
            Self::Timestamp(builder) => builder,
            Self::Headers(builder) => builder,
        }
    }
}

/// A batch that is being filled.
pub(crate) struct Records {
    schema: SchemaRef,
    columns: Vec<Column>,
    pub rows: usize,
    pub bytes: usize,
}

impl Records {
    /// `schema` has some of [`columns`].
    pub fn new(schema: &SchemaRef) -> Self {
        Self {
            columns: schema
                .fields()
                .iter()
                .map(|field| Column::new(field.name()))
                .collect(),
            schema: schema.clone(),
            rows: 0,
            bytes: 0,
        }
    }

    pub fn push(&mut self, record: &BorrowedMessage) {
        self.columns
            .iter_mut()
            .for_each(|column| column.push(record));
        self.rows += 1;
        self.bytes += record.key_len() + record.payload_len();
    }

    pub fn finish(&mut self) -> Result<RecordBatch> {
        let arrays = self
            .columns
            .iter_mut()
            .map(|column| column.builder().finish())
            .collect();
        let options = RecordBatchOptions::new().with_row_count(Some(self.rows));
        (self.rows, self.bytes) = (0, 0);
        Ok(RecordBatch::try_new_with_options(
            self.schema.clone(),
            arrays,
            &options,
        )?)
    }
}
