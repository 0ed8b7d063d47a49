//! Reads small local configuration files.

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// Returns the content of the UTF-8 file at `path`. Fails if it exceeds 16 MiB, as a device such as `/dev/zero` does.
pub fn read_settings_file(path: impl AsRef<Path>) -> io::Result<String> {
    let mut content = String::new();
    let byte_count = File::open(path)?.take(MAX_FILE_BYTES + 1).read_to_string(&mut content)?;

    if byte_count as u64 > MAX_FILE_BYTES {
        return Err(io::Error::other("the file is larger than 16 MiB"));
    }
    Ok(content)
}
