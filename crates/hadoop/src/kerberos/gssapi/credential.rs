//! A client's Kerberos credential.

use std::{
    ffi::{CStr, CString, c_int},
    io,
    ptr::{null, null_mut},
    time::Duration,
};

use tdferry_core::Result;

use super::ffi::{GssLibrary, KERBEROS_MECHANISM, KeyValue, KeyValueSet, OidSet, OwnedHandle};

/// The usage of a credential that only initiates contexts.
const GSS_C_INITIATE: c_int = 1;

/// Requests the longest permitted lifetime.
const GSS_C_INDEFINITE: u32 = u32::MAX;

/// A credential with which this process can initiate security contexts.
pub(crate) struct Credential {
    pub(super) library: &'static GssLibrary,
    pub(super) handle: OwnedHandle,
    lifetime: Duration,
}

impl Credential {
    /// Acquires a credential for `principal`, or for the default principal.
    ///
    /// `store_options` specifies the keytab and the cache to use. If it is empty, the default ticket cache is used.
    pub(crate) fn acquire_credential(principal: Option<&str>, store_options: &[(&CStr, &str)]) -> Result<Self> {
        let library = GssLibrary::load_library()?;
        let name = library.import_name(principal)?;

        let mut owned_options = Vec::new();
        for &(key, value) in store_options {
            owned_options.push((key, CString::new(value).map_err(io::Error::from)?));
        }
        let elements: Vec<_> =
            owned_options.iter().map(|(key, value)| KeyValue { key: key.as_ptr(), value: value.as_ptr() }).collect();
        let store = KeyValueSet { count: elements.len() as u32, elements: elements.as_ptr() };
        let store_pointer = if elements.is_empty() { null() } else { &raw const store };

        let mechanism = KERBEROS_MECHANISM;
        let mechanisms = OidSet { count: 1, elements: &raw const mechanism };
        let mut handle = OwnedHandle::new(library.gss_release_cred);
        let mut lifetime_seconds = 0;

        // SAFETY: every pointer is to a local that outlives the call, and the null pointer is an optional output.
        library.call_checked(|minor_status, _| unsafe {
            (library.gss_acquire_cred_from)(
                minor_status,
                name.raw,
                GSS_C_INDEFINITE,
                &mechanisms,
                GSS_C_INITIATE,
                store_pointer,
                &mut handle.raw,
                null_mut(),
                &mut lifetime_seconds,
            )
        })?;

        Ok(Self { library, handle, lifetime: Duration::from_secs(lifetime_seconds.into()) })
    }

    /// Returns the lifetime that remained when the credential was acquired.
    pub(crate) fn lifetime(&self) -> Duration {
        self.lifetime
    }

    /// Returns the full name of the credential's principal.
    pub(crate) fn inquire_principal(&self) -> Result<String> {
        let library = self.library;
        let mut name = OwnedHandle::new(library.gss_release_name);

        // SAFETY: the credential is live, and the null pointers are optional outputs.
        library.call_checked(|minor_status, _| unsafe {
            (library.gss_inquire_cred)(minor_status, self.handle.raw, &mut name.raw, null_mut(), null_mut(), null_mut())
        })?;
        // SAFETY: the previous call set `name`, and the null pointer is an optional output.
        let output = library.call_checked(|minor_status, output_buffer| unsafe {
            (library.gss_display_name)(minor_status, name.raw, output_buffer, null_mut())
        })?;

        Ok(String::from_utf8_lossy(&output.bytes).into())
    }
}
