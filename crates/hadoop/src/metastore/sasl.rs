//! Thrift's SASL handshake, with Kerberos (RFC 4752) or with a delegation token (DIGEST-MD5).

use std::io::{Read, Write};

use hadoop_native::{
    HadoopError,
    security::{DigestSaslSession, sasl::SaslSession, user::Token},
};
use tdferry_core::{Error, ErrorKind, Result};

use super::socket::{convert_socket_error, encode_frame, read_frame};
use crate::kerberos::{MessageProtection, SecurityContext};

// The status byte that precedes each message of the handshake.
const STATUS_START: u8 = 1;
const STATUS_OK: u8 = 2;
const STATUS_BAD: u8 = 3;
const STATUS_ERROR: u8 = 4;
const STATUS_COMPLETE: u8 = 5;

/// The largest message size that RFC 4752's three-byte size field can represent.
const MAX_MESSAGE_SIZE: [u8; 3] = [0xff; 3];

/// SASL's quality of protection. The discriminant is the level's bit in a GSSAPI server's offer mask.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum ProtectionLevel {
    Authentication = 1,
    Integrity = 2,
    Privacy = 4,
}

impl ProtectionLevel {
    /// Returns the weakest level that `rpc_protection`, a value of `hadoop.rpc.protection`, lists.
    pub(super) fn parse_minimum(rpc_protection: &str) -> Self {
        let rpc_protection = rpc_protection.to_ascii_lowercase();
        let weakest_first =
            [("authentication", Self::Authentication), ("integrity", Self::Integrity), ("privacy", Self::Privacy)];

        let weakest_listed = weakest_first.into_iter().find(|(name, _)| rpc_protection.contains(name));
        weakest_listed.map_or(Self::Authentication, |(_, level)| level)
    }

    /// Returns the strongest level in the bit mask `offered_levels`.
    fn select_strongest(offered_levels: u8) -> Option<Self> {
        [Self::Privacy, Self::Integrity, Self::Authentication]
            .into_iter()
            .find(|&level| offered_levels & level as u8 != 0)
    }
}

/// The transformation that is applied to each frame after the handshake.
pub(super) enum SecurityLayer {
    /// Frames are sent unmodified.
    Unprotected,
    Kerberos {
        context: SecurityContext,
        protection: MessageProtection,
    },
    Digest(Box<DigestSaslSession>),
}

impl SecurityLayer {
    /// Returns the payload of the frame for `message`.
    pub(super) fn wrap_message(&mut self, message: &[u8]) -> Result<Vec<u8>> {
        match self {
            Self::Unprotected => Ok(message.into()),
            Self::Kerberos { context, protection } => context.wrap_message(message, *protection),
            Self::Digest(session) => session.encode(message).map_err(convert_digest_error),
        }
    }

    /// Verifies the `payload` of a frame and returns its message.
    pub(super) fn unwrap_message(&mut self, payload: Vec<u8>) -> Result<Vec<u8>> {
        match self {
            Self::Unprotected => Ok(payload),
            Self::Kerberos { context, protection } => context.unwrap_message(&payload, *protection),
            Self::Digest(session) => session.decode(&payload).map_err(convert_digest_error),
        }
    }
}

/// Authenticates with `context`, and selects the strongest offered protection. Fails if that is below `min_level`.
pub(super) fn authenticate_with_kerberos(
    socket: &mut (impl Read + Write),
    mut context: SecurityContext,
    min_level: ProtectionLevel,
) -> Result<SecurityLayer> {
    send_message(socket, STATUS_START, b"GSSAPI")?;

    let mut challenge = Vec::new();
    loop {
        let step = context.advance_handshake(&challenge)?;
        send_message(socket, STATUS_OK, &step.token)?;
        challenge = receive_message(socket)?;

        if step.is_established {
            break;
        }
    }

    let offer = context.unwrap_message(&challenge, MessageProtection::Integrity)?;
    let level = ProtectionLevel::select_strongest(offer.first().copied().unwrap_or_default())
        .filter(|&level| level >= min_level)
        .ok_or_else(build_weak_protection_error)?;

    // The response is the level, followed by the size of the largest wrapped message that the client accepts.
    let max_message_size = if level == ProtectionLevel::Authentication { [0; 3] } else { MAX_MESSAGE_SIZE };
    let response = [&[level as u8][..], &max_message_size].concat();
    send_message(socket, STATUS_COMPLETE, &context.wrap_message(&response, MessageProtection::Integrity)?)?;
    receive_message(socket)?;

    Ok(match level {
        ProtectionLevel::Authentication => SecurityLayer::Unprotected,
        ProtectionLevel::Integrity => SecurityLayer::Kerberos { context, protection: MessageProtection::Integrity },
        ProtectionLevel::Privacy => SecurityLayer::Kerberos { context, protection: MessageProtection::Confidentiality },
    })
}

/// Authenticates with the delegation token `token`. Fails if the negotiated protection is below `min_level`.
pub(super) fn authenticate_with_token(
    socket: &mut (impl Read + Write),
    token: &Token,
    min_level: ProtectionLevel,
) -> Result<SecurityLayer> {
    // Hive's server passes a null protocol name, which Java formats as "null".
    let mut session = Box::new(DigestSaslSession::from_token("null".into(), "default".into(), token));
    send_message(socket, STATUS_START, b"DIGEST-MD5")?;
    send_message(socket, STATUS_OK, b"")?;

    let (response, _is_complete) = session.step(Some(&receive_message(socket)?)).map_err(convert_digest_error)?;
    send_message(socket, STATUS_OK, &response)?;
    session.step(Some(&receive_message(socket)?)).map_err(convert_digest_error)?;

    let level = if session.supports_encryption() {
        ProtectionLevel::Privacy
    } else if session.has_security_layer() {
        ProtectionLevel::Integrity
    } else {
        ProtectionLevel::Authentication
    };
    if level < min_level {
        return Err(build_weak_protection_error());
    }

    Ok(match level {
        ProtectionLevel::Authentication => SecurityLayer::Unprotected,
        ProtectionLevel::Integrity | ProtectionLevel::Privacy => SecurityLayer::Digest(session),
    })
}

fn build_weak_protection_error() -> Error {
    Error::new_failed("the server's SASL protection level is lower than hadoop.rpc.protection requires")
        .with_hint("Set hadoop.rpc.protection to the same value on this machine and on the metastore.")
}

fn convert_digest_error(error: HadoopError) -> Error {
    Error::from_source(ErrorKind::Failed, error)
}

fn send_message(socket: &mut impl Write, status: u8, payload: &[u8]) -> Result<()> {
    let mut message = vec![status];
    message.extend(encode_frame(payload));

    socket.write_all(&message).map_err(convert_socket_error)
}

/// Returns the payload of the server's next message. Fails if its status reports an error.
fn receive_message(socket: &mut impl Read) -> Result<Vec<u8>> {
    let mut status = [0];
    socket.read_exact(&mut status).map_err(convert_socket_error)?;

    match status {
        [STATUS_OK | STATUS_COMPLETE] => read_frame(socket).map_err(convert_socket_error),
        [STATUS_BAD | STATUS_ERROR] => {
            let reason = read_frame(socket).map_err(convert_socket_error)?;
            Err(Error::new_failed(format!(
                "the server rejected the authentication: {}",
                String::from_utf8_lossy(&reason)
            ))
            .with_hint("Check hive.metastore.kerberos.principal, and that the ticket or token is still valid."))
        }
        _ => Err(Error::new_failed("the server's response is not a SASL message")
            .with_hint("Check hive.metastore.sasl.enabled.")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn minimum_protection_is_the_weakest_listed_level() {
        assert_eq!(ProtectionLevel::parse_minimum(""), ProtectionLevel::Authentication);
        assert_eq!(ProtectionLevel::parse_minimum("PRIVACY"), ProtectionLevel::Privacy);
        assert_eq!(ProtectionLevel::parse_minimum("privacy,integrity"), ProtectionLevel::Integrity);
    }
}
