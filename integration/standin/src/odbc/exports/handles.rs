//! The functions that allocate and free handles and read their diagnostics.

use std::ptr::null_mut;

use super::Pointer;
use crate::odbc::{
    buffer::write_output,
    connection::Connection,
    constants::{DIAG_NUMBER, handle_type, return_code},
    handle::{CallStatus, Handle, HandleState},
    statement::Statement,
};

/// The capacity of the buffer for a SQLSTATE: five characters and a terminator.
const SQL_STATE_CAPACITY: i16 = 6;

#[unsafe(no_mangle)]
extern "C" fn SQLAllocHandle(requested_type: i16, parent: Option<&Handle>, handle_output: *mut *mut Handle) -> i16 {
    let allocate_handle = |resource| write_output(handle_output, Box::into_raw(Box::new(Handle::new(resource))));

    match (requested_type, parent) {
        (handle_type::ENV, _) => allocate_handle(HandleState::Environment),
        (handle_type::DBC, _) => allocate_handle(HandleState::Connection(Connection::default())),
        (handle_type::STMT, Some(parent)) => {
            return parent.run_on_connection(|connection| {
                allocate_handle(HandleState::Statement(Box::new(Statement::new(connection.clone()))));
                Ok(())
            });
        }
        _ => return return_code::ERROR,
    }
    return_code::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn SQLFreeHandle(_handle_type: i16, handle: Option<Box<Handle>>) -> i16 {
    drop(handle);
    return_code::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn SQLSetEnvAttr(_handle: &Handle, _attribute: i32, _value: Pointer, _length: i32) -> i16 {
    return_code::SUCCESS
}

export_narrow_and_wide! {
    fn SQLGetDiagRec | SQLGetDiagRecW<encoding>(
        _handle_type: i16,
        handle: &Handle,
        record_number: i16,
        sql_state_output: Pointer,
        native_code_output: *mut i32,
        message_output: Pointer,
        message_capacity: i16,
        message_length_output: *mut i16,
    ) {
        // A handle has at most one diagnostic record.
        let Some(diagnostic) = handle.diagnostic.lock().clone().filter(|_| record_number == 1) else {
            return return_code::NO_DATA;
        };

        encoding.write_string(&diagnostic.sql_state, sql_state_output, SQL_STATE_CAPACITY, null_mut());
        write_output(native_code_output, diagnostic.native_code);
        match encoding.write_string(&diagnostic.message, message_output, message_capacity, message_length_output) {
            CallStatus::Warning(_) => return_code::SUCCESS_WITH_INFO,
            _ => return_code::SUCCESS,
        }
    }

    fn SQLGetDiagField | SQLGetDiagFieldW<_encoding>(
        _handle_type: i16,
        handle: &Handle,
        _record_number: i16,
        field: i16,
        value_output: *mut i32,
        _capacity: i16,
        _length_output: Pointer,
    ) {
        if field != DIAG_NUMBER {
            return return_code::NO_DATA;
        }

        write_output(value_output, handle.diagnostic.lock().is_some().into());
        return_code::SUCCESS
    }
}
