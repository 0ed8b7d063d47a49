//! Passes a secret in a job's credentials, which YARN passes to each container in a private file.

use std::{env, fs};

use percent_encoding::{NON_ALPHANUMERIC, percent_decode, utf8_percent_encode};
use tdferry_core::{Context, Error, Result};

use crate::delegation_token::TOKEN_FILE_VARIABLE;

const SECRET_KEY_ALIAS: &str = "tdferry";

// Hadoop writes a task's token file in one of two formats. These delimiters locate the secret in either.
const SECRET_PREFIX: &str = "tdferry-secret:";
const SECRET_TERMINATOR: u8 = b';';

/// The magic, the format version 0, the token count 0 and the secret key count 1.
const TOKEN_FILE_HEADER: &[u8] = b"HDTS\0\0\x01";

/// The first byte of a positive Hadoop variable-length integer whose value occupies the next four bytes.
const FOUR_BYTE_VINT_MARKER: u8 = (-116i8).cast_unsigned();

/// Returns a token file with no tokens, whose only secret key contains `secret`.
pub(super) fn encode_token_file(secret: &str) -> Vec<u8> {
    let mut delimited_secret = format!("{SECRET_PREFIX}{}", utf8_percent_encode(secret, NON_ALPHANUMERIC)).into_bytes();
    delimited_secret.push(SECRET_TERMINATOR);

    let mut token_file = TOKEN_FILE_HEADER.to_vec();
    token_file.push(SECRET_KEY_ALIAS.len() as u8);
    token_file.extend(SECRET_KEY_ALIAS.as_bytes());
    token_file.push(FOUR_BYTE_VINT_MARKER);
    token_file.extend((delimited_secret.len() as u32).to_be_bytes());
    token_file.extend(delimited_secret);
    token_file
}

/// Returns the secret of the job that this task process belongs to.
pub fn read_task_secret() -> Result<String> {
    let path = env::var_os(TOKEN_FILE_VARIABLE).unwrap_or_default();
    let token_file =
        fs::read(&path).context(|| format!("cannot read the task's credentials from {}", path.display()))?;

    find_secret(&token_file).ok_or_else(|| Error::new_failed("the task's credentials do not contain the job's logon"))
}

fn find_secret(token_file: &[u8]) -> Option<String> {
    let prefix_offset =
        token_file.windows(SECRET_PREFIX.len()).position(|window| window == SECRET_PREFIX.as_bytes())?;
    let remainder = &token_file[prefix_offset + SECRET_PREFIX.len()..];
    let encoded_secret = remainder.split(|&byte| byte == SECRET_TERMINATOR).next()?;

    Some(percent_decode(encoded_secret).decode_utf8_lossy().into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secret_that_contains_the_terminator_round_trips() {
        let token_file = encode_token_file("a;b");

        assert_eq!(token_file, b"HDTS\0\0\x01\x07tdferry\x8c\0\0\0\x15tdferry-secret:a%3Bb;");
        assert_eq!(find_secret(&token_file).unwrap(), "a;b");
    }
}
