//! The constants of the ODBC API that the driver uses, named as in `sql.h` and `sqlext.h` without their prefixes.

/// The return codes of the exported functions.
pub mod return_code {
    pub const SUCCESS: i16 = 0;
    pub const SUCCESS_WITH_INFO: i16 = 1;
    pub const NEED_DATA: i16 = 99;
    pub const NO_DATA: i16 = 100;
    pub const ERROR: i16 = -1;
}

/// The handle types of SQLAllocHandle.
pub mod handle_type {
    pub const ENV: i16 = 1;
    pub const DBC: i16 = 2;
    pub const STMT: i16 = 3;
}

/// The C types of application buffers.
pub mod c_type {
    pub const CHAR: i16 = 1;
    pub const WCHAR: i16 = -8;
    pub const BINARY: i16 = -2;
    pub const FLOAT: i16 = 7;
    pub const DOUBLE: i16 = 8;
    pub const DATE: i16 = 91;
    pub const TIME: i16 = 92;
    pub const TIMESTAMP: i16 = 93;
    pub const BIT: i16 = -7;
    pub const TINYINT: i16 = -6;
    pub const STINYINT: i16 = -26;
    pub const UTINYINT: i16 = -28;
    pub const SHORT: i16 = 5;
    pub const SSHORT: i16 = -15;
    pub const USHORT: i16 = -17;
    pub const LONG: i16 = 4;
    pub const SLONG: i16 = -16;
    pub const ULONG: i16 = -18;
    pub const SBIGINT: i16 = -25;
    pub const UBIGINT: i16 = -27;

    /// Returns the size in bytes of a signed or unsigned integer type, or `None` for any other type.
    #[inline]
    pub fn get_integer_size(c_type: i16) -> Option<usize> {
        match c_type {
            SBIGINT | UBIGINT => Some(8),
            LONG | SLONG | ULONG => Some(4),
            SHORT | SSHORT | USHORT => Some(2),
            BIT | TINYINT | STINYINT | UTINYINT => Some(1),
            _ => None,
        }
    }

    /// Returns the size in bytes of one value, or `None` if the size is the length of the buffer.
    pub fn get_fixed_size(c_type: i16) -> Option<usize> {
        match c_type {
            FLOAT => Some(4),
            DOUBLE => Some(8),
            DATE | TIME => Some(6),
            TIMESTAMP => Some(16),
            _ => get_integer_size(c_type),
        }
    }

    /// Returns the size in bytes of one code unit of a string type.
    pub fn get_code_unit_size(c_type: i16) -> usize {
        if c_type == WCHAR { 2 } else { 1 }
    }
}

/// The special values of a length/indicator buffer.
pub mod indicator {
    pub const NULL_DATA: isize = -1;
    pub const DATA_AT_EXEC: isize = -2;
    pub const NTS: isize = -3;
    /// `SQL_LEN_DATA_AT_EXEC(length)` is this offset minus `length`.
    pub const LEN_DATA_AT_EXEC_OFFSET: isize = -100;
}

/// The attributes of SQLSetConnectAttr and SQLGetConnectAttr.
pub mod connection_attribute {
    pub const AUTOCOMMIT: i32 = 102;
    pub const CONNECTION_DEAD: i32 = 1209;
}

/// The attributes of SQLSetStmtAttr and SQLGetStmtAttr.
pub mod statement_attribute {
    pub const QUERY_TIMEOUT: i32 = 0;
    pub const PARAM_BIND_OFFSET_PTR: i32 = 17;
    pub const PARAM_BIND_TYPE: i32 = 18;
    pub const PARAM_STATUS_PTR: i32 = 20;
    pub const PARAMS_PROCESSED_PTR: i32 = 21;
    pub const PARAMSET_SIZE: i32 = 22;
    pub const ROW_STATUS_PTR: i32 = 25;
    pub const ROWS_FETCHED_PTR: i32 = 26;
    pub const ROW_ARRAY_SIZE: i32 = 27;
}

/// The information types of SQLGetInfo.
pub mod info_type {
    pub const DRIVER_NAME: u16 = 6;
    pub const DRIVER_VER: u16 = 7;
    pub const SEARCH_PATTERN_ESCAPE: u16 = 14;
    pub const DBMS_NAME: u16 = 17;
    pub const DBMS_VER: u16 = 18;
    pub const CURSOR_COMMIT_BEHAVIOR: u16 = 23;
    pub const CURSOR_ROLLBACK_BEHAVIOR: u16 = 24;
    pub const IDENTIFIER_QUOTE_CHAR: u16 = 29;
    pub const MAX_COLUMN_NAME_LEN: u16 = 30;
    pub const MAX_SCHEMA_NAME_LEN: u16 = 32;
    pub const MAX_CATALOG_NAME_LEN: u16 = 34;
    pub const MAX_TABLE_NAME_LEN: u16 = 35;
    pub const TXN_CAPABLE: u16 = 46;
    pub const DRIVER_ODBC_VER: u16 = 77;
    pub const GETDATA_EXTENSIONS: u16 = 81;
    pub const NEED_LONG_DATA_LEN: u16 = 111;
    pub const DESCRIBE_PARAMETER: u16 = 10002;
}

/// The values that SQLGetInfo returns.
pub mod info_value {
    pub const CB_PRESERVE: u16 = 2;
    pub const TC_ALL: u16 = 2;
    pub const GD_ANY_COLUMN: u32 = 1;
    pub const GD_ANY_ORDER: u32 = 2;
}

/// The fields of SQLColAttribute. The `COLUMN_` names are ODBC 2's.
pub mod column_field {
    pub const COLUMN_NAME: u16 = 1;
    pub const CONCISE_TYPE: u16 = 2;
    pub const COLUMN_LENGTH: u16 = 3;
    pub const COLUMN_PRECISION: u16 = 4;
    pub const COLUMN_SCALE: u16 = 5;
    pub const DISPLAY_SIZE: u16 = 6;
    pub const COLUMN_NULLABLE: u16 = 7;
    pub const UNSIGNED: u16 = 8;
    pub const TYPE_NAME: u16 = 14;
    pub const LABEL: u16 = 18;
    pub const TYPE: u16 = 1002;
    pub const LENGTH: u16 = 1003;
    pub const PRECISION: u16 = 1005;
    pub const SCALE: u16 = 1006;
    pub const NULLABLE: u16 = 1008;
    pub const NAME: u16 = 1011;
    pub const OCTET_LENGTH: u16 = 1013;
}

/// The elements of a parameter status array.
pub mod parameter_status {
    pub const SUCCESS: u16 = 0;
    pub const DIAG_UNAVAILABLE: u16 = 1;
    pub const ERROR: u16 = 5;
}

/// The elements of a row status array.
pub mod row_status {
    pub const SUCCESS: u16 = 0;
    pub const NOROW: u16 = 3;
}

/// The options of SQLFreeStmt.
pub mod free_option {
    pub const UNBIND: u16 = 2;
    pub const RESET_PARAMS: u16 = 3;
}

/// The completion type of SQLEndTran that commits.
pub const COMMIT: i16 = 0;

/// The field of SQLGetDiagField that contains the number of diagnostic records.
pub const DIAG_NUMBER: i16 = 2;

/// The orientation of SQLFetchScroll that fetches the next block.
pub const FETCH_NEXT: i16 = 1;

/// The nullability of a column that may contain NULL.
pub const NULLABLE: i16 = 1;
