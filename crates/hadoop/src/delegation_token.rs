//! The delegation tokens that YARN or a scheduler such as Oozie passes to this process.

use std::{env, path::Path};

use hadoop_native::security::user::Token;
use tdferry_core::{Context, Result};

/// The environment variable that specifies the file that contains the process's tokens and secret keys.
pub(crate) const TOKEN_FILE_VARIABLE: &str = "HADOOP_TOKEN_FILE_LOCATION";

/// The kind of a token that authenticates to a NameNode.
pub(crate) const HDFS_TOKEN_KIND: &str = "HDFS_DELEGATION_TOKEN";

/// The kind of a token that authenticates to a Hive metastore.
pub(crate) const HIVE_TOKEN_KIND: &str = "HIVE_DELEGATION_TOKEN";

/// Returns the tokens of `kind` in the process's token file, or an empty list if there is no token file.
pub(crate) fn read_tokens(kind: &str) -> Result<Vec<Token>> {
    let Some(path) = env::var_os(TOKEN_FILE_VARIABLE).filter(|path| !path.is_empty()) else {
        return Ok(Vec::new());
    };

    let mut tokens = Token::read_token_file(Path::new(&path))
        .context(|| format!("cannot read the token file {} ({TOKEN_FILE_VARIABLE})", path.display()))?;
    tokens.retain(|token| token.kind() == kind);
    Ok(tokens)
}

/// Returns the principal that owns `token`, or `None` if its identifier has an unexpected format.
pub(crate) fn parse_token_owner(token: &Token) -> Option<String> {
    // The identifier starts with a version, the length of the owner as a one-byte integer, and the owner.
    let [_version, owner_length @ 0..128, remainder @ ..] = token.identifier() else {
        return None;
    };

    String::from_utf8(remainder.get(..usize::from(*owner_length))?.to_vec()).ok()
}
