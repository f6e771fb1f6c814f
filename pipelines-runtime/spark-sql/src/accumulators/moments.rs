//! The central moments of a pair of values, updated in the same steps as Spark's so that even the
//! last digits agree.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::datatypes::{DataType, Field, FieldRef, Float64Type};
use datafusion::common::{Result, ScalarValue};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
};

use crate::types::array_of;

/// `xx`, `xy` and so on are sums of products of the distances from the means.
#[derive(Debug, Default, Clone, Copy)]
pub(crate) struct Moments {
    pub count: f64,
    pub mean_x: f64,
    pub mean_y: f64,
    pub xx: f64,
    /// The same as `xx`, and its counterpart, as Spark sums them for a correlation.
    pub cx: f64,
    pub cy: f64,
    pub xy: f64,
    pub xxx: f64,
    pub xxxx: f64,
}

impl Moments {
    pub fn data_type() -> DataType {
        array_of(DataType::Float64)
    }

    pub fn read(array: &ArrayRef, at: usize) -> Self {
        match array
            .as_list::<i32>()
            .value(at)
            .as_primitive::<Float64Type>()
            .values()[..]
        {
            [count, mean_x, mean_y, xx, cx, cy, xy, xxx, xxxx] => Self {
                count,
                mean_x,
                mean_y,
                xx,
                cx,
                cy,
                xy,
                xxx,
                xxxx,
            },
            _ => Self::default(),
        }
    }

    fn add(&mut self, x: f64, y: f64) {
        self.count += 1.0;
        let (dx, dy) = (x - self.mean_x, y - self.mean_y);
        let (sx, sy) = (dx / self.count, dy / self.count);
        self.mean_x += sx;
        self.mean_y += sy;
        self.xx += dx * (dx - sx);
        self.cx += dx * (x - self.mean_x);
        self.cy += dy * (y - self.mean_y);
        self.xy += dx * (y - self.mean_y);
        self.xxx = self.xxx - 3.0 * sx * self.xx + dx * (dx * dx - sx * sx);
        self.xxxx = self.xxxx - 4.0 * sx * self.xxx - 6.0 * (sx * sx) * self.xx
            + dx * (dx * (dx * dx) - sx * (sx * sx));
    }

    fn merge(&mut self, other: Self) {
        if other.count == 0.0 {
            return;
        }
        let (n1, n2) = (self.count, other.count);
        self.count += n2;
        let (dx, dy) = (other.mean_x - self.mean_x, other.mean_y - self.mean_y);
        let (sx, sy) = (dx / self.count, dy / self.count);
        self.xxxx = self.xxxx
            + other.xxxx
            + sx * sx * sx * dx * n1 * n2 * (n1 * n1 - n1 * n2 + n2 * n2)
            + 6.0 * sx * sx * (n1 * n1 * other.xx + n2 * n2 * self.xx)
            + 4.0 * sx * (n1 * other.xxx - n2 * self.xxx);
        self.xxx = self.xxx
            + other.xxx
            + sx * sx * dx * n1 * n2 * (n1 - n2)
            + 3.0 * sx * (n1 * other.xx - n2 * self.xx);
        self.xx = self.xx + other.xx + dx * sx * n1 * n2;
        self.cx = self.cx + other.cx + dx * sx * n1 * n2;
        self.cy = self.cy + other.cy + dy * sy * n1 * n2;
        self.xy = self.xy + other.xy + dx * sy * n1 * n2;
        self.mean_x += sx * n2;
        self.mean_y += sy * n2;
    }
}

impl Accumulator for Moments {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        let [xs, ys] = [0, 1].map(|index| values[index].as_primitive::<Float64Type>());
        xs.iter()
            .zip(ys)
            .filter_map(|(x, y)| x.zip(y))
            .for_each(|(x, y)| self.add(x, y));
        Ok(())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        (0..states[0].len()).for_each(|at| self.merge(Self::read(&states[0], at)));
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        Ok(vec![self.evaluate()?])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let values = [
            self.count,
            self.mean_x,
            self.mean_y,
            self.xx,
            self.cx,
            self.cy,
            self.xy,
            self.xxx,
            self.xxxx,
        ]
        .map(ScalarValue::from);
        Ok(ScalarValue::List(ScalarValue::new_list_nullable(
            &values,
            &DataType::Float64,
        )))
    }

    fn size(&self) -> usize {
        size_of_val(self)
    }
}

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct MomentsFunction(Signature);

impl MomentsFunction {
    pub fn udaf() -> Arc<AggregateUDF> {
        Arc::new(Self(Signature::any(2, Volatility::Immutable)).into())
    }
}

impl AggregateUDFImpl for MomentsFunction {
    fn name(&self) -> &str {
        "spark.moments"
    }

    fn signature(&self) -> &Signature {
        &self.0
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(Moments::data_type())
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        Ok(vec![Arc::new(Field::new(
            format!("{}[moments]", args.name),
            Moments::data_type(),
            true,
        ))])
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Moments::default()))
    }
}
