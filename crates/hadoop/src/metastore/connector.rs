//! Opens and authenticates connections to a metastore, as the site files specify.

use std::{sync::Arc, time::Duration};

use hadoop_native::security::user::Token;
use tdferry_core::{Error, Result};

use super::{
    connection::{ThriftConnection, ThriftProtocol},
    field_ids::set_ugi_arguments,
    sasl::{self, ProtectionLevel, SecurityLayer},
    socket::{convert_socket_error, open_socket},
    thrift_value::{ThriftStruct, ThriftValue},
};
use crate::{
    config::Configuration,
    delegation_token::{HIVE_TOKEN_KIND, read_tokens},
    identity::UserIdentity,
    kerberos::KerberosLogin,
};

const DEFAULT_SOCKET_TIMEOUT: Duration = Duration::from_mins(10);

/// The prefix of each duration unit, and the unit's length in milliseconds. `ms` must precede `m`.
const DURATION_UNITS: [(&str, u64); 4] = [("ms", 1), ("m", 60_000), ("h", 3_600_000), ("d", 86_400_000)];

const MILLIS_PER_SECOND: u64 = 1000;

/// How the client authenticates to the metastore.
enum MetastoreAuthentication {
    /// SASL is disabled.
    Plain {
        /// The user whom the server is asked to impersonate, if any.
        impersonated_user: Option<String>,
    },
    Kerberos {
        login: Arc<KerberosLogin>,
        /// The metastore's principal, in which `_HOST` is a placeholder for the server's host name.
        service_principal: String,
    },
    DelegationToken(Token),
}

impl MetastoreAuthentication {
    fn from_configuration(configuration: &Configuration, identity: &UserIdentity) -> Result<Self> {
        if !get_flag(configuration, "sasl.enabled").unwrap_or(false) {
            let is_impersonation_enabled = get_flag(configuration, "execute.setugi").unwrap_or(true);
            let impersonated_user = if is_impersonation_enabled { Some(identity.resolve_user_name()?) } else { None };
            return Ok(Self::Plain { impersonated_user });
        }

        // Oozie signs its token but does not always set `token.signature`, so any Hive token is used as a fallback.
        let signature = configuration.get_metastore_property("token.signature").unwrap_or_default();
        if let Some(token) = read_tokens(HIVE_TOKEN_KIND)?.into_iter().min_by_key(|token| token.service() != signature)
        {
            return Ok(Self::DelegationToken(token));
        }

        let Some(service_principal) = configuration.get_metastore_property("kerberos.principal") else {
            return Err(Error::new_failed("the metastore's Kerberos principal is not configured")
                .with_hint("Set hive.metastore.kerberos.principal in hive-site.xml."));
        };
        Ok(Self::Kerberos { login: Arc::clone(identity.log_in()?), service_principal })
    }
}

/// The settings with which every connection to the metastore is opened.
pub(super) struct MetastoreConnector {
    authentication: MetastoreAuthentication,
    min_protection: ProtectionLevel,
    /// True if messages are framed even without SASL.
    is_framed: bool,
    protocol: ThriftProtocol,
    socket_timeout: Option<Duration>,
}

impl MetastoreConnector {
    /// Reads the settings from Hive's `configuration`, and logs `identity` in if the metastore needs a ticket.
    pub(super) fn new(configuration: &Configuration, identity: &UserIdentity) -> Result<Self> {
        let is_enabled = |property_suffix| get_flag(configuration, property_suffix).unwrap_or(false);

        let transport_mode = configuration.get_metastore_property("client.transport.mode");
        if is_enabled("use.SSL") || transport_mode.is_some_and(|mode| mode.eq_ignore_ascii_case("http")) {
            return Err(Error::new_failed(
                "the site files configure the metastore for TLS or HTTP, which tdferry does not support",
            )
            .with_hint(
                "Use a Thrift port, which Kerberos can encrypt. Or import with --ddl-file, and run that file in Hive.",
            ));
        }

        let is_compact = is_enabled("thrift.compact.protocol.enabled");
        let socket_timeout = configuration
            .get_metastore_property("client.socket.timeout")
            .and_then(|text| parse_duration(&text))
            .unwrap_or(DEFAULT_SOCKET_TIMEOUT);

        Ok(Self {
            authentication: MetastoreAuthentication::from_configuration(configuration, identity)?,
            min_protection: ProtectionLevel::parse_minimum(
                &configuration.get("hadoop.rpc.protection").unwrap_or_default(),
            ),
            is_framed: is_enabled("thrift.framed.transport.enabled"),
            protocol: if is_compact { ThriftProtocol::Compact } else { ThriftProtocol::Binary },
            socket_timeout: (!socket_timeout.is_zero()).then_some(socket_timeout),
        })
    }

    /// Opens an authenticated connection to the metastore at `host` and `port`.
    pub(super) fn open_connection(&self, host: &str, port: u16) -> Result<ThriftConnection> {
        let mut socket = open_socket(host, port, self.socket_timeout).map_err(convert_socket_error)?;

        let security_layer = match &self.authentication {
            MetastoreAuthentication::Plain { .. } => self.is_framed.then_some(SecurityLayer::Unprotected),
            MetastoreAuthentication::Kerberos { login, service_principal } => {
                let service_principal = service_principal.replace("_HOST", &host.to_ascii_lowercase());
                let context = login.create_security_context(&service_principal)?;
                Some(sasl::authenticate_with_kerberos(&mut socket, context, self.min_protection)?)
            }
            MetastoreAuthentication::DelegationToken(token) => {
                Some(sasl::authenticate_with_token(&mut socket, token, self.min_protection)?)
            }
        };
        let mut connection = ThriftConnection::new(socket, security_layer, self.protocol);

        // After `set_ugi`, the server creates and checks directories as this user instead of its own service user.
        if let MetastoreAuthentication::Plain { impersonated_user: Some(user_name) } = &self.authentication {
            let arguments = ThriftStruct::default()
                .with_field(set_ugi_arguments::USER_NAME, user_name)
                .with_field(set_ugi_arguments::GROUP_NAMES, ThriftValue::EMPTY_STRING_LIST);
            connection.call_method("set_ugi", &arguments)?;
        }
        Ok(connection)
    }
}

/// Returns the value of a boolean metastore property, or `None` if it is not set.
fn get_flag(configuration: &Configuration, property_suffix: &str) -> Option<bool> {
    configuration.get_metastore_property(property_suffix).map(|value| value.eq_ignore_ascii_case("true"))
}

/// Parses a duration in Hive's format: a number, which is in seconds unless a unit follows.
fn parse_duration(text: &str) -> Option<Duration> {
    let digit_count = text.find(|character: char| !character.is_ascii_digit()).unwrap_or(text.len());
    let (number, unit) = text.split_at(digit_count);

    let millis_per_unit = DURATION_UNITS
        .into_iter()
        .find(|(prefix, _)| unit.trim().starts_with(prefix))
        .map_or(MILLIS_PER_SECOND, |(_, millis)| millis);

    Some(Duration::from_millis(number.parse::<u64>().ok()?.saturating_mul(millis_per_unit)))
}
