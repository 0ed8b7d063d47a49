//! The client's side of a security context with one service.

use std::{ffi::c_int, ptr::null_mut};

use tdferry_core::{Error, Result};

use super::{
    credential::Credential,
    ffi::{Buffer, Handle, KERBEROS_MECHANISM, OwnedHandle},
};

const GSS_S_CONTINUE_NEEDED: u32 = 1;
const GSS_C_QOP_DEFAULT: u32 = 0;
const DEFAULT_CONTEXT_LIFETIME: u32 = 0;

const GSS_C_MUTUAL_FLAG: u32 = 2;
const GSS_C_SEQUENCE_FLAG: u32 = 8;
const GSS_C_CONF_FLAG: u32 = 16;
const GSS_C_INTEG_FLAG: u32 = 32;
const REQUESTED_FLAGS: u32 = GSS_C_MUTUAL_FLAG | GSS_C_SEQUENCE_FLAG | GSS_C_CONF_FLAG | GSS_C_INTEG_FLAG;

/// The protection that a wrapped message must have.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum MessageProtection {
    /// The message has a checksum.
    Integrity,
    /// The message has a checksum and is encrypted.
    Confidentiality,
}

impl MessageProtection {
    /// Fails if encryption is required and `confidentiality_state`, which the library set, reports no encryption.
    fn check_applied(self, confidentiality_state: c_int) -> Result<()> {
        if self == Self::Confidentiality && confidentiality_state == 0 {
            return Err(Error::new_failed("a message that requires encryption was not encrypted"));
        }
        Ok(())
    }
}

/// The result of one round of the handshake.
pub(crate) struct HandshakeStep {
    /// The token to send to the service.
    pub(crate) token: Vec<u8>,
    /// True if the context needs no further token from the service.
    pub(crate) is_established: bool,
}

/// A security context that this process initiates.
pub(crate) struct SecurityContext {
    credential: Credential,
    service_name: OwnedHandle,
    /// Null until the first round of the handshake.
    handle: Handle,
}

// SAFETY: MIT's handles may move between threads, and every use of these handles takes `&mut self`.
unsafe impl Send for SecurityContext {}

impl SecurityContext {
    /// Creates a context for `service_principal` whose handshake has not started.
    pub(crate) fn new(credential: Credential, service_principal: &str) -> Result<Self> {
        let service_name = credential.library.import_name(Some(service_principal))?;

        Ok(Self { credential, service_name, handle: null_mut() })
    }

    /// Runs one round of the handshake. `service_token` is empty in the first round.
    pub(crate) fn advance_handshake(&mut self, service_token: &[u8]) -> Result<HandshakeStep> {
        let library = self.credential.library;
        let input_buffer = Buffer::from_slice(service_token);

        // SAFETY: the handles are live, the inputs outlive the call, and the null pointers are optional parameters.
        let output = library.call_checked(|minor_status, output_buffer| unsafe {
            (library.gss_init_sec_context)(
                minor_status,
                self.credential.handle.raw,
                &raw mut self.handle,
                self.service_name.raw,
                &KERBEROS_MECHANISM,
                REQUESTED_FLAGS,
                DEFAULT_CONTEXT_LIFETIME,
                null_mut(),
                &input_buffer,
                null_mut(),
                output_buffer,
                null_mut(),
                null_mut(),
            )
        })?;

        Ok(HandshakeStep { token: output.bytes, is_established: output.major_status & GSS_S_CONTINUE_NEEDED == 0 })
    }

    /// Returns `message` with `protection` applied.
    pub(crate) fn wrap_message(&mut self, message: &[u8], protection: MessageProtection) -> Result<Vec<u8>> {
        let library = self.credential.library;
        let input_buffer = Buffer::from_slice(message);
        let confidentiality_request = c_int::from(protection == MessageProtection::Confidentiality);
        let mut confidentiality_state = 0;

        // SAFETY: the library checks the state of the context, and `message` outlives the call.
        let output = library.call_checked(|minor_status, output_buffer| unsafe {
            (library.gss_wrap)(
                minor_status,
                self.handle,
                confidentiality_request,
                GSS_C_QOP_DEFAULT,
                &input_buffer,
                &mut confidentiality_state,
                output_buffer,
            )
        })?;

        protection.check_applied(confidentiality_state)?;
        Ok(output.bytes)
    }

    /// Verifies that `wrapped_message` has at least `protection`, and returns its content.
    pub(crate) fn unwrap_message(&mut self, wrapped_message: &[u8], protection: MessageProtection) -> Result<Vec<u8>> {
        let library = self.credential.library;
        let input_buffer = Buffer::from_slice(wrapped_message);
        let mut confidentiality_state = 0;

        // SAFETY: the library checks the state of the context, `wrapped_message` outlives the call, and the null
        // pointer is an optional output.
        let output = library.call_checked(|minor_status, output_buffer| unsafe {
            (library.gss_unwrap)(
                minor_status,
                self.handle,
                &input_buffer,
                output_buffer,
                &mut confidentiality_state,
                null_mut(),
            )
        })?;

        protection.check_applied(confidentiality_state)?;
        Ok(output.bytes)
    }
}

impl Drop for SecurityContext {
    fn drop(&mut self) {
        // SAFETY: the handle is null, which the library rejects without effect, or has no other owner.
        unsafe { (self.credential.library.gss_delete_sec_context)(&mut 0, &mut self.handle, null_mut()) };
    }
}
