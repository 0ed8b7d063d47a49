//! Parses the value of `--connect`, and builds the ODBC connection string from it.

mod jdbc;
mod keywords;
mod query_band;
mod secrets;
mod tpt;

use std::fmt;

use secrecy::{ExposeSecret, SecretString};
use tdferry_core::{Error, Result};

use self::keywords::OdbcKeywords;
use crate::{
    dialect::SqlDialect,
    error::{DRIVER_ENVIRONMENT_VARIABLE, build_missing_driver_hint},
    odbc,
    value_syntax::ValueSyntax,
};

pub use query_band::QueryBand;
pub use secrets::{is_secret_setting, redact_connection_string};
pub use tpt::TptLogon;

/// A password, which is redacted in `Debug` output.
pub type Password = SecretString;

/// The keywords that identify a database and may be displayed. Any other keyword may contain a secret.
const ADDRESS_KEYWORDS: [&str; 8] =
    ["DSN", "DBCName", "Server", "Servername", "Host", "Port", "DefaultDatabase", "Database"];

/// The driver settings that Teradata sessions always use.
const TERADATA_REQUIRED_SETTINGS: [(&str, &str); 3] =
    [("CharacterSet", "UTF8"), ("DateTimeFormat", "AAA"), ("DontUseTitles", "1")];
/// The driver settings that Teradata sessions use unless the user overrides them.
const TERADATA_DEFAULT_SETTINGS: [(&str, &str); 2] = [("UseDataEncryption", "1"), ("MaxRespSize", "1048576")];
/// The required psqlODBC settings. By default, psqlODBC describes unbounded text as `VARCHAR(255)`.
const POSTGRES_REQUIRED_SETTINGS: [(&str, &str); 4] =
    [("BoolsAsChar", "0"), ("MaxVarcharSize", "65535"), ("UnknownSizes", "0"), ("LFConversion", "0")];
/// The default psqlODBC settings, which prevent the driver from buffering an entire result set in memory.
const POSTGRES_DEFAULT_SETTINGS: [(&str, &str); 2] = [("UseDeclareFetch", "1"), ("Fetch", "1")];

/// The address and the logon settings of a database. `Debug` and `Display` output omits secrets.
#[derive(Clone)]
pub struct ConnectionConfig {
    keywords: OdbcKeywords,
    is_jdbc_url: bool,
    password: Option<Password>,
    /// The query band of Teradata sessions.
    pub query_band: QueryBand,
    /// The ODBC driver for a JDBC URL, unless the environment selects one.
    pub default_driver: Option<String>,
    /// The label that identifies a load's sessions in the database's session list.
    pub(crate) run_label: Option<String>,
}

impl ConnectionConfig {
    /// Parses a Teradata JDBC URL or an ODBC connection string, and separates the password from the other settings.
    pub fn parse(text: &str) -> Result<Self> {
        let text = text.trim();
        let is_jdbc_url = jdbc::is_jdbc_url(text);
        let mut keywords = if is_jdbc_url { jdbc::translate_url(text)? } else { OdbcKeywords::parse(text)? };

        // Both keywords are removed, and PWD takes precedence.
        let password = keywords.remove("PWD").or(keywords.remove("Password"));

        if let Some((key, _)) = keywords.iter().find(|(key, value)| contains_other_settings(key, value)) {
            return Err(Error::new_usage(format!("the value of {key} in --connect contains other settings"))
                .with_hint(
                    "A JDBC URL separates settings with commas, and an ODBC connection string with semicolons.",
                ));
        }

        Ok(Self {
            keywords,
            is_jdbc_url,
            password: password.map(Password::from),
            query_band: QueryBand::default(),
            default_driver: None,
            run_label: None,
        })
    }

    /// Replaces the user name.
    pub fn set_username(&mut self, username: &str) {
        self.keywords.remove("Username");
        self.keywords.set("UID", username);
    }

    /// Returns the configuration for the sessions of a load, which are labelled with `run_label`.
    ///
    /// These sessions use ANSI mode, because Teradata mode truncates strings and discards duplicate rows.
    #[must_use]
    pub fn to_load_config(&self, run_label: &str) -> Self {
        Self { run_label: Some(run_label.into()), ..self.clone() }
    }

    /// Replaces the password.
    pub fn set_password(&mut self, password: Password) {
        self.password = Some(password);
    }

    /// Returns true if a password was parsed or set.
    pub fn has_password(&self) -> bool {
        self.password.is_some()
    }

    /// Serializes the configuration, including its secrets, for a process on another host.
    pub fn serialize_with_secrets(&self) -> String {
        let password = self.password.as_ref().map(ExposeSecret::expose_secret);
        let driver = get_configured_driver(self.default_driver.as_deref());

        serde_json::json!((&self.keywords, self.is_jdbc_url, password, &self.query_band, driver)).to_string()
    }

    /// Parses the output of `serialize_with_secrets`.
    pub fn deserialize_with_secrets(text: &str) -> Option<Self> {
        let (keywords, is_jdbc_url, password, query_band, driver): (_, _, Option<String>, _, _) =
            serde_json::from_str(text).ok()?;
        let password = password.map(Password::from);

        Some(Self { keywords, is_jdbc_url, password, query_band, default_driver: driver, run_label: None })
    }

    /// Returns true if the parameter `TYPE` names the bulk protocol `protocol`.
    pub fn requests_protocol(&self, protocol: &str) -> bool {
        self.keywords.get("Type").is_some_and(|requested_protocol| requested_protocol.eq_ignore_ascii_case(protocol))
    }

    /// Returns the query band, including the run label if there is one.
    pub(crate) fn format_query_band(&self) -> String {
        match &self.run_label {
            Some(run_label) => format!("{}tdferry_run={run_label};", self.query_band),
            None => self.query_band.to_string(),
        }
    }

    /// Returns the dialect if it can be determined before logon, which is not the case for a DSN.
    pub(crate) fn infer_dialect(&self) -> Option<SqlDialect> {
        if self.is_jdbc_url {
            return Some(SqlDialect::Teradata);
        }
        SqlDialect::from_product_name(self.keywords.get("Driver")?)
    }

    /// Returns the ODBC connection string, including the password and the settings that `dialect` requires.
    pub(crate) fn build_connection_string(&self, dialect: Option<SqlDialect>) -> Result<SecretString> {
        let mut keywords = self.keywords.clone();
        if self.is_jdbc_url {
            keywords.set_first("Driver", &resolve_teradata_driver(self.default_driver.as_deref())?);
        }

        match dialect {
            Some(SqlDialect::Teradata) => self.apply_teradata_settings(&mut keywords),
            Some(SqlDialect::Postgres) => {
                apply_settings(&mut keywords, &POSTGRES_REQUIRED_SETTINGS, &POSTGRES_DEFAULT_SETTINGS);
            }
            Some(SqlDialect::Ansi { .. }) | None => {}
        }
        if let Some(password) = &self.password {
            keywords.set("PWD", password.expose_secret());
        }

        if dialect == Some(SqlDialect::Teradata) {
            keywords.validate_for_teradata()?;
        }
        Ok(keywords.to_connection_string()?.into())
    }

    fn apply_teradata_settings(&self, keywords: &mut OdbcKeywords) {
        let is_load = self.run_label.is_some();
        keywords.remove("Charset");

        // The driver does not support FastLoad, and a load does not need FastExport.
        if is_load || self.requests_protocol("FastLoad") {
            keywords.remove("Type");
        }
        if is_load {
            keywords.set("SessionMode", "ANSI");
        }

        apply_settings(keywords, &TERADATA_REQUIRED_SETTINGS, &TERADATA_DEFAULT_SETTINGS);
    }
}

/// Writes the address of the database. The output is stored and compared between runs.
impl fmt::Display for ConnectionConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let address_parts: Vec<&str> = ADDRESS_KEYWORDS.iter().filter_map(|key| self.keywords.get(key)).collect();

        if address_parts.is_empty() {
            return formatter.write_str("the database");
        }
        formatter.write_str(&address_parts.join("/"))
    }
}

impl fmt::Debug for ConnectionConfig {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Returns true if the `value` of `key` appears to contain other settings, which indicates a wrong separator.
///
/// The password could then become part of a value that is displayed, or that a driver quotes in an error.
fn contains_other_settings(key: &str, value: &str) -> bool {
    let is_address = ADDRESS_KEYWORDS.iter().any(|address_key| address_key.eq_ignore_ascii_case(key));
    // The value of psqlODBC's `pqopt` is itself a list of settings.
    let may_contain_secret = is_secret_setting(key) || key.eq_ignore_ascii_case("pqopt");

    (is_address && value.contains('=')) || (!may_contain_secret && secrets::contains_secret_setting(value))
}

fn apply_settings(keywords: &mut OdbcKeywords, required_settings: &[(&str, &str)], default_settings: &[(&str, &str)]) {
    for (key, value) in required_settings {
        keywords.set(key, value);
    }
    for (key, value) in default_settings {
        keywords.set_if_absent(key, value);
    }
}

/// Returns the JDBC URL or ODBC connection string `text` with the additional setting `key`.
pub fn append_connection_parameter(text: &str, key: &str, value: &str) -> String {
    if !jdbc::is_jdbc_url(text) {
        return format!("{text};{key}={}", ValueSyntax::ODBC.quote_value(value));
    }

    let separator = if jdbc::find_parameters_offset(text).is_some() { ',' } else { '/' };
    format!("{text}{separator}{key}={}", ValueSyntax::JDBC.quote_value(value))
}

/// Returns the driver that the environment selects, or else `default_driver`.
fn get_configured_driver(default_driver: Option<&str>) -> Option<String> {
    let environment_driver = std::env::var(DRIVER_ENVIRONMENT_VARIABLE).ok().filter(|driver| !driver.is_empty());

    environment_driver.or_else(|| default_driver.map(String::from))
}

/// Returns the driver that the environment selects, or else `default_driver`, or else the newest installed driver.
pub(crate) fn resolve_teradata_driver(default_driver: Option<&str>) -> Result<String> {
    if let Some(driver) = get_configured_driver(default_driver) {
        return Ok(driver);
    }

    odbc::list_installed_drivers()?
        .into_iter()
        .filter(|name| SqlDialect::from_product_name(name) == Some(SqlDialect::Teradata))
        .max()
        .ok_or_else(|| Error::new_failed("no Teradata ODBC driver is installed").with_hint(build_missing_driver_hint()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_teradata_string(text: &str) -> String {
        let connection = ConnectionConfig { is_jdbc_url: false, ..ConnectionConfig::parse(text).unwrap() };
        connection.build_connection_string(Some(SqlDialect::Teradata)).unwrap().expose_secret().to_owned()
    }

    #[test]
    fn jdbc_url_is_translated_to_odbc_keywords() {
        assert_eq!(
            build_teradata_string(
                "JDBC:teradata://td:1026/database=M, tmode=tera,CHARSET=ASCII,LOGMECH=LDAP,SSLMODE=VERIFY-FULL,PASSWORD='a,''b;'"
            ),
            "DBCName=td;TdmstPortNumber=1026;DefaultDatabase=M;SessionMode=Teradata;MechanismName=LDAP;SSLMode=Verify-Full;\
             CharacterSet=UTF8;DateTimeFormat=AAA;DontUseTitles=1;UseDataEncryption=1;MaxRespSize=1048576;PWD={a,'b;}"
        );
    }

    #[test]
    fn encryption_is_enabled_unless_the_url_disables_it() {
        assert!(build_teradata_string("jdbc:teradata://td").contains("UseDataEncryption=1"));
        assert!(build_teradata_string("jdbc:teradata://td/ENCRYPTDATA=OFF").contains("UseDataEncryption=0"));
    }

    #[test]
    fn invalid_connection_is_rejected_without_revealing_secrets() {
        for text in [
            "jdbc:teradata://td/SSLTRUSTSTORE_PASSWORD=s3cret",
            "jdbc:teradata://td/ENCRYPTDATA=maybe,PASSWORD=s3cret",
            "jdbc:teradata://td/PASSWORD='s3cret",
            "jdbc:teradata://td/PASSWORD=x,s3cret",
            "jdbc:teradata://me:s3cret@td",
            "jdbc:teradata://td;PASSWORD=s3cret",
            "jdbc:oracle:thin:me/s3cret@db",
            "DSN=x;PWD={s3cret",
            "DSN=x;PWD=a;s3cret",
            "PWD=s3cret",
            "jdbc:teradata://td/DATABASE=d;USER=me;PASSWORD=s3cret",
            "jdbc:teradata://td/USER=me&password=s3cret",
            "DSN=x;Database=d,Uid=me,Token=s3cret",
        ] {
            assert!(!ConnectionConfig::parse(text).unwrap_err().to_string().contains("s3cret"), "{text}");
        }
    }

    #[test]
    fn display_and_debug_show_only_the_address() {
        let connection = ConnectionConfig::parse("Driver={My; Driver};Server=db;pwd={a}};b};Token=t").unwrap();
        assert_eq!(format!("{connection} {connection:?}"), "db db");
        let connection_string = connection.build_connection_string(None).unwrap();
        assert_eq!(connection_string.expose_secret(), "Driver={My; Driver};Server=db;Token=t;PWD={a}};b}");
        assert!(connection.build_connection_string(Some(SqlDialect::Teradata)).unwrap_err().message().contains("PWD"));
    }
}
