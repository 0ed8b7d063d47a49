//! The global flags that configure access to HDFS and the Hive metastore.

use std::path::PathBuf;

use clap::Args;
use tdferry_hadoop::{HadoopEnvironment, HadoopOptions, Keytab};

use crate::value_parsers::parse_key_value;

/// Overrides of the site's Hadoop configuration, the Kerberos login and the state directory.
#[derive(Args, Clone, PartialEq, Eq)]
#[command(next_help_heading = "Hadoop")]
pub struct HadoopFlags {
    /// The Hive metastore as thrift://host:port, or a comma-separated list of such URIs [default: from hive-site.xml]
    #[arg(long, value_name = "URI", global = true)]
    metastore: Option<String>,

    /// A local keytab for the Hadoop login [default: use the ticket cache]
    #[arg(long, value_name = "FILE", global = true)]
    kerberos_keytab: Option<PathBuf>,

    /// The Kerberos principal to log in as [default: the first in the keytab]
    #[arg(long, value_name = "NAME", global = true, requires = "kerberos_keytab")]
    kerberos_principal: Option<String>,

    /// Override a property of the Hadoop or Hive client configuration, as -D also does
    #[arg(long, value_name = "NAME=VALUE", global = true, value_parser = parse_key_value)]
    hadoop_property: Vec<(String, String)>,

    /// The directory for saved jobs and export commit markers. A path without a scheme is on HDFS if that is configured
    /// [default: the local ~/.tdferry]
    #[arg(long, value_name = "DIR", global = true)]
    pub state_dir: Option<String>,
}

impl HadoopFlags {
    /// Returns the `HadoopEnvironment` from this host's site configuration files, with these flags as overrides.
    pub fn to_environment(&self) -> HadoopEnvironment {
        let keytab =
            self.kerberos_keytab.clone().map(|path| Keytab { path, principal: self.kerberos_principal.clone() });

        HadoopEnvironment::new(HadoopOptions {
            metastore_uris: self.metastore.clone(),
            keytab,
            property_overrides: self.hadoop_property.clone(),
        })
    }

    /// Returns `self`, with an unset metastore, Kerberos login or property taken from `fallback`.
    pub fn with_fallback(&self, fallback: &Self) -> Self {
        if self == fallback {
            return self.clone();
        }
        let login_flags = if self.kerberos_keytab.is_some() { self } else { fallback };

        Self {
            metastore: self.metastore.clone().or_else(|| fallback.metastore.clone()),
            kerberos_keytab: login_flags.kerberos_keytab.clone(),
            kerberos_principal: login_flags.kerberos_principal.clone(),
            // A later property overrides an earlier one.
            hadoop_property: fallback.hadoop_property.iter().chain(&self.hadoop_property).cloned().collect(),
            state_dir: self.state_dir.clone(),
        }
    }
}
