//! Lists the drivers that are registered with the driver manager.
//!
//! `Environment::drivers` of odbc-api is not used. It passes an attribute buffer of exactly the reported length, and
//! unixODBC writes one more character, which corrupts the heap.

use std::ptr::null_mut;

use odbc_api::{
    handles::{Environment, SqlResult},
    sys::{AttrOdbcVersion, FetchOrientation, SQLDriversW, SqlReturn},
};

use super::diagnostics::{OdbcResult, check_result, check_return_code};
use crate::error::DriverError;

/// The name buffer length, which exceeds that of any section name that unixODBC reads from `odbcinst.ini`.
const MAX_NAME_LENGTH: i16 = 1024;

/// Returns the names of the registered drivers.
pub fn list_installed_drivers() -> OdbcResult<Vec<String>> {
    let (SqlResult::Success(environment) | SqlResult::SuccessWithInfo(environment)) = Environment::new() else {
        return Err(DriverError::from_message("the ODBC driver manager could not allocate an environment"));
    };
    check_result(environment.declare_version(AttrOdbcVersion::Odbc3), &environment)?;

    let mut names = Vec::new();
    let mut direction = FetchOrientation::First;
    while let Some(name) = fetch_driver_name(&environment, direction)? {
        names.push(name);
        direction = FetchOrientation::Next;
    }
    Ok(names)
}

/// Returns the name of the driver in `direction`, or `None` after the last driver.
fn fetch_driver_name(environment: &Environment, direction: FetchOrientation) -> OdbcResult<Option<String>> {
    let mut buffer = [0u16; MAX_NAME_LENGTH as usize + 1];

    // SAFETY: `environment` is live and is not shared, so no other thread moves its cursor. `buffer` is longer than the
    // length that is passed with it, and ODBC allows null for the attributes and for both output lengths.
    let return_code = unsafe {
        SQLDriversW(
            environment.as_raw(),
            direction,
            buffer.as_mut_ptr(),
            MAX_NAME_LENGTH,
            null_mut(),
            null_mut(),
            0,
            null_mut(),
        )
    };
    if return_code == SqlReturn::NO_DATA {
        return Ok(None);
    }
    check_return_code(return_code, environment)?;

    let length = buffer.iter().position(|&unit| unit == 0).unwrap_or(buffer.len());
    Ok(Some(String::from_utf16_lossy(&buffer[..length])))
}
