//! Which type values of different types meet in, under ANSI rules.

use arrow::datatypes::DataType::{self, *};
use datafusion::common::{Result, plan_datafusion_err};

use super::{MAX_PRECISION, decimal, is_interval, paired, same_name, type_name, with_children};

/// The precision and scale that hold every value of an integer or decimal type.
pub(crate) fn digits(data_type: &DataType) -> Option<(i32, i32)> {
    Some(match data_type {
        Int8 => (3, 0),
        Int16 => (5, 0),
        Int32 => (10, 0),
        Int64 => (20, 0),
        Decimal128(precision, scale) => ((*precision).into(), (*scale).into()),
        _ => return None,
    })
}

pub(crate) fn wider(left: &DataType, right: &DataType) -> Option<DataType> {
    Some(match (left, right) {
        _ if left == right => left.clone(),
        (Null, other) | (other, Null) => other.clone(),
        (Utf8View, other) | (other, Utf8View) => match other {
            _ if other.is_integer() => Int64,
            _ if other.is_numeric() => Float64,
            _ if other.is_nested() || is_interval(other) => return None,
            _ => other.clone(),
        },
        _ if left.is_integer() && right.is_integer() => left.max(right).clone(),
        _ if left.is_numeric() && right.is_numeric() => match digits(left).zip(digits(right)) {
            Some(((p1, s1), (p2, s2))) => {
                let whole = (p1 - s1).max(p2 - s2);
                let scale = s1.max(s2).min(MAX_PRECISION - whole);
                decimal(whole + scale, scale)
            }
            None => Float64,
        },
        (Date32, time @ Timestamp(..)) | (time @ Timestamp(..), Date32) => time.clone(),
        (Timestamp(..), Timestamp(..)) => super::timestamp(),
        (Struct(ours), Struct(theirs))
            if !ours
                .iter()
                .zip(theirs)
                .all(|(a, b)| same_name(a.name(), b.name())) =>
        {
            return None;
        }
        _ => {
            let children = paired(left, right)?.into_iter().map(|(a, b)| wider(a, b));
            with_children(left, children.collect::<Option<_>>()?)
        }
    })
}

/// Like [`wider`], but a string meets only a string.
pub(crate) fn strictly_wider(left: &DataType, right: &DataType) -> Option<DataType> {
    let mixes = (*left == Utf8View) != (*right == Utf8View) && *left != Null && *right != Null;
    wider(left, right).filter(|_| !mixes)
}

/// Like [`wider`], but structs match by position, as they do in a comparison.
pub(crate) fn comparable(left: &DataType, right: &DataType) -> Option<DataType> {
    wider(left, right).or_else(|| {
        let children = paired(left, right)?
            .into_iter()
            .map(|(a, b)| comparable(a, b));
        Some(with_children(left, children.collect::<Option<_>>()?))
    })
}

/// The type that all of `types` meet in by `rule`. `place` names the construct, for the error.
pub(crate) fn common<'a>(
    place: &str,
    types: impl IntoIterator<Item = &'a DataType>,
    rule: fn(&DataType, &DataType) -> Option<DataType>,
) -> Result<DataType> {
    types.into_iter().try_fold(Null, |so_far, next| {
        rule(&so_far, next).ok_or_else(|| {
            plan_datafusion_err!(
                "{place} cannot mix {} and {}\nhint: CAST one to the type of the other",
                type_name(&so_far),
                type_name(next)
            )
        })
    })
}
