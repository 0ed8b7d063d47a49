//! The interface of the readers, and the code that they share.

pub mod batch_builder;
pub mod column_builder;
pub mod error;
pub mod input_stream;
pub mod normalize;
pub mod timestamp_decoder;

use std::ops::Range;

use arrow_array::ArrayRef;
use serde::{Deserialize, Serialize};
use tdferry_core::{BadValue, HiveType, Result, text_format::ZoneId};

use crate::{calendar::Calendar, dialect::parse_rules::TextParseRules};

/// The number of rows at which a batch is emitted.
pub(crate) const MAX_BATCH_ROWS: usize = 8192;

/// The reader settings that are not stored in the file.
#[derive(Debug, Clone)]
pub struct ReadOptions {
    /// The rules for text files, and for the text within SequenceFiles and RCFiles.
    pub text_rules: TextParseRules,
    /// The type of each field, for the formats without a schema.
    pub field_types: Vec<HiveType>,
    /// Whether an RCFile has binary cells, or `None` to detect that from the cells.
    pub has_binary_cells: Option<bool>,
    /// The writer's time zone, for a file that stores instants and declares no zone.
    pub zone: ZoneId,
    /// The writer's calendar, for a file that declares no calendar.
    pub calendar: Option<Calendar>,
    /// The target size of a batch in bytes.
    pub batch_bytes: usize,
}

impl ReadOptions {
    /// Returns true if the configured calendar is hybrid, or `default` if no calendar is configured.
    pub(crate) fn is_hybrid_or(&self, default: bool) -> bool {
        self.calendar.map_or(default, |calendar| calendar == Calendar::Hybrid)
    }
}

/// A top-level field of a file's schema.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct FileField {
    /// The name in the file.
    pub name: String,
    /// The type, or `None` for a nested type.
    pub hive_type: Option<HiveType>,
}

/// A field to read.
#[derive(Debug, Clone, Copy)]
pub struct ProjectedField {
    /// The index of the field in the file.
    pub field_index: usize,
    /// Whether a stored instant remains in UTC instead of being converted to the writer's local time.
    pub should_keep_utc: bool,
}

/// A split of a file and the fields to read from it.
pub struct ReadRequest<'a> {
    /// The settings that the file does not store.
    pub options: &'a ReadOptions,
    /// The byte range of the split. A record is read if the record or its preceding sync marker starts in the range.
    pub byte_range: Range<u64>,
    /// The fields to read, in output order.
    pub projection: &'a [ProjectedField],
}

/// A batch of decoded rows, each column in the Arrow type of its [`HiveType`].
#[derive(Default)]
pub struct DecodedBatch {
    /// One array for each projected field.
    pub arrays: Vec<ArrayRef>,
    /// The 1-based line or record number of each row, relative to the start of the split.
    pub line_numbers: Vec<i64>,
    /// The values that could not be decoded, which are NULL in `arrays`.
    pub bad_values: Vec<BadValue>,
    /// The line number and the fields of each record with the wrong number of fields. They are not in `arrays`.
    pub malformed_records: Vec<(i64, Vec<Option<String>>)>,
}

/// The result of reading one split.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReadSummary {
    /// The start of the first record and the end of the last. The ranges of a file's splits must be contiguous.
    #[serde(rename = "bytes")]
    pub byte_range: Range<u64>,
    /// The number of lines or records that were read.
    #[serde(rename = "lines")]
    pub line_count: i64,
    /// The number of blank lines, titles and headers that were skipped.
    #[serde(rename = "skipped")]
    pub skipped_record_count: u64,
    /// Whether timestamps were assumed to be in [`ReadOptions::zone`].
    #[serde(rename = "assumed_zone")]
    pub is_zone_assumed: bool,
}

/// Receives each batch that a reader decodes.
pub type BatchSink<'a> = &'a mut dyn FnMut(DecodedBatch) -> Result<()>;
