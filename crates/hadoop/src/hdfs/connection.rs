//! A blocking interface to the asynchronous client of `hdfs-native`.

use std::{io, path::Path};

use hdfs_native::{Client, ClientBuilder, HdfsError};
use tokio::runtime::{Builder, Runtime};

use super::{authentication::HdfsAuthentication, error::convert_error};
use crate::{config::Configuration, kerberos::PRIVATE_CACHE_NAME};

const FAILOVER_ATTEMPTS_PROPERTY: &str = "dfs.client.failover.max.attempts";

/// The default number of attempts for a single NameNode. The library would retry for minutes, as if for a failover.
const SINGLE_NAMENODE_ATTEMPTS: u32 = 2;

/// The client for one cluster, and the runtime that runs its requests.
pub(super) struct HdfsConnection {
    /// The client, whose futures must be passed to [`Self::run_request`] or [`Self::block_on`].
    pub(super) client: Client,
    runtime: Runtime,
    authentication: HdfsAuthentication,
}

impl HdfsConnection {
    /// Creates the client for `cluster`, which is a scheme and an authority.
    pub(super) fn open(
        cluster: &str,
        configuration: &Configuration,
        authentication: HdfsAuthentication,
    ) -> io::Result<Self> {
        let mut properties = Vec::new();
        // A nameservice has no port.
        let is_single_namenode = cluster.rsplit('/').next().is_some_and(|authority| authority.contains(':'));
        if is_single_namenode {
            properties.push((FAILOVER_ATTEMPTS_PROPERTY.to_owned(), SINGLE_NAMENODE_ATTEMPTS.to_string()));
        }
        properties.extend(configuration.iter());

        // The library's parser for site files is less complete than `config`, so it is passed a path with no
        // site files.
        let mut builder = ClientBuilder::new().with_url(cluster).with_config_dir("/dev/null").with_config(properties);
        if let HdfsAuthentication::Kerberos(login) = &authentication
            && let Some(keytab_name) = login.keytab_name()
        {
            builder = builder
                .with_kerberos_principal(login.principal())
                .with_kerberos_keytab(keytab_name)
                .with_kerberos_cache(PRIVATE_CACHE_NAME);
        }

        let runtime = Builder::new_multi_thread().enable_all().build()?;
        let builder = builder.with_io_runtime(runtime.handle().clone());
        let client = builder.build().map_err(|error| convert_error(error, &authentication))?;
        Ok(Self { client, runtime, authentication })
    }

    /// Waits for `request`, and converts its error.
    pub(super) fn run_request<T>(&self, request: impl Future<Output = Result<T, HdfsError>>) -> io::Result<T> {
        self.block_on(request).map_err(|error| self.convert_error(error))
    }

    /// Waits for `future`, for a caller that inspects the library's error.
    pub(super) fn block_on<T>(&self, future: impl Future<Output = T>) -> T {
        self.runtime.block_on(future)
    }

    /// Converts an error that a request on this connection returned.
    pub(super) fn convert_error(&self, error: HdfsError) -> io::Error {
        convert_error(error, &self.authentication)
    }
}

/// Returns `path` as the string that the client takes. Fails if `path` is not UTF-8.
pub(super) fn to_hdfs_path(path: &Path) -> io::Result<&str> {
    path.to_str()
        .ok_or_else(|| io::Error::new(io::ErrorKind::InvalidFilename, format!("the HDFS path {path:?} must be UTF-8")))
}
