//! What is known so far of the columns and their types.

use std::sync::Arc;

use arrow::datatypes::{DECIMAL128_MAX_PRECISION, DataType, Field, SchemaRef};
use indexmap::IndexMap;

use super::seen::Seen;
use crate::error::{Problem, Stop};
use crate::json::keys::Keys;
use crate::options::{Options, fold, named};
use crate::syntax::csv::MAX_COLUMNS;

/// JSON that nests deeper than this is inferred as text.
pub const MAX_INFERRED_DEPTH: usize = 20;

#[derive(Clone)]
pub enum Shape {
    /// Only NULL so far.
    Unknown,
    Scalar(Seen),
    /// The type that Parquet files give.
    Stored(DataType),
    /// A type that no value changes: a hint, or what an earlier run inferred.
    Fixed(DataType),
    /// A fixed struct stays one, but may gain fields.
    Struct {
        fields: Box<Fields>,
        is_fixed: bool,
    },
    List {
        item: Box<Shape>,
        is_fixed: bool,
    },
    Map {
        key: DataType,
        value: Box<Shape>,
        is_fixed: bool,
    },
}

#[derive(Clone)]
pub struct Fields {
    pub table: FieldTable,
    /// Leads from JSON keys to places in the table.
    pub keys: Keys<usize>,
}

/// Fields by their folded names, in the order in which they turned up.
#[derive(Clone, Default)]
pub struct FieldTable {
    fields: IndexMap<String, NamedShape>,
    hints: Option<SchemaRef>,
    as_text: bool,
}

#[derive(Clone)]
pub struct NamedShape {
    name: String,
    pub shape: Shape,
    /// False while the name has been seen only in a broken record, or over an empty column.
    pub is_present: bool,
}

impl Shape {
    /// The shape of a type that earlier runs inferred (`is_fixed`), or that a Parquet file has.
    pub fn of(data_type: &DataType, is_fixed: bool) -> Self {
        match data_type {
            DataType::Null => Self::Unknown,
            DataType::Struct(members) => {
                let mut fields = Fields::nested();
                for member in members {
                    fields.add(member.name(), Self::of(member.data_type(), is_fixed));
                }
                Self::Struct {
                    fields: Box::new(fields),
                    is_fixed,
                }
            }
            DataType::List(item) | DataType::LargeList(item) => Self::List {
                item: Box::new(Self::of(item.data_type(), is_fixed)),
                is_fixed,
            },
            DataType::Map(entry, _) => match entry.data_type() {
                DataType::Struct(pair) => {
                    let key = Self::of(pair[0].data_type(), is_fixed).data_type();
                    Self::Map {
                        key,
                        value: Box::new(Self::of(pair[1].data_type(), is_fixed)),
                        is_fixed,
                    }
                }
                _ => Self::Unknown,
            },
            scalar if is_fixed => Self::Fixed(spark_type(scalar)),
            scalar => Self::Stored(spark_type(scalar)),
        }
    }

    /// Whether no further scalar can change it.
    #[inline]
    pub fn is_settled(&self) -> bool {
        self.is_fixed() || matches!(self, Self::Scalar(Seen::TEXT))
    }

    #[inline]
    pub fn would_learn(&self, seen: Seen) -> bool {
        match self {
            Self::Scalar(known) => known.and(seen) != *known,
            other => !other.is_fixed(),
        }
    }

    #[inline]
    pub fn learn(&mut self, seen: Seen) {
        if self.would_learn(seen) {
            self.merge(Self::Scalar(seen));
        }
    }

    #[inline]
    fn is_fixed(&self) -> bool {
        match self {
            Self::Struct { is_fixed, .. }
            | Self::List { is_fixed, .. }
            | Self::Map { is_fixed, .. } => *is_fixed,
            other => matches!(other, Self::Fixed(_)),
        }
    }

    /// Widens this to hold `other` too. What has no common type is text.
    pub fn merge(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) => {}
            (Self::Unknown, other) => *self = other,
            (Self::Scalar(known), Self::Scalar(seen)) => *known = known.and(seen),
            (Self::Struct { fields, .. }, Self::Struct { fields: more, .. }) => fields.merge(*more),
            (Self::List { item, .. }, Self::List { item: more, .. }) => item.merge(*more),
            (
                Self::Map {
                    key,
                    value,
                    is_fixed,
                },
                Self::Map {
                    key: other_key,
                    value: more,
                    ..
                },
            ) => {
                if !*is_fixed {
                    *key = wider(key.clone(), other_key);
                }
                value.merge(*more);
            }
            (this, _) if this.is_fixed() => {}
            (Self::Stored(_) | Self::Scalar(_), other @ (Self::Stored(_) | Self::Scalar(_))) => {
                *self = Self::Stored(wider(self.data_type(), other.data_type()));
            }
            _ => *self = Self::Scalar(Seen::TEXT),
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Unknown => DataType::Utf8View,
            Self::Scalar(seen) => seen.data_type(),
            Self::Stored(data_type) | Self::Fixed(data_type) => data_type.clone(),
            Self::Struct { fields, .. } => match fields.to_arrow() {
                // No table can store a struct without fields.
                none if none.is_empty() => DataType::Utf8View,
                fields => DataType::Struct(fields.into()),
            },
            Self::List { item, .. } => DataType::new_list(item.data_type(), true),
            Self::Map { key, value, .. } => {
                let pair = vec![
                    Field::new("key", key.clone(), false),
                    Field::new("value", value.data_type(), true),
                ];
                DataType::Map(Arc::new(Field::new_struct("entries", pair, false)), false)
            }
        }
    }

    fn count_fields(&self) -> usize {
        match self {
            Self::Struct { fields, .. } => fields.count(),
            Self::List { item: inner, .. } | Self::Map { value: inner, .. } => inner.count_fields(),
            _ => 0,
        }
    }
}

impl Fields {
    /// The columns of a source, to which its hints apply.
    pub fn top(options: &Options) -> Self {
        let table = FieldTable {
            fields: IndexMap::new(),
            hints: options.hints.clone(),
            as_text: options.columns_as_text,
        };
        Self {
            table,
            keys: Keys::default(),
        }
    }

    pub fn nested() -> Self {
        Self {
            table: FieldTable::default(),
            keys: Keys::default(),
        }
    }

    pub fn add(&mut self, name: &str, shape: Shape) {
        let index = self.table.index(name);
        let is_hinted = self.table.hint(name).is_some();
        if let Some(field) = self.table.get_mut(index) {
            // `as_text` is about values in text. It does not overrule a known or a stored type.
            let overrules = !field.is_present
                && !is_hinted
                && !matches!(shape, Shape::Unknown | Shape::Scalar(_));
            match overrules {
                true => field.shape = shape,
                false => field.shape.merge(shape),
            }
            field.is_present = true;
        }
    }

    pub fn merge(&mut self, other: Self) {
        for field in other
            .table
            .fields
            .into_values()
            .filter(|field| field.is_present)
        {
            self.add(&field.name, field.shape);
        }
    }

    pub fn to_arrow(&self) -> Vec<Field> {
        let present = self.table.fields.values().filter(|field| field.is_present);
        present
            .map(|field| Field::new(&field.name, field.shape.data_type(), true))
            .collect()
    }

    /// Fails if there are too many fields, counting nested ones.
    pub fn check_size(&self) -> Result<(), Stop> {
        match self.count() > MAX_COLUMNS {
            true => Err(Problem::TooManyColumns.into()),
            false => Ok(()),
        }
    }

    fn count(&self) -> usize {
        self.table
            .fields
            .values()
            .map(|field| 1 + field.shape.count_fields())
            .sum()
    }
}

impl FieldTable {
    /// The place of the field of this name, which is added if it is new. Once the table is over
    /// the limit, the place of a new name is empty.
    pub fn index(&mut self, name: &str) -> usize {
        let key = fold(name);
        match self.fields.get_index_of(&key) {
            Some(index) => index,
            None if self.fields.len() > MAX_COLUMNS => usize::MAX,
            None => {
                let fixed = self
                    .hint(name)
                    .or(self.as_text.then_some(DataType::Utf8View));
                let shape = fixed.map_or(Shape::Unknown, Shape::Fixed);
                self.fields
                    .insert_full(
                        key,
                        NamedShape {
                            name: name.to_owned(),
                            shape,
                            is_present: false,
                        },
                    )
                    .0
            }
        }
    }

    #[inline]
    pub fn get_mut(&mut self, index: usize) -> Option<&mut NamedShape> {
        self.fields.get_index_mut(index).map(|(_, field)| field)
    }

    fn hint(&self, name: &str) -> Option<DataType> {
        Some(named(self.hints.as_ref()?, name)?.data_type().clone())
    }
}

/// The Spark type that holds every value of a stored scalar type.
fn spark_type(stored: &DataType) -> DataType {
    use DataType::*;
    match stored {
        Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32 | Decimal128(..) => {
            stored.clone()
        }
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        &Decimal256(precision @ ..=DECIMAL128_MAX_PRECISION, scale) => Decimal128(precision, scale),
        Timestamp(_, zone) => Timestamp(
            arrow::datatypes::TimeUnit::Microsecond,
            zone.as_ref().map(|_| "UTC".into()),
        ),
        Binary | LargeBinary | BinaryView | FixedSizeBinary(_) => Binary,
        _ => Utf8View,
    }
}

/// The type that holds every value of both.
pub fn wider(a: DataType, b: DataType) -> DataType {
    use DataType::*;
    let digits = |data_type: &DataType| match *data_type {
        Int8 => Some((3, 0)),
        Int16 => Some((5, 0)),
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal128(precision, scale) => Some((precision as i8 - scale, scale)),
        _ => None,
    };
    match (digits(&a), digits(&b)) {
        _ if a == b => a,
        (Some(x), Some(y)) if a.is_integer() && b.is_integer() => {
            if x > y {
                a
            } else {
                b
            }
        }
        (Some(x), Some(y)) => match (x.0.max(y.0), x.1.max(y.1)) {
            (whole, scale) if (whole + scale) as u8 <= DECIMAL128_MAX_PRECISION => {
                Decimal128((whole + scale) as u8, scale)
            }
            _ => Utf8View,
        },
        // Writers turn an integer column into floats when it has a gap. An integer that a DOUBLE
        // would change is a misfit when it is read.
        _ if [&a, &b]
            .iter()
            .all(|number| number.is_floating() || number.is_integer()) =>
        {
            Float64
        }
        _ if matches!((&a, &b), (Binary, Utf8View) | (Utf8View, Binary)) => Binary,
        _ => Utf8View,
    }
}
