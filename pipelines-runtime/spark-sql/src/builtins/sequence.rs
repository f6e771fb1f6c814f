//! `sequence`, of integers, dates or timestamps.

use arrow::array::Int64Array;
use arrow::buffer::OffsetBuffer;
use arrow::datatypes::DataType::*;
use datafusion::common::{Result, exec_err};

use super::date_arithmetic::{Step, add};
use super::elements::checked_count;
use super::{Call, Definition, def};
use crate::kernel::{Row, retype};
use crate::nested::new_list;
use crate::text::calendar::DAY;
use crate::types::{YEAR_MONTH, array_of, is_datetime};
use crate::value::{Value, unify};

pub(super) const FUNCTIONS: &[Definition] = &[def("sequence", "any any any?", sequence)];

fn sequence(mut c: Call) -> Result<Value> {
    let integers = c
        .args
        .iter()
        .all(|arg| arg.data_type.is_integer() || arg.data_type == Null);
    let ends = unify(
        c.name,
        c.args[..if integers { c.args.len() } else { 2 }].to_vec(),
    )?;
    c.args.splice(..ends.len(), ends);
    let element = c.type_of(0);
    let step = match c.args.get(2).map(|step| &step.data_type) {
        _ if integers && element != Null => None,
        Some(&YEAR_MONTH) if is_datetime(&element) => Some(Step::Months),
        Some(Duration(_)) | None if is_datetime(&element) => Some(Step::Time),
        _ => return c.mismatch(),
    };
    Ok(c.kernel().arrays(array_of(element.clone()), move |batch| {
        let (reader, wanted) = (batch.reader()?, batch.wanted_rows(false));
        let (mut values, mut ends) = (Vec::new(), vec![0]);
        for index in 0..batch.rows {
            if wanted.as_ref().is_none_or(|wanted| wanted.is_valid(index)) {
                count_off(reader.row(index), step, &mut values)?;
            }
            ends.push(values.len() as i32);
        }
        let values = retype(std::sync::Arc::new(Int64Array::from(values)), &element)?;
        new_list(OffsetBuffer::new(ends.into()), values, wanted)
    }))
}

fn count_off(r: Row, step: Option<Step>, out: &mut Vec<i64>) -> Result<()> {
    let (start, stop) = (r.int(0), r.int(1));
    let direction = if stop < start { -1 } else { 1 };
    let size = if r.arity() > 2 {
        r.int(2)
    } else {
        direction * step.map_or(1, |_| DAY)
    };
    if start == stop {
        out.push(start);
        return Ok(());
    }
    if size.signum() != direction {
        return exec_err!("the step of `sequence` does not lead from its start to its end");
    }
    let Some(step) = step else {
        let count = (i128::from(stop) - i128::from(start)) / i128::from(size) + 1;
        checked_count(count + out.len() as i128)?;
        out.extend((0..count).map(|index| (i128::from(start) + index * i128::from(size)) as i64));
        return Ok(());
    };
    for index in 0.. {
        let next = add(r, 0, step, size.saturating_mul(index))?;
        if next.cmp(&stop) as i64 == direction {
            break;
        }
        out.push(next);
        checked_count(out.len() as i128)?;
    }
    Ok(())
}
