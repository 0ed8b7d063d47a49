//! Converts between Hive columns and Avro schemas.

use serde_json::{Value, json};
use tdferry_core::{Column, Error, HiveType, Result};

/// The JDBC type codes `java.sql.Types.DATE` and `java.sql.Types.TIMESTAMP`.
const JDBC_TEMPORAL_TYPES: [&str; 2] = ["91", "93"];

/// Returns the record schema for `columns`, in which every field is nullable.
pub fn build_schema(columns: &[Column]) -> Value {
    let fields = columns.iter().map(|column| {
        let value_schema = build_value_schema(column.hive_type);
        json!({ "name": column.name, "type": ["null", value_schema], "default": null })
    });
    json!({ "type": "record", "name": "row", "fields": fields.collect::<Value>() })
}

fn build_value_schema(hive_type: HiveType) -> Value {
    match hive_type {
        HiveType::Boolean => json!("boolean"),
        HiveType::TinyInt | HiveType::SmallInt | HiveType::Int => json!("int"),
        HiveType::BigInt => json!("long"),
        HiveType::Float => json!("float"),
        HiveType::Double => json!("double"),
        HiveType::Decimal { precision, scale } => {
            json!({ "type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale })
        }
        HiveType::Char(length) => json!({ "type": "string", "logicalType": "char", "maxLength": length }),
        HiveType::Varchar(length) => json!({ "type": "string", "logicalType": "varchar", "maxLength": length }),
        HiveType::String => json!("string"),
        HiveType::Binary => json!("bytes"),
        HiveType::Date => json!({ "type": "int", "logicalType": "date" }),
        // Hive 2.3 would read timestamp-micros as milliseconds.
        HiveType::Timestamp => json!({ "type": "long", "logicalType": "timestamp-millis" }),
    }
}

/// Returns the name and type of each field in `schema_json`, the schema that a table declares.
///
/// The type of an unsupported field is an `Err` with its description. If `is_for_writing`, a field that is not nullable
/// is unsupported, because one NULL in it would make the whole table unreadable.
pub fn parse_avro_columns(schema_json: &[u8], is_for_writing: bool) -> Result<Vec<(String, Result<HiveType, String>)>> {
    let schema: Value = serde_json::from_slice(schema_json).map_err(|error| {
        Error::new_failed(format!("the table's Avro schema is not valid JSON: {error}")).with_source(error)
    })?;

    let columns = iter_fields(&schema).map(|field| {
        let field_schema = &field["type"];
        let hive_type = match field_schema.as_array().map(Vec::as_slice) {
            Some([null, value_schema] | [value_schema, null]) if null == "null" => {
                // The writer stores a decimal as `bytes`, which no reader accepts for `fixed`.
                let is_unwritable = is_for_writing && value_schema["type"] == "fixed";
                parse_hive_type(value_schema).filter(|_| !is_unwritable).ok_or_else(|| value_schema.to_string())
            }
            None if !is_for_writing => parse_hive_type(field_schema).ok_or_else(|| field_schema.to_string()),
            _ => Err(format!("{field_schema}, which is not a union of null and one type")),
        };
        (get_field_name(field), hive_type)
    });
    Ok(columns.collect())
}

/// Returns the Hive type that `value_schema` denotes, or `None` if it is not a type that the writer supports.
pub fn parse_hive_type(value_schema: &Value) -> Option<HiveType> {
    let get_number = |key: &str| {
        let attribute = &value_schema[key];
        attribute.as_u64().or_else(|| attribute.as_str()?.parse().ok()).unwrap_or(0)
    };

    let hive_type_name = match (get_type_name(value_schema)?, value_schema["logicalType"].as_str()) {
        ("bytes" | "fixed", Some("decimal")) => format!("decimal({},{})", get_number("precision"), get_number("scale")),
        ("string", Some(name @ ("char" | "varchar"))) => format!("{name}({})", get_number("maxLength")),
        ("int", Some("date")) => "date".into(),
        ("long", Some("timestamp-millis")) => "timestamp".into(),
        ("long", None) => "bigint".into(),
        ("bytes", None) => "binary".into(),
        (name @ ("boolean" | "int" | "float" | "double" | "string"), None) => name.into(),
        _ => return None,
    };
    hive_type_name.parse().ok()
}

/// Returns the name and the type of each field of `schema` as text, ignoring nullability.
pub fn describe_fields(schema: &Value) -> Vec<(String, String)> {
    let descriptions = iter_fields(schema).map(|field| {
        let non_null_branch = field["type"].as_array().and_then(|union| union.iter().find(|branch| *branch != "null"));
        (get_field_name(field), non_null_branch.unwrap_or(&field["type"]).to_string())
    });
    descriptions.collect()
}

/// Returns true if Sqoop marked `field` as a date or timestamp, which it stores as milliseconds in a plain `long`.
pub fn is_sqoop_temporal_field(field: &Value) -> bool {
    field["sqlType"].as_str().is_some_and(|jdbc_type| JDBC_TEMPORAL_TYPES.contains(&jdbc_type))
}

/// Returns the type name of a `schema` that is either a name or an object with a named type.
#[inline]
pub fn get_type_name(schema: &Value) -> Option<&str> {
    schema.as_str().or(schema["type"].as_str())
}

/// Returns the name of a record's `field`.
pub fn get_field_name(field: &Value) -> String {
    field["name"].as_str().unwrap_or_default().to_owned()
}

fn iter_fields(record_schema: &Value) -> impl Iterator<Item = &Value> {
    record_schema["fields"].as_array().into_iter().flatten()
}
