//! The record layout that all records of a stream share.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::wire_type::WireType;

/// The maximum row size of Teradata releases before 16.0, which support only two-byte record lengths.
const MAX_LEGACY_ROW_BYTES: usize = 64_000;
/// The maximum row size of later releases.
const MAX_ROW_BYTES: usize = 1_000_000;

/// The length prefix and end mark of a record. The `Debug` names are TPT's format names, which scripts and flags use.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub enum RecordFraming {
    /// A two-byte length and an end mark.
    Formatted,
    /// A four-byte length and an end mark.
    Formatted4,
    /// A two-byte length and no end mark.
    Binary,
    /// A four-byte length and no end mark.
    Binary4,
}

impl RecordFraming {
    /// Every variant, in the order in which layout detection tries them.
    pub const ALL: [Self; 4] = [Self::Formatted, Self::Formatted4, Self::Binary, Self::Binary4];

    pub(super) fn count_prefix_bytes(self) -> usize {
        if matches!(self, Self::Formatted | Self::Binary) { 2 } else { 4 }
    }

    pub(super) fn has_end_mark(self) -> bool {
        matches!(self, Self::Formatted | Self::Formatted4)
    }
}

/// The parameters for encoding or decoding the records of a stream.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct RecordLayout {
    /// The type of each field, in order.
    #[serde(rename = "wires")]
    pub wire_types: Vec<WireType>,
    /// The length prefix and end mark of each record.
    pub framing: RecordFraming,
    /// True if each record starts with a null indicator bit for each field.
    pub has_indicators: bool,
    /// The name of the encoding of text fields, or `None` for UTF-8.
    pub encoding: Option<String>,
    /// The directory that contains the files of deferred LOBs.
    #[serde(rename = "lob_dir")]
    pub lob_directory: Option<PathBuf>,
}

impl RecordLayout {
    /// Returns the layout that tdferry's jobs use for `wire_types`, or `None` if a row could exceed Teradata's limit.
    pub fn from_wire_types(wire_types: Vec<WireType>) -> Option<Self> {
        let max_field_bytes: usize = wire_types.iter().map(|wire_type| wire_type.count_max_bytes()).sum();
        let max_row_bytes = wire_types.len().div_ceil(8) + max_field_bytes;
        if max_row_bytes > MAX_ROW_BYTES {
            return None;
        }

        let framing =
            if max_row_bytes <= MAX_LEGACY_ROW_BYTES { RecordFraming::Formatted } else { RecordFraming::Formatted4 };
        Some(Self { wire_types, framing, has_indicators: true, encoding: None, lob_directory: None })
    }

    /// Returns the number of bytes of null indicators at the start of each record.
    pub fn count_indicator_bytes(&self) -> usize {
        if self.has_indicators { self.wire_types.len().div_ceil(8) } else { 0 }
    }
}
