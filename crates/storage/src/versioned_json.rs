//! Small JSON files that later releases must be able to read, each with the version of its format.

use std::{fmt, io, path::Path};

use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tdferry_core::{Context, Error, ErrorKind, Result};

use crate::storage::{Storage, ignore_not_found};

/// The maximum number of bytes read from one file. It is enough for the names of millions of data files.
const MAX_FILE_BYTES: u64 = 256 << 20;

/// The hint of an error whose source is a [`CorruptFileError`].
const CORRUPT_FILE_HINT: &str = "Restore the file, or check the target's data files and then delete the corrupt file.";

/// A type that is stored as a JSON object with a `version` key.
pub trait VersionedFormat: Serialize + DeserializeOwned {
    /// The version that this release writes, and the only one that it reads.
    const VERSION: u32;
}

/// The source of the error for a file that is not valid JSON or does not match the schema of its version.
#[derive(Debug)]
pub struct CorruptFileError(serde_json::Error);

impl fmt::Display for CorruptFileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "the file is corrupt: {}", self.0)
    }
}

impl std::error::Error for CorruptFileError {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// The fields of `content`, preceded by the version.
#[derive(Serialize)]
struct VersionedDocument<T> {
    version: u32,
    #[serde(flatten)]
    content: T,
}

/// The header that is common to all format versions.
#[derive(Deserialize)]
struct VersionHeader {
    version: u32,
}

/// Serializes `content` and its version as indented JSON that ends with a newline.
pub fn encode_json<T: VersionedFormat>(content: &T) -> Result<Vec<u8>> {
    let document = VersionedDocument { version: T::VERSION, content };

    let mut json = serde_json::to_vec_pretty(&document).map_err(io::Error::from)?;
    json.push(b'\n');
    Ok(json)
}

/// Deserializes `json`. Fails if its version is not `T::VERSION`, or with a [`CorruptFileError`] if it is malformed.
pub fn decode_json<T: VersionedFormat>(json: &[u8]) -> Result<T> {
    let VersionHeader { version } = parse_json(json)?;
    if version != T::VERSION {
        return Err(Error::new_failed(format!("the file's format version is {version}; expected {}", T::VERSION))
            .with_hint("Use the newer tdferry that wrote the file."));
    }

    parse_json(json)
}

fn parse_json<T: DeserializeOwned>(json: &[u8]) -> Result<T> {
    serde_json::from_slice(json)
        .map_err(|error| Error::from_source(ErrorKind::Failed, CorruptFileError(error)).with_hint(CORRUPT_FILE_HINT))
}

/// Returns the content of the file at `path` without decoding it.
pub fn read_json_bytes(storage: &dyn Storage, path: &Path) -> io::Result<Vec<u8>> {
    storage.read_range(path, 0..MAX_FILE_BYTES)
}

/// Reads and decodes the file at `path`. Returns `None` if the file does not exist.
pub fn read_json<T: VersionedFormat>(storage: &dyn Storage, path: &Path) -> Result<Option<T>> {
    let describe_operation = || format!("cannot read {}", path.display());

    let Some(json) = ignore_not_found(read_json_bytes(storage, path)).context(describe_operation)? else {
        return Ok(None);
    };
    decode_json(&json).map(Some).context(describe_operation)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::local::LocalDisk;

    #[derive(Debug, Serialize, Deserialize)]
    struct Sample {
        row_count: u64,
    }

    impl VersionedFormat for Sample {
        const VERSION: u32 = 1;
    }

    #[test]
    fn version_precedes_the_content() {
        assert_eq!(encode_json(&Sample { row_count: 7 }).unwrap(), b"{\n  \"version\": 1,\n  \"row_count\": 7\n}\n");
    }

    #[test]
    fn malformed_file_is_corrupt_but_newer_version_is_not() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("sample.json");

        for (json, is_corrupt) in [("{", true), (r#"{"version":1}"#, true), (r#"{"version":2}"#, false)] {
            std::fs::write(&path, json).unwrap();

            let error = read_json::<Sample>(&LocalDisk, &path).unwrap_err();
            assert_eq!(error.find_source::<CorruptFileError>().is_some(), is_corrupt, "{json}");
        }
    }
}
