//! The identifier of one run of a job.

use std::{fmt, str::FromStr, time::SystemTime};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};

const MAX_RUN_ID_LENGTH: usize = 128;

/// Identifies one load of a target. It contains only characters that are safe in a file name.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RunId(String);

impl RunId {
    /// Returns a new id that consists of the current Unix time and a random suffix.
    pub fn generate() -> Self {
        let unix_seconds = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs();

        Self(format!("{unix_seconds}-{:08x}", fastrand::u32(..)))
    }
}

impl FromStr for RunId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let is_allowed = |character: char| character.is_ascii_alphanumeric() || "._-+:@".contains(character);

        if !(1..=MAX_RUN_ID_LENGTH).contains(&text.len()) || !text.chars().all(is_allowed) {
            return Err(Error::new_usage(format!(
                "the run id {text:?} is invalid; \
                 expected 1 to {MAX_RUN_ID_LENGTH} ASCII letters, digits and . _ - + : @"
            )));
        }
        Ok(Self(text.into()))
    }
}

impl fmt::Display for RunId {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.0)
    }
}
