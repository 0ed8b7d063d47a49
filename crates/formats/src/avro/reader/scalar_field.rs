//! Decodes the fields whose type is a scalar, or a union of null and one scalar.

use serde_json::Value;
use tdferry_core::{HiveType, temporal::MICROS_PER_SECOND};

use super::skip::NamedTypes;
use crate::{
    avro::{
        schema::{get_type_name, is_sqoop_temporal_field, parse_hive_type},
        take_bytes,
    },
    decode::{column_builder::ColumnBuilder, timestamp_decoder::TimestampDecoder},
    primitives::{
        time_units::{EpochTime, MILLIS_PER_SECOND, NANOS_PER_SECOND},
        varint::take_signed,
    },
};

/// The suffixes of the temporal logical types, each with its ticks per second.
const TIME_UNITS: [(&str, i64); 3] =
    [("millis", MILLIS_PER_SECOND), ("micros", MICROS_PER_SECOND), ("nanos", NANOS_PER_SECOND)];

/// How a scalar value is stored.
pub enum ValueEncoding {
    Null,
    Boolean,
    Long,
    /// A little-endian IEEE 754 number.
    Float {
        byte_count: usize,
    },
    /// A value of `fixed_length` bytes, or a length-prefixed value if `fixed_length` is `None`.
    Bytes {
        fixed_length: Option<usize>,
    },
    Enum {
        symbols: Vec<String>,
    },
    Date,
    Time {
        ticks_per_second: i64,
    },
    /// An instant in UTC if `is_instant`, and a local time otherwise.
    Timestamp {
        ticks_per_second: i64,
        is_instant: bool,
    },
}

/// The branch indices of a union. They are equal for a union of one type.
#[derive(Clone, Copy)]
struct UnionBranches {
    value_index: i64,
    null_index: i64,
}

/// The type and encoding of a scalar field.
pub struct ScalarField {
    pub hive_type: HiveType,
    pub encoding: ValueEncoding,
    /// The branch indices, or `None` if the field's type is not a union.
    branches: Option<UnionBranches>,
}

impl ScalarField {
    /// Parses the `definition` of a record's field. Returns `None` if the field is nested or otherwise unsupported.
    pub fn from_definition(definition: &Value, named_types: &NamedTypes) -> Option<Self> {
        let field_schema = &definition["type"];
        let (value_schema, branches) = match field_schema.as_array().map(Vec::as_slice) {
            None => (field_schema, None),
            Some([null, schema]) if null == "null" => (schema, Some(UnionBranches { value_index: 1, null_index: 0 })),
            Some([schema, null]) if null == "null" => (schema, Some(UnionBranches { value_index: 0, null_index: 1 })),
            Some([schema]) => (schema, Some(UnionBranches { value_index: 0, null_index: 0 })),
            Some(_) => return None,
        };

        let value_schema = value_schema.as_str().and_then(|name| named_types.get_schema(name)).unwrap_or(value_schema);
        let (hive_type, encoding) = parse_value_schema(value_schema, is_sqoop_temporal_field(definition))?;
        Some(Self { hive_type, encoding, branches })
    }

    /// Consumes one value from `input` and appends it to `builder`. Returns `None` if the value is invalid.
    #[inline]
    pub fn decode_value(
        &self,
        input: &mut &[u8],
        decoder: &TimestampDecoder,
        builder: &mut ColumnBuilder,
    ) -> Option<()> {
        if let Some(branches) = self.branches {
            let branch_index = take_signed(input)?;
            if branch_index != branches.value_index {
                return (branch_index == branches.null_index).then(|| builder.append_null());
            }
        }

        match self.encoding {
            ValueEncoding::Null => builder.append_null(),
            ValueEncoding::Boolean => builder.append_integer((*input.split_off_first()?).into()),
            ValueEncoding::Long => builder.append_integer(take_signed(input)?),
            ValueEncoding::Float { byte_count } => {
                let bytes = input.split_off(..byte_count)?;
                builder.append_integer(bytes.iter().rfold(0, |bits, &byte| bits << 8 | i64::from(byte)));
            }
            ValueEncoding::Bytes { fixed_length } => {
                let bytes = match fixed_length {
                    Some(length) => input.split_off(..length)?,
                    None => take_bytes(input)?,
                };
                match builder.hive_type {
                    HiveType::Decimal { scale, .. } => builder.append_decimal(bytes, scale.into()),
                    _ => builder.append_bytes(bytes),
                }
            }
            ValueEncoding::Enum { ref symbols } => {
                builder.append_bytes(symbols.get(take_signed(input)? as usize)?.as_bytes());
            }
            ValueEncoding::Date => builder.append_date(take_signed(input)?, decoder),
            ValueEncoding::Time { ticks_per_second } => {
                builder.append_bytes(format_time_of_day(take_signed(input)?, ticks_per_second).as_bytes());
            }
            ValueEncoding::Timestamp { ticks_per_second, .. } => {
                builder.append_timestamp(EpochTime::from_ticks(take_signed(input)?, ticks_per_second), decoder);
            }
        }
        Some(())
    }
}

/// Returns the Hive type and the encoding of a `schema` that is not a union.
fn parse_value_schema(schema: &Value, is_sqoop_temporal: bool) -> Option<(HiveType, ValueEncoding)> {
    let type_name = get_type_name(schema)?;
    let logical_type = schema["logicalType"].as_str().unwrap_or_default();
    let ticks_per_second =
        TIME_UNITS.into_iter().find(|(suffix, _)| logical_type.ends_with(suffix)).map(|(_, ticks)| ticks);

    Some(match (type_name, ticks_per_second) {
        ("null", _) => (HiveType::String, ValueEncoding::Null),
        ("boolean", _) => (HiveType::Boolean, ValueEncoding::Boolean),
        ("int", _) if logical_type == "date" => (HiveType::Date, ValueEncoding::Date),
        ("int" | "long", Some(ticks_per_second)) if logical_type.starts_with("time-") => {
            (HiveType::String, ValueEncoding::Time { ticks_per_second })
        }
        ("long", Some(ticks_per_second)) => {
            let is_instant = !logical_type.starts_with("local");
            (HiveType::Timestamp, ValueEncoding::Timestamp { ticks_per_second, is_instant })
        }
        ("long", None) if is_sqoop_temporal => {
            (HiveType::Timestamp, ValueEncoding::Timestamp { ticks_per_second: MILLIS_PER_SECOND, is_instant: true })
        }
        ("int", _) => (HiveType::Int, ValueEncoding::Long),
        ("long", _) => (HiveType::BigInt, ValueEncoding::Long),
        ("float", _) => (HiveType::Float, ValueEncoding::Float { byte_count: size_of::<f32>() }),
        ("double", _) => (HiveType::Double, ValueEncoding::Float { byte_count: size_of::<f64>() }),
        ("string", _) => {
            (parse_hive_type(schema).unwrap_or(HiveType::String), ValueEncoding::Bytes { fixed_length: None })
        }
        ("bytes" | "fixed", _) => {
            let hive_type = if logical_type == "decimal" { parse_hive_type(schema)? } else { HiveType::Binary };
            let fixed_length = schema["size"].as_u64().filter(|_| type_name == "fixed").map(|size| size as usize);
            (hive_type, ValueEncoding::Bytes { fixed_length })
        }
        ("enum", _) => {
            let symbols = schema["symbols"].as_array()?.iter().filter_map(Value::as_str).map(String::from).collect();
            (HiveType::String, ValueEncoding::Enum { symbols })
        }
        _ => return None,
    })
}

fn format_time_of_day(ticks: i64, ticks_per_second: i64) -> String {
    let fraction_digits = ticks_per_second.ilog10() as usize;
    let fraction = ticks % ticks_per_second;
    let seconds = ticks / ticks_per_second;

    format!("{:02}:{:02}:{:02}.{fraction:0fraction_digits$}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}
