//! Converts between a dialect and the properties of Hive's LazySimpleSerDe.

use tdferry_core::{Error, Result};

use super::{HIVE_FIELD_DELIMITER, HIVE_NULL_MARKER, ReaderConvention, TextDialect, is_valid_for_hive};
use crate::properties::HiveProperties;

const FIELD_DELIMITER_KEY: &str = "field.delim";
/// Hive uses this property as the field delimiter if [`FIELD_DELIMITER_KEY`] is absent.
const SERIALIZATION_FORMAT_KEY: &str = "serialization.format";
const NULL_MARKER_KEY: &str = "serialization.null.format";
const ESCAPE_KEY: &str = "escape.delim";

impl TextDialect {
    /// Returns the SerDe properties with which Hive reads this dialect.
    pub fn to_serde_properties(&self) -> HiveProperties {
        let mut properties = HiveProperties::from([
            (FIELD_DELIMITER_KEY.into(), self.field_delimiter.into()),
            (SERIALIZATION_FORMAT_KEY.into(), self.field_delimiter.into()),
            (NULL_MARKER_KEY.into(), self.null_string.clone()),
        ]);

        if let Some(escape) = self.escape {
            properties.insert(ESCAPE_KEY.into(), escape.into());
            properties.insert("serialization.escape.crlf".into(), "true".into());
        }
        properties
    }

    /// Returns the dialect that Hive reads from a table with `properties`.
    pub(crate) fn from_serde_properties(properties: &HiveProperties, convention: ReaderConvention) -> Result<Self> {
        if let Some((key, value)) = properties.iter().find(|(key, value)| !is_supported_property(key, value)) {
            return Err(build_property_error(key, value));
        }

        let field_delimiter_key =
            if properties.contains_key(FIELD_DELIMITER_KEY) { FIELD_DELIMITER_KEY } else { SERIALIZATION_FORMAT_KEY };
        let field_delimiter = parse_character(properties, field_delimiter_key, HIVE_FIELD_DELIMITER)?;
        let escape = if properties.contains_key(ESCAPE_KEY) {
            Some(parse_character(properties, ESCAPE_KEY, '\\')?)
        } else {
            None
        };
        let null_marker = properties.get(NULL_MARKER_KEY).map_or(HIVE_NULL_MARKER, String::as_str);

        let dialect = Self {
            convention,
            field_delimiter,
            line_delimiter: '\n',
            escape,
            enclosure: None,
            null_string: null_marker.into(),
            null_non_string: null_marker.into(),
            delimiter_replacement: None,
        };

        // `properties` caused the error, so the usage error and its hint about flags do not apply.
        dialect.check_consistency().map_err(|error| Error::new_failed(error.message()))?;
        Ok(dialect)
    }
}

fn is_supported_property(key: &str, value: &str) -> bool {
    match key {
        "serialization.encoding" => ["UTF-8", "UTF8"].contains(&value.to_ascii_uppercase().as_str()),
        "skip.header.line.count" | "skip.footer.line.count" => value == "0",
        "hive.serialization.decode.binary.as.base64" => value.eq_ignore_ascii_case("true"),
        "textinputformat.record.delimiter" => value == "\n",
        _ => true,
    }
}

/// Parses the property `key` as Hive does: as a byte value if possible, so "9" is a tab, or else as its first byte.
fn parse_character(properties: &HiveProperties, key: &str, default: char) -> Result<char> {
    let Some(value) = properties.get(key).filter(|value| !value.is_empty()) else { return Ok(default) };

    let character = char::from(value.parse::<i8>().map_or(value.as_bytes()[0], i8::cast_unsigned));
    if !is_valid_for_hive(character) {
        return Err(build_property_error(key, value));
    }
    Ok(character)
}

fn build_property_error(key: &str, value: &str) -> Error {
    Error::new_failed(format!("the table property {key} = {value:?} is not supported"))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::dialect::TextFlags;

    fn parse_dialect(entries: &[(&str, &str)]) -> Result<TextDialect> {
        let properties = entries.iter().map(|&(key, value)| (key.into(), value.into())).collect();
        TextDialect::from_serde_properties(&properties, ReaderConvention::HiveLines)
    }

    #[test]
    fn dialect_round_trips_through_serde_properties() {
        for field_delimiter in [None, Some('|'), Some('\t')] {
            let flags = TextFlags { field_delimiter, ..TextFlags::default() };
            let dialect = TextDialect::new_for_hive(&flags, ReaderConvention::HiveLines).unwrap();

            let parsed =
                TextDialect::from_serde_properties(&dialect.to_serde_properties(), ReaderConvention::HiveLines);
            assert_eq!(parsed.unwrap(), dialect);
        }
    }

    #[test]
    fn field_delimiter_is_parsed_as_hive_parses_it() {
        assert_eq!(parse_dialect(&[("serialization.format", "1")]).unwrap().field_delimiter, '\u{1}');
        assert_eq!(
            parse_dialect(&[("serialization.format", "1"), ("field.delim", "9")]).unwrap().field_delimiter,
            '\t'
        );
        assert_eq!(parse_dialect(&[("field.delim", "||")]).unwrap().field_delimiter, '|');
    }

    #[test]
    fn unsupported_property_is_named_in_the_error() {
        for (key, value) in [("skip.header.line.count", "1"), ("serialization.encoding", "GBK"), ("field.delim", "-2")]
        {
            assert!(parse_dialect(&[(key, value)]).unwrap_err().message().contains(key));
        }
    }
}
