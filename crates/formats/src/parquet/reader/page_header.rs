//! Parses the Thrift `PageHeader`.

use parquet::basic::Encoding;
use tdferry_core::{Error, Result};

use super::thrift::scan_struct;
use crate::decode::error::build_corruption_error;

/// The values of `PageType`.
pub const DATA_PAGE: i64 = 0;
pub const DICTIONARY_PAGE: i64 = 2;
pub const DATA_PAGE_V2: i64 = 3;

/// The field IDs of `PageHeader`.
mod field_id {
    pub const PAGE_TYPE: i64 = 1;
    pub const UNCOMPRESSED_SIZE: i64 = 2;
    pub const COMPRESSED_SIZE: i64 = 3;
    pub const DATA_HEADER: i64 = 5;
    pub const DICTIONARY_HEADER: i64 = 7;
    pub const DATA_HEADER_V2: i64 = 8;
}

/// The field IDs of `DataPageHeader`. `DictionaryPageHeader` shares the first two.
pub mod v1_field {
    pub const VALUE_COUNT: usize = 1;
    pub const ENCODING: usize = 2;
    pub const DEFINITION_LEVEL_ENCODING: usize = 3;
    pub const REPETITION_LEVEL_ENCODING: usize = 4;
}

/// The field IDs of `DataPageHeaderV2`.
pub mod v2_field {
    pub const VALUE_COUNT: usize = 1;
    pub const NULL_COUNT: usize = 2;
    pub const ROW_COUNT: usize = 3;
    pub const ENCODING: usize = 4;
    pub const DEFINITION_LEVEL_BYTES: usize = 5;
    pub const REPETITION_LEVEL_BYTES: usize = 6;
    pub const IS_COMPRESSED: usize = 7;
}

/// The encodings by their Thrift value. The value 1 was never used.
#[expect(deprecated, reason = "old files have BIT_PACKED levels")]
const ENCODINGS: [Encoding; 10] = [
    Encoding::PLAIN,
    Encoding::PLAIN,
    Encoding::PLAIN_DICTIONARY,
    Encoding::RLE,
    Encoding::BIT_PACKED,
    Encoding::DELTA_BINARY_PACKED,
    Encoding::DELTA_LENGTH_BYTE_ARRAY,
    Encoding::DELTA_BYTE_ARRAY,
    Encoding::RLE_DICTIONARY,
    Encoding::BYTE_STREAM_SPLIT,
];

/// The header of one page. Its values are not validated.
#[derive(Default)]
pub struct PageHeader {
    /// The length of the header itself.
    pub header_length: usize,
    pub page_type: i64,
    pub uncompressed_size: usize,
    pub compressed_size: usize,
    /// The fields of the nested header for `page_type`, by field ID.
    nested_fields: [Option<i64>; 8],
}

impl PageHeader {
    /// Parses the header at the start of `input`. Returns `None` if the header is truncated or invalid.
    pub fn parse(input: &[u8]) -> Option<Self> {
        let mut header = Self::default();
        let mut remaining = input;

        scan_struct(&mut remaining, &mut |path, value| match *path {
            [field_id::PAGE_TYPE] => header.page_type = value,
            [field_id::UNCOMPRESSED_SIZE] => header.uncompressed_size = value as usize,
            [field_id::COMPRESSED_SIZE] => header.compressed_size = value as usize,
            [field_id::DATA_HEADER | field_id::DICTIONARY_HEADER | field_id::DATA_HEADER_V2, nested_id @ 1..8] => {
                header.nested_fields[nested_id as usize] = Some(value);
            }
            _ => {}
        })?;

        header.header_length = input.len() - remaining.len();
        Some(header)
    }

    /// Returns a required non-negative field of the nested header.
    pub fn get_count(&self, field_id: usize) -> Result<u32> {
        self.nested_fields[field_id].and_then(|value| u32::try_from(value).ok()).ok_or_else(build_page_error)
    }

    /// Returns a required encoding field of the nested header.
    pub fn get_encoding(&self, field_id: usize) -> Result<Encoding> {
        ENCODINGS.get(self.get_count(field_id)? as usize).copied().ok_or_else(build_page_error)
    }

    /// Returns true unless a version 2 data page declares that its values are stored uncompressed.
    pub fn is_v2_page_compressed(&self) -> bool {
        self.nested_fields[v2_field::IS_COMPRESSED] != Some(0)
    }
}

pub fn build_page_error() -> Error {
    build_corruption_error("a page does not match its header")
}
