//! The functions that configure a statement, bind its parameters and execute requests.

use std::sync::atomic::Ordering;

use super::Pointer;
use crate::{
    catalog::quote_string,
    odbc::{
        buffer::{Binding, write_output},
        constants::{free_option, return_code},
        handle::Handle,
    },
    text_format::TIMESTAMP_LENGTH,
    types::{MAX_VARCHAR_LENGTH, type_code},
};

export_narrow_and_wide! {
    fn SQLSetStmtAttr | SQLSetStmtAttrW<_encoding>(handle: &Handle, attribute: i32, value: Pointer, _length: i32) {
        handle.run_on_statement(|statement| statement.set_attribute(attribute, value))
    }

    fn SQLGetStmtAttr | SQLGetStmtAttrW<_encoding>(
        handle: &Handle,
        attribute: i32,
        value_output: *mut usize,
        _capacity: i32,
        _length_output: Pointer,
    ) {
        handle.run_on_statement(|statement| {
            write_output(value_output, statement.get_attribute(attribute));
            Ok(())
        })
    }

    fn SQLPrepare | SQLPrepareW<encoding>(handle: &Handle, request: Pointer, request_length: i32) {
        handle.run_on_statement(|statement| statement.prepare_request(encoding.read_string(request, request_length)?))
    }

    fn SQLExecDirect | SQLExecDirectW<encoding>(handle: &Handle, request: Pointer, request_length: i32) {
        handle.run_on_statement(|statement| {
            statement.execute_direct(encoding.read_string(request, request_length)?, &handle.cancel_flag)
        })
    }

    fn SQLTables | SQLTablesW<encoding>(
        handle: &Handle,
        _catalog: Pointer,
        _catalog_length: i16,
        _schema: Pointer,
        _schema_length: i16,
        table_pattern: Pointer,
        table_pattern_length: i16,
        _table_types: Pointer,
        _table_types_length: i16,
    ) {
        handle.run_on_statement(|statement| {
            let pattern = encoding.read_string(table_pattern, table_pattern_length)?;
            let request = format!(
                "SELECT CAST(NULL AS VARCHAR(1)) AS TABLE_CAT, DatabaseName AS TABLE_SCHEM, TableName AS TABLE_NAME, \
                 CASE TableKind WHEN 'V' THEN 'VIEW' ELSE 'TABLE' END AS TABLE_TYPE, '' AS REMARKS \
                 FROM DBC.TablesV WHERE TableName LIKE {}",
                quote_string(if pattern.is_empty() { "%" } else { &pattern })
            );
            statement.execute_direct(request, &handle.cancel_flag)
        })
    }

    fn SQLGetTypeInfo | SQLGetTypeInfoW<_encoding>(handle: &Handle, requested_type: i16) {
        // Clients call this function only to get the maximum length of a timestamp or of a bound string.
        let column_size =
            if requested_type == type_code::TYPE_TIMESTAMP { TIMESTAMP_LENGTH } else { MAX_VARCHAR_LENGTH };
        let request = format!("SELECT '' AS TYPE_NAME, {requested_type} AS DATA_TYPE, {column_size} AS COLUMN_SIZE");
        handle.run_on_statement(|statement| statement.execute_direct(request, &handle.cancel_flag))
    }
}

#[unsafe(no_mangle)]
extern "C" fn SQLExecute(handle: &Handle) -> i16 {
    handle.run_on_statement(|statement| statement.execute_prepared(&handle.cancel_flag))
}

#[unsafe(no_mangle)]
extern "C" fn SQLCancel(handle: &Handle) -> i16 {
    handle.cancel_flag.store(true, Ordering::SeqCst);
    return_code::SUCCESS
}

#[unsafe(no_mangle)]
extern "C" fn SQLNumParams(handle: &Handle, count_output: *mut i16) -> i16 {
    handle.run_on_statement(|statement| {
        write_output(count_output, statement.parameter_count as i16);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLBindParameter(
    handle: &Handle,
    parameter_number: u16,
    _direction: i16,
    c_type: i16,
    _sql_type: i16,
    _column_size: usize,
    _decimal_digits: i16,
    data: Pointer,
    buffer_length: isize,
    indicator: *mut isize,
) -> i16 {
    handle.run_on_statement(|statement| {
        statement.parameters.bindings.insert(parameter_number, Binding::new(c_type, data, buffer_length, indicator));
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLParamData(handle: &Handle, token_output: *mut Pointer) -> i16 {
    handle.run_on_statement(|statement| statement.advance_streamed_parameter(token_output, &handle.cancel_flag))
}

#[unsafe(no_mangle)]
extern "C" fn SQLPutData(handle: &Handle, data: Pointer, length: isize) -> i16 {
    handle.run_on_statement(|statement| statement.parameters.append_streamed_chunk(data, length))
}

#[unsafe(no_mangle)]
extern "C" fn SQLFreeStmt(handle: &Handle, option: u16) -> i16 {
    handle.run_on_statement(|statement| {
        match option {
            free_option::UNBIND => statement.column_bindings.clear(),
            free_option::RESET_PARAMS => statement.parameters.bindings.clear(),
            _ => statement.close_cursor(),
        }
        Ok(())
    })
}
