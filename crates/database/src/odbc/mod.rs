//! A thin layer over the handles of odbc-api.
//!
//! The safe wrappers of odbc-api are not used because they cannot cancel a statement, cannot reread a truncated value,
//! and panic if the disconnect fails after a lost connection.
#![allow(unsafe_code)]

mod buffer;
mod cancel;
mod connection;
mod diagnostics;
mod drivers;
mod parameters;
mod rowset;
mod statement;

pub use buffer::{CType, ColumnBinding, ColumnValues};
pub use connection::{OdbcConnection, TransactionEnd};
pub use diagnostics::OdbcResult;
pub use drivers::list_installed_drivers;
pub use parameters::ParameterArray;
pub use rowset::Rowset;
pub use statement::{ColumnMetadata, Statement};
