//! A sum that fails on overflow, and adds floats in the order they come.

use std::collections::HashSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, ArrowNativeTypeOp, AsArray, BooleanArray, PrimitiveArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Decimal128Type, Field, FieldRef, Float64Type, Int64Type,
    UInt64Type,
};
use datafusion::common::{DataFusionError, Result, ScalarValue, exec_datafusion_err};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::NullState;

use crate::types::{array_of, type_name};

/// Takes values of the type that it returns, or decimals of any precision.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Sum {
    pub returns: DataType,
    signature: Signature,
}

impl Sum {
    pub fn of(returns: DataType) -> Arc<AggregateUDF> {
        Arc::new(
            Self {
                returns,
                signature: Signature::any(1, Volatility::Immutable),
            }
            .into(),
        )
    }
}

fn totals(returns: &DataType) -> Box<dyn GroupsAccumulator> {
    match returns {
        DataType::Int64 => Totals::<Int64Type>::boxed(returns),
        DataType::UInt64 => Totals::<UInt64Type>::boxed(returns),
        DataType::Float64 => Totals::<Float64Type>::boxed(returns),
        _ => Totals::<Decimal128Type>::boxed(returns),
    }
}

impl AggregateUDFImpl for Sum {
    fn name(&self) -> &str {
        "spark.sum"
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(self.returns.clone())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        let state = if args.is_distinct {
            array_of(args.input_fields[0].data_type().clone())
        } else {
            self.returns.clone()
        };
        Ok(vec![Arc::new(Field::new(
            format!("{}[sum]", args.name),
            state,
            true,
        ))])
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Total {
            sum: ScalarValue::try_new_null(&self.returns)?,
            distinct: (args.is_distinct)
                .then(|| (args.expr_fields[0].data_type().clone(), HashSet::new())),
        }))
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        !args.is_distinct
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(totals(&self.returns))
    }

    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        AggregateOrderSensitivity::Insensitive
    }
}

struct Totals<T: ArrowPrimitiveType> {
    returns: DataType,
    sums: Vec<T::Native>,
    seen: NullState,
}

impl<T: ArrowPrimitiveType + Send> Totals<T> {
    fn boxed(returns: &DataType) -> Box<dyn GroupsAccumulator> {
        Box::new(Self {
            returns: returns.clone(),
            sums: Vec::new(),
            seen: NullState::new(),
        })
    }

    fn overflow(&self) -> DataFusionError {
        exec_datafusion_err!(
            "a sum overflows {}\nhint: CAST the values to a wider DECIMAL, or to DOUBLE",
            type_name(&self.returns)
        )
    }

    fn array(
        &self,
        values: impl Into<arrow::buffer::ScalarBuffer<T::Native>>,
        nulls: Option<NullBuffer>,
    ) -> ArrayRef {
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.returns.clone()),
        )
    }
}

impl<T: ArrowPrimitiveType + Send> GroupsAccumulator for Totals<T> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.sums.resize(count, T::Native::ZERO);
        let (sums, mut overflowed) = (&mut self.sums, false);
        self.seen.accumulate(
            groups,
            values[0].as_primitive::<T>(),
            filter,
            count,
            |group, value| match sums[group].add_checked(value) {
                Ok(sum) => sums[group] = sum,
                Err(_) => overflowed = true,
            },
        );
        if overflowed {
            Err(self.overflow())
        } else {
            Ok(())
        }
    }

    fn merge_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        self.update_batch(values, groups, filter, count)
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        let (sums, nulls) = (
            emit_to.take_needed(&mut self.sums),
            self.seen.build(emit_to),
        );
        Ok(vec![self.array(sums, nulls)])
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        let sums = self.state(emit_to)?.remove(0);
        if let Some(decimals) = sums.as_primitive_opt::<Decimal128Type>() {
            decimals
                .validate_decimal_precision(decimals.precision())
                .map_err(|_| self.overflow())?;
        }
        // The processor's NaN for infinity minus infinity has its sign bit set, and would sort first.
        Ok(match sums.as_primitive_opt::<Float64Type>() {
            Some(floats) => Arc::new(
                floats.unary::<_, Float64Type>(|sum| if sum.is_nan() { f64::NAN } else { sum }),
            ),
            None => sums,
        })
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        let kept = filter
            .map(|filter| NullBuffer::union(Some(&filter.values().clone().into()), filter.nulls()));
        let nulls = NullBuffer::union(values[0].nulls(), kept.flatten().as_ref());
        Ok(vec![self.array(
            values[0].as_primitive::<T>().values().clone(),
            nulls,
        )])
    }

    fn supports_convert_to_state(&self) -> bool {
        true
    }

    fn size(&self) -> usize {
        self.sums.capacity() * size_of::<T::Native>() + self.seen.size()
    }
}

/// The sum of a single group.
#[derive(Debug)]
struct Total {
    sum: ScalarValue,
    /// The values that were added, if each counts only once.
    distinct: Option<(DataType, HashSet<ScalarValue>)>,
}

impl Total {
    fn add(&mut self, values: &ArrayRef) -> Result<()> {
        let mut totals = totals(&self.sum.data_type());
        totals.update_batch(&[self.sum.to_array()?], &[0], None, 1)?;
        totals.update_batch(
            std::slice::from_ref(values),
            &vec![0; values.len()],
            None,
            1,
        )?;
        self.sum = ScalarValue::try_from_array(&totals.evaluate(EmitTo::All)?, 0)?;
        Ok(())
    }
}

impl Accumulator for Total {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let Some((_, seen)) = &mut self.distinct else {
            return self.add(&values[0]);
        };
        let is_new = |at| {
            Ok(Some(
                values[0].is_valid(at) && seen.insert(ScalarValue::try_from_array(&values[0], at)?),
            ))
        };
        let new: BooleanArray = (0..values[0].len()).map(is_new).collect::<Result<_>>()?;
        self.add(&arrow::compute::filter(&values[0], &new)?)
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        match states[0].as_list_opt::<i32>() {
            Some(lists) => {
                (lists.iter().flatten()).try_for_each(|values| self.update_batch(&[values]))
            }
            None => self.add(&states[0]),
        }
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![match &self.distinct {
            Some((element, seen)) => {
                let mut values: Vec<_> = seen.iter().cloned().collect();
                // In order, so that a sum of floats is the same in every run.
                values.sort_by(|a, b| a.partial_cmp(b).unwrap_or(std::cmp::Ordering::Equal));
                ScalarValue::List(ScalarValue::new_list_nullable(&values, element))
            }
            None => self.sum.clone(),
        }])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        Ok(self.sum.clone())
    }

    fn size(&self) -> usize {
        size_of_val(self)
            + self
                .distinct
                .as_ref()
                .map_or(0, |(_, seen)| seen.capacity() * size_of::<ScalarValue>())
    }
}
