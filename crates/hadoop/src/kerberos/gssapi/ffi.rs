//! The C types and functions of MIT's GSSAPI library, and the handling of its status codes and buffers.

use std::{
    ffi::{c_char, c_int, c_void},
    fmt,
    ptr::{null, null_mut},
    slice,
    sync::OnceLock,
};

use libloading::Library;
use tdferry_core::{Error, ErrorKind, Result};

const LIBRARY_NAME: &str = "libgssapi_krb5.so.2";

/// The bits of a major status that report a calling error or a routine error.
const MAJOR_STATUS_ERROR_MASK: u32 = 0xffff_0000;

/// The status type of a major status.
const GSS_C_GSS_CODE: c_int = 1;

/// The status type of a minor status.
const GSS_C_MECH_CODE: c_int = 2;

/// The minor status for a KDC that cannot be reached.
const KRB5_KDC_UNREACH: u32 = (-1_765_328_228_i32).cast_unsigned();

/// The Kerberos 5 mechanism, 1.2.840.113554.1.2.2.
pub(super) const KERBEROS_MECHANISM: Oid = Oid::from_der(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02");

/// The name type of a Kerberos principal, 1.2.840.113554.1.2.2.1.
const PRINCIPAL_NAME_TYPE: Oid = Oid::from_der(b"\x2a\x86\x48\x86\xf7\x12\x01\x02\x02\x01");

/// An opaque pointer. It is also the type of the optional parameters that are always null here.
pub(super) type Handle = *mut c_void;

/// `gss_buffer_desc`.
#[repr(C)]
pub(super) struct Buffer {
    length: usize,
    value: *const u8,
}

impl Buffer {
    const EMPTY: Self = Self { length: 0, value: null() };

    /// Returns an input buffer that points to `bytes`, which must outlive the call that receives it.
    pub(super) fn from_slice(bytes: &[u8]) -> Self {
        Self { length: bytes.len(), value: bytes.as_ptr() }
    }
}

/// `gss_OID_desc`.
#[repr(C)]
pub(super) struct Oid {
    length: u32,
    elements: *const u8,
}

impl Oid {
    const fn from_der(der: &'static [u8]) -> Self {
        Self { length: der.len() as u32, elements: der.as_ptr() }
    }
}

/// `gss_OID_set_desc`.
#[repr(C)]
pub(super) struct OidSet {
    pub(super) count: usize,
    pub(super) elements: *const Oid,
}

/// `gss_key_value_element_desc`.
#[repr(C)]
pub(super) struct KeyValue {
    pub(super) key: *const c_char,
    pub(super) value: *const c_char,
}

/// `gss_key_value_set_desc`.
#[repr(C)]
pub(super) struct KeyValueSet {
    pub(super) count: u32,
    pub(super) elements: *const KeyValue,
}

/// Declares [`GssLibrary`]. Each function also takes the minor status as its first parameter, and returns the
/// major status.
macro_rules! declare_functions {
    ($($name:ident($($parameter:ty),*);)*) => {
        /// The loaded library, and pointers to its functions.
        pub(super) struct GssLibrary {
            $(pub(super) $name: unsafe extern "C" fn(*mut u32, $($parameter),*) -> u32,)*
            _library: Library,
        }

        fn open_library() -> Result<GssLibrary, libloading::Error> {
            // SAFETY: MIT's library has no initializer with preconditions, and these are the signatures in its
            // headers. The function pointers are stored with the library that they point into.
            unsafe {
                let library = Library::new(LIBRARY_NAME)?;
                Ok(GssLibrary { $($name: *library.get(stringify!($name))?,)* _library: library })
            }
        }
    };
}

declare_functions! {
    gss_acquire_cred_from(Handle, u32, *const OidSet, c_int, *const KeyValueSet, *mut Handle, Handle, *mut u32);
    gss_inquire_cred(Handle, *mut Handle, Handle, Handle, Handle);
    gss_import_name(*const Buffer, *const Oid, *mut Handle);
    gss_display_name(Handle, *mut Buffer, Handle);
    gss_display_status(u32, c_int, *const Oid, *mut u32, *mut Buffer);
    gss_init_sec_context(
        Handle, *mut Handle, Handle, *const Oid, u32, u32, Handle, *const Buffer, Handle, *mut Buffer, Handle, Handle
    );
    gss_wrap(Handle, c_int, u32, *const Buffer, *mut c_int, *mut Buffer);
    gss_unwrap(Handle, *const Buffer, *mut Buffer, *mut c_int, Handle);
    gss_release_buffer(*mut Buffer);
    gss_release_name(*mut Handle);
    gss_release_cred(*mut Handle);
    gss_delete_sec_context(*mut Handle, Handle);
}

/// The source of the error on a machine where the GSSAPI library cannot be loaded.
#[derive(Debug)]
pub(crate) struct MissingLibraryError;

impl fmt::Display for MissingLibraryError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Kerberos requires {LIBRARY_NAME}")
    }
}

impl std::error::Error for MissingLibraryError {}

/// The results of a successful call.
pub(super) struct CallOutput {
    pub(super) major_status: u32,
    /// The content of the output buffer.
    pub(super) bytes: Vec<u8>,
}

impl GssLibrary {
    /// Returns the library, loading it on the first call.
    pub(super) fn load_library() -> Result<&'static Self> {
        static LIBRARY: OnceLock<Option<GssLibrary>> = OnceLock::new();

        LIBRARY.get_or_init(|| open_library().ok()).as_ref().ok_or_else(|| {
            Error::from_source(ErrorKind::Failed, MissingLibraryError)
                .with_hint("Install krb5-libs or libgssapi-krb5-2.")
        })
    }

    /// Calls `function` with a minor status and an output buffer, and checks the major status that it returns.
    pub(super) fn call_checked(&self, function: impl FnOnce(&mut u32, &mut Buffer) -> u32) -> Result<CallOutput> {
        let mut minor_status = 0;
        let mut output_buffer = Buffer::EMPTY;

        let major_status = function(&mut minor_status, &mut output_buffer);
        let bytes = self.take_buffer(output_buffer);

        if major_status & MAJOR_STATUS_ERROR_MASK != 0 {
            return Err(self.describe_status(major_status, minor_status));
        }
        Ok(CallOutput { major_status, bytes })
    }

    /// Converts `principal` to the library's representation. `None` maps to the null name (the default principal).
    pub(super) fn import_name(&self, principal: Option<&str>) -> Result<OwnedHandle> {
        let mut name = OwnedHandle::new(self.gss_release_name);

        if let Some(principal) = principal {
            let input_buffer = Buffer::from_slice(principal.as_bytes());
            // SAFETY: `principal` and the name type outlive the call, which copies them.
            self.call_checked(|minor_status, _| unsafe {
                (self.gss_import_name)(minor_status, &input_buffer, &PRINCIPAL_NAME_TYPE, &mut name.raw)
            })?;
        }
        Ok(name)
    }

    fn describe_status(&self, major_status: u32, minor_status: u32) -> Error {
        let (status, status_type) =
            if minor_status == 0 { (major_status, GSS_C_GSS_CODE) } else { (minor_status, GSS_C_MECH_CODE) };

        let mut message_buffer = Buffer::EMPTY;
        // SAFETY: each pointer is to a live local, and a null mechanism means the default.
        unsafe { (self.gss_display_status)(&mut 0, status, status_type, null(), &mut 0, &mut message_buffer) };

        let kind = if minor_status == KRB5_KDC_UNREACH { ErrorKind::Transient } else { ErrorKind::Failed };
        Error::new(kind, String::from_utf8_lossy(&self.take_buffer(message_buffer)))
    }

    /// Copies and releases a buffer that is empty or that the library allocated.
    fn take_buffer(&self, mut buffer: Buffer) -> Vec<u8> {
        if buffer.length == 0 {
            return Vec::new();
        }

        // SAFETY: output buffers start empty, so the library set this length. The buffer is released exactly once.
        unsafe {
            let bytes = slice::from_raw_parts(buffer.value, buffer.length).to_vec();
            (self.gss_release_buffer)(&mut 0, &mut buffer);
            bytes
        }
    }
}

type ReleaseFunction = unsafe extern "C" fn(*mut u32, *mut Handle) -> u32;

/// A name or a credential that is released on drop.
pub(super) struct OwnedHandle {
    /// The raw handle, which is null until a GSSAPI call sets it.
    pub(super) raw: Handle,
    release: ReleaseFunction,
}

impl OwnedHandle {
    /// Creates a null handle, to be set by a call and freed by `release`.
    pub(super) fn new(release: ReleaseFunction) -> Self {
        Self { raw: null_mut(), release }
    }
}

impl Drop for OwnedHandle {
    fn drop(&mut self) {
        // SAFETY: the handle is null or was set by the library, and has no other owner.
        unsafe { (self.release)(&mut 0, &mut self.raw) };
    }
}
