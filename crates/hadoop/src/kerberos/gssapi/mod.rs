//! Safe wrappers for the GSSAPI calls (RFC 2744) that a Kerberos client needs.
//!
//! The library is loaded on first use, so a machine that does not use Kerberos does not need it.
#![allow(unsafe_code)]

mod context;
mod credential;
mod ffi;

pub(crate) use self::context::{MessageProtection, SecurityContext};
pub(super) use self::{credential::Credential, ffi::MissingLibraryError};
