//! Removes the secrets from the value of `--connect`, so that the value can be saved or displayed.

use tdferry_core::Result;

use super::{ConnectionConfig, jdbc};
use crate::value_syntax::ValueSyntax;

/// The suffixes of the names of settings that contain a secret.
const SECRET_NAME_SUFFIXES: [&str; 8] =
    ["PASSWORD", "PWD", "PASSPHRASE", "SECRET", "SECRET.KEY", "TOKEN", "LOGDATA", "AUTHENTICATIONPARAMETER"];
/// The start of a reference to an entry in Teradata Wallet. The reference itself is not secret.
const WALLET_REFERENCE_PREFIX: &str = "$tdwallet(";

/// Returns true if the setting called `name` contains a secret.
pub fn is_secret_setting(name: &str) -> bool {
    let name = name.trim().to_ascii_uppercase();

    SECRET_NAME_SUFFIXES.iter().any(|suffix| name.ends_with(suffix))
}

/// Returns true if `value` contains the name of a secret setting followed by an equals sign.
pub(super) fn contains_secret_setting(value: &str) -> bool {
    value.split('=').rev().skip(1).any(is_secret_setting)
}

/// Returns the JDBC URL or ODBC connection string `text` without its secret settings.
///
/// Fails if `text` may contain a secret and is malformed, since part of the secret could then be parsed as a setting.
pub fn redact_connection_string(text: &str) -> Result<String> {
    let upper_case_text = text.to_ascii_uppercase();
    if !text.contains('@') && !SECRET_NAME_SUFFIXES.iter().any(|suffix| upper_case_text.contains(suffix)) {
        return Ok(text.into());
    }
    ConnectionConfig::parse(text)?;

    let is_url = jdbc::is_jdbc_url(text);
    let syntax = if is_url { ValueSyntax::JDBC } else { ValueSyntax::ODBC };
    let settings_offset = if is_url { jdbc::find_parameters_offset(text).unwrap_or(text.len()) } else { 0 };
    let (address, mut remainder) = text.split_at(settings_offset);

    let mut redacted_text = String::from(address);
    let mut has_removed_secret = false;

    while let Some((name, after_name)) = remainder.split_once('=') {
        let name = name.trim_matches([syntax.separator, ' ']);
        let (value, after_value) = syntax.parse_value(after_name).unwrap_or_default();

        // An unknown parameter has no effect, and may be the suffix of an unquoted password.
        let may_continue_secret = has_removed_secret && is_url && !jdbc::is_known_parameter(name);
        let may_be_secret = is_secret_setting(name) || contains_secret_setting(&value) || may_continue_secret;

        if may_be_secret && !value.starts_with(WALLET_REFERENCE_PREFIX) {
            has_removed_secret = true;
        } else {
            redacted_text += &remainder[..remainder.len() - after_value.len()];
        }
        remainder = after_value;
    }

    Ok(if has_removed_secret { redacted_text.trim_end_matches(syntax.separator).into() } else { text.into() })
}

#[cfg(test)]
mod tests {
    #[test]
    fn redaction_removes_secrets_and_preserves_other_settings() {
        for (text, expected_text) in [
            ("jdbc:teradata://td/USER=me,PASSWORD='a,b',TMODE=ANSI", "jdbc:teradata://td/USER=me,TMODE=ANSI"),
            ("jdbc:teradata://td/PASSWORD=a,b=c,USER=me@corp", "jdbc:teradata://td/USER=me@corp"),
            ("jdbc:teradata://td/PASSWORD=$tdwallet(x)", "jdbc:teradata://td/PASSWORD=$tdwallet(x)"),
            ("DSN=x;PWD={a;b};Endpoint=https://idp.invalid/a;AccessToken=t", "DSN=x;Endpoint=https://idp.invalid/a"),
        ] {
            assert_eq!(super::redact_connection_string(text).unwrap(), expected_text);
        }
    }
}
