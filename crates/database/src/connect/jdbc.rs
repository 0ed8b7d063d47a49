//! Translates a Teradata JDBC URL to the keywords of Teradata's ODBC driver.

use tdferry_core::{Error, Result};

use super::{keywords::OdbcKeywords, secrets::is_secret_setting};
use crate::value_syntax::ValueSyntax;

const SCHEME: &str = "jdbc:";
const URL_PREFIX: &str = "jdbc:teradata://";
/// The characters that are skipped between two parameters.
const PARAMETER_DELIMITERS: [char; 2] = [',', ' '];

/// The parameters whose values are copied unchanged, each with its ODBC keyword.
const RENAMED_PARAMETERS: [(&str, &str); 11] = [
    ("DATABASE", "DefaultDatabase"),
    ("USER", "UID"),
    ("PASSWORD", "PWD"),
    ("ACCOUNT", "AccountStr"),
    ("LOGMECH", "MechanismName"),
    ("LOGDATA", "AuthenticationParameter"),
    ("LOGON_TIMEOUT", "LoginTimeout"),
    ("DBS_PORT", "TdmstPortNumber"),
    ("HTTPS_PORT", "HTTPS_PORT"),
    ("SSLCA", "SSLCA"),
    ("SSLCAPATH", "SSLCAPath"),
];

/// A parameter with a fixed set of values.
struct EnumeratedParameter {
    name: &'static str,
    odbc_keyword: &'static str,
    /// Each JDBC value with its ODBC value. `None` omits the keyword.
    values: &'static [(&'static str, Option<&'static str>)],
}

const ENUMERATED_PARAMETERS: [EnumeratedParameter; 5] = [
    EnumeratedParameter {
        name: "TYPE",
        odbc_keyword: "Type",
        values: &[
            ("DEFAULT", None),
            ("FASTEXPORT", Some("FastExport")),
            ("FASTLOAD", Some("FastLoad")),
            ("FASTLOADCSV", Some("FastLoad")),
        ],
    },
    EnumeratedParameter {
        name: "TMODE",
        odbc_keyword: "SessionMode",
        values: &[("ANSI", Some("ANSI")), ("TERA", Some("Teradata")), ("DEFAULT", None)],
    },
    EnumeratedParameter {
        name: "ENCRYPTDATA",
        odbc_keyword: "UseDataEncryption",
        values: &[("ON", Some("1")), ("TRUE", Some("1")), ("OFF", Some("0")), ("FALSE", Some("0"))],
    },
    EnumeratedParameter {
        name: "COP",
        odbc_keyword: "DataSourceDNSEntries",
        values: &[("ON", None), ("OFF", Some("0"))],
    },
    EnumeratedParameter {
        name: "SSLMODE",
        odbc_keyword: "SSLMode",
        values: &[
            ("DISABLE", Some("Disable")),
            ("ALLOW", Some("Allow")),
            ("PREFER", Some("Prefer")),
            ("REQUIRE", Some("Require")),
            ("VERIFY-CA", Some("Verify-CA")),
            ("VERIFY-FULL", Some("Verify-Full")),
        ],
    },
];

/// The JDBC parameters that are ignored. Sessions always use UTF8, and the others affect only JDBC's metadata.
const IGNORED_PARAMETERS: [&str; 5] = ["CHARSET", "CLIENT_CHARSET", "COLUMN_NAME", "MAYBENULL", "LOB_SUPPORT"];

/// Substrings of the names of parameters that configure session or logon security.
const SECURITY_NAME_PATTERNS: [&str; 10] =
    ["SSL", "TLS", "CRYPT", "PASSWORD", "OIDC", "OAUTH", "JWS", "PROXY", "BROWSER", "LOGMECH"];

/// Returns true if `text` is a JDBC URL for any database, rather than an ODBC connection string.
pub fn is_jdbc_url(text: &str) -> bool {
    text.trim().get(..SCHEME.len()).is_some_and(|scheme| scheme.eq_ignore_ascii_case(SCHEME))
}

/// Returns the byte offset of the parameter list in `url`, which follows the third slash.
pub fn find_parameters_offset(url: &str) -> Option<usize> {
    url.match_indices('/').nth(2).map(|(slash_offset, _)| slash_offset + 1)
}

/// Returns the ODBC keywords that are equivalent to `url`, except `Driver`.
pub fn translate_url(url: &str) -> Result<OdbcKeywords> {
    let Some((_, after_prefix)) =
        url.split_at_checked(URL_PREFIX.len()).filter(|(prefix, _)| prefix.eq_ignore_ascii_case(URL_PREFIX))
    else {
        return Err(Error::new_usage("unsupported JDBC URL; expected the prefix jdbc:teradata://")
            .with_hint("For another database, use an ODBC connection string: DSN=name or Driver=name;Key=value;..."));
    };
    let (address, parameters) = after_prefix.split_once('/').unwrap_or((after_prefix, ""));

    let mut keywords = translate_address(address)?;
    let mut remainder = parameters.trim_start_matches(PARAMETER_DELIMITERS);

    while !remainder.is_empty() {
        let Some((name, after_name)) = remainder.split_once('=').filter(|(name, _)| is_valid_name(name.trim())) else {
            return Err(build_syntax_error("has a parameter without ="));
        };
        let Some((value, after_value)) = ValueSyntax::JDBC.parse_value(after_name) else {
            return Err(build_syntax_error("has an unclosed quote"));
        };

        translate_parameter(&name.trim().to_ascii_uppercase(), &value, &mut keywords)?;
        remainder = after_value.trim_start_matches(PARAMETER_DELIMITERS);
    }
    Ok(keywords)
}

/// Returns true if the parameter `name` is translated or deliberately ignored.
pub fn is_known_parameter(name: &str) -> bool {
    let mut known_names = RENAMED_PARAMETERS
        .iter()
        .map(|&(known_name, _)| known_name)
        .chain(ENUMERATED_PARAMETERS.iter().map(|parameter| parameter.name))
        .chain(IGNORED_PARAMETERS);

    known_names.any(|known_name| known_name.eq_ignore_ascii_case(name))
}

/// Returns the keywords for `address`, which is a host with an optional port.
fn translate_address(address: &str) -> Result<OdbcKeywords> {
    let (host, port) = match address.rsplit_once(':') {
        // An IPv6 address contains colons, and requires brackets if a port follows.
        Some((host, port)) if !host.contains(':') || host.ends_with(']') => (host, Some(port)),
        _ => (address, None),
    };

    let is_valid_host =
        !host.is_empty() && host.chars().all(|character| character.is_alphanumeric() || ".-_:[]".contains(character));
    if !is_valid_host || port.is_some_and(|port| port.parse::<u16>().is_err()) {
        return Err(build_syntax_error("has an invalid host name or port"));
    }

    let mut keywords = OdbcKeywords::default();
    keywords.set("DBCName", host);
    if let Some(port) = port {
        keywords.set("TdmstPortNumber", port);
    }
    Ok(keywords)
}

fn is_valid_name(name: &str) -> bool {
    name.chars().all(|character| character.is_ascii_alphanumeric() || character == '_')
}

/// Adds the equivalent of the parameter `name`, which is in upper case, to `keywords`.
fn translate_parameter(name: &str, value: &str, keywords: &mut OdbcKeywords) -> Result<()> {
    if name == "PASSWORD" && value.starts_with("ENCRYPTED_PASSWORD(") {
        return Err(Error::new_usage("ENCRYPTED_PASSWORD in the JDBC URL is not supported over ODBC")
            .with_hint("Use --password-file, or Teradata Wallet with the password $tdwallet(name)."));
    }

    if let Some((_, odbc_keyword)) = RENAMED_PARAMETERS.iter().find(|&&(known_name, _)| known_name == name) {
        keywords.set(odbc_keyword, value);
    } else if let Some(parameter) = ENUMERATED_PARAMETERS.iter().find(|parameter| parameter.name == name) {
        if let Some(odbc_value) = parameter.translate_value(value)? {
            keywords.set(parameter.odbc_keyword, odbc_value);
        }
    } else if SECURITY_NAME_PATTERNS.iter().any(|pattern| name.contains(pattern)) {
        return Err(Error::new_usage(format!(
            "the security setting {name} in the JDBC URL cannot be translated to ODBC"
        ))
        .with_hint("Set the equivalent in a DSN or an ODBC connection string, and specify it with --connect."));
    } else if !is_known_parameter(name) {
        // `name` may be the suffix of an unquoted password, so it is not logged after a secret setting.
        let follows_secret = keywords.iter().any(|(keyword, _)| is_secret_setting(keyword));
        let subject = if follows_secret { "A parameter that follows the password" } else { name };
        tracing::warn!("{subject} in the JDBC URL is not forwarded to the ODBC driver.");
    }
    Ok(())
}

impl EnumeratedParameter {
    /// Returns the ODBC value for the JDBC `value`, or `None` if the keyword is to be omitted.
    fn translate_value(&self, value: &str) -> Result<Option<&'static str>> {
        if let Some(&(_, odbc_value)) =
            self.values.iter().find(|(jdbc_value, _)| jdbc_value.eq_ignore_ascii_case(value))
        {
            return Ok(odbc_value);
        }

        let allowed_values: Vec<_> = self.values.iter().map(|&(jdbc_value, _)| jdbc_value).collect();
        Err(Error::new_usage(format!("{} in the JDBC URL must be one of {}", self.name, allowed_values.join(", "))))
    }
}

fn build_syntax_error(problem: &str) -> Error {
    Error::new_usage(format!("the JDBC URL {problem}"))
        .with_hint("Use jdbc:teradata://host/KEY=value,KEY=value. Enclose a value that contains a comma in 'quotes'.")
}
