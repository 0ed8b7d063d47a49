//! The functions that describe and fetch results.

use super::Pointer;
use crate::{
    catalog::Column,
    error::{Diagnostic, Result, sql_state},
    odbc::{
        buffer::{Binding, write_output},
        constants::{FETCH_NEXT, NULLABLE, column_field},
        handle::{CallStatus, Handle},
    },
};

export_narrow_and_wide! {
    fn SQLDescribeCol | SQLDescribeColW<encoding>(
        handle: &Handle,
        column_number: u16,
        name_output: Pointer,
        name_capacity: i16,
        name_length_output: *mut i16,
        type_code_output: *mut i16,
        column_size_output: *mut usize,
        decimal_digits_output: *mut i16,
        nullable_output: *mut i16,
    ) {
        handle.run_on_statement(|statement| {
            let column = statement.get_column(column_number)?;
            let description = column.data_type.to_odbc_description();

            write_output(type_code_output, description.type_code);
            write_output(column_size_output, description.column_size);
            write_output(decimal_digits_output, description.decimal_digits);
            write_output(nullable_output, NULLABLE);
            Ok(encoding.write_string(&column.name, name_output, name_capacity, name_length_output))
        })
    }

    fn SQLColAttribute | SQLColAttributeW<encoding>(
        handle: &Handle,
        column_number: u16,
        field: u16,
        text_output: Pointer,
        text_capacity: i16,
        text_length_output: *mut i16,
        integer_output: *mut isize,
    ) {
        handle.run_on_statement(|statement| match get_column_attribute(statement.get_column(column_number)?, field)? {
            ColumnAttribute::Text(text) => {
                Ok(encoding.write_attribute(&text, text_output, text_capacity, text_length_output))
            }
            ColumnAttribute::Integer(integer) => {
                write_output(integer_output, integer);
                Ok(CallStatus::Success)
            }
        })
    }
}

#[unsafe(no_mangle)]
extern "C" fn SQLRowCount(handle: &Handle, count_output: *mut usize) -> i16 {
    handle.run_on_statement(|statement| {
        write_output(count_output, statement.response.row_count);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLNumResultCols(handle: &Handle, count_output: *mut i16) -> i16 {
    handle.run_on_statement(|statement| {
        write_output(count_output, statement.response.columns.len() as i16);
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLBindCol(
    handle: &Handle,
    column_number: u16,
    c_type: i16,
    data: Pointer,
    buffer_length: isize,
    indicator: *mut isize,
) -> i16 {
    handle.run_on_statement(|statement| {
        if data.is_null() {
            statement.column_bindings.remove(&column_number);
        } else {
            statement.column_bindings.insert(column_number, Binding::new(c_type, data, buffer_length, indicator));
        }
        Ok(())
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLFetch(handle: &Handle) -> i16 {
    handle.run_on_statement(|statement| statement.fetch_block(&handle.cancel_flag))
}

#[unsafe(no_mangle)]
extern "C" fn SQLFetchScroll(handle: &Handle, orientation: i16, _offset: isize) -> i16 {
    handle.run_on_statement(|statement| {
        if orientation != FETCH_NEXT {
            let message = format!("Fetch orientation {orientation} is not supported: expected SQL_FETCH_NEXT.");
            return Err(Diagnostic::from_driver(sql_state::FETCH_TYPE_OUT_OF_RANGE, message));
        }
        statement.fetch_block(&handle.cancel_flag)
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLGetData(
    handle: &Handle,
    column_number: u16,
    c_type: i16,
    data: Pointer,
    buffer_length: isize,
    indicator: *mut isize,
) -> i16 {
    let binding = Binding::new(c_type, data, buffer_length, indicator);
    handle.run_on_statement(|statement| statement.get_data(column_number, binding))
}

#[unsafe(no_mangle)]
extern "C" fn SQLMoreResults(handle: &Handle) -> i16 {
    handle.run_on_statement(|statement| {
        statement.close_cursor();
        Ok(CallStatus::NoData)
    })
}

#[unsafe(no_mangle)]
extern "C" fn SQLCloseCursor(handle: &Handle) -> i16 {
    handle.run_on_statement(|statement| {
        statement.close_cursor();
        Ok(())
    })
}

/// A result of SQLColAttribute.
enum ColumnAttribute {
    Text(String),
    Integer(isize),
}

fn get_column_attribute(column: &Column, field: u16) -> Result<ColumnAttribute> {
    let description = column.data_type.to_odbc_description();

    Ok(match field {
        column_field::COLUMN_NAME | column_field::LABEL | column_field::NAME => {
            ColumnAttribute::Text(column.name.clone())
        }
        column_field::TYPE_NAME => ColumnAttribute::Text(description.type_name),
        column_field::CONCISE_TYPE | column_field::TYPE => ColumnAttribute::Integer(description.type_code.into()),
        column_field::COLUMN_LENGTH
        | column_field::COLUMN_PRECISION
        | column_field::LENGTH
        | column_field::PRECISION
        | column_field::OCTET_LENGTH => ColumnAttribute::Integer(description.column_size.cast_signed()),
        column_field::COLUMN_SCALE | column_field::SCALE => ColumnAttribute::Integer(description.decimal_digits.into()),
        column_field::DISPLAY_SIZE => ColumnAttribute::Integer(description.display_size.cast_signed()),
        column_field::COLUMN_NULLABLE | column_field::NULLABLE => ColumnAttribute::Integer(NULLABLE.into()),
        column_field::UNSIGNED => ColumnAttribute::Integer((!column.data_type.is_numeric()).into()),
        _ => {
            let message = format!("Column attribute {field} is not supported.");
            return Err(Diagnostic::from_driver(sql_state::INVALID_FIELD_IDENTIFIER, message));
        }
    })
}
