//! A normalized path together with the file system that contains it.

use std::{
    env, fmt, io,
    path::{Component, Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use tdferry_core::{Context, Error, ErrorContext, Result};

/// An absolute path without symbolic links, `.` or `..`, on a known file system.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Location {
    /// The scheme and authority, such as `hdfs://name`, or `None` for the local disk.
    pub cluster: Option<String>,
    /// The absolute path on that file system.
    pub path: PathBuf,
}

impl Location {
    /// Normalizes `path` and resolves the symbolic links that exist, so that all aliases of a target share one lock.
    pub fn new(cluster: Option<String>, path: &Path) -> Result<Self> {
        let path = normalize_path(path, cluster.as_deref()).context(|| format!("cannot resolve the path {path:?}"))?;

        if cluster.is_some() && path.to_string_lossy().contains(':') {
            return Err(Error::new_usage(format!("the HDFS path {path:?} must not contain a colon"))
                .with_hint("Choose a path without a colon."));
        }
        Ok(Self { cluster, path })
    }

    /// Returns the direct child for the untrusted `name`, with `/`, control characters and a leading `.`
    /// replaced by `_`.
    pub fn join_sanitized(&self, name: &str) -> Result<Self> {
        let mut safe_name = name.replace(|character: char| character == '/' || character.is_control(), "_");
        if safe_name.starts_with('.') {
            safe_name.replace_range(..1, "_");
        }

        Self::new(self.cluster.clone(), &self.path.join(safe_name))
    }

    /// Appends `relative_path`, which is not validated: the caller must have generated or escaped it.
    pub fn join(&self, relative_path: impl AsRef<Path>) -> Self {
        Self { cluster: self.cluster.clone(), path: self.path.join(relative_path).components().collect() }
    }

    /// Returns true if `other` is this location or one of its descendants.
    pub fn contains(&self, other: &Self) -> bool {
        self.cluster == other.cluster && other.path.starts_with(&self.path)
    }

    /// Returns true if the path, interpreted as a local path, contains the working directory or the user's home
    /// directory.
    pub fn contains_local_user_directory(&self) -> bool {
        let user_directories = [env::current_dir().ok(), env::home_dir()];

        user_directories.into_iter().flatten().any(|directory| directory.starts_with(&self.path))
    }
}

/// Makes `path` absolute and removes `..` components. Resolves symbolic links if `cluster` is `None`.
fn normalize_path(path: &Path, cluster: Option<&str>) -> io::Result<PathBuf> {
    let mut normalized_path = PathBuf::new();

    for component in std::path::absolute(path)?.components() {
        if component == Component::ParentDir {
            normalized_path.pop();
            continue;
        }

        normalized_path.push(component);
        if cluster.is_none() && normalized_path.is_symlink() {
            normalized_path = normalized_path.canonicalize()?;
        }
    }
    Ok(normalized_path)
}

impl fmt::Display for Location {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}{}", self.cluster.as_deref().unwrap_or("file://"), self.path.display())
    }
}

impl From<&Location> for ErrorContext {
    fn from(location: &Location) -> Self {
        Self::Path(location.to_string())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn sanitized_name_is_always_a_direct_child() {
        let warehouse = Location::new(None, Path::new("/no/dir")).unwrap();

        for table_name in ["..", "../x", "/etc", "a/b"] {
            assert_eq!(warehouse.join_sanitized(table_name).unwrap().path.parent(), Some(&*warehouse.path));
        }
    }
}
