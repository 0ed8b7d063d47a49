//! Expands paths that contain Hadoop's wildcards: `*`, `?`, `[a-z]` and `{a,b}`.

use std::{
    ffi::OsStr,
    path::{Path, PathBuf},
};

use hadoop_native::glob::GlobPattern;
use tdferry_core::{Error, Result};

use crate::storage::{FileMetadata, Storage, ignore_not_found};

const WILDCARD_CHARACTERS: [char; 4] = ['*', '?', '[', '{'];

/// Returns the paths that `pattern` matches, sorted by name. As in Hadoop's jobs, no wildcard matches a hidden name.
pub fn expand_glob(storage: &dyn Storage, pattern: &Path) -> Result<Vec<(PathBuf, FileMetadata)>> {
    // An existing path is treated as a literal, even if it contains wildcard characters.
    if let Some(metadata) = storage.read_metadata(pattern)? {
        return Ok(vec![(pattern.into(), metadata)]);
    }
    let (Some(parent_pattern), Some(name)) = (pattern.parent(), pattern.file_name()) else {
        return Ok(Vec::new());
    };
    let name_glob = parse_glob(name)?;

    let mut matches = Vec::new();
    for (directory, parent_metadata) in expand_glob(storage, parent_pattern)? {
        if !parent_metadata.is_directory {
            continue;
        }

        if let Some(name_glob) = &name_glob {
            for child in ignore_not_found(storage.list_directory(&directory))?.unwrap_or_default() {
                if child.is_data() && name_glob.matches(&child.name.to_string_lossy()) {
                    matches.push((directory.join(&child.name), child));
                }
            }
        } else if let Some(child) = storage.read_metadata(&directory.join(name))? {
            matches.push((directory.join(name), child));
        }
    }
    Ok(matches)
}

/// Parses one path component. Returns `None` if `name` contains no wildcard.
fn parse_glob(name: &OsStr) -> Result<Option<GlobPattern>> {
    let name = name.to_string_lossy();
    if !name.contains(WILDCARD_CHARACTERS) {
        return Ok(None);
    }

    let glob = GlobPattern::new(&name)
        .map_err(|error| Error::new_usage(format!("{name} is not a valid glob pattern: {error}")).with_source(error))?;
    Ok(Some(glob))
}
