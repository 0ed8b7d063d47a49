//! Classifies the errors of `hdfs-native`, and removes the server's stack traces from their messages.
//!
//! Some conditions are visible only in the text of an error. This is the only module that inspects that text.

use std::io::{self, ErrorKind as IoErrorKind};

use hdfs_native::HdfsError;
use tdferry_core::{Error, ErrorKind};

use super::authentication::HdfsAuthentication;

const AUTHENTICATION_HINT: &str =
    "Check the ticket with klist and run kinit, or specify --kerberos-keytab. A delegation token may have expired.";

const ENCRYPTION_ZONE_HINT: &str =
    "With Kerberos, tasks cannot access files in an encryption zone. Specify --runner local.";

/// The NameNode exceptions for transient conditions, which resolve without user intervention.
const TRANSIENT_EXCEPTIONS: [&str; 4] =
    ["StandbyException", "RetriableException", "SafeModeException", "NotReplicatedYetException"];

/// Converts `hdfs_error` to an [`io::Error`] that wraps an [`Error`] with a kind and a hint.
pub(super) fn convert_error(hdfs_error: HdfsError, authentication: &HdfsAuthentication) -> io::Error {
    let io_kind = classify_io_kind(&hdfs_error);
    let mut error = describe_error(&hdfs_error);

    // `hdfs-native` cannot present the process's delegation token to the key server, which then requires a ticket.
    if matches!(authentication, HdfsAuthentication::DelegationToken) && is_key_server_rejection(&hdfs_error) {
        error = error.with_hint(ENCRYPTION_ZONE_HINT);
    }

    io::Error::new(io_kind, error.with_source(hdfs_error))
}

/// Returns true if the server threw a Java exception whose class name ends with `class_suffix`.
pub(super) fn is_remote_exception(error: &HdfsError, class_suffix: &str) -> bool {
    match error {
        HdfsError::RPCError(class, _) | HdfsError::FatalRPCError(class, _) => class.ends_with(class_suffix),
        _ => false,
    }
}

/// Returns true if the NameNode rejected a rename into, out of or between encryption zones.
pub(super) fn is_cross_zone_rename(error: &HdfsError) -> bool {
    match error {
        HdfsError::RPCError(_, message) => message.contains("can't be moved") && message.contains("encryption zone"),
        _ => false,
    }
}

/// Returns true if authentication to the key server failed. No other service that the client calls uses SPNEGO.
fn is_key_server_rejection(error: &HdfsError) -> bool {
    match error {
        HdfsError::OperationFailed(message) | HdfsError::GSSAPIError(_, _, message) | HdfsError::SASLError(message) => {
            message.contains("SPNEGO")
        }
        _ => false,
    }
}

/// Returns true if the NameNode requires Kerberos and the client used simple authentication.
fn is_kerberos_required(error: &HdfsError) -> bool {
    matches!(error, HdfsError::PermissionDenied(message) if message.contains("authentication is not enabled"))
}

fn classify_io_kind(error: &HdfsError) -> IoErrorKind {
    match error {
        HdfsError::FileNotFound(_) => IoErrorKind::NotFound,
        HdfsError::AlreadyExists(_) => IoErrorKind::AlreadyExists,
        HdfsError::PermissionDenied(_) if !is_kerberos_required(error) => IoErrorKind::PermissionDenied,
        _ if is_cross_zone_rename(error) => IoErrorKind::CrossesDevices,
        _ if is_remote_exception(error, "QuotaExceededException") => IoErrorKind::QuotaExceeded,
        _ if is_remote_exception(error, "PathIsNotEmptyDirectoryException") => IoErrorKind::DirectoryNotEmpty,
        _ => IoErrorKind::Other,
    }
}

fn describe_error(error: &HdfsError) -> Error {
    match error {
        HdfsError::FileNotFound(_) => Error::new_failed("no such file or directory on HDFS"),
        HdfsError::AlreadyExists(message) => Error::new_failed(strip_stack_trace(message)),
        HdfsError::PermissionDenied(message) if is_kerberos_required(error) => Error::new_failed(strip_stack_trace(
            message,
        ))
        .with_hint("The cluster requires Kerberos. Set HADOOP_CONF_DIR to the directory of the cluster's site files."),
        HdfsError::PermissionDenied(message) => Error::new_failed(strip_stack_trace(message))
            .with_hint("Ask the directory's owner for access, or choose another directory."),
        HdfsError::GSSAPIError(_, _, message) | HdfsError::SASLError(message) => {
            Error::new_failed(strip_stack_trace(&format!("authentication to HDFS failed: {message}")))
                .with_hint(AUTHENTICATION_HINT)
        }
        HdfsError::NoSASLMechanism => {
            Error::new_failed("HDFS accepted no Kerberos ticket or delegation token").with_hint(AUTHENTICATION_HINT)
        }
        HdfsError::RPCError(_, message) | HdfsError::FatalRPCError(_, message) => {
            describe_remote_exception(error, message)
        }
        HdfsError::IOError(cause) => {
            Error::new(ErrorKind::Transient, strip_stack_trace(&format!("HDFS is not responding: {cause}")))
                .with_hint("Check that HDFS is running, then run the same command again.")
        }
        HdfsError::DataTransferError(_)
        | HdfsError::ChecksumError
        | HdfsError::BlocksNotFound(_)
        | HdfsError::OperationFailed(_) => Error::new(ErrorKind::Transient, strip_stack_trace(&error.to_string())),
        _ => Error::new_failed(strip_stack_trace(&error.to_string())),
    }
}

fn describe_remote_exception(exception: &HdfsError, message: &str) -> Error {
    let is_any_of = |classes: &[&str]| classes.iter().any(|class| is_remote_exception(exception, class));
    let error = Error::new_failed(strip_stack_trace(message));

    // An exception that has its own `io::ErrorKind` is permanent, and the caller decides what it means.
    if classify_io_kind(exception) != IoErrorKind::Other {
        return error;
    }
    if is_any_of(&["InvalidToken", "SaslException"]) {
        return error.with_hint(AUTHENTICATION_HINT);
    }
    if is_any_of(&TRANSIENT_EXCEPTIONS) || message.contains("minReplication") {
        return error.with_kind(ErrorKind::Transient).with_hint("Run the same command again once HDFS is healthy.");
    }
    error
}

/// Returns the first line of `message`.
fn strip_stack_trace(message: &str) -> &str {
    message.lines().next().unwrap_or_default().trim()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn key_server_rejection_has_a_hint_only_with_a_delegation_token() {
        let convert_rejection = |authentication| {
            let rejection = HdfsError::OperationFailed("KMS rejected SPNEGO authentication".into());
            Error::from(convert_error(rejection, &authentication))
        };

        assert_eq!(convert_rejection(HdfsAuthentication::DelegationToken).hint(), Some(ENCRYPTION_ZONE_HINT));
        assert_eq!(convert_rejection(HdfsAuthentication::Simple).hint(), None);
    }

    #[test]
    fn standby_exception_is_transient_and_omits_stack_trace() {
        let exception = HdfsError::RPCError("org.apache.hadoop.ipc.StandbyException".into(), "standby\n\tat x".into());

        let error = Error::from(convert_error(exception, &HdfsAuthentication::Simple));

        assert_eq!(error.kind(), ErrorKind::Transient);
        assert_eq!(error.message(), "standby");
    }
}
