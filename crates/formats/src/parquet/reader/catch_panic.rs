//! Converts panics of the `parquet` crate, which some corrupt files cause, to errors.
//!
//! A panic in tdferry's code is a bug and must not be mistaken for a corrupt file. The guard therefore covers only
//! calls into the crate, and is suspended while the crate calls back into tdferry.

use std::{
    cell::Cell,
    panic::{self, AssertUnwindSafe},
    sync::Once,
};

use tdferry_core::Result;

use crate::decode::error::build_corruption_error;

thread_local! {
    /// Whether this thread is running code of the `parquet` crate within [`catch_library_panic`].
    static IS_IN_LIBRARY: Cell<bool> = const { Cell::new(false) };
}

/// Runs `library_call`, which must only call the `parquet` crate, and converts a panic to an error.
///
/// A panic within [`run_callback`] is not caught.
pub fn catch_library_panic<T>(library_call: impl FnOnce() -> T) -> Result<T> {
    install_panic_hook();

    let was_in_library = IS_IN_LIBRARY.replace(true);
    let result = panic::catch_unwind(AssertUnwindSafe(library_call));
    let ended_in_library = IS_IN_LIBRARY.replace(false);

    let payload = match result {
        Err(payload) if !ended_in_library => panic::resume_unwind(payload),
        Err(payload) => payload,
        Ok(value) => {
            IS_IN_LIBRARY.set(was_in_library);
            return Ok(value);
        }
    };
    IS_IN_LIBRARY.set(was_in_library);

    let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref::<&str>().copied());
    Err(build_corruption_error(format!("the Parquet decoder failed with {:?}", message.unwrap_or_default())))
}

/// Runs `callback`, which is tdferry's code that the `parquet` crate has called, outside the guard.
pub fn run_callback<T>(callback: impl FnOnce() -> T) -> T {
    // A panic deliberately leaves `IS_IN_LIBRARY` false, so that `catch_library_panic` resumes unwinding.
    let was_in_library = IS_IN_LIBRARY.replace(false);
    let value = callback();
    IS_IN_LIBRARY.set(was_in_library);
    value
}

/// Suppresses the report of a panic that will be converted to an error. Other panics are forwarded to the previous
/// hook.
fn install_panic_hook() {
    static INSTALLATION: Once = Once::new();

    INSTALLATION.call_once(|| {
        let previous_hook = panic::take_hook();
        panic::set_hook(Box::new(move |panic_info| {
            if !IS_IN_LIBRARY.get() {
                previous_hook(panic_info);
            }
        }));
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn library_panic_after_a_callback_becomes_an_error() {
        let result: Result<()> = catch_library_panic(|| {
            run_callback(|| {});
            panic!("invalid bit width");
        });

        assert!(result.unwrap_err().message().contains("invalid bit width"));
        assert!(!IS_IN_LIBRARY.get());
    }

    #[test]
    #[should_panic(expected = "bug in a callback")]
    fn callback_panic_is_not_caught() {
        let _: Result<()> = catch_library_panic(|| run_callback(|| panic!("bug in a callback")));
    }
}
