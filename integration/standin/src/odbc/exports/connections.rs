//! The functions that take a connection handle.

use super::Pointer;
use crate::{
    error::{Diagnostic, Result, sql_state},
    odbc::{
        buffer::write_output,
        constants::{COMMIT, connection_attribute, info_type, info_value},
        handle::{CallStatus, Handle},
    },
};

export_narrow_and_wide! {
    fn SQLDriverConnect | SQLDriverConnectW<encoding>(
        handle: &Handle,
        _window: Pointer,
        connection_string: Pointer,
        connection_string_length: i16,
        completed_string_output: Pointer,
        completed_string_capacity: i16,
        completed_length_output: *mut i16,
        _driver_completion: u16,
    ) {
        handle.run_on_connection(|connection| {
            connection.connect(&encoding.read_string(connection_string, connection_string_length)?)?;
            encoding.write_string("", completed_string_output, completed_string_capacity, completed_length_output);
            Ok(())
        })
    }

    fn SQLConnect | SQLConnectW<encoding>(
        handle: &Handle,
        _data_source: Pointer,
        _data_source_length: i16,
        user: Pointer,
        user_length: i16,
        password: Pointer,
        password_length: i16,
    ) {
        handle.run_on_connection(|connection| {
            let user = encoding.read_string(user, user_length)?;
            let password = encoding.read_string(password, password_length)?;
            connection.connect(&format!("UID={{{user}}};PWD={{{password}}}"))
        })
    }

    fn SQLSetConnectAttr | SQLSetConnectAttrW<_encoding>(
        handle: &Handle,
        attribute: i32,
        value: Pointer,
        _length: i32,
    ) {
        handle.run_on_connection(|connection| match attribute {
            connection_attribute::AUTOCOMMIT => connection.set_autocommit(!value.is_null()),
            _ => Ok(()),
        })
    }

    fn SQLGetConnectAttr | SQLGetConnectAttrW<_encoding>(
        handle: &Handle,
        attribute: i32,
        value_output: *mut u32,
        _capacity: i32,
        _length_output: Pointer,
    ) {
        handle.run_on_connection(|connection| {
            let is_set = match attribute {
                connection_attribute::AUTOCOMMIT => connection.is_autocommit(),
                connection_attribute::CONNECTION_DEAD => connection.is_dead(),
                _ => return Err(Diagnostic::new_unsupported(format!("Connection attribute {attribute} is not supported."))),
            };
            write_output(value_output, is_set.into());
            Ok(())
        })
    }

    fn SQLGetInfo | SQLGetInfoW<encoding>(
        handle: &Handle,
        requested_type: u16,
        value_output: Pointer,
        capacity: i16,
        length_output: *mut i16,
    ) {
        handle.run_on_connection(|_| {
            match get_driver_info(requested_type)? {
                InfoValue::Text(text) => {
                    return Ok(encoding.write_attribute(text, value_output, capacity, length_output));
                }
                InfoValue::U16(integer) => write_output(value_output.cast(), integer),
                InfoValue::U32(integer) => write_output(value_output.cast(), integer),
            }
            Ok(CallStatus::Success)
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn SQLDisconnect(handle: &Handle) -> i16 {
    handle.run_on_connection(|connection| {
        connection.disconnect();
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLEndTran(_handle_type: i16, handle: &Handle, completion_type: i16) -> i16 {
    handle.run_on_connection(|connection| {
        connection.run_in_session(|session| {
            if completion_type == COMMIT { session.commit_explicitly() } else { session.roll_back_transaction() }
        })
    })
}

/// A result of SQLGetInfo.
enum InfoValue {
    Text(&'static str),
    U16(u16),
    U32(u32),
}

fn get_driver_info(requested_type: u16) -> Result<InfoValue> {
    Ok(match requested_type {
        info_type::DRIVER_NAME => InfoValue::Text("libtdferry_standin.so"),
        info_type::DRIVER_VER | info_type::DBMS_VER => InfoValue::Text("17.20.0000"),
        info_type::DBMS_NAME => InfoValue::Text("Teradata"),
        info_type::SEARCH_PATTERN_ESCAPE => InfoValue::Text("\\"),
        info_type::IDENTIFIER_QUOTE_CHAR => InfoValue::Text("\""),
        info_type::DRIVER_ODBC_VER => InfoValue::Text("03.80"),
        info_type::NEED_LONG_DATA_LEN | info_type::DESCRIBE_PARAMETER => InfoValue::Text("N"),
        // Cursors stay open after a commit or rollback.
        info_type::CURSOR_COMMIT_BEHAVIOR | info_type::CURSOR_ROLLBACK_BEHAVIOR => {
            InfoValue::U16(info_value::CB_PRESERVE)
        }
        // A transaction can contain DDL.
        info_type::TXN_CAPABLE => InfoValue::U16(info_value::TC_ALL),
        info_type::MAX_COLUMN_NAME_LEN
        | info_type::MAX_SCHEMA_NAME_LEN
        | info_type::MAX_CATALOG_NAME_LEN
        | info_type::MAX_TABLE_NAME_LEN => InfoValue::U16(128),
        // SQLGetData reads any column in any order, but not in a block of rows and not from a bound column.
        info_type::GETDATA_EXTENSIONS => InfoValue::U32(info_value::GD_ANY_COLUMN | info_value::GD_ANY_ORDER),
        _ => {
            let message = format!("Information type {requested_type} is not supported.");
            return Err(Diagnostic::from_driver(sql_state::INVALID_INFORMATION_TYPE, message));
        }
    })
}
