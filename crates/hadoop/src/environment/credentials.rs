//! Looks up passwords in Hadoop's credential stores.

use std::env;

use tdferry_core::{Context, Error, Result, read_settings_file};
use tdferry_storage::Location;

use super::HadoopEnvironment;
use crate::{
    config::HADOOP_LAYOUT,
    jceks::{STORE_PASSWORD_VARIABLE, find_secret},
};

const PROVIDER_PATH_PROPERTY: &str = "hadoop.security.credential.provider.path";
const PASSWORD_FILE_PROPERTY: &str = "hadoop.security.credstore.java-keystore-provider.password-file";

/// Hadoop's default password for a credential store.
const DEFAULT_STORE_PASSWORD: &str = "none";

const MAX_STORE_BYTES: u64 = 16 << 20;

impl HadoopEnvironment {
    /// Returns the secret for `alias` from the first configured credential store that contains `alias`.
    pub fn read_credential(&self, alias: &str) -> Result<String> {
        let Some(store_uris) = self.config.hive()?.get(PROVIDER_PATH_PROPERTY) else {
            return Err(Error::new_usage("no credential store is configured")
                .with_hint(format!("Specify -D{PROVIDER_PATH_PROPERTY}=jceks://hdfs/path/store.jceks")));
        };
        let store_password = self.read_store_password()?;

        for store_uri in store_uris.split(',').map(str::trim) {
            let secret = self.search_store(store_uri, alias, &store_password);
            if let Some(secret) = secret.context(|| format!("cannot read {store_uri}"))? {
                return Ok(secret);
            }
        }

        Err(Error::new_failed(format!("the alias does not exist in {store_uris}"))
            .with_hint("Run hadoop credential list to see the store's aliases."))
    }

    fn search_store(&self, store_uri: &str, alias: &str, store_password: &str) -> Result<Option<String>> {
        let location = self.resolve_store_location(store_uri)?;
        let key_store = self.get_storage(&location)?.read_range(&location.path, 0..MAX_STORE_BYTES)?;

        find_secret(&key_store, alias, store_password)
    }

    /// Resolves a provider URI. For example, `jceks://hdfs@host:port/path` means `hdfs://host:port/path`.
    fn resolve_store_location(&self, store_uri: &str) -> Result<Location> {
        let nested_uri = store_uri.strip_prefix("jceks://").or_else(|| store_uri.strip_prefix("localjceks://"));
        let Some((authority, path)) = nested_uri.and_then(|nested_uri| nested_uri.split_once('/')) else {
            return Err(Error::new_usage("tdferry supports only jceks:// and localjceks:// stores")
                .with_hint("Specify --password-file instead."));
        };

        let (scheme, host) = authority.split_once('@').unwrap_or((authority, ""));
        self.resolve_location(&format!("{scheme}://{host}/{path}"))
    }

    fn read_store_password(&self) -> Result<String> {
        if let Ok(password) = env::var(STORE_PASSWORD_VARIABLE) {
            return Ok(password);
        }
        let Some(file_name) = self.config.hive()?.get(PASSWORD_FILE_PROPERTY) else {
            return Ok(DEFAULT_STORE_PASSWORD.into());
        };

        let path = HADOOP_LAYOUT.find_directory(&[])?.unwrap_or_default().join(file_name);
        let content = read_settings_file(&path).context(|| format!("cannot read {}", path.display()))?;
        Ok(content.trim().into())
    }
}
