//! The flags that map the fields of JSON records to columns.

use clap::Args;
use tdferry_core::{Context, ErrorContext, Result};
use tdferry_engine::mapping::json::{JsonMapping, JsonOptions};

use crate::{config::text_file::read_text_file, value_parsers::parse_key_value};

/// The mapping from JSON fields to columns.
#[derive(Args, Clone)]
#[command(next_help_heading = "JSON")]
pub struct JsonFlags {
    /// The columns to load, each with a JSON field or with uuid, source_id, time or data [default: match by name]
    #[arg(long, value_name = "COLUMN=FIELD,...", value_parser = parse_key_value, value_delimiter = ',')]
    json_fields: Vec<(String, String)>,

    /// The column mapping in the format of Teradata Listener's data_map, as a local file or as inline JSON
    #[arg(long, value_name = "FILE", conflicts_with = "json_fields")]
    data_map: Option<String>,

    /// Truncate strings and bytes that are too long for their columns, and fractional numbers in integer columns
    #[arg(long)]
    cut_values: bool,
}

impl JsonFlags {
    /// Returns true if any of the flags is given.
    pub fn is_specified(&self) -> bool {
        !self.json_fields.is_empty() || self.data_map.is_some() || self.cut_values
    }

    /// Returns the JSON options. `has_metadata` is true if each record is wrapped in a listener's message envelope.
    pub fn to_options(&self, has_metadata: bool) -> Result<JsonOptions> {
        let mapping = match &self.data_map {
            Some(data_map) => read_data_map(data_map)?,
            None if self.json_fields.is_empty() => JsonMapping::Automatic,
            None => JsonMapping::Listed(self.json_fields.clone()),
        };

        Ok(JsonOptions { mapping, has_metadata, truncates_values: self.cut_values })
    }
}

/// Parses `json_or_path`, the value of `--data-map`.
fn read_data_map(json_or_path: &str) -> Result<JsonMapping> {
    if json_or_path.trim_start().starts_with(['{', '[']) {
        return JsonMapping::from_data_map(json_or_path).context(|| ErrorContext::Flag("data-map".into()));
    }

    read_text_file(json_or_path)
        .and_then(|json| JsonMapping::from_data_map(&json))
        .context(|| ErrorContext::Flag(format!("data-map {json_or_path}")))
}
