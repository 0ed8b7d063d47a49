//! Translates a connection to the logon attributes of Teradata Parallel Transporter.

use secrecy::ExposeSecret;
use tdferry_core::{Error, Result};

use super::{ConnectionConfig, keywords::OdbcKeywords};

/// The ODBC keywords that are not secret, each with its TPT attribute.
const KEYWORD_ATTRIBUTES: [(&str, &str); 5] = [
    ("DBCName", "TdpId"),
    ("UID", "UserName"),
    ("DefaultDatabase", "WorkingDatabase"),
    ("AccountStr", "AccountId"),
    ("MechanismName", "LogonMech"),
];
/// Alternative ODBC keywords, each with its canonical keyword.
const KEYWORD_SYNONYMS: [(&str, &str); 4] = [
    ("Username", "UID"),
    ("Database", "DefaultDatabase"),
    ("Account", "AccountStr"),
    ("Authentication", "MechanismName"),
];
/// The keywords that are passed in upper case in the attribute `ConnectString`.
const TLS_KEYWORDS: [&str; 4] = ["SSLMode", "SSLCA", "SSLCAPath", "HTTPS_PORT"];
/// Substrings of the keywords that configure session or logon security, or that may refer to such keywords.
const SECURITY_KEYWORD_PATTERNS: [&str; 8] = ["DSN", "SSL", "TLS", "CRYPT", "OIDC", "OAUTH", "PROXY", "BROWSER"];

type NamedValues = Vec<(&'static str, String)>;

/// The names and values with which a TPT operator logs on.
#[derive(Default)]
pub struct TptLogon {
    /// The operator's attributes that are not secret.
    pub attributes: NamedValues,
    /// The operator's attributes whose values are secret.
    pub secrets: NamedValues,
    /// The environment variables of the TPT process.
    pub environment: NamedValues,
}

impl ConnectionConfig {
    /// Returns the equivalent TPT logon. Fails if a security setting has no equivalent.
    pub fn to_tpt_logon(&self) -> Result<TptLogon> {
        let mut keywords = self.keywords.clone();
        let mut logon = TptLogon::default();

        for (synonym, keyword) in KEYWORD_SYNONYMS {
            if let Some(value) = keywords.remove(synonym) {
                keywords.set(keyword, &value);
            }
        }
        for (keyword, attribute) in KEYWORD_ATTRIBUTES {
            if let Some(value) = keywords.remove(keyword) {
                logon.attributes.push((attribute, value));
            }
        }

        if let Some(mechanism_data) = keywords.remove("AuthenticationParameter") {
            logon.secrets.push(("LogonMechData", mechanism_data));
        }
        if let Some(password) = &self.password {
            logon.secrets.push(("UserPassword", password.expose_secret().into()));
        }
        if let Some(port) = keywords.remove("TdmstPortNumber") {
            logon.environment.push(("TDMSTPORT", port));
        }

        let is_unencrypted =
            keywords.remove("UseDataEncryption").is_some_and(|value| matches!(&*value.to_lowercase(), "0" | "no"));
        logon.attributes.push(("DataEncryption", if is_unencrypted { "Off" } else { "On" }.into()));
        logon.attributes.push(("QueryBandSessInfo", self.format_query_band()));

        let tls_settings = extract_tls_settings(&mut keywords);
        if !tls_settings.is_empty() {
            logon.attributes.push(("ConnectString", tls_settings.join(";")));
        }

        if let Some((keyword, _)) = keywords.iter().find(|(keyword, _)| is_security_keyword(keyword)) {
            return Err(Error::new_usage(format!("the {keyword} of --connect cannot be translated to TPT"))
                .with_hint("Specify a JDBC URL that contains all logon settings, or omit --transport."));
        }
        Ok(logon)
    }
}

/// Removes the TLS keywords that `ConnectString` can express from `keywords`, and returns them as `NAME=value`.
fn extract_tls_settings(keywords: &mut OdbcKeywords) -> Vec<String> {
    let mut settings = Vec::new();

    for keyword in TLS_KEYWORDS {
        let Some(value) = keywords.get(keyword).filter(|value| !value.contains(';')) else { continue };
        let value = if keyword == "SSLMode" { value.to_uppercase() } else { value.into() };

        settings.push(format!("{}={value}", keyword.to_uppercase()));
        keywords.remove(keyword);
    }
    settings
}

fn is_security_keyword(keyword: &str) -> bool {
    let keyword = keyword.to_uppercase();

    SECURITY_KEYWORD_PATTERNS.iter().any(|pattern| keyword.contains(pattern))
}
