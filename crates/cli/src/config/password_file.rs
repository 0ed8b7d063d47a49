//! Reads a password or a token from a one-line file, on HDFS or the local file system.

use std::io;

use tdferry_core::{Error, Result, utf8::BYTE_ORDER_MARK};
use tdferry_hadoop::HadoopEnvironment;
use tdferry_storage::Location;

const MAX_FILE_BYTES: u64 = 16 << 10;

/// Returns the password in the file at `path`, which `environment` resolves.
pub fn read_password_file(path: &str, environment: &HadoopEnvironment) -> Result<String> {
    // /dev/stdin and process substitutions, <(...), are always local, even if the default file system is HDFS.
    let location = if path.starts_with("/dev/") {
        Location { cluster: None, path: path.into() }
    } else {
        environment.resolve_location(path)?
    };

    let bytes = match environment.file_system(&location)?.read_range(&location.path, 0..MAX_FILE_BYTES + 1) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && location.cluster.is_some() => {
            return Err(Error::new_failed(format!("{location} does not exist"))
                .with_hint("For a local file, specify file:///path."));
        }
        result => result?,
    };

    let password = parse_password(&bytes)?;
    if password.trim() != password {
        tracing::warn!("The line in {path} begins or ends with whitespace, which is treated as part of the password.");
    }
    Ok(password)
}

/// Returns the only non-empty line of `bytes`. Preserves spaces; strips line endings and a byte order mark.
fn parse_password(bytes: &[u8]) -> Result<String> {
    let build_error =
        |description: &str| Error::new_failed(description).with_hint("Save only the password, on one line, as UTF-8.");

    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(build_error(&format!("the file is too large: a password is limited to {MAX_FILE_BYTES} bytes")));
    }
    let text = match str::from_utf8(bytes) {
        Ok(text) if !text.contains('\0') => text.trim_start_matches(BYTE_ORDER_MARK),
        _ => return Err(build_error("the file is not UTF-8 text")),
    };

    let mut numbered_lines = (1..).zip(text.lines()).filter(|(_, line)| !line.trim().is_empty());
    let Some((_, password_line)) = numbered_lines.next() else {
        return Err(build_error("the file is empty"));
    };
    if let Some((line_number, _)) = numbered_lines.next() {
        return Err(build_error(&format!("the file has more text on line {line_number}; expected one line")));
    }
    Ok(password_line.trim_matches('\r').into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_endings_and_byte_order_mark_are_ignored() {
        for text in [" pä ss ", " pä ss \n", " pä ss \r\n", " pä ss \r", "\u{feff} pä ss \r\n\r\n", "\n pä ss \n \n"]
        {
            assert_eq!(parse_password(text.as_bytes()).unwrap(), " pä ss ", "{text:?}");
        }
    }

    #[test]
    fn invalid_file_is_rejected_with_the_reason() {
        for (bytes, expected_fragment) in [
            (&b"\n"[..], "empty"),
            (b"me\n\nsecret\n", "line 3"),
            (b"\xff\xfep\0w\0", "UTF-8"),
            (&[b'x'; 20_000], "large"),
        ] {
            assert!(parse_password(bytes).unwrap_err().message().contains(expected_fragment), "{expected_fragment}");
        }
    }
}
