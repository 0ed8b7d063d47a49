//! Errors and warnings as ODBC diagnostic records, with Teradata's error codes.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

/// The result of an operation that fails with a [`Diagnostic`].
pub type Result<T> = std::result::Result<T, Diagnostic>;

/// Teradata's error codes, each named for the condition that it reports.
pub mod code {
    pub const NUMERIC_OVERFLOW: i32 = 2616;
    pub const DIVISION_BY_ZERO: i32 = 2618;
    pub const BAD_CHARACTER: i32 = 2620;
    pub const DEADLOCK: i32 = 2631;
    pub const TABLE_NOT_EMPTY: i32 = 2636;
    pub const TABLE_BEING_LOADED: i32 = 2652;
    pub const INVALID_DATE: i32 = 2666;
    pub const PARCEL_LENGTH_MISMATCH: i32 = 2673;
    pub const DUPLICATE_UNIQUE_KEY: i32 = 2801;
    pub const DUPLICATE_ROW: i32 = 2802;
    pub const DUPLICATE_SECONDARY_KEY: i32 = 2803;
    pub const UNGROUPED_COLUMN: i32 = 3504;
    pub const ACCESS_DENIED: i32 = 3523;
    pub const INVALID_FORMAT: i32 = 3530;
    pub const ILLEGAL_BYTE_CONVERSION: i32 = 3532;
    pub const DUPLICATE_COLUMN: i32 = 3560;
    pub const IMPROPER_AGGREGATE: i32 = 3569;
    pub const DDL_NOT_SOLITARY: i32 = 3576;
    pub const ROW_SIZE_OVERFLOW: i32 = 3577;
    pub const NOT_NULL_VIOLATION: i32 = 3604;
    pub const SELECT_LIST_MISMATCH: i32 = 3653;
    pub const SYNTAX_ERROR: i32 = 3706;
    pub const UNEXPECTED_TOKEN: i32 = 3707;
    pub const PARSER_OUT_OF_MEMORY: i32 = 3710;
    pub const TABLE_EXISTS: i32 = 3803;
    pub const OBJECT_NOT_FOUND: i32 = 3807;
    pub const AMBIGUOUS_COLUMN: i32 = 3809;
    pub const VALUE_COUNT_MISMATCH: i32 = 3812;
    pub const NOT_A_TABLE: i32 = 3853;
    pub const ILLEGAL_ALIAS: i32 = 3993;
    pub const RIGHT_TRUNCATION: i32 = 3996;
    pub const DATETIME_OVERFLOW: i32 = 5404;
    pub const INVALID_OPERATION: i32 = 5407;
    pub const COLUMN_NOT_FOUND: i32 = 5628;
    pub const INDEX_ON_LOB: i32 = 5660;
    pub const HASH_OF_LOB: i32 = 5690;
    pub const INVALID_MERGE_CONDITION: i32 = 5758;
    pub const MALFORMED_STRING: i32 = 6705;
    pub const UNTRANSLATABLE_CHARACTER: i32 = 6706;
    pub const INVALID_TIMESTAMP: i32 = 6760;
    pub const INVALID_TIME: i32 = 6761;
    pub const NESTED_WITH: i32 = 6926;
    pub const INVALID_INTERVAL: i32 = 7453;
    pub const INVALID_CREDENTIALS: i32 = 8017;
    pub const INVALID_PERIOD: i32 = 9104;
    pub const UNKNOWN_FUNCTION: i32 = 9881;
}

/// The SQLSTATE values that the driver reports, named as in the ODBC specification.
pub mod sql_state {
    pub const STRING_TRUNCATED: &str = "01004";
    pub const FRACTIONAL_TRUNCATION: &str = "01S07";
    pub const RESTRICTED_DATA_TYPE: &str = "07006";
    pub const INVALID_DESCRIPTOR_INDEX: &str = "07009";
    pub const CONNECTION_NOT_OPEN: &str = "08003";
    pub const LINK_FAILURE: &str = "08S01";
    pub const INDICATOR_REQUIRED: &str = "22002";
    pub const NUMERIC_OUT_OF_RANGE: &str = "22003";
    pub const CONSTRAINT_VIOLATION: &str = "23000";
    pub const INVALID_CURSOR_STATE: &str = "24000";
    pub const INVALID_AUTHORIZATION: &str = "28000";
    pub const SERIALIZATION_FAILURE: &str = "40001";
    pub const SYNTAX_OR_ACCESS_VIOLATION: &str = "42000";
    pub const TABLE_NOT_FOUND: &str = "42S02";
    pub const COLUMN_NOT_FOUND: &str = "42S22";
    pub const GENERAL_ERROR: &str = "HY000";
    pub const OPERATION_CANCELLED: &str = "HY008";
    pub const FUNCTION_SEQUENCE_ERROR: &str = "HY010";
    pub const INVALID_FIELD_IDENTIFIER: &str = "HY091";
    pub const INVALID_OPTION_IDENTIFIER: &str = "HY092";
    pub const INVALID_INFORMATION_TYPE: &str = "HY096";
    pub const FETCH_TYPE_OUT_OF_RANGE: &str = "HY106";
    pub const NOT_IMPLEMENTED: &str = "HYC00";
}

/// One ODBC diagnostic record: an error or a warning.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Diagnostic {
    /// The five-character SQLSTATE.
    #[serde(rename = "state")]
    pub sql_state: String,
    /// The negated Teradata error code, or 0 if the database is not the source.
    #[serde(rename = "code")]
    pub native_code: i32,
    /// The message, including the vendor prefix.
    pub message: String,
}

impl Diagnostic {
    /// Creates a database error. The native code is `-error_code`, as Teradata's driver often reports it.
    pub fn from_database(error_code: i32, message: impl Display) -> Self {
        let sql_state = match error_code {
            code::NUMERIC_OVERFLOW => sql_state::NUMERIC_OUT_OF_RANGE,
            code::DEADLOCK => sql_state::SERIALIZATION_FAILURE,
            code::DUPLICATE_UNIQUE_KEY
            | code::DUPLICATE_ROW
            | code::DUPLICATE_SECONDARY_KEY
            | code::NOT_NULL_VIOLATION => sql_state::CONSTRAINT_VIOLATION,
            code::ACCESS_DENIED | code::SYNTAX_ERROR | code::UNEXPECTED_TOKEN => sql_state::SYNTAX_OR_ACCESS_VIOLATION,
            code::OBJECT_NOT_FOUND => sql_state::TABLE_NOT_FOUND,
            code::COLUMN_NOT_FOUND => sql_state::COLUMN_NOT_FOUND,
            code::INVALID_CREDENTIALS => sql_state::INVALID_AUTHORIZATION,
            _ => sql_state::GENERAL_ERROR,
        };
        let native_code = -error_code;
        let message = format!("[Teradata][ODBC Teradata Driver][Teradata Database]({native_code}) {message}");

        Self { sql_state: sql_state.into(), native_code, message }
    }

    /// Creates an error or a warning that originates in the driver.
    pub fn from_driver(sql_state: &str, message: impl Display) -> Self {
        let message = format!("[Teradata][ODBC Teradata Driver] {message}");
        Self { sql_state: sql_state.into(), native_code: 0, message }
    }

    /// Creates a driver error that has no specific SQLSTATE.
    pub fn new_general_error(message: impl Display) -> Self {
        Self::from_driver(sql_state::GENERAL_ERROR, message)
    }

    /// Creates a driver error for an ODBC feature that the stand-in does not implement.
    pub fn new_unsupported(message: impl Display) -> Self {
        Self::from_driver(sql_state::NOT_IMPLEMENTED, message)
    }

    /// Creates the error of a cancelled request.
    pub fn new_cancelled() -> Self {
        Self::from_driver(sql_state::OPERATION_CANCELLED, "The request was cancelled.")
    }

    /// Creates a syntax error from `description`, a lower-case clause.
    pub fn new_syntax_error(description: impl Display) -> Self {
        Self::from_database(code::SYNTAX_ERROR, format!("Syntax error: {description}."))
    }

    /// Creates the error of a number that is out of range for its type.
    pub fn new_numeric_overflow() -> Self {
        Self::from_database(code::NUMERIC_OVERFLOW, "Numeric overflow occurred during computation.")
    }

    /// Creates the error of a string that is not valid in its encoding.
    pub fn new_malformed_string() -> Self {
        Self::from_database(code::MALFORMED_STRING, "An illegally formed character string was encountered.")
    }

    /// Returns true if the error ends the session.
    pub fn is_link_failure(&self) -> bool {
        self.sql_state == sql_state::LINK_FAILURE
    }
}

/// SQLite preserves only the text of a user function's error, so the diagnostic passes through SQLite as JSON.
impl From<Diagnostic> for rusqlite::Error {
    fn from(diagnostic: Diagnostic) -> Self {
        Self::UserFunctionError(serde_json::to_string(&diagnostic).unwrap_or_default().into())
    }
}

/// Restores the diagnostic of a user function, or maps SQLite's message to the equivalent Teradata error.
impl From<rusqlite::Error> for Diagnostic {
    fn from(error: rusqlite::Error) -> Self {
        let message = error.to_string();

        if let Ok(diagnostic) = serde_json::from_str(&message) {
            diagnostic
        } else if message == "interrupted" {
            Self::new_cancelled()
        } else if message.contains("index 'set_") {
            Self::from_database(code::DUPLICATE_ROW, "Duplicate row error.")
        } else if message.contains("index 'unique_") {
            Self::from_database(code::DUPLICATE_UNIQUE_KEY, "Duplicate unique prime key error.")
        } else if message.contains("NOT NULL constraint") {
            Self::from_database(code::NOT_NULL_VIOLATION, "Cannot place a null value in a NOT NULL field.")
        } else if message.contains("database is locked") {
            Self::from_database(code::DEADLOCK, "Transaction aborted due to deadlock.")
        } else if message.contains("misuse of aggregate") {
            Self::from_database(code::IMPROPER_AGGREGATE, "Improper use of an aggregate function.")
        } else {
            Self::new_general_error(message)
        }
    }
}

impl From<std::io::Error> for Diagnostic {
    fn from(error: std::io::Error) -> Self {
        Self::new_general_error(error)
    }
}

impl From<serde_json::Error> for Diagnostic {
    fn from(error: serde_json::Error) -> Self {
        Self::new_general_error(error)
    }
}
