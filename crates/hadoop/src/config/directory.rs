//! Finds the configuration directories of Hadoop and Hive.

use std::{
    env,
    path::{Path, PathBuf},
};

use tdferry_core::{Error, Result};

/// The candidate paths of a product's configuration directory, and the names of its site files.
pub(crate) struct ConfigLayout {
    /// The environment variable that names the configuration directory.
    directory_variable: &'static str,
    /// The environment variable that names the installation directory.
    home_variable: &'static str,
    /// The configuration directory, relative to the installation directory.
    home_subdirectory: &'static str,
    /// The default configuration directory of packaged distributions.
    system_directory: &'static str,
    /// The site files, in the order in which they are read.
    file_names: &'static [&'static str],
}

/// The layout of Hadoop's configuration.
pub(crate) const HADOOP_LAYOUT: ConfigLayout = ConfigLayout {
    directory_variable: "HADOOP_CONF_DIR",
    home_variable: "HADOOP_HOME",
    home_subdirectory: "etc/hadoop",
    system_directory: "/etc/hadoop/conf",
    file_names: &["core-site.xml", "hdfs-site.xml"],
};

/// The layout of Hive's configuration.
pub(super) const HIVE_LAYOUT: ConfigLayout = ConfigLayout {
    directory_variable: "HIVE_CONF_DIR",
    home_variable: "HIVE_HOME",
    home_subdirectory: "conf",
    system_directory: "/etc/hive/conf",
    file_names: &["hive-site.xml", "hivemetastore-site.xml", "metastore-site.xml"],
};

impl ConfigLayout {
    /// Returns the first directory that contains a site file, trying `fallback_directories` last.
    pub(crate) fn find_directory(&self, fallback_directories: &[PathBuf]) -> Result<Option<PathBuf>> {
        let variable = self.directory_variable;
        if let Some(directory) = read_path_variable(variable) {
            if self.has_site_files(&directory) {
                return Ok(Some(directory));
            }

            // Without its configuration, the job would write to the local disk and appear to succeed.
            let description =
                format!("{variable} is {}, which contains no {}", directory.display(), self.file_names[0]);
            return Err(Error::new_usage(description).with_hint(format!("Correct or unset {variable}.")));
        }

        // The system directory is searched so that a job finds the cluster in cron's minimal environment.
        let mut candidates = Vec::new();
        candidates.extend(read_path_variable(self.home_variable).map(|home| home.join(self.home_subdirectory)));
        candidates.push(self.system_directory.into());
        candidates.extend_from_slice(fallback_directories);

        Ok(candidates.into_iter().find(|directory| self.has_site_files(directory)))
    }

    /// Returns the site files that exist in `directory`, in the order in which they are read.
    pub(super) fn list_site_files(&self, directory: &Path) -> impl Iterator<Item = PathBuf> {
        self.file_names.iter().map(|file_name| directory.join(file_name)).filter(|path| path.exists())
    }

    fn has_site_files(&self, directory: &Path) -> bool {
        self.list_site_files(directory).next().is_some()
    }
}

/// Returns the value of the environment variable `name`, or `None` if it is unset or empty.
fn read_path_variable(name: &str) -> Option<PathBuf> {
    env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from)
}
