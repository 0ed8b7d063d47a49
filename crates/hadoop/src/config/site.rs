//! This machine's Hadoop and Hive configuration, each read on first use.

use std::{env, path::PathBuf, sync::OnceLock};

use tdferry_core::Result;

use super::{
    configuration::Configuration,
    directory::{HADOOP_LAYOUT, HIVE_LAYOUT},
};
use crate::delegation_token::TOKEN_FILE_VARIABLE;

/// The site files with the user's overrides applied. The result of reading them, even an error, is cached.
#[derive(Default)]
pub(crate) struct SiteConfig {
    overrides: Vec<(String, String)>,
    hadoop: OnceLock<Result<Option<Configuration>>>,
    hive: OnceLock<Result<Configuration>>,
}

impl SiteConfig {
    /// Creates a configuration in which `overrides` replace the non-final properties of the site files.
    pub(crate) fn new(overrides: Vec<(String, String)>) -> Self {
        Self { overrides, ..Self::default() }
    }

    /// Creates a configuration that consists of `hadoop` alone, and reads no file.
    pub(crate) fn from_configuration(hadoop: Option<Configuration>) -> Self {
        let hive = hadoop.clone().unwrap_or_default();

        Self { overrides: Vec::new(), hadoop: Ok(hadoop).into(), hive: Ok(hive).into() }
    }

    /// Returns the user-specified property overrides.
    pub(crate) fn overrides(&self) -> &[(String, String)] {
        &self.overrides
    }

    /// Returns Hadoop's configuration, or `None` on a machine without Hadoop.
    pub(crate) fn hadoop(&self) -> Result<Option<&Configuration>> {
        let configuration = self.hadoop.get_or_init(|| self.load_hadoop()).as_ref().map_err(Clone::clone)?;

        Ok(configuration.as_ref())
    }

    /// Returns Hive's configuration, which extends Hadoop's.
    pub(crate) fn hive(&self) -> Result<&Configuration> {
        self.hive.get_or_init(|| self.load_hive()).as_ref().map_err(Clone::clone)
    }

    /// Returns the property `name` of Hadoop's configuration, without reading Hive's files.
    pub(crate) fn get_hadoop_property(&self, name: &str) -> Result<Option<String>> {
        Ok(self.hadoop()?.and_then(|configuration| configuration.get(name)))
    }

    /// Returns true if `hadoop.security.authentication` is `kerberos`.
    pub(crate) fn is_kerberos_enabled(&self) -> Result<bool> {
        let method = self.get_hadoop_property("hadoop.security.authentication")?;

        Ok(method.is_some_and(|method| method.eq_ignore_ascii_case("kerberos")))
    }

    fn load_hadoop(&self) -> Result<Option<Configuration>> {
        let mut configuration = Configuration::default();

        if let Some(directory) = HADOOP_LAYOUT.find_directory(&[])? {
            configuration.load_directory(&HADOOP_LAYOUT, &directory)?;
        } else if !self.overrides.iter().any(|(name, _)| name.starts_with("fs.default")) {
            // Neither a site file nor an override specifies a cluster.
            return Ok(None);
        }

        configuration.apply_overrides(&self.overrides);
        Ok(Some(configuration))
    }

    fn load_hive(&self) -> Result<Configuration> {
        let mut configuration = self.hadoop()?.cloned().unwrap_or_default();

        let mut fallback_directories = Vec::from_iter(HADOOP_LAYOUT.find_directory(&[])?);
        // Oozie copies hive-site.xml to the working directory of a container, and every container has a token file.
        if env::var_os(TOKEN_FILE_VARIABLE).is_some() {
            fallback_directories.push(PathBuf::from("."));
        }
        if let Some(directory) = HIVE_LAYOUT.find_directory(&fallback_directories)? {
            configuration.load_directory(&HIVE_LAYOUT, &directory)?;
        }

        configuration.apply_overrides(&self.overrides);
        Ok(configuration)
    }
}
