//! The file formats, with and without their text settings.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use tdferry_core::{Error, Result};

use crate::dialect::TextDialect;

/// A file format, as named in Hive's `STORED AS` clause.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FormatKind {
    /// Delimited text.
    Text,
    /// Hadoop's SequenceFile.
    Sequence,
    /// Hive's RCFile.
    RcFile,
    /// An Avro object container file.
    Avro,
    /// Apache ORC.
    Orc,
    /// Apache Parquet.
    Parquet,
}

impl FormatKind {
    /// Every format.
    pub const ALL: [Self; 6] = [Self::Text, Self::Sequence, Self::RcFile, Self::Avro, Self::Orc, Self::Parquet];

    /// Returns the keyword that follows `STORED AS` in Hive's DDL.
    pub fn to_hive_keyword(self) -> &'static str {
        match self {
            Self::Text => "TEXTFILE",
            Self::Sequence => "SEQUENCEFILE",
            Self::RcFile => "RCFILE",
            Self::Avro => "AVRO",
            Self::Orc => "ORC",
            Self::Parquet => "PARQUET",
        }
    }
}

impl FromStr for FormatKind {
    type Err = Error;

    /// Parses Hive's keyword, with or without the suffix `FILE`.
    fn from_str(text: &str) -> Result<Self> {
        let normalize = |name: &str| name.to_ascii_uppercase().trim_end_matches("FILE").to_owned();

        Self::ALL.into_iter().find(|kind| normalize(kind.to_hive_keyword()) == normalize(text)).ok_or_else(|| {
            Error::new_usage(format!("{text} is not a supported output format"))
                .with_hint("Use TEXTFILE, SEQUENCEFILE, RCFILE, AVRO, ORC or PARQUET.")
        })
    }
}

/// A file format together with its text dialect, if the format stores values as text.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum FileLayout {
    /// Delimited text.
    Text(TextDialect),
    /// A SequenceFile whose values are rows of delimited text.
    Sequence(TextDialect),
    /// An RCFile with text cells.
    RcFile(TextDialect),
    /// An RCFile with binary cells, which is written only for an existing table that declares it.
    RcBinary,
    /// An Avro object container file.
    Avro,
    /// Apache ORC.
    Orc,
    /// Apache Parquet.
    Parquet,
}

impl FileLayout {
    /// Returns the format without its settings.
    pub fn get_kind(&self) -> FormatKind {
        match self {
            Self::Text(_) => FormatKind::Text,
            Self::Sequence(_) => FormatKind::Sequence,
            Self::RcFile(_) | Self::RcBinary => FormatKind::RcFile,
            Self::Avro => FormatKind::Avro,
            Self::Orc => FormatKind::Orc,
            Self::Parquet => FormatKind::Parquet,
        }
    }

    /// Returns the text dialect, or `None` for a format that stores binary values.
    pub fn get_dialect(&self) -> Option<&TextDialect> {
        match self {
            Self::Text(dialect) | Self::Sequence(dialect) | Self::RcFile(dialect) => Some(dialect),
            Self::RcBinary | Self::Avro | Self::Orc | Self::Parquet => None,
        }
    }
}

impl fmt::Display for FileLayout {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Text(_) => "text",
            Self::Sequence(_) => "SequenceFile",
            Self::RcFile(_) | Self::RcBinary => "RCFile",
            Self::Avro => "Avro",
            Self::Orc => "ORC",
            Self::Parquet => "Parquet",
        })
    }
}
