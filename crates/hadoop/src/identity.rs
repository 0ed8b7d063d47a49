//! The identity under which this process acts on the cluster.

use std::{
    env,
    sync::{Arc, OnceLock},
};

use tdferry_core::Result;

use crate::{
    config::SiteConfig,
    delegation_token::{HDFS_TOKEN_KIND, parse_token_owner, read_tokens},
    kerberos::{KerberosLogin, Keytab},
    user::{get_process_user_name, map_principal_to_user_name},
};

/// The user's name and Kerberos login. The login happens on first use, and its result, even an error, is cached.
#[derive(Default)]
pub(crate) struct UserIdentity {
    config: Arc<SiteConfig>,
    keytab: Option<Keytab>,
    login: OnceLock<Result<Arc<KerberosLogin>>>,
}

impl UserIdentity {
    /// Creates an identity that logs in with `keytab`, or with the ticket cache if `keytab` is `None`.
    pub(crate) fn new(config: Arc<SiteConfig>, keytab: Option<Keytab>) -> Self {
        Self { config, keytab, login: OnceLock::new() }
    }

    /// Returns the user-specified keytab.
    pub(crate) fn keytab(&self) -> Option<&Keytab> {
        self.keytab.as_ref()
    }

    /// Returns the Kerberos login, logging in on the first call.
    pub(crate) fn log_in(&self) -> Result<&Arc<KerberosLogin>> {
        let start_login = || Ok(Arc::new(KerberosLogin::start_login(self.keytab.clone(), self.get_kinit_program()?)?));

        self.login.get_or_init(start_login).as_ref().map_err(Clone::clone)
    }

    /// Returns the name or path of the `kinit` program.
    pub(crate) fn get_kinit_program(&self) -> Result<String> {
        Ok(self.config.get_hadoop_property("hadoop.kerberos.kinit.command")?.unwrap_or_else(|| "kinit".into()))
    }

    /// Returns the name of the user who owns the files and tables that this process creates.
    pub(crate) fn resolve_user_name(&self) -> Result<String> {
        if let Ok(proxy_user) = env::var("HADOOP_PROXY_USER") {
            return Ok(proxy_user);
        }
        if !self.config.is_kerberos_enabled()? {
            return Ok(get_process_user_name());
        }

        let principal = match read_tokens(HDFS_TOKEN_KIND)?.first().and_then(parse_token_owner) {
            Some(token_owner) => token_owner,
            None => self.log_in()?.principal().to_owned(),
        };
        let rules = self.config.get_hadoop_property("hadoop.security.auth_to_local")?.unwrap_or_default();

        Ok(map_principal_to_user_name(&principal, &rules))
    }
}
