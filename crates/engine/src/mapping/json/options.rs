//! The options for parsing JSON records and for mapping their fields to columns.

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tdferry_core::{Error, Result};

/// The options for converting JSON records to rows.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct JsonOptions {
    /// The mapping from fields to columns.
    pub mapping: JsonMapping,
    /// Each record is a `JsonMessage` with its metadata, as the listener writes them.
    pub has_metadata: bool,
    /// Binary values that are too long are truncated, and so are the fractions of numbers for integer columns.
    #[serde(rename = "cuts")]
    pub truncates_values: bool,
}

/// The mapping from fields and metadata items to columns.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum JsonMapping {
    /// Each column is mapped to the field of the same name, ignoring case.
    #[default]
    Automatic,
    /// Pairs of a column name and a field name.
    Listed(Vec<(String, String)>),
}

/// An element of the `mapping` in a Teradata Listener data map.
#[derive(Deserialize)]
struct DataMapEntry {
    column: String,
    field: String,
}

impl JsonMapping {
    /// Parses Teradata Listener's JSON. `text` is a whole target, its `data_map`, or the `mapping` in the `data_map`.
    pub fn from_data_map(text: &str) -> Result<Self> {
        let document: Value = serde_json::from_str(text)
            .map_err(|error| Error::new_usage(format!("the data map is not valid JSON: {error}")).with_source(error))?;
        let data_map = document.get("data_map").unwrap_or(&document);

        if document["system_info"]["target_subtype"] == "querygrid" || document["target_subtype"] == "querygrid" {
            tracing::info!(
                "QueryGrid is not used. For high throughput, set mode = \"batch\" and a transport on \
                the table."
            );
        }

        let mapping_type = data_map["mapping_type"].as_str().map(str::to_ascii_lowercase);
        match mapping_type.as_deref() {
            Some("auto_shred") => Ok(Self::Automatic),
            None | Some("shredding" | "passthrough") => Self::from_entries(data_map.get("mapping").unwrap_or(data_map)),
            Some(unknown_type) => Err(Error::new_usage(format!("unknown mapping_type {unknown_type}"))
                .with_hint("Set mapping_type to passthrough, shredding or auto_shred.")),
        }
    }

    fn from_entries(entries: &Value) -> Result<Self> {
        match Vec::<DataMapEntry>::deserialize(entries) {
            Ok(entries) if !entries.is_empty() => {
                Ok(Self::Listed(entries.into_iter().map(|entry| (entry.column, entry.field)).collect()))
            }
            _ => Err(Error::new_usage(
                "the data map requires a mapping: a list of objects that each have a column and a field",
            )),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::JsonMapping;

    #[test]
    fn data_map_is_found_at_each_nesting_level() {
        let entries = r#"[{"column": "c", "field": "f", "type": "INT"}]"#;
        let data_map = format!(r#"{{"mapping": {entries}, "mapping_type": "shredding"}}"#);
        let target = format!(r#"{{"name": "t", "data_map": {data_map}}}"#);

        for text in [entries, &data_map, &target] {
            assert_eq!(JsonMapping::from_data_map(text).unwrap(), JsonMapping::Listed(vec![("c".into(), "f".into())]));
        }
    }

    #[test]
    fn auto_shred_needs_no_entries() {
        assert_eq!(JsonMapping::from_data_map(r#"{"mapping_type": "auto_shred"}"#).unwrap(), JsonMapping::Automatic);
    }

    #[test]
    fn invalid_data_map_is_rejected() {
        for text in ["{}", "[]", "{", r#"{"mapping_type": "x"}"#] {
            assert!(JsonMapping::from_data_map(text).is_err(), "{text}");
        }
    }
}
