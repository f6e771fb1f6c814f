//! Estimates of how many different values each column has, for the planner.
//!
//! Writers keep a small HyperLogLog for each column, and a table property holds their union. Deleted
//! values stay in it until all the table's files are written again.

use std::collections::{BTreeMap, HashMap};

use arrow::array::ArrayRef;
use datafusion::common::hash_utils::{RandomState, with_hashes};
use iceberg::spec::Schema;
use serde::{Deserialize, Serialize};

use crate::{Result, Table};

const PROPERTY: &str = "pipelines.statistics.distinct";
/// Gives an error of about 13%, which is enough to order joins by.
const REGISTERS: usize = 64;

/// Each register is a letter: `A` for 0, and so on.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub(crate) struct Sketch([u8; REGISTERS]);

impl Default for Sketch {
    fn default() -> Self {
        Self([0; REGISTERS])
    }
}

impl From<Sketch> for String {
    fn from(sketch: Sketch) -> Self {
        sketch
            .0
            .iter()
            .map(|rank| char::from(b'A' + rank))
            .collect()
    }
}

impl TryFrom<String> for Sketch {
    type Error = std::array::TryFromSliceError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        Ok(Self(
            <[u8; REGISTERS]>::try_from(text.as_bytes())?
                .map(|letter| letter.saturating_sub(b'A').min(MAX_RANK)),
        ))
    }
}

const MAX_RANK: u8 = 48;

impl Sketch {
    pub fn add(&mut self, column: &ArrayRef) -> Result<()> {
        if column.data_type().is_nested() {
            return Ok(());
        }
        Ok(with_hashes([column], &RandomState::default(), |hashes| {
            for hash in hashes {
                // The hashes are made for hash tables, and are not even enough in every bit.
                let hash = (hash ^ hash >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15);
                let rank = (hash << REGISTERS.ilog2())
                    .leading_zeros()
                    .min(u32::from(MAX_RANK) - 1) as u8
                    + 1;
                let register = &mut self.0[(hash >> (64 - REGISTERS.ilog2())) as usize];
                if rank > *register {
                    *register = rank;
                }
            }
            Ok(())
        })?)
    }

    fn estimate(&self) -> usize {
        let registers = REGISTERS as f64;
        let harmonic = 0.709 * registers * registers
            / self
                .0
                .iter()
                .map(|rank| 0.5_f64.powi(i32::from(*rank)))
                .sum::<f64>();
        let unused = self.0.iter().filter(|rank| **rank == 0).count() as f64;
        // Few values are better told by how many registers they leave unused.
        let is_few = harmonic <= 2.5 * registers && unused > 0.0;
        (if is_few {
            registers * (registers / unused).ln()
        } else {
            harmonic
        })
        .round() as usize
    }
}

/// By field id.
#[derive(Clone, Debug, Default)]
pub(crate) struct DistinctCounts(BTreeMap<i32, Sketch>);

impl DistinctCounts {
    pub fn of(table: &Table) -> Self {
        Self(
            table
                .property(PROPERTY)
                .and_then(|text| serde_json::from_str(text).ok())
                .unwrap_or_default(),
        )
    }

    pub fn merge<'a>(&mut self, sketches: impl Iterator<Item = (i32, &'a Sketch)>) {
        for (id, sketch) in sketches {
            let union = self.0.entry(id).or_default();
            union
                .0
                .iter_mut()
                .zip(sketch.0)
                .for_each(|(register, rank)| *register = rank.max(*register));
        }
    }

    pub fn estimate(&self, id: i32) -> Option<usize> {
        self.0.get(&id).map(Sketch::estimate)
    }

    pub fn to_property(&self, schema: &Schema) -> HashMap<String, String> {
        let current: BTreeMap<_, _> = self
            .0
            .iter()
            .filter(|(id, _)| schema.field_by_id(**id).is_some())
            .collect();
        HashMap::from_iter(serde_json::to_string(&current).map(|text| (PROPERTY.to_owned(), text)))
    }
}
