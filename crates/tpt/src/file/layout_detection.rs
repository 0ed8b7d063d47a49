//! Detects the record layout of a file by trying each candidate layout on its first records.

use std::path::PathBuf;

use encoding_rs::{Encoding, UTF_8};
use tdferry_core::{Error, Result};

use super::{
    column_type::{CharacterWidths, SessionSettings},
    ddl::TableDefinition,
};
use crate::codec::{MAX_RECORD_BYTES, RecordBounds, RecordDecoder, RecordFraming, RecordLayout, sample_records};

/// The file prefix length that layout detection requires: the maximum record size plus its framing.
pub const LAYOUT_DETECTION_BYTES: usize = MAX_RECORD_BYTES + 8;
/// The records that start within this number of bytes are checked against each candidate layout.
const SAMPLE_BYTES: usize = 64 << 10;
/// The number of bytes that are examined to decide whether a file is text.
const TEXT_DETECTION_BYTES: usize = 4096;

/// The widths with which Teradata sends text to a UTF8 session.
const UTF8_WIDTHS: CharacterWidths = CharacterWidths { latin: 2, unicode: 3 };
/// The widths of a UTF8 job whose schema triples every length.
const TRIPLED_WIDTHS: CharacterWidths = CharacterWidths { latin: 3, unicode: 3 };
/// The widths of a session with a single-byte character set.
const SINGLE_BYTE_WIDTHS: CharacterWidths = CharacterWidths { latin: 1, unicode: 1 };
/// The widths of a session with a character set that has up to two bytes for each character.
const DOUBLE_BYTE_WIDTHS: CharacterWidths = CharacterWidths { latin: 1, unicode: 2 };

/// The user-specified layout properties. A property that is `None` is detected.
#[derive(Debug, Clone, Default)]
pub struct LayoutHints {
    /// The length prefix and end mark of each record.
    pub framing: Option<RecordFraming>,
    /// Whether each record starts with null indicators.
    pub has_indicators: Option<bool>,
    /// The encoding of text fields. `None` means UTF-8.
    pub encoding: Option<&'static Encoding>,
    /// The directory that contains the files of deferred LOBs. `None` means that LOBs are inline.
    pub lob_directory: Option<PathBuf>,
}

impl LayoutHints {
    /// Returns the only layout of `table` that matches `file_head`, the start of a file. For an empty file, which
    /// matches every layout, returns the first candidate.
    pub fn detect_layout(&self, table: &TableDefinition, file_head: &[u8]) -> Result<RecordLayout> {
        match self.find_best_layouts(table, file_head).as_slice() {
            [] => Err(self.build_mismatch_error(table, file_head)),
            [first, second, ..] if !file_head.is_empty() => Err(build_ambiguity_error(first, second)),
            [layout, ..] => Ok(layout.clone()),
        }
    }

    /// Returns the layouts that match the longest prefix of `file_head`. A complete match is not required, because a
    /// wrong layout may match the first records, while the correct layout stops matching at any corruption.
    fn find_best_layouts(&self, table: &TableDefinition, file_head: &[u8]) -> Vec<RecordLayout> {
        let mut best_layouts = Vec::new();
        let mut best_matched_bytes = 0;

        for framing in RecordFraming::ALL {
            if self.framing.is_some_and(|specified_framing| specified_framing != framing) {
                continue;
            }

            let records = sample_records(file_head, framing, SAMPLE_BYTES);
            for layout in self.list_candidate_layouts(table, framing) {
                let matched_bytes = count_matched_bytes(&layout, file_head, &records);
                if matched_bytes > best_matched_bytes {
                    best_layouts.clear();
                    best_matched_bytes = matched_bytes;
                }

                let is_match = matched_bytes > 0 || file_head.is_empty();
                if is_match && matched_bytes == best_matched_bytes && !best_layouts.contains(&layout) {
                    best_layouts.push(layout);
                }
            }
        }
        best_layouts
    }

    /// Returns each layout of `table` that has `framing` and is consistent with the hints.
    fn list_candidate_layouts(&self, table: &TableDefinition, framing: RecordFraming) -> Vec<RecordLayout> {
        let candidate_widths: &[_] = match self.encoding {
            None => &[UTF8_WIDTHS, TRIPLED_WIDTHS, SINGLE_BYTE_WIDTHS],
            Some(encoding) if encoding == UTF_8 => &[UTF8_WIDTHS, TRIPLED_WIDTHS],
            Some(_) => &[SINGLE_BYTE_WIDTHS, DOUBLE_BYTE_WIDTHS],
        };
        let candidate_indicators = self.has_indicators.as_ref().map_or(&[true, false][..], std::slice::from_ref);
        let encoding_name = self.encoding.filter(|&encoding| encoding != UTF_8).map(Encoding::name);
        let has_deferred_lobs = self.lob_directory.is_some();

        let mut layouts = Vec::new();
        for &has_indicators in candidate_indicators {
            for &character_widths in candidate_widths {
                for has_ansi_dates in [false, true] {
                    let settings = SessionSettings { character_widths, has_ansi_dates, has_deferred_lobs };
                    layouts.push(RecordLayout {
                        wire_types: table.to_wire_types(settings),
                        framing,
                        has_indicators,
                        encoding: encoding_name.map(str::to_owned),
                        lob_directory: self.lob_directory.clone(),
                    });
                }
            }
        }
        layouts
    }

    /// Returns the error for a file that matches no layout. Its hint names any other flags with which it would match.
    fn build_mismatch_error(&self, table: &TableDefinition, file_head: &[u8]) -> Error {
        let matches_with_only = |lob_directory| {
            let hints = Self { lob_directory, ..Self::default() };
            !hints.find_best_layouts(table, file_head).is_empty()
        };

        let hint = if matches_with_only(self.lob_directory.clone()) {
            "The records would match the DDL without the --tpt-file-* flags."
        } else if matches_with_only(Some(PathBuf::new())) {
            "The records refer to LOB files. Specify the directory of those files with --tpt-lob-dir."
        } else if matches_with_only(None) {
            "The records have inline LOBs. Omit --tpt-lob-dir."
        } else if file_head.iter().take(TEXT_DETECTION_BYTES).all(|&byte| byte >= b'\t') {
            "The file appears to contain text, but only binary records are supported."
        } else {
            "The DDL must list the columns that were exported, in order, with the types that they were cast to."
        };

        Error::new_failed("the records do not match the columns of --table-ddl").with_hint(hint)
    }
}

/// Returns the length of the prefix of `file_head` whose `records` are valid for `layout`, up to [`SAMPLE_BYTES`].
fn count_matched_bytes(layout: &RecordLayout, file_head: &[u8], records: &[RecordBounds]) -> usize {
    let mut decoder = RecordDecoder::new(layout, &[], &[], 0);
    let last_valid_record =
        records.iter().take_while(|record| decoder.is_valid_record(file_head, &record.content)).last();

    last_valid_record.map_or(0, |record| record.next_offset.min(SAMPLE_BYTES))
}

/// Returns the error for a file that matches both layouts. Its hint names the flag that distinguishes them.
fn build_ambiguity_error(first_layout: &RecordLayout, second_layout: &RecordLayout) -> Error {
    let hint = if first_layout.framing != second_layout.framing {
        "Specify the record format with --tpt-file-format."
    } else if first_layout.has_indicators != second_layout.has_indicators {
        "Specify whether the records have null indicators with --tpt-file-indicators."
    } else {
        "Specify the encoding with --tpt-file-encoding, and a CHARACTER SET for each CHAR column in the DDL."
    };

    Error::new_failed("the records match the columns in more than one layout").with_hint(hint)
}
