//! A file's partition values have the types that their columns had when it was written.

use iceberg::spec::{Literal, PrimitiveLiteral, PrimitiveType, Struct, StructType};

pub(crate) fn widest(value: &Literal) -> Literal {
    match value {
        Literal::Primitive(PrimitiveLiteral::Int(number)) => Literal::long(*number),
        Literal::Primitive(PrimitiveLiteral::Float(number)) => Literal::double(number.0),
        other => other.clone(),
    }
}

/// `values` in `types`. They narrow only after a restore, whose files were written narrow.
pub(crate) fn retyped(values: &Struct, types: &StructType) -> Struct {
    let retype = |value: &Literal, to: Option<&PrimitiveType>| match (value, to) {
        (_, Some(PrimitiveType::Long | PrimitiveType::Double)) => widest(value),
        (Literal::Primitive(PrimitiveLiteral::Long(number)), Some(PrimitiveType::Int)) => {
            Literal::int(*number as i32)
        }
        (Literal::Primitive(PrimitiveLiteral::Double(number)), Some(PrimitiveType::Float)) => {
            Literal::float(number.0 as f32)
        }
        _ => value.clone(),
    };
    values
        .iter()
        .zip(types.fields())
        .map(|(value, field)| Some(retype(value?, field.field_type.as_primitive_type())))
        .collect()
}
