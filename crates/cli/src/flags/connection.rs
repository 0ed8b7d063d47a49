//! The flags for the database connection, and the precedence of the password sources.

use std::collections::BTreeMap;

use clap::Args;
use java_properties::PropertiesIter;
use parking_lot::Mutex;
use tdferry_core::{Context, Error, ErrorContext, Result};
use tdferry_database::{ConnectionConfig, Password, QueryBand, append_connection_parameter};
use tdferry_hadoop::HadoopEnvironment;

use crate::config::{password_file::read_password_file, text_file::read_text_file};

const PASSWORD_VARIABLE: &str = "TDFERRY_PASSWORD";

/// The connection string and credentials. A value that may contain a secret is a plain string, because clap's errors
/// quote a value that fails to parse.
#[derive(Args, Clone)]
#[command(next_help_heading = "Connection")]
pub struct ConnectionFlags {
    /// jdbc:teradata://host/KEY=value,... or an ODBC connection string (DSN=... or Driver=...)
    #[arg(long, value_name = "URL")]
    connect: String,

    /// The database user
    #[arg(long, value_name = "NAME")]
    username: Option<String>,

    /// A file with the password on one line. A path without a scheme is on HDFS if that is configured [default: use
    /// TDFERRY_PASSWORD]
    #[arg(long, value_name = "FILE", conflicts_with_all = ["password", "prompt"])]
    password_file: Option<String>,

    /// The password's alias in the JCEKS keystore of hadoop.security.credential.provider.path
    #[arg(long, value_name = "NAME", conflicts_with_all = ["password", "prompt", "password_file", "password_env"])]
    password_alias: Option<String>,

    /// A local Java properties file with additional connection parameters
    #[arg(long, value_name = "FILE")]
    connection_param_file: Option<String>,

    /// The name of an environment variable that contains the password
    #[arg(long, value_name = "NAME", conflicts_with_all = ["password", "prompt", "password_file"])]
    password_env: Option<String>,

    /// Prompt for the password
    #[arg(short = 'P', long = "password-prompt")]
    prompt: bool,

    /// The password. Other users of this host can see it in the process list
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    password: Option<String>,

    /// The query band of the Teradata sessions, as name=value; pairs
    #[arg(long, value_name = "PAIRS")]
    query_band: Option<QueryBand>,

    /// The name or path of the ODBC driver for a JDBC URL. TDFERRY_ODBC_DRIVER overrides this flag [default: Teradata's
    /// driver]
    #[arg(long, value_name = "NAME")]
    odbc_driver: Option<String>,
}

impl ConnectionFlags {
    /// Returns the configuration, or `None` for a command in which `--connect` is optional and was omitted.
    pub fn to_optional_config(&self, environment: &HadoopEnvironment) -> Result<Option<ConnectionConfig>> {
        if self.connect.is_empty() {
            return Ok(None);
        }
        self.to_config(environment).map(Some)
    }

    /// Returns the configuration with its password, which may be read from a file or prompted for.
    pub fn to_config(&self, environment: &HadoopEnvironment) -> Result<ConnectionConfig> {
        let file_parameters = match &self.connection_param_file {
            Some(path) => {
                read_parameter_file(path).context(|| ErrorContext::Flag(format!("--connection-param-file {path}")))?
            }
            None => BTreeMap::new(),
        };
        let find_file_parameter =
            |name: &str| file_parameters.iter().find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);

        let mut url = self.connect.clone();
        for (key, value) in &file_parameters {
            if !key.eq_ignore_ascii_case("user") && !key.eq_ignore_ascii_case("password") {
                url = append_connection_parameter(&url, key, value);
            }
        }

        let mut connection = ConnectionConfig::parse(&url)?;
        connection.query_band = self.query_band.clone().unwrap_or_default();
        connection.default_driver.clone_from(&self.odbc_driver);

        // As in Sqoop, credentials in the parameter file take precedence over the flags.
        if let Some(username) = find_file_parameter("user").or(self.username.as_ref()) {
            connection.set_username(username);
        }
        let password = match find_file_parameter("password") {
            Some(password) => Some(password.clone()),
            None => self.resolve_password(&connection, environment)?,
        };
        if let Some(password) = password {
            connection.set_password(Password::from(password));
        }

        Ok(connection)
    }

    /// Returns the password from a flag or, unless `connection` already contains a password, from `TDFERRY_PASSWORD`.
    fn resolve_password(
        &self,
        connection: &ConnectionConfig,
        environment: &HadoopEnvironment,
    ) -> Result<Option<String>> {
        let password = if let Some(alias) = &self.password_alias {
            environment.read_credential(alias).context(|| ErrorContext::Flag(format!("--password-alias {alias}")))?
        } else if let Some(path) = &self.password_file {
            get_or_read_password(path, || read_password_file(path, environment))
                .context(|| format!("cannot read the password file {path}"))?
        } else if self.prompt {
            get_or_read_password(&format!("{connection} {:?}", self.username), prompt_for_password)?
        } else if let Some(variable_name) = &self.password_env {
            // The message omits `variable_name`, because the user may have passed the password as the name.
            read_non_empty_variable(variable_name).ok_or_else(|| {
                Error::new_usage("the environment variable specified by --password-env is not set")
                    .with_hint("Specify the variable name, without a $.")
            })?
        } else if let Some(password) = &self.password {
            tracing::warn!(
                "Other users of this machine can see --password. Prefer --password-file, -P or {PASSWORD_VARIABLE}."
            );
            password.clone()
        } else if connection.has_password() {
            return Ok(None);
        } else {
            return Ok(read_non_empty_variable(PASSWORD_VARIABLE));
        };
        Ok(Some(password))
    }
}

/// Returns the password cached under `cache_key`, and calls `read_password` only on a cache miss.
///
/// A prompt or a pipe can be read only once, but several jobs may need the password.
fn get_or_read_password(cache_key: &str, read_password: impl FnOnce() -> Result<String>) -> Result<String> {
    static PASSWORD_CACHE: Mutex<BTreeMap<String, String>> = Mutex::new(BTreeMap::new());

    let mut cache = PASSWORD_CACHE.lock();
    if let Some(password) = cache.get(cache_key) {
        return Ok(password.clone());
    }

    let password = read_password()?;
    cache.insert(cache_key.into(), password.clone());
    Ok(password)
}

fn prompt_for_password() -> Result<String> {
    rpassword::prompt_password("Enter password: ").context(|| "cannot prompt for the password: -P requires a terminal")
}

fn read_non_empty_variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// Reads the Java properties file at the local `path`.
fn read_parameter_file(path: &str) -> Result<BTreeMap<String, String>> {
    let text = read_text_file(path)?;
    let mut parameters = BTreeMap::new();

    let result = PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8).read_into(|key, value| {
        parameters.insert(key, value);
    });

    // The parser's error is neither displayed nor kept as the source, because it may quote a password.
    result.map_err(|error| {
        Error::new_usage(format!("line {} does not have the format KEY=value", error.line_number().unwrap_or_default()))
    })?;
    Ok(parameters)
}
