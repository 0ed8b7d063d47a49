//! The Parquet types with which Hive stores its column types.

use std::sync::Arc;

use parquet::{
    basic::{ConvertedType, LogicalType, Repetition, Type as PhysicalType},
    errors::Result,
    schema::types::{Type, TypePtr},
};
use tdferry_core::{Column, HiveType, decimal::POWERS_OF_TEN};

/// Returns the minimum byte width that can represent every value of the decimal type `hive_type`.
pub fn get_decimal_width(hive_type: HiveType) -> usize {
    let precision =
        if let HiveType::Decimal { precision, .. } = hive_type { precision } else { HiveType::MAX_PRECISION };
    let bits_with_sign = (POWERS_OF_TEN[usize::from(precision)] - 1).ilog2() + 2;
    bits_with_sign.div_ceil(8) as usize
}

/// Returns the root type of a file with `columns`, which are all optional.
pub fn build_schema(columns: &[Column]) -> Result<TypePtr> {
    let fields = columns.iter().map(|column| build_column_type(column).map(Arc::new)).collect::<Result<_>>()?;
    Ok(Arc::new(Type::group_type_builder("hive_schema").with_fields(fields).build()?))
}

fn build_column_type(column: &Column) -> Result<Type> {
    let create_builder = |physical_type, logical_type| {
        Type::primitive_type_builder(&column.name, physical_type)
            .with_repetition(Repetition::OPTIONAL)
            .with_logical_type(logical_type)
    };

    let builder = match column.hive_type {
        HiveType::Boolean => create_builder(PhysicalType::BOOLEAN, None),
        HiveType::TinyInt => create_builder(PhysicalType::INT32, Some(LogicalType::integer(8, true))),
        HiveType::SmallInt => create_builder(PhysicalType::INT32, Some(LogicalType::integer(16, true))),
        HiveType::Int => create_builder(PhysicalType::INT32, None),
        HiveType::BigInt => create_builder(PhysicalType::INT64, None),
        HiveType::Float => create_builder(PhysicalType::FLOAT, None),
        HiveType::Double => create_builder(PhysicalType::DOUBLE, None),
        HiveType::Decimal { precision, scale } => {
            let logical_type = LogicalType::decimal(scale.into(), precision.into());
            create_builder(PhysicalType::FIXED_LEN_BYTE_ARRAY, Some(logical_type))
                .with_length(get_decimal_width(column.hive_type) as i32)
                .with_precision(precision.into())
                .with_scale(scale.into())
        }
        HiveType::Char(_) | HiveType::Varchar(_) | HiveType::String => {
            create_builder(PhysicalType::BYTE_ARRAY, Some(LogicalType::String))
        }
        HiveType::Binary => create_builder(PhysicalType::BYTE_ARRAY, None),
        HiveType::Date => create_builder(PhysicalType::INT32, Some(LogicalType::Date)),
        HiveType::Timestamp => create_builder(PhysicalType::INT96, None),
    };
    builder.build()
}

/// Returns the name and the type of each field of `root` as text.
pub fn describe_fields(root: &Type) -> Vec<(String, String)> {
    root.get_fields().iter().map(|field| (field.name().to_owned(), format_type(field))).collect()
}

fn format_type(field: &Type) -> String {
    let Type::PrimitiveType { basic_info, physical_type, precision, scale, .. } = field else {
        return "of a nested type".into();
    };

    match basic_info.converted_type() {
        ConvertedType::NONE | ConvertedType::INT_32 | ConvertedType::INT_64 => physical_type.to_string(),
        ConvertedType::DECIMAL => format!("DECIMAL({precision},{scale})"),
        converted_type => converted_type.to_string(),
    }
}
