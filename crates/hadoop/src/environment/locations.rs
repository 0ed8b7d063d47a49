//! Resolves user-specified paths and URIs to file system locations.

use std::path::{Path, PathBuf};

use tdferry_core::{Context, Error, ErrorContext, Result};
use tdferry_storage::Location;

use super::HadoopEnvironment;

const DEFAULT_NAMENODE_PORT: u16 = 8020;

/// The parts of a URI. As in Hadoop, `%` and `?` are ordinary characters.
struct FileSystemUri<'a> {
    /// The whole URI, for messages.
    text: &'a str,
    /// The scheme in lower case.
    scheme: String,
    authority: &'a str,
    path: &'a str,
}

impl<'a> FileSystemUri<'a> {
    /// Splits `text` into its URI parts. Returns `None` if `text` has no scheme.
    fn parse(text: &'a str) -> Option<Self> {
        let (scheme, remainder) = text.split_once(':')?;
        let is_scheme_character = |character: char| character.is_ascii_alphanumeric() || "+-.".contains(character);
        if scheme.len() < 2 || !scheme.chars().all(is_scheme_character) || !remainder.starts_with('/') {
            return None;
        }

        let (authority, path) = match remainder.strip_prefix("//") {
            Some(remainder) => remainder.find('/').map_or((remainder, "/"), |offset| remainder.split_at(offset)),
            None => ("", remainder),
        };
        Some(Self { text, scheme: scheme.to_ascii_lowercase(), authority, path })
    }
}

impl HadoopEnvironment {
    /// Resolves a path or URI. A path without a scheme is on `fs.defaultFS`, relative to the user's home
    /// directory on that file system.
    pub fn resolve_location(&self, path_or_uri: &str) -> Result<Location> {
        let (cluster, path) = match FileSystemUri::parse(path_or_uri) {
            Some(uri) => (self.resolve_cluster(&uri)?, uri.path),
            None => (self.resolve_default_cluster()?, path_or_uri),
        };

        if path_or_uri.is_empty() {
            return Err(Error::new_usage("a path is empty")
                .with_hint("Check whether the argument expands an unset or empty shell variable."));
        }
        if cluster.is_some() && !path.starts_with('/') {
            return Location::new(cluster, &self.resolve_home_directory()?.join(path));
        }
        Location::new(cluster, Path::new(path))
    }

    /// Returns true if replacing `location` would delete the user's home directory or the working directory.
    pub fn contains_home_directory(&self, location: &Location) -> Result<bool> {
        if location.cluster.is_none() {
            return Ok(location.contains_local_user_directory());
        }
        Ok(self.resolve_home_directory()?.starts_with(&location.path))
    }

    /// Returns the user's home directory on HDFS.
    pub(super) fn resolve_home_directory(&self) -> Result<PathBuf> {
        let prefix = self.config.get_hadoop_property("dfs.user.home.dir.prefix")?;

        Ok(Path::new("/").join(prefix.as_deref().unwrap_or("user")).join(self.resolve_user_name()?))
    }

    /// Returns the cluster that `fs.defaultFS` specifies, or `None` for the local disk.
    fn resolve_default_cluster(&self) -> Result<Option<String>> {
        let Some(configuration) = self.config.hadoop()? else {
            return Ok(None);
        };
        let default_uri = configuration.get("fs.defaultFS").or_else(|| configuration.get("fs.default.name"));

        if let Some(uri) = default_uri.as_deref().and_then(FileSystemUri::parse)
            && (uri.scheme == "file" || !uri.authority.is_empty())
        {
            return self.resolve_cluster(&uri).context(|| ErrorContext::Flag("fs.defaultFS".into()));
        }

        let value = default_uri.as_deref().unwrap_or("not set");
        Err(Error::new_usage(format!("cannot resolve a path without a scheme: fs.defaultFS is {value}"))
            .with_hint("Set fs.defaultFS to hdfs://... in core-site.xml, or specify file:///path for the local disk."))
    }

    /// Returns the cluster that `uri` specifies, or `None` for the local disk.
    fn resolve_cluster(&self, uri: &FileSystemUri<'_>) -> Result<Option<String>> {
        let FileSystemUri { text, scheme, authority, .. } = uri;

        match (scheme.as_str(), *authority) {
            ("file", "" | "localhost") => Ok(None),
            ("file", _) => Err(Error::new_usage(format!("the file URI {text} specifies a remote host"))
                .with_hint("Specify file:///path, with three slashes.")),
            ("hdfs" | "viewfs", "") => match self.resolve_default_cluster()? {
                Some(cluster) if cluster.starts_with(scheme) => Ok(Some(cluster)),
                _ => Err(Error::new_usage(format!("{text} specifies no cluster, and fs.defaultFS is not {scheme}://"))
                    .with_hint(
                        "Set HADOOP_CONF_DIR, or specify hdfs://host:port/path, or file:///path for the local disk.",
                    )),
            },
            ("hdfs" | "viewfs", _) => {
                let is_logical_name = scheme == "viewfs" || self.is_nameservice(authority)?;
                if is_logical_name || authority.contains(':') {
                    return Ok(Some(format!("{scheme}://{authority}")));
                }
                Ok(Some(format!("{scheme}://{authority}:{DEFAULT_NAMENODE_PORT}")))
            }
            _ => Err(Error::new_usage(format!("the scheme {scheme}:// of {text} is not supported"))
                .with_hint("Specify a path on HDFS or the local disk, then copy the files with distcp.")),
        }
    }

    /// Returns true if `authority` is the logical name of a set of high-availability NameNodes.
    fn is_nameservice(&self, authority: &str) -> Result<bool> {
        Ok(self.config.get_hadoop_property(&format!("dfs.ha.namenodes.{authority}"))?.is_some())
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use tdferry_storage::LocalDisk;

    use super::*;
    use crate::{
        config::{Configuration, SiteConfig},
        user::get_process_user_name,
    };

    #[test]
    fn file_uris_and_plain_paths_are_local_without_hadoop() {
        let environment = HadoopEnvironment::from_backends(Arc::new(LocalDisk), None);

        for uri in ["file:///no/such/../dir/", "file:/no/./dir", "FILE://localhost/no/dir", "/no/dir"] {
            assert_eq!(environment.resolve_location(uri).unwrap().to_string(), "file:///no/dir");
        }
    }

    #[test]
    fn unsupported_and_incomplete_uris_are_rejected() {
        let environment = HadoopEnvironment::from_backends(Arc::new(LocalDisk), None);

        for uri in ["s3a://bucket/x", "hdfs:///x", "file://host/x", ""] {
            assert!(environment.resolve_location(uri).is_err(), "{uri}");
        }
    }

    #[test]
    fn paths_without_an_authority_are_on_the_default_cluster() {
        let mut configuration = Configuration::default();
        configuration.set("fs.defaultFS", "hdfs://ns/");
        configuration.set("dfs.ha.namenodes.ns", "a,b");
        let environment = HadoopEnvironment::from_config(SiteConfig::from_configuration(Some(configuration)), None);

        for (path_or_uri, expected) in [
            ("/a/../b c", "hdfs://ns/b c"),
            ("hdfs:///a%20", "hdfs://ns/a%20"),
            ("hdfs://host/a", "hdfs://host:8020/a"),
            ("a", &format!("hdfs://ns/user/{}/a", get_process_user_name())),
        ] {
            assert_eq!(environment.resolve_location(path_or_uri).unwrap().to_string(), expected);
        }
    }
}
