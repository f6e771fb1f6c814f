//! Encodes rows as Parquet, and hands out the bytes of each row group as it is finished.

mod choice;
mod chunk;
mod dictionary;
mod packing;
mod text_bounds;
mod values;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, RecordBatch};
use arrow::datatypes::SchemaRef;
use bytes::Bytes;
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves};
use parquet::file::metadata::ParquetMetaData;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::types::ColumnPath;

use self::choice::Repeats;
use self::chunk::{Chunk, Scratch, without_nulls};
use self::values::Values;
use crate::Result;
use crate::distinct::Sketch;
use crate::write::FileSettings;

/// The unit of pruning and of parallel reading.
const ROW_GROUP_ROWS: usize = 128 << 10;
/// Keeps the memory for a row group of wide rows in bounds.
const ROW_GROUP_BYTES: usize = 32 << 20;
/// The least that has to be unpacked to look one row up.
const PAGE_ROWS: usize = 4096;
const PAGE_BYTES: usize = 1 << 20;

enum Leaf {
    Own(Box<Chunk>),
    Stock(Box<ArrowColumnWriter>),
}

pub(crate) struct Encoder {
    schema: SchemaRef,
    settings: FileSettings,
    file: SerializedFileWriter<Vec<u8>>,
    stock_writers: ArrowRowGroupWriterFactory,
    /// Of the row group that is open, if one is.
    leaves: Vec<Leaf>,
    rows: usize,
    scratch: Scratch,
    /// For each column, over the whole file.
    pub distinct: Vec<Sketch>,
}

/// For the columns that are left to Parquet's own writer.
fn stock_properties(settings: &FileSettings, first: &RecordBatch) -> Result<WriterProperties> {
    let mut properties = WriterProperties::builder()
        .set_compression(settings.compression())
        .set_data_page_row_count_limit(PAGE_ROWS)
        .set_statistics_enabled(EnabledStatistics::Chunk)
        .set_offset_index_disabled(true);
    for (field, column) in first.schema_ref().fields().iter().zip(first.columns()) {
        if !field.data_type().is_nested() && !Values::can_hold(field.data_type()) {
            let sample = without_nulls(&column.slice(0, column.len().min(PAGE_ROWS)))?;
            properties = properties.set_column_dictionary_enabled(
                ColumnPath::from(field.name().as_str()),
                Repeats::among(&sample)?.suit_a_dictionary(),
            );
        }
    }
    Ok(properties.build())
}

/// `column` in pieces of about one size.
fn pages(column: &ArrayRef) -> impl Iterator<Item = ArrayRef> {
    let text = column
        .as_string_view_opt()
        .map_or(0, |texts| texts.total_buffer_bytes_used());
    let count = column
        .len()
        .div_ceil(PAGE_ROWS)
        .max(text.div_ceil(PAGE_BYTES));
    let rows = column.len().div_ceil(count);
    let starts = (0..column.len()).step_by(rows);
    starts.map(move |start| column.slice(start, rows.min(column.len() - start)))
}

impl Encoder {
    /// `first` is the first of the rows to come.
    pub fn new(settings: &FileSettings, first: &RecordBatch) -> Result<Self> {
        let schema = first.schema();
        let file = SerializedFileWriter::new(
            Vec::new(),
            ArrowSchemaConverter::new()
                .convert(&schema)?
                .root_schema_ptr(),
            Arc::new(stock_properties(settings, first)?),
        )?;
        Ok(Self {
            stock_writers: ArrowRowGroupWriterFactory::new(&file, schema.clone()),
            distinct: vec![Sketch::default(); schema.fields().len()],
            schema,
            settings: settings.clone(),
            file,
            leaves: Vec::new(),
            rows: 0,
            scratch: Scratch::default(),
        })
    }

    fn open_row_group(&mut self) -> Result<()> {
        let (columns, number) = (
            self.file.schema_descr(),
            self.file.flushed_row_groups().len(),
        );
        let leaf = |(place, stock)| {
            let field = self.schema.field(columns.get_column_root_idx(place));
            match Values::can_hold(field.data_type()) {
                true => Leaf::Own(Chunk::new(columns.column(place), &self.settings).into()),
                false => Leaf::Stock(Box::new(stock)),
            }
        };
        let stock = self.stock_writers.create_column_writers(number)?;
        self.leaves = stock.into_iter().enumerate().map(leaf).collect();
        Ok(())
    }

    /// Each batch ends a page, so it should have thousands of rows, and must have one.
    pub fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if self.leaves.is_empty() {
            self.open_row_group()?;
        }
        let mut place = 0;
        let columns = self.schema.fields().iter().zip(batch.columns());
        for ((field, column), sketch) in columns.zip(&mut self.distinct) {
            if let Leaf::Own(chunk) = &mut self.leaves[place] {
                pages(column)
                    .try_for_each(|page| chunk.add_page(&page, sketch, &mut self.scratch))?;
                place += 1;
                continue;
            }
            sketch.add(column)?;
            for values in compute_leaves(field, column)? {
                if let Leaf::Stock(writer) = &mut self.leaves[place] {
                    writer.write(&values)?;
                }
                place += 1;
            }
        }
        self.rows += batch.num_rows();
        if self.rows >= ROW_GROUP_ROWS || self.open_bytes() >= ROW_GROUP_BYTES {
            self.close_row_group()?;
        }
        Ok(())
    }

    fn open_bytes(&self) -> usize {
        let bytes = |leaf: &Leaf| match leaf {
            Leaf::Own(chunk) => chunk.bytes,
            Leaf::Stock(writer) => writer.get_estimated_total_bytes(),
        };
        self.leaves.iter().map(bytes).sum()
    }

    /// Of the file, if it ended here.
    pub fn size(&self) -> usize {
        self.file.bytes_written() + self.open_bytes()
    }

    pub fn memory(&self) -> usize {
        let bytes = |leaf: &Leaf| match leaf {
            Leaf::Own(chunk) => chunk.memory(),
            Leaf::Stock(writer) => writer.memory_size(),
        };
        self.leaves.iter().map(bytes).sum()
    }

    pub fn close_row_group(&mut self) -> Result<()> {
        if self.leaves.is_empty() {
            return Ok(());
        }
        let room = self.open_bytes() * 9 / 8;
        self.file.inner_mut().reserve(room);
        let mut group = self.file.next_row_group()?;
        for leaf in self.leaves.drain(..) {
            match leaf {
                Leaf::Own(chunk) => {
                    let (bytes, closed) = chunk.close(&mut self.scratch)?;
                    group.append_column(&bytes, closed)?;
                }
                Leaf::Stock(writer) => writer.close()?.append_to_row_group(&mut group)?,
            }
        }
        group.close()?;
        self.rows = 0;
        Ok(())
    }

    pub fn finish(&mut self) -> Result<ParquetMetaData> {
        self.close_row_group()?;
        Ok(self.file.finish()?)
    }

    /// The next bytes of the file.
    pub fn take_bytes(&mut self) -> Bytes {
        std::mem::take(self.file.inner_mut()).into()
    }
}
