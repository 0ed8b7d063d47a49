//! The driver's C interface.
//!
//! The driver manager has validated each handle and the order of calls. Every other pointer is assumed to be valid, as
//! the ODBC specification requires of the application.

mod buffer;
mod column_writer;
mod connection;
mod constants;
mod exports;
mod handle;
mod parameters;
mod statement;
