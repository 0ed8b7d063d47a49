//! Reads the small local text files that flags refer to.

use tdferry_core::{Error, ErrorKind, Result, utf8::BYTE_ORDER_MARK};

/// Returns the text of the local file at `path`, without a byte order mark and with `\n` line endings.
pub fn read_text_file(path: &str) -> Result<String> {
    let text = tdferry_core::read_settings_file(path).map_err(|error| Error::from_source(ErrorKind::Usage, error))?;

    Ok(text.trim_start_matches(BYTE_ORDER_MARK).replace("\r\n", "\n").replace('\r', "\n"))
}
