//! Parses and formats a Teradata query band.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tdferry_core::Error;

const MAX_NAME_CHARS: usize = 128;
const MAX_VALUE_CHARS: usize = 256;

/// The `name=value;` pairs that identify tdferry's sessions to a Teradata administrator.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct QueryBand(Vec<(String, String)>);

impl QueryBand {
    /// Adds the pair `RunId=run_id`, unless a `RunId` pair exists.
    pub fn set_default_run_id(&mut self, run_id: &str) {
        if !self.has_name("RunId") {
            self.0.push(("RunId".into(), run_id.into()));
        }
    }

    fn has_name(&self, name: &str) -> bool {
        self.0.iter().any(|(existing_name, _)| existing_name.eq_ignore_ascii_case(name))
    }
}

impl FromStr for QueryBand {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let mut query_band = Self::default();

        for pair in text.split(';').map(str::trim).filter(|pair| !pair.is_empty()) {
            let (name, value) = pair.split_once('=').unwrap_or_default();
            let name = name.trim();
            let value = value.trim();

            let has_valid_lengths =
                (1..=MAX_NAME_CHARS).contains(&name.chars().count()) && value.chars().count() <= MAX_VALUE_CHARS;
            if !has_valid_lengths || query_band.has_name(name) {
                return Err(Error::new_usage(format!("{pair} is not a valid query band pair")).with_hint(format!(
                    "Specify name=value;name=value; with unique names, names up to {MAX_NAME_CHARS} characters and \
                     values up to {MAX_VALUE_CHARS}."
                )));
            }
            query_band.0.push((name.into(), value.into()));
        }
        Ok(query_band)
    }
}

impl fmt::Display for QueryBand {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.has_name("ApplicationName") {
            formatter.write_str("ApplicationName=tdferry;")?;
        }
        for (name, value) in &self.0 {
            write!(formatter, "{name}={value};")?;
        }
        Ok(())
    }
}
