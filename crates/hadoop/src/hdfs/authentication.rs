//! The authentication methods of the HDFS client.

use std::sync::Arc;

use crate::kerberos::KerberosLogin;

/// How the client authenticates to HDFS.
pub(crate) enum HdfsAuthentication {
    /// The cluster trusts the user name that the client sends.
    Simple,
    /// The client has a ticket or a keytab.
    Kerberos(Arc<KerberosLogin>),
    /// The cluster uses Kerberos, and the process has only a delegation token, as a YARN task does.
    DelegationToken,
}

impl HdfsAuthentication {
    /// Returns the corresponding value of `hadoop.security.authentication`.
    pub(super) fn as_property_value(&self) -> &'static str {
        match self {
            Self::Simple => "simple",
            Self::Kerberos(_) | Self::DelegationToken => "kerberos",
        }
    }
}
