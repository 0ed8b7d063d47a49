//! The cluster that this machine is configured for. No file is read and no server is contacted before it is needed.

mod credentials;
mod locations;
mod warehouse;

use std::{
    collections::HashMap,
    sync::{Arc, OnceLock},
};

use parking_lot::Mutex;
use tdferry_core::{Context, Result};
use tdferry_storage::{FileSystem, LocalDisk, Location, Storage};

use crate::{
    config::SiteConfig,
    delegation_token::{HDFS_TOKEN_KIND, read_tokens},
    hdfs::{Hdfs, HdfsAuthentication},
    identity::UserIdentity,
    kerberos::Keytab,
    metastore::{Metastore, ThriftMetastore},
};

/// The user's options that take precedence over the site files.
#[derive(Debug, Clone, Default)]
pub struct HadoopOptions {
    /// Comma-separated URIs that replace `hive.metastore.uris`.
    pub metastore_uris: Option<String>,
    /// The keytab to log in with, instead of the ticket cache.
    pub keytab: Option<Keytab>,
    /// Names and values that replace the non-final properties of the site files.
    pub property_overrides: Vec<(String, String)>,
}

/// The configuration, the user's identity and the connections that the jobs of one process share.
#[derive(Default)]
pub struct HadoopEnvironment {
    config: Arc<SiteConfig>,
    identity: UserIdentity,
    metastore_uris: Option<String>,
    /// The open backends, by [`Location::cluster`].
    file_systems: Mutex<HashMap<Option<String>, Arc<dyn FileSystem>>>,
    metastore: OnceLock<Result<Option<Arc<dyn Metastore>>>>,
}

impl HadoopEnvironment {
    /// Creates an environment from this machine's site files and `options`.
    pub fn new(options: HadoopOptions) -> Self {
        let environment = Self::from_config(SiteConfig::new(options.property_overrides), options.keytab);

        Self { metastore_uris: options.metastore_uris, ..environment }
    }

    /// Creates an environment without site files that uses `local_disk` and `metastore`, such as test doubles.
    pub fn from_backends(local_disk: Arc<dyn FileSystem>, metastore: Option<Arc<dyn Metastore>>) -> Self {
        Self {
            file_systems: Mutex::new(HashMap::from([(None, local_disk)])),
            metastore: Ok(metastore).into(),
            ..Self::from_config(SiteConfig::from_configuration(None), None)
        }
    }

    fn from_config(config: SiteConfig, keytab: Option<Keytab>) -> Self {
        let config = Arc::new(config);

        Self { identity: UserIdentity::new(Arc::clone(&config), keytab), config, ..Self::default() }
    }

    /// Returns the identity under which this process acts on the cluster.
    pub(crate) fn identity(&self) -> &UserIdentity {
        &self.identity
    }

    /// Returns the names and values of the user-specified property overrides.
    pub fn property_overrides(&self) -> &[(String, String)] {
        self.config.overrides()
    }

    /// Returns true if this machine has Hadoop's site files, or the user specified a default file system.
    pub fn has_hadoop_config(&self) -> Result<bool> {
        Ok(self.config.hadoop()?.is_some())
    }

    /// Returns true if the cluster authenticates with Kerberos.
    pub fn is_kerberos_enabled(&self) -> Result<bool> {
        self.config.is_kerberos_enabled()
    }

    /// Returns the name of the user who owns the files and tables that this process creates. May log in to Kerberos.
    pub fn resolve_user_name(&self) -> Result<String> {
        self.identity.resolve_user_name()
    }

    /// Returns the storage backend for `location`, connecting on first use.
    pub fn get_storage(&self, location: &Location) -> Result<Arc<dyn Storage>> {
        Ok(self.file_system(location)?)
    }

    /// Returns the backend for `location`, for operations that need rename or locks.
    pub fn file_system(&self, location: &Location) -> Result<Arc<dyn FileSystem>> {
        let mut file_systems = self.file_systems.lock();
        if let Some(file_system) = file_systems.get(&location.cluster) {
            return Ok(Arc::clone(file_system));
        }

        let file_system: Arc<dyn FileSystem> = match &location.cluster {
            None => Arc::new(LocalDisk),
            Some(cluster) => Arc::new(self.open_hdfs(cluster).context(|| format!("cannot connect to {cluster}"))?),
        };
        file_systems.insert(location.cluster.clone(), Arc::clone(&file_system));
        Ok(file_system)
    }

    /// Returns the metastore client, or `None` if neither the options nor the site files specify a metastore.
    pub fn get_metastore(&self) -> Result<Option<&dyn Metastore>> {
        let metastore = self.metastore.get_or_init(|| self.open_metastore()).as_ref().map_err(Clone::clone)?;

        Ok(metastore.as_deref())
    }

    fn open_hdfs(&self, cluster: &str) -> Result<Hdfs> {
        let configuration = self.config.hadoop()?.cloned().unwrap_or_default();

        let authentication = if !self.config.is_kerberos_enabled()? {
            HdfsAuthentication::Simple
        } else if read_tokens(HDFS_TOKEN_KIND)?.is_empty() {
            HdfsAuthentication::Kerberos(Arc::clone(self.identity.log_in()?))
        } else {
            HdfsAuthentication::DelegationToken
        };

        Hdfs::open(cluster, configuration, authentication, self.resolve_home_directory()?)
    }

    fn open_metastore(&self) -> Result<Option<Arc<dyn Metastore>>> {
        let configuration = self.config.hive()?;
        let configured_uris =
            configuration.get("metastore.thrift.uris").or_else(|| configuration.get("hive.metastore.uris"));

        let Some(uris) = self.metastore_uris.clone().or(configured_uris) else {
            return Ok(None);
        };
        Ok(Some(Arc::new(ThriftMetastore::new(&uris, configuration, &self.identity)?)))
    }
}

#[cfg(test)]
mod tests {
    use tdferry_storage::contract::{check_file_system_contract, check_storage_contract};

    use super::*;

    #[test]
    #[ignore = "requires the cluster of scripts/cluster.sh"]
    fn hdfs_satisfies_the_contract() {
        let environment = HadoopEnvironment::default();
        let cluster = std::env::var("TDFERRY_TEST_HDFS").unwrap();
        let root = environment.resolve_location(&format!("{cluster}/tmp/contract-{}", fastrand::u64(..))).unwrap();
        let file_system = environment.file_system(&root).unwrap();
        file_system.create_directory(&root.path).unwrap();

        check_storage_contract(&*file_system, &root.path);
        check_file_system_contract(&*file_system, &root.path);
    }
}
