//! The window functions with IGNORE NULLS. DataFusion's `lead` skips one value too many after a NULL,
//! and its `last_value` takes time in the square of the partition's size.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Field, FieldRef};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{PartitionEvaluatorArgs, WindowUDFFieldArgs};
use datafusion::logical_expr::{
    PartitionEvaluator, Signature, Volatility, WindowFunctionDefinition, WindowUDF, WindowUDFImpl,
};

use crate::kernel::PREFIX;

/// Among the values in the frame that are not NULL, the one at `place`: 1 is the first and -1 the last.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct NthPresent {
    name: String,
    pub place: i64,
    signature: Signature,
}

impl NthPresent {
    pub fn at(place: i64) -> WindowFunctionDefinition {
        let (name, signature) = (
            format!("{PREFIX}present[{place}]"),
            Signature::any(1, Volatility::Immutable),
        );
        Arc::new(WindowUDF::from(Self {
            name,
            place,
            signature,
        }))
        .into()
    }
}

impl WindowUDFImpl for NthPresent {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn field(&self, args: WindowUDFFieldArgs) -> Result<FieldRef> {
        Ok(Arc::new(Field::new(
            args.name(),
            args.input_fields()[0].data_type().clone(),
            true,
        )))
    }

    fn partition_evaluator(
        &self,
        _: PartitionEvaluatorArgs,
    ) -> Result<Box<dyn PartitionEvaluator>> {
        Ok(Box::new(Finder {
            place: self.place,
            present: None,
        }))
    }
}

/// Is given one whole partition, again for each row.
#[derive(Debug)]
struct Finder {
    place: i64,
    present: Option<Vec<usize>>,
}

impl PartitionEvaluator for Finder {
    fn uses_window_frame(&self) -> bool {
        true
    }

    fn evaluate(&mut self, values: &[ArrayRef], frame: &Range<usize>) -> Result<ScalarValue> {
        let values = &values[0];
        let present = self
            .present
            .get_or_insert_with(|| match values.logical_nulls() {
                Some(nulls) => nulls.valid_indices().collect(),
                None => (0..values.len()).collect(),
            });
        let [start, end] =
            [frame.start, frame.end].map(|bound| present.partition_point(|row| *row < bound));
        let (mut rows, skipped) = (
            present[start..end.max(start)].iter(),
            self.place.unsigned_abs() as usize - 1,
        );
        match if self.place > 0 {
            rows.nth(skipped)
        } else {
            rows.nth_back(skipped)
        } {
            Some(row) => ScalarValue::try_from_array(values, *row),
            None => ScalarValue::try_new_null(values.data_type()),
        }
    }
}
