//! Error constructors that the readers share.

use std::fmt::Display;

use tdferry_core::{Error, Result, text_format::ZoneId};

/// Returns the error for a corrupt file. `reason` is a lower-case clause.
#[cold]
pub fn build_corruption_error(reason: impl Display) -> Error {
    Error::new_failed(format!("the file is corrupt or truncated: {reason}")).with_hint("Write or copy the file again.")
}

/// Returns the error for a corrupt file that a library reported as `source`.
#[cold]
pub fn wrap_corruption_error(source: impl std::error::Error + Send + Sync + 'static) -> Error {
    build_corruption_error(&source).with_source(source)
}

/// Returns the error for a column that has fewer values than rows.
pub fn build_truncated_column_error() -> Error {
    build_corruption_error("a column has fewer values than expected")
}

/// Returns the error for a `structure`, such as "a page", that exceeds the block size limit.
pub fn build_size_limit_error(structure: &str) -> Error {
    Error::new_failed(format!("{structure} in the file is larger than 1 GiB"))
        .with_hint("If the file is not corrupt, write it again with smaller blocks.")
}

/// Returns the error for a file that is compressed with the unsupported codec `codec_name`.
pub fn build_unsupported_codec_error(codec_name: impl Display) -> Error {
    Error::new_failed(format!("the file is compressed with the unsupported codec {codec_name}"))
}

/// Returns the error for a schema whose root is not a record.
pub fn build_non_record_schema_error() -> Error {
    Error::new_failed("the root type of the file's schema is not a record")
}

/// Parses the writer's `zone_name`, if any. An unknown zone is reported as a file error, not as a usage error.
pub fn parse_writer_zone(zone_name: Option<&str>) -> Result<Option<ZoneId>> {
    zone_name.map(str::parse).transpose().map_err(|error: Error| Error::new_failed(error.message()))
}
