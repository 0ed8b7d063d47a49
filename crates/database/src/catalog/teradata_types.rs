//! Maps the type codes of Teradata's data dictionary and of `HELP COLUMN` to source types.

use tdferry_core::{SourceColumn, SourceType};

use crate::{error::DriverError, odbc::OdbcResult};

/// The dictionary's value for the precision or scale of a NUMBER that does not declare it.
const UNDECLARED_DIGITS: i64 = -128;
const MAX_NUMBER_PRECISION: i64 = 38;
/// The `CharType` values of UNICODE and GRAPHIC, which have two bytes for each character.
const DOUBLE_BYTE_CHARACTER_SETS: [i64; 2] = [2, 4];

/// The fields that define a column, as the dictionary returns them.
pub struct DictionaryColumn<'a> {
    /// `ColumnName`.
    pub name: &'a str,
    /// `ColumnType`.
    pub type_code: &'a str,
    /// `ColumnLength`.
    pub byte_length: &'a str,
    /// `DecimalTotalDigits`.
    pub precision: &'a str,
    /// `DecimalFractionalDigits`.
    pub scale: &'a str,
    /// `CharType`.
    pub character_set: &'a str,
    /// `ColumnUDTName`, which is empty unless the type is known to be user-defined.
    pub user_type_name: &'a str,
}

impl DictionaryColumn<'_> {
    /// Converts the fields to a `SourceColumn` without a comment. Fails if `type_code` is unknown.
    pub fn to_source_column(&self) -> OdbcResult<SourceColumn> {
        let type_code = self.type_code.trim();

        let Some(source_type) = self.map_type_code(type_code) else {
            return Err(DriverError::from_message(format!(
                "column {} has the unsupported type code {type_code:?}; cast the column in a --query",
                self.name
            )));
        };
        Ok(SourceColumn { name: self.name.into(), source_type, comment: None })
    }

    fn map_type_code(&self, type_code: &str) -> Option<SourceType> {
        let precision = parse_integer_field(self.precision);
        let scale = parse_integer_field(self.scale);

        let is_double_byte =
            DOUBLE_BYTE_CHARACTER_SETS.contains(&parse_integer_field(self.character_set)) || type_code.starts_with('G');
        let bytes_per_character = if is_double_byte { 2 } else { 1 };
        let length = u32::try_from(parse_integer_field(self.byte_length) / bytes_per_character).unwrap_or(0);

        Some(match type_code {
            "I1" => SourceType::ByteInt,
            "I2" => SourceType::SmallInt,
            "I" => SourceType::Integer,
            "I8" => SourceType::BigInt,
            "F" => SourceType::Float,
            "N" if scale == UNDECLARED_DIGITS => SourceType::Number,
            "N" if precision == UNDECLARED_DIGITS => SourceType::from_precision_and_scale(MAX_NUMBER_PRECISION, scale),
            "D" | "N" => SourceType::from_precision_and_scale(precision, scale),
            "CF" | "GF" => SourceType::Char(length),
            "CV" | "GV" | "GL" => SourceType::Varchar(length),
            "CO" => SourceType::LongText("CLOB".into()),
            "JN" => SourceType::LongText("JSON".into()),
            "XM" => SourceType::LongText("XML".into()),
            "BF" | "BV" => SourceType::Bytes(length),
            "BO" => SourceType::Blob,
            "DA" => SourceType::Date,
            "TS" => SourceType::Timestamp(scale as u8),
            "SZ" => SourceType::ZonedTimestamp(scale as u8),
            "AT" => SourceType::TextEncoded(format!("TIME({scale})")),
            "TZ" => SourceType::TextEncoded(format!("TIME({scale}) WITH TIME ZONE")),
            "PD" => SourceType::TextEncoded("PERIOD(DATE)".into()),
            "PT" => SourceType::TextEncoded(format!("PERIOD(TIME({scale}))")),
            "PZ" => SourceType::TextEncoded(format!("PERIOD(TIME({scale}) WITH TIME ZONE)")),
            "PS" => SourceType::TextEncoded(format!("PERIOD(TIMESTAMP({scale}))")),
            "PM" => SourceType::TextEncoded(format!("PERIOD(TIMESTAMP({scale}) WITH TIME ZONE)")),
            "A1" | "AN" => SourceType::from_array_name(self.user_type_name),
            "UT" | "DT" if !self.user_type_name.is_empty() => SourceType::UserDefined(self.user_type_name.into()),
            "UT" => SourceType::UserDefined("UDT".into()),
            "DT" => SourceType::UserDefined("DATASET".into()),
            _ => SourceType::TextEncoded(format!("INTERVAL {}", find_interval_qualifier(type_code)?)),
        })
    }
}

/// Parses the numeric field `text`. NULL, which is fetched as an empty string, is parsed as zero.
fn parse_integer_field(text: &str) -> i64 {
    text.trim().parse().unwrap_or(0)
}

fn find_interval_qualifier(type_code: &str) -> Option<&'static str> {
    Some(match type_code {
        "YR" => "YEAR",
        "YM" => "YEAR TO MONTH",
        "MO" => "MONTH",
        "DY" => "DAY",
        "DH" => "DAY TO HOUR",
        "DM" => "DAY TO MINUTE",
        "DS" => "DAY TO SECOND",
        "HR" => "HOUR",
        "HM" => "HOUR TO MINUTE",
        "HS" => "HOUR TO SECOND",
        "MI" => "MINUTE",
        "MS" => "MINUTE TO SECOND",
        "SC" => "SECOND",
        _ => return None,
    })
}
