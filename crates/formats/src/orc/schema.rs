//! Converts between Hive types and ORC types.

use std::io;

use orc_rust::proto::{Type, r#type::Kind as TypeKind};
use tdferry_core::{Column, HiveType, InputFile};

use super::tail::{FileTail, build_footer_error};

/// Returns the type list of a file with `columns`: the root struct, followed by the type of each column.
pub fn build_types(columns: &[Column]) -> Vec<Type> {
    let root = Type {
        kind: Some(TypeKind::Struct.into()),
        subtypes: (1..=columns.len() as u32).collect(),
        field_names: columns.iter().map(|column| column.name.clone()).collect(),
        ..Default::default()
    };

    std::iter::once(root).chain(columns.iter().map(|column| build_column_type(column.hive_type))).collect()
}

fn build_column_type(hive_type: HiveType) -> Type {
    let from_kind = |kind: TypeKind| Type { kind: Some(kind.into()), ..Default::default() };

    match hive_type {
        HiveType::Boolean => from_kind(TypeKind::Boolean),
        HiveType::TinyInt => from_kind(TypeKind::Byte),
        HiveType::SmallInt => from_kind(TypeKind::Short),
        HiveType::Int => from_kind(TypeKind::Int),
        HiveType::BigInt => from_kind(TypeKind::Long),
        HiveType::Float => from_kind(TypeKind::Float),
        HiveType::Double => from_kind(TypeKind::Double),
        HiveType::Decimal { precision, scale } => {
            Type { precision: Some(precision.into()), scale: Some(scale.into()), ..from_kind(TypeKind::Decimal) }
        }
        HiveType::Char(length) => Type { maximum_length: Some(length), ..from_kind(TypeKind::Char) },
        HiveType::Varchar(length) => Type { maximum_length: Some(length), ..from_kind(TypeKind::Varchar) },
        HiveType::String => from_kind(TypeKind::String),
        HiveType::Binary => from_kind(TypeKind::Binary),
        HiveType::Date => from_kind(TypeKind::Date),
        HiveType::Timestamp => from_kind(TypeKind::Timestamp),
    }
}

/// Returns the Hive type of `orc_type`, or `None` if it is nested or otherwise unsupported.
pub fn parse_hive_type(orc_type: &Type) -> Option<HiveType> {
    let type_name = match TypeKind::try_from(orc_type.kind.unwrap_or(0)).ok()? {
        _ if is_spark_local_timestamp(orc_type) => "TIMESTAMP".into(),
        _ if get_spark_type(orc_type).starts_with("interval") => return None,
        TypeKind::Byte => "TINYINT".into(),
        TypeKind::Short => "SMALLINT".into(),
        TypeKind::Long => "BIGINT".into(),
        TypeKind::TimestampInstant => "TIMESTAMP".into(),
        _ => format_type(orc_type),
    };

    // A CHAR or VARCHAR with a length that Hive does not allow is read as a STRING.
    let has_length = matches!(orc_type.kind(), TypeKind::Char | TypeKind::Varchar);
    type_name.parse().ok().or(has_length.then_some(HiveType::String))
}

/// Returns true for Spark's timestamp without a zone, which is stored as a LONG of microseconds.
pub fn is_spark_local_timestamp(orc_type: &Type) -> bool {
    orc_type.kind() == TypeKind::Long && get_spark_type(orc_type) == "timestamp_ntz"
}

/// Returns the name and type of each column of a file. `tail` may contain only the last bytes of the file.
pub fn describe_file_columns(tail: &dyn InputFile) -> io::Result<Vec<(String, String)>> {
    let types = FileTail::read_from(tail)?.footer.types;
    let root = &types[0];

    let descriptions = root.field_names.iter().zip(&root.subtypes).map(|(name, &type_id)| {
        let orc_type = types.get(type_id as usize).ok_or_else(build_footer_error)?;
        Ok((name.clone(), format_type(orc_type)))
    });
    descriptions.collect()
}

/// Returns the name and type of each of `columns`, in the format of [`describe_file_columns`].
pub fn describe_columns(columns: &[Column]) -> Vec<(String, String)> {
    columns.iter().map(|column| (column.name.clone(), format_type(&build_column_type(column.hive_type)))).collect()
}

/// Returns the logical type that Spark records for a column that it stores as a plain number.
fn get_spark_type(orc_type: &Type) -> &str {
    let attribute = orc_type.attributes.iter().find(|attribute| attribute.key() == "spark.sql.catalyst.type");
    attribute.map_or("", |attribute| attribute.value())
}

fn format_type(orc_type: &Type) -> String {
    let name = orc_type.kind().as_str_name();

    match orc_type.kind() {
        TypeKind::Decimal => format!("{name}({},{})", orc_type.precision(), orc_type.scale()),
        TypeKind::Char | TypeKind::Varchar => format!("{name}({})", orc_type.maximum_length()),
        _ => name.into(),
    }
}
